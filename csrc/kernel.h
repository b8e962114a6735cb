// A kernel is the hot loops, compiled for one instruction set. Its file defines a few primitives, and
// includes the algorithms, which all kernels share: split_masks.h and tally.h.
#ifndef BUDGET_KERNEL_H
#define BUDGET_KERNEL_H

#include "cache.h"
#include "split.h"
#include "table.h"

enum { BATCH = 512, BATCH_ROOM = BATCH + 72, BATCH_BYTES = 1 << 15 };

// Consecutive pieces of a text. Piece i is from text + bounds[i] to text + bounds[i + 1], except that the
// last may be too long for that, and ends at `next`.
typedef struct {
    const uint8_t *text, *next, *end; // `end` is that of the whole text
    size_t count;
    uint16_t bounds[BATCH_ROOM];
} batch;

INLINE void start_batches(batch *pieces, const uint8_t *text, size_t size) {
    pieces->next = text;
    pieces->end = text + size;
    pieces->bounds[0] = 0;
}

INLINE const uint8_t *piece_end(const batch *pieces, size_t index) {
    return index + 1 < pieces->count ? pieces->text + pieces->bounds[index + 1] : pieces->next;
}

INLINE uint16_t bound_at(const batch *pieces, const uint8_t *at) {
    return (uint16_t)min_size((size_t)(at - pieces->text), UINT16_MAX);
}

INLINE bool wants_more(const batch *pieces, size_t count, const uint8_t *at) {
    return at < pieces->end && count < BATCH && at - pieces->text < BATCH_BYTES;
}

// What gives a piece its cost: `weights` for an estimate, and else `table`.
typedef struct {
    splitter split;
    table table;
    const int16_t *weights;
} model;

typedef struct {
    const char *name;
    bool (*is_supported)(void);
    // Finds the pieces from pieces->next on: about BATCH of them, or all that are left.
    void (*split)(const splitter *split, batch *pieces);
    // The cost of a text, or BUDGET_NO_MEMORY.
    int64_t (*tally)(const model *m, piece_cache *cache, const uint8_t *text, size_t size);
} kernel;

extern const kernel scalar_kernel, avx2_kernel, avx512_kernel, neon_kernel;

// NULL if this processor runs none of that name.
const kernel *kernel_named(const char *name);

#endif
