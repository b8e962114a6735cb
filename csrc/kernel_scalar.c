// The kernel for any processor, and the reference for the others.
#include "kernel.h"

INLINE uint32_t least_lane(const uint32_t *lanes, size_t count) {
    uint32_t least = UINT32_MAX;
    for (size_t i = 0; i < count; i++)
        least = lanes[i] < least ? lanes[i] : least;
    return least;
}

INLINE unsigned count_bits(uint64_t bits) {
    unsigned count = 0;
    for (; bits; bits &= bits - 1)
        count++;
    return count;
}

#include "tally.h"

static void split_batch(const splitter *split, const uint8_t *at, batch *pieces) {
    size_t count = 0;
    pieces->bounds[0] = at;
    while (at < pieces->end && count < BATCH)
        pieces->bounds[++count] = at = scan_piece(split, at, pieces->end);
    pieces->count = count;
}

const kernel scalar_kernel = {"scalar", NULL, split_batch, tally};
