// Adds up the cost of a batch: from the cache, else from the table's words, else by merging. Each stage runs
// over many pieces before the next begins, so that their memory reads overlap. Part of each kernel.
#include "estimate.h"
#include "kernel.h"
#include "merge_short.h"

enum { MISS_GROUP = 128 };

#define PADDING(size)                                                                                        \
    { size < 8 ? UINT64_MAX << 8 * (size & 7) : 0, size < 8 ? UINT64_MAX : UINT64_MAX << 8 * (size & 7) }
// By size. The last makes a key that is never cached, so that longer pieces miss without a branch.
static const short_key paddings[SHORT_PIECE + 2] = {
    PADDING(0),  PADDING(1),  PADDING(2),  PADDING(3),  PADDING(4),  PADDING(5),
    PADDING(6),  PADDING(7),  PADDING(8),  PADDING(9),  PADDING(10), PADDING(11),
    PADDING(12), PADDING(13), PADDING(14), PADDING(15), PADDING(0),
};

// Adds up the short pieces that are cached, and lists the others. This loop sees every piece, and has no
// branch.
INLINE int64_t tally_hits(piece_cache *cache, const batch *pieces, uint16_t *misses, size_t *miss_count) {
    size_t readable = pieces->count, missed = 0;
    while (readable && pieces->end - pieces->bounds[readable - 1] < 16)
        readable--;
    uint64_t total = 0;
    for (size_t i = 0; i < readable; i++) {
        const uint8_t *at = pieces->bounds[i];
        short_key padding = paddings[min_size((size_t)(pieces->bounds[i + 1] - at), SHORT_PIECE + 1)];
        short_key key = {load64(at) | padding.low, load64(at + 8) | padding.high};
        short_key slot = *short_slot_for(cache, hash_key(key));
        uint64_t miss = !same_key(slot, key);
        total += slot.high >> VALUE_SHIFT & (miss - 1);
        misses[missed] = (uint16_t)i;
        missed += miss;
    }
    for (size_t i = readable; i < pieces->count; i++)
        misses[missed++] = (uint16_t)i;
    *miss_count = missed;
    return (int64_t)total;
}

static int64_t estimate_pieces(const model *m, piece_cache *cache, const piece *pieces, size_t count) {
    int64_t total = 0;
    for (const piece *p = pieces; p < pieces + count; p++) {
        int64_t cost = estimate_piece(m->weights, &m->split.classes, p->bytes, p->size);
        remember(cache, p, cost);
        total += cost;
    }
    return total;
}

static int64_t count_pieces(const table *t, piece_cache *cache, const piece *pieces, size_t count) {
    const short_key *slots[MISS_GROUP];
    for (size_t i = 0; i < count; i++)
        PREFETCH(slots[i] = word_slot(t, &pieces[i]));
    const piece *unmerged[MISS_GROUP];
    size_t unmerged_count = 0;
    for (size_t i = 0; i < count; i++) {
        if (is_word(t, &pieces[i], slots[i]))
            remember(cache, &pieces[i], 1);
        else
            unmerged[unmerged_count++] = &pieces[i];
    }
    int64_t merged_tokens = unmerged_count ? merge_pieces(t, cache, unmerged, unmerged_count) : 0;
    return merged_tokens < 0 ? merged_tokens : merged_tokens + (int64_t)(count - unmerged_count);
}

static int64_t tally(const model *m, piece_cache *cache, const batch *pieces) {
    uint16_t misses[BATCH + BATCH_SLACK];
    size_t miss_count;
    int64_t total = tally_hits(cache, pieces, misses, &miss_count);
    for (size_t next = 0; next < miss_count;) {
        piece unknown[MISS_GROUP];
        size_t count = 0;
        for (; next < miss_count && count < MISS_GROUP; next++) {
            const uint8_t *const *bounds = pieces->bounds + misses[next];
            unknown[count] = piece_at(bounds[0], (size_t)(bounds[1] - bounds[0]), pieces->end);
            int64_t cost = cached_cost(cache, &unknown[count]);
            if (cost == NOT_CACHED)
                count++;
            else
                total += cost;
        }
        int64_t cost = m->weights ? estimate_pieces(m, cache, unknown, count)
                                  : count_pieces(&m->table, cache, unknown, count);
        if (cost < 0) return cost;
        total += cost;
    }
    return total;
}
