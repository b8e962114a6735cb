// Finds the lines of a text that hold any of a few short hints, at several GB/s. Capping uses it to look for
// errors in an output of any size.
#include "platform.h"

enum {
    GRAM = 4,
    SHORTEST_HINT = GRAM + 1, // so that one of its first two grams starts at an even place
    LONGEST_HINT = 8,
    MOST_HINTS = 128,
    GRAM_BITS = 14,
    STRETCH = 16, // bytes that are passed over at once
};

typedef struct {
    uint64_t bytes, mask;
} hint;

typedef struct {
    hint hints[MOST_HINTS];
    size_t count;
    bool has_gram[1 << GRAM_BITS];
} hint_set;

INLINE size_t hash_of_gram(const uint8_t *at) {
    uint32_t gram;
    memcpy(&gram, at, GRAM);
    return gram * UINT32_C(0x9E3779B1) >> (32 - GRAM_BITS);
}

// The next eight bytes, or as many as there are.
INLINE uint64_t word_at(const uint8_t *at, const uint8_t *end) {
    if (end - at >= LONGEST_HINT) return load64(at);
    uint8_t padded[LONGEST_HINT] = {0};
    memcpy(padded, at, (size_t)(end - at));
    return load64(padded);
}

static bool read_hints(PyObject *tuple, hint_set *set) {
    for (Py_ssize_t i = 0; i < PyTuple_Size(tuple); i++) {
        char *chars;
        Py_ssize_t size;
        if (PyBytes_AsStringAndSize(PyTuple_GetItem(tuple, i), &chars, &size) < 0) return false;
        if (i == MOST_HINTS || size < SHORTEST_HINT || size > LONGEST_HINT) {
            PyErr_SetString(PyExc_ValueError, "there may be 128 hints, of 5 to 8 bytes each");
            return false;
        }
        const uint8_t *bytes = (const uint8_t *)chars;
        uint64_t mask = UINT64_MAX >> 8 * (LONGEST_HINT - size);
        set->hints[set->count++] = (hint){word_at(bytes, bytes + size), mask};
        set->has_gram[hash_of_gram(bytes)] = true;
        set->has_gram[hash_of_gram(bytes + 1)] = true;
    }
    return true;
}

INLINE bool has_gram(const hint_set *set, const uint8_t *at) {
    return set->has_gram[hash_of_gram(at)];
}

static bool starts_hint(const hint_set *set, const uint8_t *at, const uint8_t *end) {
    uint64_t word = word_at(at, end);
    for (const hint *h = set->hints; h < set->hints + set->count; h++)
        if ((word & h->mask) == h->bytes) return true;
    return false;
}

// One branch for a whole stretch, since most have no gram.
INLINE bool has_any_gram(const hint_set *set, const uint8_t *stretch) {
    unsigned found = 0;
    UNROLLED
    for (size_t i = 0; i < STRETCH; i += 2)
        found |= has_gram(set, stretch + i);
    return found;
}

// A place in the next hint, or NULL. It reads every second gram, which is the first or the second of a hint.
static const uint8_t *next_hint(const hint_set *set, const uint8_t *start, const uint8_t *end) {
    size_t size = (size_t)(end - start);
    for (size_t i = 0; i + GRAM <= size;) {
        while (i + STRETCH + GRAM <= size && !has_any_gram(set, start + i))
            i += STRETCH;
        for (size_t stop = i + STRETCH; i < stop && i + GRAM <= size; i += 2) {
            const uint8_t *at = start + i;
            if (!has_gram(set, at)) continue;
            if (i > 0 && has_gram(set, at - 1) && starts_hint(set, at - 1, end)) return at;
            if (i + GRAM < size && has_gram(set, at + 1) && starts_hint(set, at, end)) return at;
        }
    }
    return NULL;
}

// Compilers vectorize a sum that fits in a byte.
static Py_ssize_t count_line_ends(const uint8_t *at, const uint8_t *end) {
    Py_ssize_t total = 0;
    for (; end - at >= 128; at += 128) {
        uint8_t count = 0;
        for (size_t i = 0; i < 128; i++)
            count += at[i] == '\n';
        total += count;
    }
    for (; at < end; at++)
        total += *at == '\n';
    return total;
}

// Appends (number, line) for each hinted line that has its end. Returns the number of line ends, or -1.
static Py_ssize_t list_hinted_lines(const hint_set *set, const uint8_t *at, const uint8_t *end,
                                    size_t longest, PyObject *lines) {
    Py_ssize_t ended = 0;
    for (const uint8_t *found; (found = next_hint(set, at, end));) {
        const uint8_t *start = found, *stop = memchr(found, '\n', (size_t)(end - found));
        if (!stop) break;
        while (start > at && start[-1] != '\n')
            start--;
        ended += count_line_ends(at, start) + 1;
        size_t size = (size_t)(stop - start);
        PyObject *line = Py_BuildValue("ny#", ended, start, (Py_ssize_t)(size < longest ? size : longest));
        bool is_added = line && PyList_Append(lines, line) == 0;
        Py_XDECREF(line);
        if (!is_added) return -1;
        at = stop + 1;
    }
    return ended + count_line_ends(at, end);
}

static PyObject *hinted_lines(PyObject *module, PyObject *arguments) {
    (void)module;
    Py_buffer text;
    PyObject *hints, *lines;
    Py_ssize_t longest;
    if (!PyArg_ParseTuple(arguments, "y*O!nO!", &text, &PyTuple_Type, &hints, &longest, &PyList_Type, &lines))
        return NULL;
    hint_set set = {0};
    const uint8_t *start = text.buf;
    Py_ssize_t ended = read_hints(hints, &set)
                           ? list_hinted_lines(&set, start, start + text.len, (size_t)longest, lines)
                           : -1;
    PyBuffer_Release(&text);
    return ended < 0 ? NULL : PyLong_FromSsize_t(ended);
}
