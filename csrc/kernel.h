// A kernel is the hot loops, compiled for one instruction set. Its file defines a few primitives, and
// includes the algorithms, which all kernels share: split_masks.h and tally.h.
#ifndef BUDGET_KERNEL_H
#define BUDGET_KERNEL_H

#include "cache.h"
#include "split.h"
#include "table.h"

enum { BATCH = 1024, BATCH_SLACK = 80 };

// Consecutive pieces of a text: piece i is from bounds[i] to bounds[i + 1].
typedef struct {
    const uint8_t *bounds[BATCH + BATCH_SLACK];
    size_t count;
    const uint8_t *end; // of the whole text
} batch;

// What gives a piece its cost: `weights` for an estimate, and else `table`.
typedef struct {
    splitter split;
    table table;
    const int16_t *weights;
} model;

typedef struct {
    const char *name;
    bool (*is_supported)(void);
    // Fills a batch with the pieces from `at` on: about BATCH of them, or all that are left.
    void (*split)(const splitter *split, const uint8_t *at, batch *pieces);
    // The cost of a batch, or BUDGET_NO_MEMORY.
    int64_t (*tally)(const model *m, piece_cache *cache, const batch *pieces);
} kernel;

extern const kernel scalar_kernel, avx2_kernel, neon_kernel;

// NULL if this processor runs none of that name.
const kernel *kernel_named(const char *name);

#endif
