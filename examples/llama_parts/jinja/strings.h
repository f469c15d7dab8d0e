/* Python's operations on strings, and values as text. */
#ifndef LLAMA_JINJA_STRINGS_H
#define LLAMA_JINJA_STRINGS_H

#include "values.h"

/* Whether the character at `at` is one of `set`, or with no set whether it is white space. */
static int is_one_of(const char* at, Value set) {
  const int32_t c = character_at(at);
  if (set == NULL || is_a(set, NONE)) {
    return (c >= 9 && c <= 13) || (c >= 0x1C && c <= 0x1F) || c == 0x85 ||
           *utf8proc_category_string(c) == 'Z';
  }
  char character[5] = {0};
  return c != 0 && strstr(text_of(set), memcpy(character, at, (size_t)(after_character(at) - at))) != NULL;
}

static const char* skip_leading(const char* at, Value set) {
  while (is_one_of(at, set)) at = after_character(at);
  return at;
}

static const char* skip_trailing(const char* start, const char* end, Value set) {
  for (const char* at = end; at > start;) {
    if ((*--at & 0xC0) == 0x80) continue;
    if (!is_one_of(at, set)) break;
    end = at;
  }
  return end;
}

static Value strip(Value string, Value set, int left, int right) {
  const char* start = left ? skip_leading(text_of(string), set) : text_of(string);
  const char* end = start + strlen(start);
  return new_substring(start, (size_t)((right ? skip_trailing(start, end, set) : end) - start));
}

/* With no separator, it cuts at runs of white space. */
static Value split(Value string, Value separator, Value limit) {
  const int at_spaces = separator == NULL || is_a(separator, NONE);
  if (!at_spaces && *text_of(separator) == '\0') reject("an empty separator is not supported");
  Value pieces = new_list();
  const char* at = text_of(string);
  for (int64_t cuts = 0;; ++cuts) {
    if (at_spaces) at = skip_leading(at, NULL);
    if (at_spaces && *at == '\0') return pieces;
    const char* end = at_spaces ? at : strstr(at, text_of(separator));
    while (at_spaces && *end != '\0' && !is_one_of(end, NULL)) end = after_character(end);
    if (end == NULL || (limit != NULL && cuts == integer_of(limit))) return push(pieces, new_string(at));
    push(pieces, new_substring(at, (size_t)(end - at)));
    at = end + json_string_length(separator);
  }
}

static Value change_case(Value string, int first_is_upper, int rest_is_upper) {
  Builder out = {0};
  for (const char* at = text_of(string); *at != '\0'; at = after_character(at)) {
    const int32_t c = character_at(at);
    const int is_upper = out.size == 0 ? first_is_upper : rest_is_upper;
    /* These become several letters, depend on their neighbours, or have a title case of their own. */
    const int expands = utf8proc_decompose_char(c, (int32_t[4]){0}, 4, UTF8PROC_CASEFOLD, NULL) > 1;
    if (is_upper ? expands || utf8proc_totitle(c) != utf8proc_toupper(c) : c == 0x130 || c == 0x3A3) {
      reject("changing the case of U+%04X is not supported", (unsigned)c);
    }
    add_character(&out, is_upper ? utf8proc_toupper(c) : utf8proc_tolower(c));
  }
  return built(&out);
}

/* ---- Values as text: as Python's repr writes them, or as its json.dumps does --------------------------- */

typedef struct Style {
  int is_json, is_ascii;
  int64_t indent; /* negative for one line */
} Style;

static void add_quoted(Builder* out, const char* at, Style style) {
  const char* quote = style.is_json || (strchr(at, '\'') != NULL && strchr(at, '"') == NULL) ? "\"" : "'";
  const char* escaped = style.is_json ? "\\\n\r\t\b\f" : "\\\n\r\t";
  for (add_text(out, quote); *at != '\0'; at = after_character(at)) {
    const int32_t c = character_at(at);
    const char* known = strchr(escaped, *at);
    const int is_hidden = c != ' ' && strchr("CZ", *utf8proc_category_string(c)) != NULL;
    char code[16] = {'\\', known != NULL ? "\\nrtbf"[known - escaped] : *at};
    if (known != NULL || *at == *quote) {
      add_text(out, code);
    } else if (style.is_json ? c < ' ' || (style.is_ascii && c > '~') : is_hidden) {
      if (c > 0xFFFF) reject("escaping U+%X is not supported", (unsigned)c);
      snprintf(code, sizeof code, style.is_json || c > 0xFF ? "\\u%04x" : "\\x%02x", (unsigned)c);
      add_text(out, code);
    } else {
      add_character(out, c);
    }
  }
  add_text(out, quote);
}

static void add_line_break(Builder* out, Style style, int64_t level) {
  if (style.indent >= 0) add_text(out, "\n");
  for (int64_t i = 0; i < level * style.indent; ++i) add_text(out, " ");
}

static void add_literal(Builder* out, Value value, Style style, int64_t level) {
  char digits[24];
  nest();
  if (is_a(value, STRING)) {
    add_quoted(out, text_of(value), style);
  } else if (is_a(value, INTEGER)) {
    add_bytes(out, digits, (size_t)snprintf(digits, sizeof digits, "%" PRId64, integer_of(value)));
  } else if (is_a(value, NONE | BOOLEAN)) {
    const char* words[][2] = {{"False", "false"}, {"True", "true"}, {"None", "null"}};
    add_text(out, words[is_a(value, NONE) ? 2 : is_true(value)][style.is_json]);
  } else {
    expect(value, DICT | LIST | (style.is_json ? TUPLE : 0), "writing a list, a dict or a plain value");
    add_text(out, is_a(value, DICT) ? "{" : "[");
    FOR_ITEMS(each, value) {
      if (each_index > 0) add_text(out, style.indent >= 0 ? "," : ", ");
      add_line_break(out, style, level + 1);
      add_literal(out, each, style, level + 1);
      if (!is_a(value, DICT)) continue;
      add_text(out, ": ");
      add_literal(out, json_object_get(value, text_of(each)), style, level + 1);
    }
    if (is_true(value)) add_line_break(out, style, level);
    add_text(out, is_a(value, DICT) ? "}" : "]");
  }
  --jinja.nesting;
}

static Value literal_of(Value value, Style style) {
  Builder out = {0};
  add_literal(&out, value, style, 0);
  return built(&out);
}

/* Python's str. */
static Value string_of(Value value) {
  if (is_a(value, STRING)) return value;
  return is_a(value, UNDEFINED) ? new_string("") : literal_of(value, (Style){.indent = -1});
}

static Value join(Value sequence, Value separator) {
  Builder out = {0};
  FOR_ITEMS(each, sequence) {
    if (each_index > 0 && separator != NULL) add_text(&out, text_of(separator));
    add_text(&out, text_of(string_of(each)));
  }
  return built(&out);
}

#endif
