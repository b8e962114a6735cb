// libFuzzer target: any bytes, with any pattern, through every kernel against the scalar one. The first byte
// picks the pattern or the estimate. BUDGET_SUITE names the vocabulary.
#include "suite.h"

enum { MERGES = 30000, ESTIMATE = BUDGET_PATTERNS, MODELS, MAX_KERNELS = 4 };

static suite s;
static compiled tables[BUDGET_PATTERNS];
static budget_counter *counters[MODELS][MAX_KERNELS];
static size_t scalar; // the last kernel

int LLVMFuzzerInitialize(int *count, char ***arguments) {
    (void)count, (void)arguments;
    while (budget_kernel_name(scalar + 1))
        CHECK(++scalar < MAX_KERNELS);
    s = read_suite(getenv("BUDGET_SUITE"));
    for (budget_pattern pattern = 0; pattern < BUDGET_PATTERNS; pattern++) {
        s.vocabulary.pattern = pattern;
        s.vocabulary.dropped[4] = pattern == BUDGET_SMOLLM;
        tables[pattern] = compile_table(shortened(s.vocabulary, MERGES));
        for (size_t k = 0; k <= scalar; k++)
            counters[pattern][k] = open_table(tables[pattern], budget_kernel_name(k));
    }
    for (size_t k = 0; k <= scalar; k++)
        counters[ESTIMATE][k] = open_estimate(budget_kernel_name(k));
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (size == 0) return 0;
    budget_counter **by_kernel = counters[data[0] % MODELS];
    int64_t tokens = 0;
    for (size_t k = 0; k == 0 || k < scalar; k++)
        tokens = check_agreement(by_kernel[k], by_kernel[scalar], data + 1, size - 1);
    if (data[0] >= 0xF0) check_cuts(by_kernel[0], data + 1, size - 1, tokens / 2);
    return 0;
}
