// How CPython lays out a dict and a list. Reading them in place is twice as fast as a call for each entry.
//
// The stable ABI does not promise these layouts, so they may be used only if is_layout_known().
// `.ci/pythons` tests each release that is said to have them.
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
    return ((const dict_layout *)dict)->size;
}

// At least dict_size() of them. NULL if the dict has a key that is no string, or holds an object's
// attributes.
INLINE const dict_entry *dict_entries(PyObject *dict) {
    const dict_table *table = ((const dict_layout *)dict)->table;
    if (table->kind != STRING_KEYS) return NULL;
    return (const dict_entry *)(table->index + ((size_t)1 << table->index_size_bits));
}

INLINE PyObject *list_item(PyObject *list, Py_ssize_t index) {
    return ((const list_layout *)list)->items[index];
}
