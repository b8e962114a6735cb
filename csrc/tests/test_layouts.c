// Compiles only if python/containers.h agrees with the interpreter's own headers.
#define Py_BUILD_CORE
#include "python/containers.h"

#include <internal/pycore_dict.h>

#define SAME_PLACE(ours, our_field, theirs, their_field)                                                     \
    _Static_assert(offsetof(ours, our_field) == offsetof(theirs, their_field), #our_field)

SAME_PLACE(list_layout, items, PyListObject, ob_item);
SAME_PLACE(dict_layout, size, PyDictObject, ma_used);
SAME_PLACE(dict_layout, table, PyDictObject, ma_keys);
SAME_PLACE(dict_table, index_size_bits, PyDictKeysObject, dk_log2_index_bytes);
SAME_PLACE(dict_table, kind, PyDictKeysObject, dk_kind);
SAME_PLACE(dict_table, index, PyDictKeysObject, dk_indices);
SAME_PLACE(dict_entry, key, PyDictUnicodeEntry, me_key);
SAME_PLACE(dict_entry, value, PyDictUnicodeEntry, me_value);
_Static_assert(sizeof(dict_entry) == sizeof(PyDictUnicodeEntry), "an entry");
_Static_assert((int)STRING_KEYS == (int)DICT_KEYS_UNICODE, "the kind of table");
