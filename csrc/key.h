// Pieces as keys of the cache and of the table.
#ifndef BUDGET_KEY_H
#define BUDGET_KEY_H

#include "platform.h"

enum { SHORT_PIECE = 15 };

// A piece of up to SHORT_PIECE bytes, padded with 0xFF. No piece of two or more bytes holds 0xFE or 0xFF, so
// a key needs no length, and a slot filled with EMPTY_SLOT matches nothing. The last byte is free for a
// value.
typedef struct {
    uint64_t low, high;
} short_key;

enum { EMPTY_SLOT = 0xFE, VALUE_SHIFT = 56 };
#define KEY_BITS (UINT64_MAX >> 8)

INLINE uint64_t padding_from(size_t byte) {
    return byte < 8 ? UINT64_MAX << 8 * byte : 0;
}

// Reads 16 bytes if they lie before `end`, and else only the piece.
INLINE short_key key_of(const uint8_t *piece, size_t size, const uint8_t *end) {
    uint8_t copy[16] = {0};
    if (end - piece < 16) piece = memcpy(copy, piece, size);
    return (short_key){load64(piece) | padding_from(size),
                       load64(piece + 8) | padding_from(size > 8 ? size - 8 : 0) | ~KEY_BITS};
}

INLINE bool same_key(short_key a, short_key b) {
    return ((a.low ^ b.low) | ((a.high ^ b.high) << 8)) == 0;
}

INLINE uint64_t hash_words(uint64_t low, uint64_t high) {
    return folded_product(low ^ 0x9E37FEB97F4A7C15, high ^ 0xD1B54A32D1FEED03);
}

INLINE uint64_t hash_key(short_key key) {
    return hash_words(key.low, key.high);
}

// For 16 bytes or more.
INLINE uint64_t hash_long(const uint8_t *bytes, size_t size) {
    uint64_t hash = size;
    for (size_t at = 0; at + 16 < size; at += 16)
        hash = hash_words(load64(bytes + at), load64(bytes + at + 8) + hash);
    return hash_words(load64(bytes + size - 16), load64(bytes + size - 8) + hash);
}

// A piece, ready to be looked up.
typedef struct {
    const uint8_t *bytes;
    size_t size;
    short_key key; // of a short piece only
    uint64_t hash;
} piece;

INLINE piece piece_at(const uint8_t *bytes, size_t size, const uint8_t *end) {
    if (size > SHORT_PIECE) return (piece){bytes, size, {0, 0}, hash_long(bytes, size)};
    short_key key = key_of(bytes, size, end);
    return (piece){bytes, size, key, hash_key(key)};
}

#endif
