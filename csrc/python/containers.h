// Reads dicts and lists in place, which is twice as fast as a call into Python for each entry.
//
// The stable ABI does not promise these layouts. So they are used only on the releases of CPython that
// `.ci/pythons` checks them against, and any other gets the calls.
#include <Python.h>

#include "platform.h"

enum { FIRST_UNKNOWN_RELEASE = 0x03100000 }; // 3.16

INLINE bool is_layout_known(void) {
#if defined(PYPY_VERSION) || defined(GRAALVM_PYTHON) || defined(Py_GIL_DISABLED)
    return false;
#else
    return Py_Version < FIRST_UNKNOWN_RELEASE;
#endif
}

typedef struct {
    PyObject *key, *value; // NULL once deleted
} dict_entry;

enum { STRING_KEYS = 1 }; // the one kind of table that is made of such entries

typedef struct {
    Py_ssize_t references;
    uint8_t slot_bits, index_size_bits, kind;
    uint32_t version;
    Py_ssize_t room, entry_count;
    char index[]; // the entries follow it, in the order in which they were added
} dict_table;

typedef struct {
    PyObject head;
    Py_ssize_t size;
    uint64_t tag;
    const dict_table *table;
} dict_layout;

typedef struct {
    PyVarObject head;
    PyObject *const *items;
} list_layout;

INLINE Py_ssize_t dict_size(PyObject *dict) {
    return is_layout_known() ? ((const dict_layout *)dict)->size : PyDict_Size(dict);
}

INLINE PyObject *list_item(PyObject *list, Py_ssize_t index) {
    return is_layout_known() ? ((const list_layout *)list)->items[index] : PyList_GetItem(list, index);
}

enum { SPARE_ENTRIES = 32 };

static const dict_entry *copy_entries(PyObject *dict, dict_entry spare[SPARE_ENTRIES]) {
    Py_ssize_t size = dict_size(dict), position = 0;
    if (size > SPARE_ENTRIES) return NULL;
    for (Py_ssize_t i = 0; i < size; i++)
        PyDict_Next(dict, &position, &spare[i].key, &spare[i].value);
    return spare;
}

// The entries in order: dict_size() that have a key, and any deleted ones between them.
// If they cannot be read in place they are copied, or NULL if too many.
INLINE const dict_entry *dict_entries(PyObject *dict, dict_entry spare[SPARE_ENTRIES]) {
    const dict_table *table = is_layout_known() ? ((const dict_layout *)dict)->table : NULL;
    if (!table || table->kind != STRING_KEYS) return copy_entries(dict, spare);
    return (const dict_entry *)(table->index + ((size_t)1 << table->index_size_bits));
}
