/* Operators, attributes, subscripts and slices. */
#ifndef LLAMA_JINJA_OPERATORS_H
#define LLAMA_JINJA_OPERATORS_H

#include "strings.h"

static int is_in(Value part, Value whole) {
  if (is_a(whole, STRING)) return strstr(text_of(whole), text_of(part)) != NULL;
  if (is_a(whole, DICT) && is_a(part, STRING)) return json_object_get(whole, text_of(part)) != NULL;
  FOR_ITEMS(each, whole) {
    if (are_equal(each, part)) return 1;
  }
  return 0;
}

static int compare(const char* op, Value a, Value b) {
  if (is_among(op, "== !=")) return are_equal(a, b) == (*op == '=');
  if (is_among(op, "in not")) return is_in(a, b) == (*op == 'i');
  const int order = is_a(a, STRING) ? strcmp(text_of(a), text_of(b))
                                    : (integer_of(a) > integer_of(b)) - (integer_of(a) < integer_of(b));
  return order == 0 ? op[1] == '=' : (order < 0) == (*op == '<');
}

static Value calculate(const char* op, int64_t a, int64_t b) {
  if (is_among(op, "// %")) {
    if (b == 0 || a == INT64_MIN) reject("a division by zero or of a huge number is not supported");
    const int is_rounded_up = a % b != 0 && (a < 0) != (b < 0);
    return new_integer(*op == '%' ? a % b + is_rounded_up * b : a / b - is_rounded_up);
  }
  if (!is_among(op, "+ - *")) reject("the operator %s is not supported", op);
  int64_t result = 0;
  const int overflows = *op == '+'   ? __builtin_add_overflow(a, b, &result)
                        : *op == '-' ? __builtin_sub_overflow(a, b, &result)
                                     : __builtin_mul_overflow(a, b, &result);
  if (overflows) reject("an integer of more than 64 bits is not supported");
  return new_integer(result);
}

static Value operate(const char* op, Value a, Value b) {
  if (same(op, "~")) return join(new_pair(a, b), NULL);
  if (!is_a(a, STRING | LIST) || !is_among(op, "+ *")) return calculate(op, integer_of(a), integer_of(b));
  Value parts = *op == '+' ? new_pair(a, expect(b, kind_of(a), "adding two of a kind")) : new_list();
  for (int64_t i = 0; *op == '*' && i < integer_of(b); ++i) push(parts, a);
  if (is_a(a, STRING)) return join(parts, NULL);
  Value sum = new_list();
  FOR_ITEMS(part, parts) { FOR_ITEMS(each, part) push(sum, each); }
  return sum;
}

static int64_t slice_bound(Value bound, int64_t fallback, int64_t size, int64_t step) {
  if (is_a(bound, NONE)) return fallback;
  const int64_t place = integer_of(bound) < 0 ? integer_of(bound) + size : integer_of(bound);
  return place < 0 ? -(step < 0) : least(place, size - (step < 0));
}

static Value slice(Value value, Value from, Value to, Value by) {
  const int64_t size = size_of(expect(value, STRING | LIST | TUPLE, "slicing a string or a list"));
  const int64_t step = is_a(by, NONE) ? 1 : least(integer_of(by), size + 1);
  if (step == 0) reject("a slice's step is zero");
  const int64_t start = slice_bound(from, step < 0 ? size - 1 : 0, size, step);
  const int64_t stop = slice_bound(to, step < 0 ? -1 : size, size, step);
  if (is_a(value, STRING) && step == 1) { /* with no list of characters, which a long prompt cannot afford */
    const char *first = text_of(value), *end = first;
    for (int64_t i = 0; i < stop; ++i) {
      end = after_character(end);
      if (i < start) first = end;
    }
    return new_substring(first, (size_t)(end - first));
  }
  Value items = items_of(value), part = new_list();
  for (int64_t i = start; step < 0 ? i > stop : i < stop; i += step)
    push(part, json_array_get(items, (size_t)i));
  return is_a(value, STRING) ? join(part, NULL) : is_a(value, TUPLE) ? box(TUPLE, part) : part;
}

/* A LOOP holds its items and its place in them. */
static Value loop_attribute(Value loop, const char* name) {
  Value items = json_array_get(unbox(loop), 0);
  const int64_t i = integer_of(json_array_get(unbox(loop), 1)), size = size_of(items);
  if (is_among(name, "index index0")) return new_integer(i + same(name, "index"));
  if (is_among(name, "revindex revindex0")) return new_integer(size - i - same(name, "revindex0"));
  if (is_among(name, "first last")) return json_boolean(i == (*name == 'f' ? 0 : size - 1));
  if (is_among(name, "previtem nextitem"))
    return json_array_get(items, (size_t)(*name == 'p' ? i - 1 : i + 1));
  if (!same(name, "length")) reject("loop.%s is not supported", name);
  return new_integer(size);
}

/* All of Python's, so that one that is not supported is not taken for undefined. */
static int is_method(Value value, const char* name) {
  if (is_a(value, DICT)) return is_among(name, "copy fromkeys get items keys values");
  if (is_a(value, LIST | TUPLE))
    return is_among(name, "count index") || (is_a(value, LIST) && same(name, "copy"));
  return is_a(value, STRING) &&
         is_among(
             name,
             "capitalize casefold center count encode endswith expandtabs find format format_map index "
             "isalnum isalpha isascii isdecimal isdigit isidentifier islower isnumeric isprintable isspace "
             "istitle isupper join ljust lower lstrip maketrans partition removeprefix removesuffix replace "
             "rfind rindex rjust rpartition rsplit rstrip split splitlines startswith strip swapcase title "
             "translate upper zfill");
}

/* value.name. A FUNCTION holds its name, and the value whose method it is. */
static Value attribute(Value value, Value key) {
  const char* name = text_of(key);
  expect(value, NONE | STRING | LIST | TUPLE | DICT | NAMESPACE | LOOP, "an attribute of plain data");
  if (is_method(value, name)) return box(FUNCTION, new_pair(key, value));
  if (is_a(value, DICT) && is_among(name, "clear pop popitem setdefault update")) return new_undefined(name);
  Value found = is_a(value, LOOP) ? loop_attribute(value, name)
                                  : json_object_get(is_a(value, NAMESPACE) ? unbox(value) : value, name);
  return found != NULL ? found : new_undefined(name);
}

/* value[key] */
static Value subscript(Value value, Value key) {
  if (is_a(key, STRING)) {
    Value found = json_object_get(value, text_of(key));
    return found != NULL ? found : attribute(value, key);
  }
  expect(value, NONE | STRING | LIST | TUPLE | DICT, "a subscript of plain data");
  if (is_a(value, NONE | DICT) || !is_a(key, NUMBER)) return new_undefined("the item");
  const int64_t size = size_of(value), i = integer_of(key) < 0 ? integer_of(key) + size : integer_of(key);
  if (i < 0 || i >= size) return new_undefined("the item");
  if (is_a(value, STRING)) return slice(value, new_integer(i), new_integer(i + 1), json_null());
  return json_array_get(items_of(value), (size_t)i);
}

#endif
