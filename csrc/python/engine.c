// The module budget.counting._engine, which uses the stable ABI only. _engine.pyi describes it.
#define Py_LIMITED_API 0x030B0000
#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include "python/counter_type.h"
#include "python/lines.h"

static PyObject *compile(PyObject *module, PyObject *bytes) {
    (void)module;
    char *packed;
    Py_ssize_t packed_size;
    if (PyBytes_AsStringAndSize(bytes, &packed, &packed_size) < 0) return NULL;
    budget_vocabulary vocabulary;
    uint8_t *table = NULL;
    size_t size = 0;
    PyThreadState *state = PyEval_SaveThread();
    budget_status status = budget_unpack((uint8_t *)packed, (size_t)packed_size, &vocabulary);
    if (status == BUDGET_OK) status = budget_compile(&vocabulary, &table, &size);
    PyEval_RestoreThread(state);
    if (status != BUDGET_OK) return raise_status(status);
    PyObject *compiled = PyBytes_FromStringAndSize((char *)table, (Py_ssize_t)size);
    budget_free(table);
    return compiled;
}

static PyObject *kernel_name(PyObject *module, PyObject *number) {
    (void)module;
    size_t index = PyLong_AsSize_t(number);
    return PyErr_Occurred() ? NULL : Py_BuildValue("z", budget_kernel_name(index));
}

static int64_t measure_in_python(void *function, const uint8_t *text, size_t size) {
    PyObject *result = PyObject_CallFunction(function, "y#", text, (Py_ssize_t)size);
    int64_t tokens = result ? PyLong_AsLongLong(result) : -1;
    Py_XDECREF(result);
    return tokens;
}

static PyObject *cut(PyObject *module, PyObject *arguments) {
    (void)module;
    PyObject *function;
    Py_buffer text;
    long long max_tokens;
    int side;
    if (!PyArg_ParseTuple(arguments, "Oy*Li", &function, &text, &max_tokens, &side)) return NULL;
    int64_t size =
        budget_cut(measure_in_python, function, text.buf, (size_t)text.len, max_tokens, (budget_side)side);
    PyBuffer_Release(&text);
    if (size < 0 && !PyErr_Occurred()) PyErr_SetString(PyExc_ValueError, "a count cannot be negative");
    return size < 0 ? NULL : PyLong_FromLongLong(size);
}

// A GGUF header has up to a million strings, and a loop in Python takes a fifth of a second to step over
// them.
static PyObject *read_strings(PyObject *module, PyObject *arguments) {
    (void)module;
    Py_buffer data;
    Py_ssize_t at, count;
    PyObject *list = NULL;
    if (!PyArg_ParseTuple(arguments, "y*nn|O!", &data, &at, &count, &PyList_Type, &list)) return NULL;
    for (; count > 0 && at >= 0 && data.len - at >= 8; count--) {
        const uint8_t *start = (const uint8_t *)data.buf + at;
        uint64_t size = load64(start);
        if (size > (uint64_t)(data.len - at - 8)) break;
        at += 8 + (Py_ssize_t)size;
        if (!list) continue;
        PyObject *string = PyBytes_FromStringAndSize((const char *)start + 8, (Py_ssize_t)size);
        bool is_added = string && PyList_Append(list, string) == 0;
        Py_XDECREF(string);
        if (!is_added) break;
    }
    PyBuffer_Release(&data);
    if (count > 0 && !PyErr_Occurred())
        PyErr_SetString(PyExc_ValueError, "its header is cut short or damaged");
    return count > 0 ? NULL : PyLong_FromSsize_t(at);
}

static PyMethodDef functions[] = {
    {"compile", compile, METH_O, NULL},
    {"kernel_name", kernel_name, METH_O, NULL},
    {"cut", cut, METH_VARARGS, NULL},
    {"read_strings", read_strings, METH_VARARGS, NULL},
    {"hinted_lines", hinted_lines, METH_VARARGS, NULL},
    {NULL},
};

static int add_members(PyObject *module) {
    PyObject *type = PyType_FromSpec(&counter_type);
    bool has_failed = !type || PyModule_AddObjectRef(module, "Counter", type) < 0 ||
                      PyModule_AddIntConstant(module, "TABLE_VERSION", (long)budget_table_version()) < 0 ||
                      PyModule_AddIntConstant(module, "FEATURE_COUNT", (long)budget_feature_count()) < 0;
    Py_XDECREF(type);
    return has_failed ? -1 : 0;
}

static PyModuleDef_Slot slots[] = {{Py_mod_exec, add_members}, {0}};
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "_engine", .m_methods = functions, .m_slots = slots};

PyMODINIT_FUNC PyInit__engine(void) {
    return PyModuleDef_Init(&definition);
}
