// UTF-8 decoding, and the classes of character that the split patterns tell apart.
#ifndef BUDGET_UNICODE_H
#define BUDGET_UNICODE_H

#include "platform.h"

typedef enum {
    OTHER,    // punctuation, symbols, controls and unassigned code points
    UPPER,    // Lu, Lt
    LOWER,    // Ll
    CASELESS, // Lm, Lo
    MARK,     // M
    NUMBER,   // N
    BLANK,    // white space other than a NEWLINE
    NEWLINE,  // CR, LF
    INVALID,  // a byte that begins no well-formed sequence
    END,      // past the text
} char_class;

enum { BMP_SIZE = 0x10000 };

typedef struct {
    uint8_t bmp[BMP_SIZE];
} class_table;

typedef struct {
    uint32_t code;
    uint8_t size; // 0 at the END
    uint8_t kind; // a char_class
} character;

void class_table_fill(class_table *classes);
char_class class_beyond_bmp(uint32_t code);

INLINE bool is_continuation(uint8_t byte) {
    return (byte & 0xC0) == 0x80;
}

// Reads the code point of a two- or three-byte sequence. Returns its size, or 0 for anything else.
INLINE unsigned decode_bmp(const uint8_t *at, const uint8_t *end, uint32_t *code) {
    if ((at[0] & 0xF0) == 0xE0 && end - at >= 3) {
        uint32_t second = at[1] ^ 0x80, third = at[2] ^ 0x80;
        *code = (at[0] & 0x0Fu) << 12 | second << 6 | third;
        return (second | third) < 0x40 && *code >= 0x800 ? 3 : 0;
    }
    if (at[0] < 0xC2 || at[0] >= 0xE0 || end - at < 2 || !is_continuation(at[1])) return 0;
    *code = (at[0] & 0x1Fu) << 6 | (at[1] & 0x3F);
    return 2;
}

INLINE character read_beyond_ascii(const class_table *classes, const uint8_t *at, const uint8_t *end) {
    uint32_t code;
    unsigned size = decode_bmp(at, end, &code);
    if (size) return (character){code, (uint8_t)size, classes->bmp[code]};
    if ((*at & 0xF8) == 0xF0 && end - at >= 4 && is_continuation(at[1]) && is_continuation(at[2]) &&
        is_continuation(at[3])) {
        code = (at[0] & 0x07u) << 18 | (at[1] & 0x3Fu) << 12 | (at[2] & 0x3Fu) << 6 | (at[3] & 0x3F);
        return (character){code, 4, (uint8_t)class_beyond_bmp(code)};
    }
    return (character){*at, 1, INVALID};
}

INLINE character read_char(const class_table *classes, const uint8_t *at, const uint8_t *end) {
    if (at == end) return (character){0, 0, END};
    return *at < 0x80 ? (character){*at, 1, classes->bmp[*at]} : read_beyond_ascii(classes, at, end);
}

#endif
