// A token counter for byte-level BPE vocabularies. It counts; it never produces ids.
//
// Text is UTF-8. Other bytes are safe to pass, and each counts as a piece of its own. Any function may be
// called from any thread, and a counter may be shared. docs/performance.md explains the algorithm.
#ifndef BUDGET_H
#define BUDGET_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// cffi reads this file from the next line to the last #endif, so that part holds plain declarations only.
// --- declarations ---

typedef enum {
    BUDGET_OK = 0,
    BUDGET_NO_MEMORY = -1,
    BUDGET_BAD_TABLE = -2,      // damaged, or compiled by another version
    BUDGET_BAD_VOCABULARY = -3, // too many tokens, a token of over 1,024 bytes, or a word listed twice
    BUDGET_BAD_KERNEL = -4,     // unknown, or not for this processor
} budget_status;

// How text is split into pieces before merging.
typedef enum {
    BUDGET_GPT2,
    BUDGET_SMOLLM,
    BUDGET_CL100K,
    BUDGET_LLAMA3,
    BUDGET_QWEN,
    BUDGET_O200K,
    BUDGET_PATTERNS
} budget_pattern;

// Byte strings, end to end.
typedef struct {
    const uint8_t *bytes;
    const uint32_t *sizes;
    size_t count;
} budget_strings;

typedef struct {
    budget_pattern pattern;
    budget_strings merges;      // what each merge makes, in the order in which merges are tried
    const uint32_t *left_sizes; // of each merge's left half; NULL when any two halves will do
    budget_strings words;       // pieces that are one token whatever the merges say; may be empty
    uint8_t dropped[256];       // 1 for a byte that has no token and is left out of the text
    const uint8_t *notes;       // the caller's own data, kept in the table
    size_t notes_size;
} budget_vocabulary;

// Compiles a table: one block without pointers, which can be saved and mapped. Release it with budget_free.
budget_status budget_compile(const budget_vocabulary *vocabulary, uint8_t **table, size_t *size);
void budget_free(void *table);
// Changes whenever tables compiled earlier can no longer be opened.
uint32_t budget_table_version(void);

typedef struct budget_counter budget_counter;

// The kernels that this processor can run, best first, and then NULL.
const char *budget_kernel_name(size_t index);

// Checks a table and opens a counter on it. The table must be 8-byte aligned and outlive the counter.
budget_status budget_open(const uint8_t *table, size_t size, const char *kernel, budget_counter **counter);
// Opens a counter that estimates from budget_feature_count() weights, which must outlive it.
budget_status budget_open_estimate(const int16_t *weights, size_t count, const char *kernel,
                                   budget_counter **counter);
void budget_close(budget_counter *counter);
const uint8_t *budget_notes(const budget_counter *counter, size_t *size);

// The tokens in a text, or BUDGET_NO_MEMORY.
int64_t budget_count(budget_counter *counter, const uint8_t *text, size_t size);

// Counts tokens for budget_cut. A negative result stops the cut, which returns it.
typedef int64_t (*budget_measure)(void *context, const uint8_t *text, size_t size);
typedef enum { BUDGET_HEAD, BUDGET_TAIL } budget_side;

// The size of a head or tail of whole characters that has at most max_tokens, where one more character would
// have more. The work follows max_tokens, not the text's size.
int64_t budget_cut(budget_measure measure, void *context, const uint8_t *text, size_t size,
                   int64_t max_tokens, budget_side side);
// budget_cut, measured by a counter.
int64_t budget_fit(budget_counter *counter, const uint8_t *text, size_t size, int64_t max_tokens,
                   budget_side side);

// For fitting an estimate, and for tests.

// Writes the end of each piece to `ends`, which has room for `size` entries. Returns how many.
size_t budget_split(const budget_counter *counter, const uint8_t *text, size_t size, size_t *ends);
size_t budget_feature_count(void);
// Writes a piece's features to `features`, which has room for 4 * size + 8 entries. Returns how many.
size_t budget_features(const budget_counter *counter, const uint8_t *piece, size_t size, uint16_t *features);

#endif
