#include "unicode.h"

#include "unicode_ranges.h"

static uint32_t range_start(size_t index) {
    return unicode_ranges[index] >> 4;
}

static char_class range_class(size_t index) {
    return (char_class)(unicode_ranges[index] & 0xF);
}

void class_table_fill(class_table *classes) {
    for (size_t i = 0; range_start(i) < BMP_SIZE; i++)
        memset(classes->bmp + range_start(i), range_class(i),
               min_size(range_start(i + 1), BMP_SIZE) - range_start(i));
}

char_class class_beyond_bmp(uint32_t code) {
    size_t first = 0;
    for (size_t count = COUNT_OF(unicode_ranges); count > 1; count -= count / 2)
        if (range_start(first + count / 2) <= code) first += count / 2;
    return range_class(first);
}
