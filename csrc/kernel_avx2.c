// The kernel for x86-64 processors since 2013: AVX2, with BMI1, BMI2 and POPCNT.
#include "kernel.h"
#include "window.h"

#ifdef HAS_AVX2_KERNEL
#include <immintrin.h>

static bool is_supported(void) {
#ifdef _MSC_VER
    enum { OSXSAVE = 1 << 27, YMM_STATE = 6, BMI1_AVX2_BMI2 = 1 << 3 | 1 << 5 | 1 << 8 };
    int basic[4], extended[4];
    __cpuid(basic, 1);
    __cpuidex(extended, 7, 0);
    return basic[2] & OSXSAVE && (_xgetbv(0) & YMM_STATE) == YMM_STATE &&
           (extended[1] & BMI1_AVX2_BMI2) == BMI1_AVX2_BMI2;
#else
    return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi") && __builtin_cpu_supports("bmi2");
#endif
}

// Only what follows may use these instructions, so the build needs no flags and runs on older processors too.
#if defined(__clang__)
#pragma clang attribute push(__attribute__((target("avx2,bmi,bmi2,popcnt"))), apply_to = function)
#elif defined(__GNUC__)
#pragma GCC target("avx2,bmi,bmi2,popcnt")
#endif

INLINE unsigned count_bits(uint64_t bits) {
    return (unsigned)_mm_popcnt_u64(bits);
}

INLINE unsigned trailing_zeros(uint64_t bits) {
    return (unsigned)_tzcnt_u64(bits);
}

INLINE __m256i load256(const void *bytes) {
    return _mm256_loadu_si256(bytes);
}

INLINE uint64_t high_bits(__m256i low, __m256i high) {
    return (uint32_t)_mm256_movemask_epi8(low) | (uint64_t)(uint32_t)_mm256_movemask_epi8(high) << 32;
}

INLINE uint64_t equal_to(const __m256i *halves, char byte) {
    __m256i wanted = _mm256_set1_epi8(byte);
    return high_bits(_mm256_cmpeq_epi8(halves[0], wanted), _mm256_cmpeq_epi8(halves[1], wanted));
}

// Moves the range to the top of the signed bytes, where one comparison finds it.
INLINE uint64_t between(const __m256i *halves, char first, char last) {
    __m256i shift = _mm256_set1_epi8((char)(127 - last)),
            below = _mm256_set1_epi8((char)(126 - last + first));
    return high_bits(_mm256_cmpgt_epi8(_mm256_add_epi8(halves[0], shift), below),
                     _mm256_cmpgt_epi8(_mm256_add_epi8(halves[1], shift), below));
}

INLINE window classify_ascii(const uint8_t *bytes) {
    __m256i halves[2] = {load256(bytes), load256(bytes + 32)};
    uint64_t space = equal_to(halves, ' ');
    return (window){
        .upper = between(halves, 'A', 'Z'),
        .lower = between(halves, 'a', 'z'),
        .digit = between(halves, '0', '9'),
        .white = between(halves, '\t', '\r') | space,
        .newline = equal_to(halves, '\n') | equal_to(halves, '\r'),
        .space = space,
        .slash = equal_to(halves, '/'),
        .apostrophe = equal_to(halves, '\''),
        .beyond_ascii = high_bits(halves[0], halves[1]),
    };
}

INLINE uint32_t least_lane(const uint32_t *lanes, size_t count) {
    __m256i eight = load256(lanes);
    for (size_t i = 8; i < count; i += 8)
        eight = _mm256_min_epu32(eight, load256(lanes + i));
    __m128i four = _mm_min_epu32(_mm256_castsi256_si128(eight), _mm256_extracti128_si256(eight, 1));
    __m128i two = _mm_min_epu32(four, _mm_unpackhi_epi64(four, four));
    return (uint32_t)_mm_cvtsi128_si32(_mm_min_epu32(two, _mm_srli_epi64(two, 32)));
}

#include "split_masks.h"
#include "tally.h"

#ifdef __clang__
#pragma clang attribute pop
#endif

const kernel avx2_kernel = {"avx2", is_supported, split_batch, tally};
#endif
