/* The values of a template, which behave as Python's do, and the limits on what a template may use. */
#ifndef LLAMA_JINJA_VALUES_H
#define LLAMA_JINJA_VALUES_H

#include <jansson.h>

#include "../utf8.h"

typedef json_t* Value;

/* Each is a bit, so that one test asks for several. A VIEW is a range, or a dict's keys, values or items. */
enum {
  DICT = 1 << JSON_OBJECT,
  LIST = 1 << JSON_ARRAY,
  STRING = 1 << JSON_STRING,
  INTEGER = 1 << JSON_INTEGER,
  BOOLEAN = 1 << JSON_TRUE,
  NONE = 1 << JSON_NULL,
  UNDEFINED = 1 << 8,
  TUPLE = 1 << 9,
  VIEW = 1 << 10,
  GENERATOR = 1 << 11,
  NAMESPACE = 1 << 12,
  LOOP = 1 << 13,
  MACRO = 1 << 14,
  FUNCTION = 1 << 15,
  NUMBER = INTEGER | BOOLEAN,
  SIZED = DICT | LIST | STRING | UNDEFINED | TUPLE | VIEW
};

/* ---- Limits -------------------------------------------------------------------------------------------- */

enum { MAX_NESTING = 500, STEP_COST = 16, VALUE_COST = 256 };

static struct {
  const char* origin; /* for messages, as is `line` */
  int line, nesting;
  size_t budget; /* one count for time and memory: bytes that are made or read, and steps */
  Value pool;    /* owns every value until the end, so nothing else counts references */
} jinja;

__attribute__((noreturn, format(printf, 1, 2))) static void reject(const char* format, ...) {
  char cause[400];
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(cause, sizeof cause, format, arguments);
  va_end(arguments);
  fail("the chat template of %s, line %d: %s. Write the markup yourself, and pass --raw", jinja.origin,
       jinja.line, cause);
}

static void spend(size_t cost) {
  if (cost > jinja.budget) reject("it takes too much time or memory");
  jinja.budget -= cost;
}

/* The caller takes 1 from jinja.nesting when it is done. */
static void nest(void) {
  spend(STEP_COST);
  if (++jinja.nesting > MAX_NESTING) reject("it is nested too deeply");
}

/* ---- Making values ------------------------------------------------------------------------------------- */

static Value pooled(Value value) {
  spend(VALUE_COST + json_string_length(value));
  if (json_array_append_new(jinja.pool, value) != 0) fail("out of memory");
  return value;
}

static Value new_integer(int64_t n) { return pooled(json_integer(n)); }
static Value new_list(void) { return pooled(json_array()); }
static Value new_dict(void) { return pooled(json_object()); }
static Value new_substring(const char* text, size_t size) { return pooled(json_stringn_nocheck(text, size)); }
static Value new_string(const char* text) { return new_substring(text, strlen(text)); }

static Value push(Value list, Value value) {
  spend(STEP_COST);
  if (json_array_append(list, value) != 0) fail("out of memory");
  return list;
}

static void put(Value dict, const char* key, Value value) {
  spend(VALUE_COST + strlen(key));
  if (json_object_set_nocheck(dict, key, value) != 0) fail("out of memory");
}

/* A value of a kind that JSON lacks is the array [kind, content]. The kind is a real number, which tells it
 * from a list, since a template has no floats. */
static Value box(int kind, Value content) { return push(push(new_list(), pooled(json_real(kind))), content); }
static Value unbox(Value value) { return json_array_get(value, 1); }
static Value new_undefined(const char* name) { return box(UNDEFINED, new_string(name)); }
static Value new_pair(Value first, Value second) { return push(push(new_list(), first), second); }

/* A string that is being built. */
typedef struct Builder {
  char* at;
  size_t size, capacity;
} Builder;

static void add_bytes(Builder* builder, const char* bytes, size_t size) {
  spend(size);
  if (builder->size + size >= builder->capacity) {
    builder->capacity = 2 * builder->size + size + 64;
    builder->at = allocated(realloc(builder->at, builder->capacity));
  }
  memcpy(builder->at + builder->size, bytes, size);
  builder->size += size;
}

static void add_text(Builder* builder, const char* text) { add_bytes(builder, text, strlen(text)); }

static void add_character(Builder* builder, int32_t character) {
  utf8proc_uint8_t bytes[4];
  add_bytes(builder, (const char*)bytes, (size_t)utf8proc_encode_char(character, bytes));
}

static Value built(Builder* builder) {
  Value string = new_substring(builder->size > 0 ? builder->at : "", builder->size);
  free(builder->at);
  return string;
}

/* ---- Reading values ------------------------------------------------------------------------------------ */

static int kind_of(Value value) {
  Value tag = json_array_get(value, 0);
  if (json_is_real(tag)) return (int)json_real_value(tag);
  return json_is_false(value) ? BOOLEAN : 1 << json_typeof(value);
}

/* Null, which is an argument that was not given, is of no kind. */
static int is_a(Value value, int kinds) { return value != NULL && (kind_of(value) & kinds) != 0; }

static Value expect(Value value, int kinds, const char* what) {
  if (is_a(value, kinds)) return value;
  if (is_a(value, UNDEFINED)) reject("'%s' is undefined", json_string_value(unbox(value)));
  reject("only %s is supported here", what);
}

static int64_t integer_of(Value value) {
  return json_is_true(expect(value, NUMBER, "an integer")) ? 1 : json_integer_value(value);
}

/* It pays for reading the string once. */
static const char* text_of(Value value) {
  spend(json_string_length(expect(value, STRING, "a string")));
  return json_string_value(value);
}

/* What a loop over the value gives, as a list that may be the value's own. */
static Value items_of(Value value) {
  if (is_a(expect(value, SIZED | GENERATOR, "a sequence"), STRING | DICT | UNDEFINED)) {
    Value items = new_list();
    for (const char* at = is_a(value, STRING) ? text_of(value) : ""; *at != '\0'; at = after_character(at)) {
      push(items, new_substring(at, (size_t)(after_character(at) - at)));
    }
    for (void* at = json_object_iter(value); at != NULL; at = json_object_iter_next(value, at)) {
      push(items, new_string(json_object_iter_key(at)));
    }
    return items;
  }
  Value items = is_a(value, LIST) ? value : unbox(value);
  if (json_is_null(items)) reject("reading a generator twice is not supported");
  if (is_a(value, GENERATOR)) json_array_set(value, 1, json_null());
  return items;
}

/* A loop in which `name` is each item in turn, and `name`_index is its place. It pays for each turn. */
#define FOR_ITEMS(name, sequence)                                                                      \
  for (Value name##_list = items_of(sequence), (name) = NULL; name##_list != NULL; name##_list = NULL) \
    for (size_t name##_index = 0;                                                                      \
         spend(STEP_COST), ((name) = json_array_get(name##_list, name##_index)) != NULL; ++name##_index)

static int64_t size_of(Value value) {
  if (is_a(expect(value, SIZED, "a sequence"), DICT)) return (int64_t)json_object_size(value);
  if (!is_a(value, STRING)) return (int64_t)json_array_size(items_of(value));
  int64_t count = 0;
  for (const char* at = text_of(value); *at != '\0'; at = after_character(at)) ++count;
  return count;
}

static int is_true(Value value) {
  if (value == NULL || is_a(value, NONE)) return 0;
  if (is_a(value, STRING)) return json_string_length(value) > 0;
  return is_a(value, NUMBER) ? integer_of(value) != 0 : !is_a(value, SIZED) || size_of(value) > 0;
}

static int are_equal(Value a, Value b) {
  if (is_a(a, NUMBER) && is_a(b, NUMBER)) return integer_of(a) == integer_of(b);
  if (b == NULL || kind_of(a) != kind_of(b)) return 0;
  if (is_a(a, NONE | UNDEFINED)) return 1;
  if (is_a(a, STRING)) return json_string_length(a) == json_string_length(b) && same(text_of(a), text_of(b));
  nest();
  int holds = size_of(expect(a, LIST | TUPLE | DICT, "comparing plain data")) == size_of(b);
  FOR_ITEMS(each, a) {
    if (!holds) break;
    holds = is_a(a, DICT) ? are_equal(json_object_get(a, text_of(each)), json_object_get(b, text_of(each)))
                          : are_equal(each, json_array_get(items_of(b), each_index));
  }
  --jinja.nesting;
  return holds;
}

#endif
