#include "table.h"

enum { SECTION_ALIGNMENT = 64, MAX_BLOB_SIZE = 1 << 30 };

uint32_t budget_table_version(void) {
    return TABLE_VERSION;
}

// Reserves a section at the end of a layout, and returns its start.
static size_t reserve(table_layout *layout, size_t count, size_t item_size) {
    size_t start = layout->size;
    layout->size += (count * item_size + SECTION_ALIGNMENT - 1) / SECTION_ALIGNMENT * SECTION_ALIGNMENT;
    return start;
}

table_layout layout_of(const table_header *header) {
    table_layout layout = {0};
    reserve(&layout, 1, sizeof *header);
    layout.byte_pairs = reserve(&layout, BYTE_TOKENS * BYTE_TOKENS, sizeof(token_id));
    layout.chars = reserve(&layout, BMP_SIZE, sizeof(whole_char));
    layout.pair_pilots = reserve(&layout, perfect_buckets(header->pair_count), sizeof(uint16_t));
    layout.pairs = reserve(&layout, perfect_slots(header->pair_count), sizeof(uint64_t));
    layout.word_pilots = reserve(&layout, perfect_buckets(header->word_count), sizeof(uint16_t));
    layout.words = reserve(&layout, perfect_slots(header->word_count), sizeof(short_key));
    layout.long_bytes = reserve(&layout, header->long_bytes_size, 1);
    layout.notes = reserve(&layout, header->notes_size, 1);
    return layout;
}

static perfect_hash index_at(const uint8_t *pilots, uint32_t keys) {
    return (perfect_hash){(const uint16_t *)pilots, perfect_buckets(keys), perfect_slots(keys)};
}

table view_of(const uint8_t *bytes) {
    const table_header *header = (const table_header *)bytes;
    table_layout layout = layout_of(header);
    return (table){
        .header = header,
        .byte_pairs = (const token_id *)(bytes + layout.byte_pairs),
        .chars = (const whole_char *)(bytes + layout.chars),
        .pair_index = index_at(bytes + layout.pair_pilots, header->pair_count),
        .word_index = index_at(bytes + layout.word_pilots, header->word_count),
        .pairs = (const uint64_t *)(bytes + layout.pairs),
        .words = (const short_key *)(bytes + layout.words),
        .long_bytes = bytes + layout.long_bytes,
        .notes = bytes + layout.notes,
    };
}

// Each step is one-to-one in its lane and in its word, so damage to a single word always shows.
INLINE uint64_t absorb(uint64_t lane, uint64_t word) {
    lane = (lane ^ word) * 0x9E3779B97F4A7C15;
    return lane ^ lane >> 29;
}

uint64_t checksum_of(const uint8_t *bytes, size_t size) {
    enum { LANES = SECTION_ALIGNMENT / 8 };
    uint64_t lanes[LANES] = {load64(bytes)}, sum = size; // the first word cancels the stored checksum
    for (size_t at = 0; at < size; at += SECTION_ALIGNMENT)
        for (size_t lane = 0; lane < LANES; lane++)
            lanes[lane] = absorb(lanes[lane], load64(bytes + at + 8 * lane));
    for (size_t lane = 0; lane < LANES; lane++)
        sum = absorb(sum, lanes[lane]);
    return sum;
}

bool is_sound_table(const uint8_t *bytes, size_t size) {
    if (size < sizeof(table_header) || (uintptr_t)bytes % 8) return false;
    const table_header *header = (const table_header *)bytes;
    return header->version == TABLE_VERSION && header->pattern < BUDGET_PATTERNS &&
           header->pair_count < NO_TOKEN && header->word_count < NO_TOKEN &&
           header->long_bytes_size < MAX_BLOB_SIZE && header->notes_size < MAX_BLOB_SIZE &&
           header->longest_token <= MAX_TOKEN_SIZE && layout_of(header).size == size &&
           header->checksum == checksum_of(bytes, size);
}
