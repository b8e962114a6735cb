// The compiled table: its layout, and the look-ups in it. A table has the sections that its kind needs.
#ifndef BUDGET_TABLE_H
#define BUDGET_TABLE_H

#include "table/key.h"
#include "table/perfect_hash.h"
#include "table/trie.h"
#include "text/nfc.h"
#include "tokenizers/bpe/symbols.h"
#include "tokenizers/claude.h"

enum {
    TABLE_VERSION = 6, // raise it with any change to the layout, the hashes, the compiler or a reader
    MAX_TOKEN_SIZE = 1024,
};

typedef struct {
    uint64_t checksum; // of all that follows it
    uint32_t version;
    budget_settings settings;
    uint32_t pair_count, word_count, long_bytes_size, tile_nodes, added_nodes[2];
    uint32_t nfc_char_count, composition_count, metadata_size;
    uint32_t longest_token, drops_bytes;
    uint8_t dropped[256];
} table_header;

typedef enum {
    HEADER,
    BYTE_PAIRS,
    WHOLE_CHARS,
    KNOWN_CHARS,
    JOINS,
    PAIR_PILOTS,
    PAIRS,
    WORD_PILOTS,
    WORDS,
    LONG_BYTES,
    TILES,
    CLAUDE_CHARS,
    RAW_TOKENS,
    NORMALIZED_TOKENS,
    NFC_CHARS,
    COMPOSITIONS,
    METADATA,
    SECTIONS
} table_section;

typedef struct {
    uint64_t starts[SECTIONS], size;
} table_layout;

typedef struct {
    const table_header *header;
    const token_id *byte_pairs; // by left << 8 | right
    symbol_source symbols;
    const uint8_t *joins; // see split/neighbours.h
    perfect_hash pair_index, word_index;
    const uint64_t *pairs;  // pair_key << ID_BITS | merged token
    const short_key *words; // pieces of one token; see long_word_slot for those that are not short
    const uint8_t *long_bytes;
    trie tiles; // Claude's tokens
    const claude_char *claude_chars;
    trie added_tokens[2]; // by BUDGET_AFTER_NORMALIZING
    nfc_data nfc;
    const uint8_t *metadata;
} table;

table_layout layout_of(const table_header *header);
table view_of(const uint8_t *bytes);
uint64_t checksum_of(const uint8_t *bytes, size_t size);
bool is_sound_header(const table_header *header);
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
