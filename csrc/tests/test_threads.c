// More threads than a counter has caches, all counting through it. Usage: test_threads SUITE
#include <pthread.h>

#include "suite.h"

enum { THREADS = 80, TEXTS_EACH = 300 };

static suite s;
static budget_counter *counter;

static void *count_some(void *thread) {
    const uint8_t *text = s.texts.bytes;
    for (size_t i = 0; i < s.texts.count; text += s.texts.sizes[i++])
        if ((i + (uintptr_t)thread) % (s.texts.count / TEXTS_EACH) == 0)
            CHECK(budget_count(counter, text, s.texts.sizes[i]) == s.counts[i]);
    return NULL;
}

int main(int count, char **paths) {
    CHECK(count == 2);
    s = read_suite(paths[1]);
    compiled table = compile_table(s.vocabulary);
    counter = open_table(table, budget_kernel_name(0));
    pthread_t threads[THREADS];
    for (uintptr_t i = 0; i < THREADS; i++)
        CHECK(pthread_create(&threads[i], NULL, count_some, (void *)i) == 0);
    for (size_t i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    printf("%d threads agree\n", THREADS);
    budget_close(counter);
    budget_free(table.bytes);
    free(s.file);
}
