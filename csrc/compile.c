// Lays a vocabulary out as a table.
#include <stdlib.h>

#include "merge_rules.h"

typedef struct {
    const budget_vocabulary *vocabulary;
    merge_rule *rules;
    size_t rule_count;
    piece *words;
    uint64_t *hashes; // room for the pairs', and then for the words'
    table_header header;
} compilation;

static size_t longest(const budget_strings *strings) {
    size_t size = 0;
    for (size_t i = 0; i < strings->count; i++)
        size = max_size(size, strings->sizes[i]);
    return size;
}

static void add_word(compilation *c, const uint8_t *bytes, size_t size) {
    if (size == 0 || memchr(bytes, 0xFE, size) || memchr(bytes, 0xFF, size)) return; // it can have no key
    read_piece(&c->words[c->header.word_count++], bytes, size, bytes + size);
    if (size > SHORT_PIECE) c->header.long_bytes_size += (uint32_t)size;
}

// Without a list of words, the words are whatever merges into one token.
static void take_stock(compilation *c) {
    const budget_strings *words = &c->vocabulary->words;
    const uint8_t *bytes = words->bytes;
    for (size_t i = 0; i < words->count; bytes += words->sizes[i++])
        add_word(c, bytes, words->sizes[i]);
    for (const merge_rule *rule = c->rules; rule < c->rules + c->rule_count; rule++) {
        if (!is_made(rule)) continue;
        c->header.pair_count++;
        if (words->count == 0) add_word(c, rule->bytes, rule->size);
    }
    for (size_t byte = 0; byte < BYTE_TOKENS; byte++)
        c->header.drops_bytes |= c->header.dropped[byte] = c->vocabulary->dropped[byte];
}

static budget_status write_pairs(const compilation *c, const table *t) {
    uint32_t count = 0;
    for (const merge_rule *rule = c->rules; rule < c->rules + c->rule_count; rule++)
        if (is_made(rule)) c->hashes[count++] = hash_pair(pair_key(rule->left, rule->right));
    budget_status status = find_pilots(c->hashes, count, (uint16_t *)t->pair_index.pilots);
    if (status != BUDGET_OK) return status;

    memset((uint64_t *)t->pairs, 0xFF, t->pair_index.slots * sizeof *t->pairs);
    for (token_id id = BYTE_TOKENS; id < c->rule_count; id++) {
        uint64_t key = pair_key(c->rules[id].left, c->rules[id].right);
        if (is_made(&c->rules[id])) *(uint64_t *)pair_slot(t, key) = key << ID_BITS | id;
    }
    for (token_id pair = 0; pair < BYTE_TOKENS * BYTE_TOKENS; pair++)
        ((token_id *)t->byte_pairs)[pair] = merged(t, pair >> 8, pair & 0xFF);
    return BUDGET_OK;
}

static budget_status write_words(const compilation *c, const table *t) {
    uint32_t count = c->header.word_count, offset = 0;
    for (uint32_t i = 0; i < count; i++)
        c->hashes[i] = c->words[i].hash;
    budget_status status = find_pilots(c->hashes, count, (uint16_t *)t->word_index.pilots);
    if (status != BUDGET_OK) return status;

    memset((short_key *)t->words, EMPTY_SLOT, t->word_index.slots * sizeof *t->words);
    for (const piece *word = c->words; word < c->words + count; word++) {
        bool is_short = word->size <= SHORT_PIECE;
        *(short_key *)word_slot(t, word) = is_short ? word->key : long_word_slot(offset, word->size);
        if (is_short) continue;
        memcpy((uint8_t *)t->long_bytes + offset, word->bytes, word->size);
        offset += (uint32_t)word->size;
    }
    return BUDGET_OK;
}

// The sections are written through the same view that reads them, so the two cannot disagree.
static budget_status write_table(const compilation *c, uint8_t *bytes, size_t size) {
    memcpy(bytes, &c->header, sizeof c->header);
    table t = view_of(bytes);
    budget_status status = write_pairs(c, &t);
    if (status == BUDGET_OK) status = write_words(c, &t);
    if (status == BUDGET_OK) status = find_whole_chars(c->rules, c->rule_count, (whole_char *)t.chars);
    if (c->header.notes_size) memcpy((uint8_t *)t.notes, c->vocabulary->notes, c->header.notes_size);
    ((table_header *)bytes)->checksum = checksum_of(bytes, size);
    return status;
}

static budget_status compile(compilation *c, uint8_t **bytes, size_t *size) {
    budget_status status = find_merge_rules(c->vocabulary, c->rules);
    if (status != BUDGET_OK) return status;
    take_stock(c);
    *size = layout_of(&c->header).size;
    *bytes = calloc(*size, 1);
    return *bytes ? write_table(c, *bytes, *size) : BUDGET_NO_MEMORY;
}

budget_status budget_compile(const budget_vocabulary *vocabulary, uint8_t **bytes, size_t *size) {
    *bytes = NULL;
    size_t most = BYTE_TOKENS + max_size(vocabulary->merges.count, vocabulary->words.count);
    size_t longest_token = max_size(longest(&vocabulary->merges), longest(&vocabulary->words));
    if (most >= NO_TOKEN || longest_token > MAX_TOKEN_SIZE) return BUDGET_BAD_VOCABULARY;
    compilation c = {
        .vocabulary = vocabulary,
        .rules = malloc(most * sizeof *c.rules),
        .rule_count = BYTE_TOKENS + vocabulary->merges.count,
        .words = malloc(most * sizeof *c.words),
        .hashes = malloc(most * sizeof *c.hashes),
        .header = {.version = TABLE_VERSION,
                   .pattern = vocabulary->pattern,
                   .notes_size = (uint32_t)vocabulary->notes_size,
                   .longest_token = (uint32_t)longest_token},
    };
    budget_status status = c.rules && c.words && c.hashes ? compile(&c, bytes, size) : BUDGET_NO_MEMORY;
    free(c.hashes);
    free(c.words);
    free(c.rules);
    if (status != BUDGET_OK) {
        free(*bytes);
        *bytes = NULL;
    }
    return status;
}

void budget_free(void *bytes) {
    free(bytes);
}
