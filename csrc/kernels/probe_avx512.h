// Probes the cache for four pieces at a time: each key has a 128-bit lane. Part of the AVX-512 kernel.
#include "kernels/kernel.h"
#include "kernels/probe_words.h" // for the pieces that are left over

#define PROBE_GROUP 4
#define IN_EACH_LANE(bits) (UINT64_C(0x0001000100010001) * (bits))

INLINE __m512i load_lanes(const uint8_t *base, const uint32_t offsets[PROBE_GROUP]) {
    __m512i lanes = _mm512_castsi128_si512(_mm_loadu_si128((const __m128i *)(base + offsets[0])));
    UNROLLED
    for (unsigned i = 1; i < PROBE_GROUP; i++) {
        __m128i lane = _mm_loadu_si128((const __m128i *)(base + offsets[i]));
        lanes = _mm512_mask_broadcast_i32x4(lanes, (__mmask16)(0xF << 4 * i), lane);
    }
    return lanes;
}

enum { MASKS_AT_ONCE = sizeof(__m512i) / sizeof(uint16_t) };

// For each piece, a bit for each of its bytes: (1 << size) - 1. A size past SHORT_PIECE shifts the 1 out, and
// the subtraction stops at 0, so such a piece's key is all padding.
INLINE void write_byte_masks(const uint16_t *bounds, size_t count, uint16_t *restrict masks) {
    for (size_t i = 0; i < count; i += MASKS_AT_ONCE) {
        __mmask32 present = _bzhi_u32(UINT32_MAX, (unsigned)min_size(count - i, MASKS_AT_ONCE));
        __m512i sizes = _mm512_sub_epi16(_mm512_maskz_loadu_epi16(present, bounds + i + 1),
                                         _mm512_maskz_loadu_epi16(present, bounds + i));
        __m512i ones = _mm512_set1_epi16(1);
        _mm512_storeu_si512(masks + i, _mm512_subs_epu16(_mm512_sllv_epi16(ones, sizes), ones));
    }
}

INLINE __m512i load_keys(const uint8_t *text, const uint16_t *bounds, const uint16_t *byte_masks) {
    __m512i bytes = load_lanes(text, (uint32_t[]){bounds[0], bounds[1], bounds[2], bounds[3]});
    return _mm512_mask_mov_epi8(_mm512_set1_epi8(-1), load64((const uint8_t *)byte_masks), bytes);
}

// The home_offset of each lane.
INLINE __m128i home_offsets(__m512i keys) {
    __m512i factors = _mm512_broadcast_i32x4(_mm_loadu_si128((const __m128i *)&hash_factors));
    __m512i products = _mm512_mullo_epi64(keys, factors);
    __m512i hashes = _mm512_add_epi64(products, _mm512_unpackhi_epi64(products, products));
    __m128i tops = _mm512_castsi512_si128(_mm512_permutexvar_epi32(_mm512_set4_epi32(13, 9, 5, 1), hashes));
    return _mm_mullo_epi32(_mm_srli_epi32(tops, 32 - SHORT_SLOT_BITS), _mm_set1_epi32(sizeof(short_key)));
}

// Four bytes: the cost in each lane's slot, or NO_COST if the slot is another key's.
INLINE uint32_t costs_in(__m512i slots, __m512i keys) {
    // A lane's last byte never matches, so the carry reaches it only if all the others do.
    uint64_t hits = _mm512_cmpeq_epi8_mask(slots, keys) + IN_EACH_LANE(1);
    __m512i answers = _mm512_mask_mov_epi8(_mm512_set1_epi8((char)NO_COST), hits, slots);
    __m512i last_bytes = _mm512_maskz_compress_epi8(IN_EACH_LANE(1 << SHORT_PIECE), answers);
    return (uint32_t)_mm_cvtsi128_si32(_mm512_castsi512_si128(last_bytes));
}

// As look_at_home, for a batch's first `count` pieces. It finds every home first, so that the reads overlap.
INLINE size_t look_at_home_in_groups(const piece_cache *cache, const batch *pieces, size_t count,
                                     uint8_t *restrict costs) {
    __m512i keys[BATCH_ROOM / PROBE_GROUP];
    uint32_t homes[BATCH_ROOM], total = 0;
    uint16_t byte_masks[BATCH_ROOM + MASKS_AT_ONCE];
    write_byte_masks(pieces->bounds, count, byte_masks);
    for (size_t i = 0; i < count; i += PROBE_GROUP) {
        keys[i / PROBE_GROUP] = load_keys(pieces->text, pieces->bounds + i, byte_masks + i);
        _mm_storeu_si128((__m128i *)(homes + i), home_offsets(keys[i / PROBE_GROUP]));
    }
    for (size_t i = 0; i < count; i += PROBE_GROUP) {
        uint32_t four =
            costs_in(load_lanes((const uint8_t *)cache->short_slots, homes + i), keys[i / PROBE_GROUP]);
        memcpy(costs + i, &four, sizeof four);
    }
    for (size_t i = 0; i < count; i++)
        total += costs[i];
    return total;
}
