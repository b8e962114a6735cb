// The calls that must be cheaper than cffi can make them: plain CPython functions that read a str in place.
// This file is the body of the extension module (see build.py), and uses the stable ABI only.
#include "budget.h"

// Shorter text is counted in less time than it can take to get the GIL back.
enum { LONG_TEXT = 8192 };

typedef struct {
    budget_counter *counter;
    PyObject *owner;      // keeps the counter alive
    PyObject *as_text;    // turns anything but a well-formed str into one, or raises
    PyCFunction is_ascii; // str.isascii: the stable ABI has no other way to ask
} binding;

typedef struct {
    PyObject *owner;
    const char *bytes;
    Py_ssize_t size;
} utf8;

// PyUnicode_AsUTF8AndSize is free for ASCII, but would leave a copy attached to any other string.
static bool read_str(const binding *b, PyObject *text, utf8 *out) {
    PyObject *answer = b->is_ascii(text, NULL);
    bool is_ascii = answer == Py_True;
    Py_XDECREF(answer);
    if (is_ascii) {
        out->owner = Py_NewRef(text);
        out->bytes = PyUnicode_AsUTF8AndSize(text, &out->size);
        return true;
    }
    out->owner = PyUnicode_AsUTF8String(text);
    return out->owner && PyBytes_AsStringAndSize(out->owner, (char **)&out->bytes, &out->size) == 0;
}

static bool read_text(const binding *b, PyObject *text, utf8 *out) {
    if (PyUnicode_CheckExact(text) || PyUnicode_Check(text)) {
        if (read_str(b, text, out)) return true;
        if (!PyErr_ExceptionMatches(PyExc_UnicodeEncodeError)) return false;
        PyErr_Clear();
    }
    PyObject *repaired = PyObject_CallFunctionObjArgs(b->as_text, text, NULL);
    bool is_read = repaired && read_str(b, repaired, out);
    Py_XDECREF(repaired);
    return is_read;
}

// Counts texts, and releases them.
static bool count_texts(const binding *b, utf8 *texts, Py_ssize_t count, int64_t *tokens) {
    Py_ssize_t size = 0;
    for (Py_ssize_t i = 0; i < count; i++)
        size += texts[i].size;
    PyThreadState *state = size >= LONG_TEXT ? PyEval_SaveThread() : NULL;
    bool had_memory = true;
    for (Py_ssize_t i = 0; i < count; i++) {
        tokens[i] = budget_count(b->counter, (const uint8_t *)texts[i].bytes, (size_t)texts[i].size);
        had_memory &= tokens[i] >= 0;
    }
    if (state) PyEval_RestoreThread(state);
    for (Py_ssize_t i = 0; i < count; i++)
        Py_DECREF(texts[i].owner);
    if (!had_memory) PyErr_NoMemory();
    return had_memory;
}

static PyObject *count_one(PyObject *capsule, PyObject *text) {
    const binding *b = PyCapsule_GetPointer(capsule, NULL);
    utf8 read;
    int64_t tokens;
    return read_text(b, text, &read) && count_texts(b, &read, 1, &tokens) ? PyLong_FromLongLong(tokens)
                                                                          : NULL;
}

static bool count_tuple(const binding *b, PyObject *tuple, utf8 *texts, int64_t *tokens) {
    Py_ssize_t count = PyTuple_Size(tuple), read = 0;
    while (read < count && read_text(b, PyTuple_GetItem(tuple, read), &texts[read]))
        read++;
    if (read == count) return count_texts(b, texts, count, tokens);
    while (read--)
        Py_DECREF(texts[read].owner);
    return false;
}

static PyObject *count_many(PyObject *capsule, PyObject *tuple) {
    Py_ssize_t count = PyTuple_Size(tuple);
    if (count < 0) return NULL;
    utf8 *texts = PyMem_Calloc((size_t)count, sizeof *texts);
    if (!texts) return PyErr_NoMemory();
    PyObject *tokens = PyByteArray_FromStringAndSize(NULL, count * (Py_ssize_t)sizeof(int64_t));
    const binding *b = PyCapsule_GetPointer(capsule, NULL);
    if (tokens && !count_tuple(b, tuple, texts, (int64_t *)PyByteArray_AsString(tokens))) Py_CLEAR(tokens);
    PyMem_Free(texts);
    return tokens;
}

static PyMethodDef fast_calls[] = {
    {"count", count_one, METH_O,
     "count($self, text, /)\n--\n\nThe number of tokens in a str or in UTF-8 bytes."},
    {"count_many", count_many, METH_O, "The tokens in each text of a tuple, as packed 64-bit integers."},
};

static void release_binding(PyObject *capsule) {
    binding *b = PyCapsule_GetPointer(capsule, NULL);
    Py_DECREF(b->owner);
    Py_DECREF(b->as_text);
    PyMem_Free(b);
}

static bool append_fast_calls(budget_counter *counter, PyObject *list) {
    binding *b = PyMem_Malloc(sizeof *b);
    PyObject *capsule = b ? PyCapsule_New(b, NULL, release_binding) : NULL;
    if (!capsule) {
        PyMem_Free(b);
        return false;
    }
    *b = (binding){counter, Py_NewRef(PyList_GetItem(list, 0)), Py_NewRef(PyList_GetItem(list, 1)),
                   PyCFunction_GetFunction(PyList_GetItem(list, 2))};
    bool is_done = true;
    for (size_t i = 0; is_done && i < sizeof fast_calls / sizeof *fast_calls; i++) {
        PyObject *function = PyCFunction_New(&fast_calls[i], capsule);
        is_done = function && PyList_Append(list, function) == 0;
        Py_XDECREF(function);
    }
    Py_DECREF(capsule);
    return is_done;
}

// cffi passes no Python objects, so this takes the id of the list [owner, as_text, "".isascii], and appends
// `count` and `count_many` to it.
static budget_status bind_fast_calls(budget_counter *counter, uintptr_t list) {
    PyGILState_STATE state = PyGILState_Ensure();
    bool is_done = append_fast_calls(counter, (PyObject *)list);
    PyErr_Clear();
    PyGILState_Release(state);
    return is_done ? BUDGET_OK : BUDGET_NO_MEMORY;
}
