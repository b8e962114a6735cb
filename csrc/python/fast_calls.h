// The calls that must be cheaper than cffi can make them: plain CPython functions that read a str in place.
// This file is the body of the extension module (see build.py), and uses the stable ABI only.
#include "budget.h"
#include "utf8.h"

enum {
    LONG_TEXT = 1 << 13,    // anything shorter is counted in less time than it can take to get the GIL back
    HUGE_TEXT = 1 << 20,    // too long to copy at four bytes a character
    SHARE_LENGTH = 1 << 18, // of a batch at a time: few turns at the GIL, and no core left idle for long
    SHARE_TEXTS = 1 << 12,
};

typedef struct {
    budget_counter *counter;
    PyObject *owner;      // keeps the counter alive
    PyObject *as_text;    // turns anything but a str into one, or raises
    PyCFunction is_ascii; // str.isascii: the stable ABI has no other way to ask
} binding;

// ASCII is read in place. Any other str is copied, since PyUnicode_AsUTF8AndSize would leave its copy
// attached to the str for good.
typedef struct {
    PyObject *owner;
    const char *utf8; // or else:
    Py_UCS4 *codes;
    Py_ssize_t length;
} held_text;

typedef struct {
    held_text texts[SHARE_TEXTS];
    Py_ssize_t places[SHARE_TEXTS];
    int64_t tokens[SHARE_TEXTS];
} share;

// Fails on a surrogate, which encode_in_place then deals with.
static bool hold_encoded(held_text *text) {
    PyObject *encoded = PyUnicode_AsUTF8String(text->owner);
    if (!encoded) {
        PyErr_Clear();
        return false;
    }
    Py_DECREF(text->owner);
    *text = (held_text){encoded, PyBytes_AsString(encoded), NULL, PyBytes_Size(encoded)};
    return true;
}

static bool hold_text(const binding *b, PyObject *given, held_text *out) {
    bool is_str = PyUnicode_CheckExact(given) || PyUnicode_Check(given);
    PyObject *text = is_str ? Py_NewRef(given) : PyObject_CallFunctionObjArgs(b->as_text, given, NULL);
    if (!text) return false;
    *out = (held_text){.owner = text};
    PyObject *is_ascii = b->is_ascii(text, NULL);
    if (is_ascii == Py_True) {
        out->utf8 = PyUnicode_AsUTF8AndSize(text, &out->length);
    } else if (is_ascii) {
        out->length = PyUnicode_GetLength(text);
        if (out->length < HUGE_TEXT || !hold_encoded(out)) out->codes = PyUnicode_AsUCS4Copy(text);
    }
    Py_XDECREF(is_ascii);
    if (out->utf8 || out->codes) return true;
    Py_DECREF(text);
    return false;
}

static void release_text(held_text *text) {
    if (text->codes) PyMem_Free(text->codes);
    Py_DECREF(text->owner);
}

static int64_t count_held(budget_counter *counter, held_text *text) {
    size_t length = (size_t)text->length;
    if (text->utf8) return budget_count(counter, (const uint8_t *)text->utf8, length);
    return budget_count(counter, (const uint8_t *)text->codes, encode_in_place(text->codes, length));
}

// Counts texts, and releases them.
static bool count_texts(const binding *b, held_text *texts, Py_ssize_t count, int64_t *tokens) {
    Py_ssize_t length = 0;
    for (Py_ssize_t i = 0; i < count; i++)
        length += texts[i].length;
    PyThreadState *state = length >= LONG_TEXT ? PyEval_SaveThread() : NULL;
    bool had_memory = true;
    for (Py_ssize_t i = 0; i < count; i++)
        had_memory &= (tokens[i] = count_held(b->counter, &texts[i])) >= 0;
    if (state) PyEval_RestoreThread(state);
    for (Py_ssize_t i = 0; i < count; i++)
        release_text(&texts[i]);
    if (!had_memory) PyErr_NoMemory();
    return had_memory;
}

static PyObject *count_one(PyObject *capsule, PyObject *text) {
    const binding *b = PyCapsule_GetPointer(capsule, NULL);
    held_text held;
    int64_t tokens;
    return hold_text(b, text, &held) && count_texts(b, &held, 1, &tokens) ? PyLong_FromLongLong(tokens)
                                                                          : NULL;
}

// Holds the next texts of a batch, and notes their places in it. Returns how many, after an error too.
static Py_ssize_t take_share(const binding *b, PyObject *numbered, share *taken) {
    Py_ssize_t count = 0, length = 0;
    PyObject *pair;
    while (length < SHARE_LENGTH && count < SHARE_TEXTS && (pair = PyIter_Next(numbered))) {
        taken->places[count] = PyLong_AsSsize_t(PyTuple_GetItem(pair, 0));
        bool is_held = hold_text(b, PyTuple_GetItem(pair, 1), &taken->texts[count]);
        Py_DECREF(pair);
        if (!is_held) break;
        length += taken->texts[count++].length;
    }
    return count;
}

// Threads may call this together with one iterator. They take their shares under the GIL, so need no lock.
static PyObject *count_share(PyObject *capsule, PyObject *arguments) {
    PyObject *numbered;
    Py_buffer counts;
    if (!PyArg_ParseTuple(arguments, "Ow*", &numbered, &counts)) return NULL;
    const binding *b = PyCapsule_GetPointer(capsule, NULL);
    share *taken = PyMem_Malloc(sizeof *taken);
    if (!taken) PyErr_NoMemory();
    Py_ssize_t count = taken ? take_share(b, numbered, taken) : 0;
    if (count && count_texts(b, taken->texts, count, taken->tokens))
        for (Py_ssize_t i = 0; i < count; i++)
            ((int64_t *)counts.buf)[taken->places[i]] = taken->tokens[i];
    PyMem_Free(taken);
    PyBuffer_Release(&counts);
    return PyErr_Occurred() ? NULL : PyLong_FromSsize_t(count);
}

static PyMethodDef fast_calls[] = {
    {"count", count_one, METH_O,
     "count($self, text, /)\n--\n\nThe number of tokens in a str or in UTF-8 bytes."},
    {"count_share", count_share, METH_VARARGS,
     "Counts some texts from enumerate(texts) into an int64 array as long as texts. Returns how many."},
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
// `count` and `count_share` to it.
static budget_status bind_fast_calls(budget_counter *counter, uintptr_t list) {
    PyGILState_STATE state = PyGILState_Ensure();
    bool is_done = append_fast_calls(counter, (PyObject *)list);
    PyErr_Clear();
    PyGILState_Release(state);
    return is_done ? BUDGET_OK : BUDGET_NO_MEMORY;
}
