#include "merge_rules.h"

#include <stdlib.h>

#include "merge_tree.h"

// The pairs found so far, in the table's slot format, with linear probing. 0 is a free slot.
typedef struct {
    uint64_t *slots;
    uint32_t size;
} growing_pairs;

static uint64_t *probe(const growing_pairs *pairs, uint64_t key) {
    size_t at = scale(hash_pair(key), pairs->size);
    while (pairs->slots[at] && pairs->slots[at] >> ID_BITS != key)
        at = at + 1 < pairs->size ? at + 1 : 0;
    return &pairs->slots[at];
}

static token_id look_up(const void *pairs, token_id left, token_id right) {
    uint64_t slot = *probe(pairs, pair_key(left, right));
    return slot ? slot & NO_TOKEN : NO_TOKEN;
}

static void find_rule(growing_pairs *pairs, merge_tree *m, merge_rule *rule, token_id id,
                      uint32_t left_size) {
    if (merge_span(m, (merge_source){look_up, pairs, NULL}, rule->bytes, rule->size) != 2) return;
    uint32_t cut = m->tokens[0].next;
    if (left_size && left_size != cut) return;
    rule->left = m->tokens[0].id;
    rule->right = m->tokens[cut].id;
    uint64_t key = pair_key(rule->left, rule->right);
    *probe(pairs, key) = key << ID_BITS | id;
}

static bool holds_dropped_byte(const budget_vocabulary *vocabulary, const merge_rule *rule) {
    for (size_t at = 0; at < rule->size; at++)
        if (vocabulary->dropped[rule->bytes[at]]) return true;
    return false;
}

// Shorter tokens go first, since a token's bytes can only merge through those.
static void find_by_size(const budget_vocabulary *vocabulary, merge_rule *rules, growing_pairs *pairs,
                         merge_tree *m) {
    const budget_strings *merges = &vocabulary->merges;
    bool size_occurs[MAX_TOKEN_SIZE + 1] = {false};
    for (size_t i = 0; i < merges->count; i++)
        size_occurs[merges->sizes[i]] = true;
    for (uint32_t size = 2; size <= MAX_TOKEN_SIZE; size++)
        for (size_t i = 0; size_occurs[size] && i < merges->count; i++) {
            token_id id = (token_id)(BYTE_TOKENS + i);
            if (merges->sizes[i] == size && !holds_dropped_byte(vocabulary, &rules[id]))
                find_rule(pairs, m, &rules[id], id, vocabulary->left_sizes ? vocabulary->left_sizes[i] : 0);
        }
}

budget_status find_merge_rules(const budget_vocabulary *vocabulary, merge_rule *rules) {
    const budget_strings *merges = &vocabulary->merges;
    for (size_t byte = 0; byte < BYTE_TOKENS; byte++)
        rules[byte] = (merge_rule){NULL, 1, NO_TOKEN, NO_TOKEN};
    const uint8_t *bytes = merges->bytes;
    for (size_t i = 0; i < merges->count; bytes += merges->sizes[i++])
        rules[BYTE_TOKENS + i] = (merge_rule){bytes, merges->sizes[i], NO_TOKEN, NO_TOKEN};

    uint32_t size = 2 * (uint32_t)merges->count + 1;
    growing_pairs pairs = {calloc(size, sizeof *pairs.slots), size};
    merge_tree m;
    bool has_room = merge_tree_init(&m, MAX_TOKEN_SIZE) && pairs.slots;
    if (has_room) find_by_size(vocabulary, rules, &pairs, &m);
    merge_tree_free(&m);
    free(pairs.slots);
    return has_room ? BUDGET_OK : BUDGET_NO_MEMORY;
}
