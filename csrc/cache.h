// The costs of recent pieces. One thread uses a cache at a time (see counter.c), so nothing here is atomic.
//
// A piece has one slot and evicts what was there. The size is fixed and nothing is probed, so text built to
// collide costs no more than text that never repeats.
#ifndef BUDGET_CACHE_H
#define BUDGET_CACHE_H

#include "key.h"

enum { SHORT_SLOT_BITS = 15, LONG_SLOT_BITS = 12, LONG_PIECE = 61, NOT_CACHED = -1 };

typedef struct {
    uint8_t bytes[LONG_PIECE], size;
    uint16_t cost;
} long_slot;

typedef struct {
    short_key short_slots[1 << SHORT_SLOT_BITS];
    long_slot long_slots[1 << LONG_SLOT_BITS];
} piece_cache;

INLINE void cache_clear(piece_cache *cache) {
    memset(cache, EMPTY_SLOT, sizeof *cache);
}

INLINE short_key *short_slot_for(piece_cache *cache, uint64_t hash) {
    return &cache->short_slots[hash >> (64 - SHORT_SLOT_BITS)];
}

INLINE long_slot *long_slot_for(piece_cache *cache, uint64_t hash) {
    return &cache->long_slots[hash >> (64 - LONG_SLOT_BITS)];
}

INLINE int64_t cached_cost(piece_cache *cache, const piece *p) {
    if (p->size <= SHORT_PIECE) {
        const short_key *slot = short_slot_for(cache, p->hash);
        return same_key(*slot, p->key) ? (int64_t)(slot->high >> VALUE_SHIFT) : NOT_CACHED;
    }
    const long_slot *slot = long_slot_for(cache, p->hash);
    bool found =
        p->size <= LONG_PIECE && slot->size == p->size && memcmp(slot->bytes, p->bytes, p->size) == 0;
    return found ? slot->cost : NOT_CACHED;
}

INLINE void remember(piece_cache *cache, const piece *p, int64_t cost) {
    if (p->size <= SHORT_PIECE) {
        // The lone byte 0xFF has the key that is all padding, which stands for "too long" in tally.h.
        if (cost > UINT8_MAX || p->bytes[0] == 0xFF) return;
        *short_slot_for(cache, p->hash) =
            (short_key){p->key.low, (p->key.high & KEY_BITS) | (uint64_t)cost << VALUE_SHIFT};
    } else if (p->size <= LONG_PIECE && cost <= UINT16_MAX) {
        long_slot *slot = long_slot_for(cache, p->hash);
        memcpy(slot->bytes, p->bytes, p->size);
        slot->size = (uint8_t)p->size;
        slot->cost = (uint16_t)cost;
    }
}

#endif
