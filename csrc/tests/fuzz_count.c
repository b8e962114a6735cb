// libFuzzer target: any bytes, with any pattern, through the best kernel and the scalar one. The first byte
// picks the pattern or the estimate. BUDGET_SUITE names the vocabulary.
#include "suite.h"

enum { MERGES = 30000, ESTIMATE = BUDGET_PATTERNS, MODELS };

static suite s;
static compiled tables[BUDGET_PATTERNS];
static budget_counter *best[MODELS], *scalar[MODELS];

int LLVMFuzzerInitialize(int *count, char ***arguments) {
    (void)count, (void)arguments;
    s = read_suite(getenv("BUDGET_SUITE"));
    for (budget_pattern pattern = 0; pattern < BUDGET_PATTERNS; pattern++) {
        s.vocabulary.pattern = pattern;
        s.vocabulary.dropped[4] = pattern == BUDGET_SMOLLM;
        tables[pattern] = compile_table(shortened(s.vocabulary, MERGES));
        best[pattern] = open_table(tables[pattern], budget_kernel_name(0));
        scalar[pattern] = open_table(tables[pattern], "scalar");
    }
    best[ESTIMATE] = open_estimate(budget_kernel_name(0));
    scalar[ESTIMATE] = open_estimate("scalar");
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (size == 0) return 0;
    size_t model = data[0] % MODELS;
    int64_t tokens = check_agreement(best[model], scalar[model], data + 1, size - 1);
    if (data[0] >= 0xF0) check_cuts(best[model], data + 1, size - 1, tokens / 2);
    return 0;
}
