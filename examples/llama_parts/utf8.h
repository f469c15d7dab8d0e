/* Checks, reads and normalises UTF-8, and prints bytes that come in pieces as whole characters. */
#ifndef LLAMA_UTF8_H
#define LLAMA_UTF8_H

#include <utf8proc.h>

#include "common.h"

/* Bytes in the character that starts with `lead`, or 0 if none does. */
static size_t utf8_size(unsigned char lead) {
  return lead < 0x80 ? 1 : lead < 0xC2 ? 0 : lead < 0xE0 ? 2 : lead < 0xF0 ? 3 : lead < 0xF5 ? 4 : 0;
}

/* The second byte's range rules out overlong forms, surrogates and whatever is past U+10FFFF. */
static int utf8_continues(unsigned char lead, size_t place, unsigned char byte) {
  const int least = place > 1 ? 0x80 : lead == 0xE0 ? 0xA0 : lead == 0xF0 ? 0x90 : 0x80;
  const int most = place > 1 ? 0xBF : lead == 0xED ? 0x9F : lead == 0xF4 ? 0x8F : 0xBF;
  return least <= byte && byte <= most;
}

static int is_utf8(const char* text) {
  for (const unsigned char* at = (const unsigned char*)text; *at != 0; at += utf8_size(*at)) {
    if (utf8_size(*at) == 0) return 0;
    for (size_t i = 1; i < utf8_size(*at); ++i) {
      if (!utf8_continues(*at, i, at[i])) return 0;
    }
  }
  return 1;
}

/* The three below take valid UTF-8. */

static const char* after_character(const char* at) { return at + utf8_size((unsigned char)*at); }

static int32_t character_at(const char* at) {
  int32_t character = 0;
  utf8proc_iterate((const utf8proc_uint8_t*)at, -1, &character);
  return character;
}

/* Unicode's normal form C, in new memory. */
static char* composed(const char* start, const char* end) {
  enum { MAX_MARKS = 1000 }; /* utf8proc sorts a run of them in quadratic time */
  int marks = 0;
  for (const char* at = start; at < end; at = after_character(at)) {
    marks = *utf8proc_category_string(character_at(at)) == 'M' ? marks + 1 : 0;
    if (marks > MAX_MARKS) fail("cannot normalise more than %d combining marks in a row", MAX_MARKS);
  }
  utf8proc_uint8_t* text = NULL;
  utf8proc_map((const utf8proc_uint8_t*)start, end - start, &text, UTF8PROC_STABLE | UTF8PROC_COMPOSE);
  return allocated(text);
}

/* A token may end in the middle of a character, whose first bytes wait here. */
typedef struct Utf8Printer {
  unsigned char held[4];
  size_t count;
} Utf8Printer;

/* Prints U+FFFD for a character that was begun and not finished. */
static void end_character(Utf8Printer* printer) {
  if (printer->count > 0) fputs("\xEF\xBF\xBD", stdout);
  printer->count = 0;
}

static void print_bytes(Utf8Printer* printer, const unsigned char* bytes, size_t size) {
  for (size_t i = 0; i < size; ++i) {
    if (!utf8_continues(printer->held[0], printer->count, bytes[i])) end_character(printer);
    printer->held[printer->count++] = bytes[i];
    const size_t whole = utf8_size(printer->held[0]);
    if (whole == 0) {
      end_character(printer);
    } else if (printer->count == whole) {
      fwrite(printer->held, 1, whole, stdout);
      printer->count = 0;
    }
  }
}

#endif
