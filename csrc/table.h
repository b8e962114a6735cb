// The compiled table: its layout, and the look-ups in it.
//
// A token's id is its place in the merge order, after the 256 bytes, so the lowest id is the next merge. Ids
// are hashed and compared but never used as indices: no content of a table can send a read outside it.
#ifndef BUDGET_TABLE_H
#define BUDGET_TABLE_H

#include "key.h"
#include "perfect_hash.h"
#include "unicode.h"

typedef uint32_t token_id;

enum {
    TABLE_VERSION = 4, // raise it with any change to the layout, the hashes or what compile.c writes
    ID_BITS = 21,
    NO_TOKEN = (1 << ID_BITS) - 1,
    BYTE_TOKENS = 256,
    MAX_TOKEN_SIZE = 1024,
};

typedef struct {
    uint64_t checksum; // of all that follows it
    uint32_t version, pattern;
    uint32_t pair_count, word_count, long_bytes_size, notes_size;
    uint32_t longest_token, drops_bytes;
    uint8_t dropped[256];
} table_header;

// A character that may enter a merge as one token, unless a neighbouring byte is in one of its sets: those of
// merges that could take part of the character before it is whole. Bytes may share a bit, which is safe.
typedef struct {
    token_id token;
    uint32_t unsafe_after;
    uint64_t unsafe_before;
} whole_char;

INLINE uint64_t bit_before(uint8_t byte) {
    return UINT64_C(1) << (byte < 0x80 ? 62 + (byte == ' ') : byte % 64);
}

INLINE uint32_t bit_after(uint8_t byte) {
    return 1u << (byte < 0x80 ? 31 : byte % 32);
}

// Reads the token that merging starts from at `at`: a whole character or a byte. Returns its size.
INLINE unsigned first_symbol(const whole_char *chars, const uint8_t *start, const uint8_t *at,
                             const uint8_t *end, token_id *token) {
    uint32_t code;
    unsigned size = *at < 0xC0 ? 0 : decode_bmp(at, end, &code);
    *token = *at;
    if (!size) return 1;
    whole_char c = chars[code];
    if (!c.token) return 1;
    if (c.unsafe_before && at > start && c.unsafe_before & bit_before(at[-1])) return 1;
    if (c.unsafe_after && at + size < end && c.unsafe_after & bit_after(at[size])) return 1;
    *token = c.token;
    return size;
}

// Where each section starts.
typedef struct {
    size_t byte_pairs, chars, pair_pilots, pairs, word_pilots, words, long_bytes, notes, size;
} table_layout;

typedef struct {
    const table_header *header;
    const token_id *byte_pairs; // by left << 8 | right
    const whole_char *chars;    // by code point; token 0 where there is none
    perfect_hash pair_index, word_index;
    const uint64_t *pairs;  // pair_key << ID_BITS | merged token
    const short_key *words; // pieces of one token; see long_word_slot for those that are not short
    const uint8_t *long_bytes, *notes;
} table;

table_layout layout_of(const table_header *header);
table view_of(const uint8_t *bytes);
uint64_t checksum_of(const uint8_t *bytes, size_t size);
bool is_sound_table(const uint8_t *bytes, size_t size);

INLINE uint64_t pair_key(token_id left, token_id right) {
    return (uint64_t)left << ID_BITS | right;
}

INLINE uint64_t hash_pair(uint64_t key) {
    return key * 0x9E3779B97F4A7C15;
}

INLINE const uint64_t *pair_slot(const table *t, uint64_t key) {
    return &t->pairs[perfect_slot(&t->pair_index, hash_pair(key))];
}

INLINE token_id token_in(uint64_t slot, uint64_t key) {
    uint64_t token = slot ^ key << ID_BITS; // has high bits left unless the slot is this key's
    return (token_id)(token < NO_TOKEN ? token : NO_TOKEN);
}

// What two neighbours merge into, or NO_TOKEN.
INLINE token_id merged(const table *t, token_id left, token_id right) {
    uint64_t key = pair_key(left, right);
    return token_in(*pair_slot(t, key), key);
}

// Says where in long_bytes a word is. The 0xFE keeps it apart from every short key.
INLINE short_key long_word_slot(uint32_t offset, size_t size) {
    return (short_key){(uint64_t)size << 8 | EMPTY_SLOT, offset};
}

INLINE const short_key *word_slot(const table *t, const piece *p) {
    return &t->words[perfect_slot(&t->word_index, p->hash)];
}

// Whether a piece is one token, given its word_slot.
INLINE bool is_word(const table *t, const piece *p, const short_key *slot) {
    if (p->size <= SHORT_PIECE) return same_key(*slot, p->key);
    uint32_t offset = (uint32_t)slot->high;
    return slot->low == long_word_slot(0, p->size).low &&
           (uint64_t)offset + p->size <= t->header->long_bytes_size &&
           memcmp(t->long_bytes + offset, p->bytes, p->size) == 0;
}

INLINE bool drops_any(const table *t, const uint8_t *bytes, size_t size) {
    if (!t->header->drops_bytes) return false;
    for (size_t at = 0; at < size; at++)
        if (t->header->dropped[bytes[at]]) return true;
    return false;
}

#endif
