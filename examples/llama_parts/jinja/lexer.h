/* Cuts a template into text and the lexemes in its tags, with Jinja's trim_blocks and lstrip_blocks. */
#ifndef LLAMA_JINJA_LEXER_H
#define LLAMA_JINJA_LEXER_H

#include "strings.h"

/* A WORD is a name or an operator. Those that open and close tags are "{{", "{%", "}}" and "%}". */
typedef enum Lexeme { LEX_END, LEX_TEXT, LEX_WORD, LEX_CONSTANT, LEX_FLOAT } Lexeme;

typedef struct Lexer {
  const char *start, *at;
  int in_tag, braces;
  Lexeme lexeme; /* the one before `at` */
  Value value;
} Lexer;

#define DIGITS "0123456789"
#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_" DIGITS

static void move_to(Lexer* lexer, const char* end) {
  for (; lexer->at < end; ++lexer->at) jinja.line += *lexer->at == '\n';
}

static void found_lexeme(Lexer* lexer, Lexeme lexeme, Value value, const char* end) {
  lexer->lexeme = lexeme;
  lexer->value = value;
  move_to(lexer, end);
}

/* Where the text starts that follows the "}}", "%}" or "#}" at `end`. */
static const char* after_tag(const char* end, char sign) {
  if (sign == '-') return skip_leading(end + 2, NULL);
  return end + 2 + (*end != '}' && sign != '+' && end[2] == '\n');
}

static void lex_text(Lexer* lexer) {
  const char *at = lexer->at, *tag = at;
  while (*tag != '\0' && (*tag != '{' || strspn((char[]){tag[1], 0}, "{%#") == 0)) ++tag;
  const size_t has_sign = *tag != '\0' && (tag[2] == '-' || tag[2] == '+');
  if (tag > at) {
    const char *end = tag, *blank = skip_trailing(at, tag, NULL), *line = tag;
    while (line > blank && line[-1] != '\n') --line;
    if (*tag != '\0' && !has_sign && tag[1] != '{' && (line == lexer->start || line[-1] == '\n')) end = line;
    if (has_sign && tag[2] == '-') end = blank;
    found_lexeme(lexer, LEX_TEXT, new_substring(at, (size_t)(end - at)), tag);
  } else if (*tag == '\0') {
    found_lexeme(lexer, LEX_END, new_string("the end"), tag);
  } else if (tag[1] == '#') {
    const char *inside = tag + 2 + has_sign, *end = strstr(inside, "#}");
    if (end == NULL) reject("a comment has no end");
    found_lexeme(lexer, LEX_TEXT, new_string(""), after_tag(end, end[end > inside ? -1 : 0]));
  } else {
    lexer->in_tag = 1;
    found_lexeme(lexer, LEX_WORD, new_substring(tag, 2), tag + 2 + has_sign);
  }
}

/* `at` is after the backslash. Returns the end of the escape. */
static const char* lex_escape(Builder* out, const char* at) {
  const char *letters = "\\'\"abfnrtv", *known = strchr(letters, *at);
  const size_t size = *at == 'x' ? 2 : *at == 'u' ? 4 : *at == 'U' ? 8 : 0;
  char digits[9] = {0};
  strncpy(digits, at + 1, size);
  const long code = strspn(digits, DIGITS "abcdefABCDEF") == size ? strtol(digits, NULL, 16) : 0;
  if (known != NULL) {
    add_character(out, "\\'\"\a\b\f\n\r\t\v"[known - letters]);
  } else if (code > 0 && code <= INT32_MAX && utf8proc_codepoint_valid((int32_t)code)) {
    add_character(out, (int32_t)code);
  } else if (size > 0 || strchr("N01234567", *at) != NULL || (*at & 0x80) != 0) {
    reject("an escape in a string is not supported");
  } else if (*at != '\n') {
    add_bytes(out, at - 1, 2);
  }
  return at + 1 + size;
}

static void lex_string(Lexer* lexer) {
  Builder out = {0};
  const char* at = lexer->at + 1;
  while (*at != *lexer->at) {
    if (at[*at == '\\'] == '\0') reject("a string has no end");
    if (*at != '\\') add_bytes(&out, at, 1);
    at = *at == '\\' ? lex_escape(&out, at + 1) : at + 1;
  }
  found_lexeme(lexer, LEX_CONSTANT, built(&out), at + 1);
}

static void lex_number(Lexer* lexer) {
  const char* at = lexer->at;
  const size_t size = strspn(at, DIGITS), fraction = at[size] == '.' ? strspn(at + size + 1, DIGITS) : 0;
  if (fraction > 0) {
    found_lexeme(lexer, LEX_FLOAT, new_string("a float"), at + size + 1 + fraction);
  } else {
    if (size > 18 || strspn(at, NAME_CHARACTERS) > size) reject("this form of number is not supported");
    found_lexeme(lexer, LEX_CONSTANT, new_integer(strtoll(at, NULL, 10)), at + size);
  }
}

static void advance(Lexer* lexer) {
  if (!lexer->in_tag) {
    lex_text(lexer);
    return;
  }
  move_to(lexer, skip_leading(lexer->at, NULL));
  const char *at = lexer->at, *end = at + (*at == '-' || *at == '+');
  if (*at == '\0') reject("a tag has no end");
  if (lexer->braces == 0 && (*end == '%' || *end == '}') && end[1] == '}') {
    lexer->in_tag = 0;
    found_lexeme(lexer, LEX_WORD, new_substring(end, 2), after_tag(end, *at));
  } else if (*at == '"' || *at == '\'') {
    lex_string(lexer);
  } else if (*at >= '0' && *at <= '9') {
    lex_number(lexer);
  } else {
    end = at + strspn(at, NAME_CHARACTERS);
    if (end == at) end = after_character(at) + is_among((char[]){at[0], at[1], 0}, "== != <= >= // **");
    lexer->braces += (*at == '{') - (*at == '}');
    found_lexeme(lexer, LEX_WORD, new_substring(at, (size_t)(end - at)), end);
  }
}

/* Jinja makes every line end with "\n", and drops the one at the end. */
static Lexer start_lexer(const char* source) {
  Value text = new_string(source), newline = new_string("\n");
  text = join(split(join(split(text, new_string("\r\n"), NULL), newline), new_string("\r"), NULL), newline);
  const size_t size = json_string_length(text);
  source = text_of(new_substring(text_of(text), size - (size > 0 && text_of(text)[size - 1] == '\n')));
  Lexer lexer = {.start = source, .at = source};
  advance(&lexer);
  return lexer;
}

/* ---- For the parser. `words` have a space between each two. -------------------------------------------- */

static int sees(const Lexer* lexer, const char* words) {
  return lexer->lexeme == LEX_WORD && is_among(json_string_value(lexer->value), words);
}

static int sees_name(const Lexer* lexer) {
  return lexer->lexeme == LEX_WORD && strspn(json_string_value(lexer->value), NAME_CHARACTERS) > 0;
}

static Value take_any(Lexer* lexer) {
  Value value = lexer->value;
  advance(lexer);
  return value;
}

static int takes(Lexer* lexer, const char* words) { return sees(lexer, words) && take_any(lexer) != NULL; }

/* With null, it takes any name. */
static Value take(Lexer* lexer, const char* word) {
  if (word != NULL ? sees(lexer, word) : sees_name(lexer)) return take_any(lexer);
  reject("expected %s but found %s", word != NULL ? word : "a name", text_of(string_of(lexer->value)));
}

#endif
