/* Tests, filters, methods and global functions. */
#ifndef LLAMA_JINJA_BUILTINS_H
#define LLAMA_JINJA_BUILTINS_H

#include "operators.h"

typedef struct Call {
  const char* name;
  Value self, positional, named;
  Value at[3]; /* the arguments in the parameters' order; null where one is not given */
} Call;

/* Whether the call is to one of `names`. If so, it binds the arguments to `parameters`. */
static int calls(Call* call, const char* names, const char* parameters) {
  if (!is_among(call->name, names)) return 0;
  size_t bound = 0;
  for (size_t i = 0, size = 0; *parameters != '\0'; ++i, parameters += size + (parameters[size] == ' ')) {
    size = strcspn(parameters, " ");
    call->at[i] = json_array_get(call->positional, i);
    if (call->at[i] == NULL)
      call->at[i] = json_object_get(call->named, text_of(new_substring(parameters, size)));
    bound += call->at[i] != NULL;
  }
  if (bound != json_array_size(call->positional) + json_object_size(call->named)) {
    reject("these arguments of %s are not supported", call->name);
  }
  return 1;
}

static int apply_test(Call* c) {
  static const struct {
    const char* name;
    int kinds;
  } classes[] = {{"defined", ~UNDEFINED},
                 {"undefined", UNDEFINED},
                 {"none", NONE},
                 {"boolean", BOOLEAN},
                 {"integer", INTEGER},
                 {"number", NUMBER},
                 {"float", 0},
                 {"string", STRING},
                 {"mapping", DICT},
                 {"iterable", SIZED | GENERATOR | LOOP}};
  static const char* const comparisons[][2] = {{"== eq equalto", "=="},
                                               {"!= ne", "!="},
                                               {"< lt lessthan", "<"},
                                               {"> gt greaterthan", ">"},
                                               {"<= le", "<="},
                                               {">= ge", ">="},
                                               {"in", "in"}};
  for (size_t i = 0; i < sizeof classes / sizeof *classes; ++i) {
    if (calls(c, classes[i].name, "")) return is_a(c->self, classes[i].kinds);
  }
  for (size_t i = 0; i < sizeof comparisons / sizeof *comparisons; ++i) {
    if (!calls(c, comparisons[i][0], "other")) continue;
    return compare(comparisons[i][1], c->self, expect(c->at[0], ~0, "a test with an argument"));
  }
  if (calls(c, "sequence", "")) return is_a(expect(c->self, ~VIEW, "testing plain data"), SIZED);
  if (calls(c, "true false", "")) return c->self == json_boolean(*c->name == 't');
  if (calls(c, "sameas", "other")) return c->self == expect(c->at[0], BOOLEAN | NONE, "true, false or none");
  if (calls(c, "even odd", "")) return (integer_of(c->self) & 1) == (*c->name == 'o');
  reject("the test '%s' is not supported", c->name);
}

static Value view_of(Value dict, const char* part) {
  Value items = new_list();
  FOR_ITEMS(key, expect(dict, DICT | UNDEFINED, "a dict")) {
    Value value = json_object_get(dict, text_of(key));
    push(items, same(part, "keys") ? key : same(part, "values") ? value : box(TUPLE, new_pair(key, value)));
  }
  return items;
}

static int has_affix(Value string, Value affixes, int at_end) {
  FOR_ITEMS(affix, is_a(affixes, TUPLE) ? affixes : push(new_list(), expect(affixes, STRING, "a string"))) {
    const size_t size = strlen(text_of(affix)), room = json_string_length(string);
    const char* text = json_string_value(string);
    if (size <= room && memcmp(text + (at_end ? room - size : 0), text_of(affix), size) == 0) return 1;
  }
  return 0;
}

/* These are both methods and filters. Null if the call is to none of them. */
static Value edit_string(Call* c) {
  if (calls(c, "lower upper capitalize", ""))
    return change_case(string_of(c->self), *c->name != 'l', *c->name == 'u');
  if (!calls(c, "replace", "old new count")) return NULL;
  Value pieces = split(string_of(c->self), expect(c->at[0], STRING, "a string"), c->at[2]);
  return join(pieces, expect(c->at[1], STRING, "a string"));
}

static Value apply_method(Call* c) {
  Value self = c->self, edited = edit_string(c);
  if (edited != NULL) return edited;
  if (calls(c, "strip lstrip rstrip", "chars"))
    return strip(self, c->at[0], *c->name != 'r', *c->name != 'l');
  if (calls(c, "split", "sep maxsplit")) return split(self, c->at[0], c->at[1]);
  if (calls(c, "startswith endswith", "affix"))
    return json_boolean(has_affix(self, c->at[0], *c->name == 'e'));
  if (calls(c, "join", "iterable")) return join(c->at[0], self);
  if (calls(c, "items keys values", "")) return box(VIEW, view_of(self, c->name));
  if (!calls(c, "get", "key default")) reject("the method '%s' is not supported", c->name);
  Value found = json_object_get(self, text_of(c->at[0]));
  return found != NULL ? found : c->at[1] != NULL ? c->at[1] : json_null();
}

/* Follows a path such as "function.name". */
static Value follow(Value value, Value path) {
  FOR_ITEMS(key, split(path, new_string("."), NULL)) {
    if (strspn(text_of(key), "0123456789") > 0) reject("a number in an attribute's path is not supported");
    value = subscript(value, key);
  }
  return value;
}

/* The call of the test or filter that is named by the argument at `place`, with the arguments after it. */
static Call inner_call(const Call* c, size_t place, Value self) {
  Value rest = slice(c->positional, new_integer((int64_t)place + 1), json_null(), json_null());
  return (Call){text_of(json_array_get(c->positional, place)), self, rest, c->named, {0}};
}

static Value select_items(const Call* c) {
  const size_t has_path = strstr(c->name, "attr") != NULL;
  Value kept = new_list();
  FOR_ITEMS(each, is_true(c->self) ? c->self : new_list()) {
    Call test = {.self = has_path ? follow(each, json_array_get(c->positional, 0)) : each};
    if (json_array_size(c->positional) > has_path) test = inner_call(c, has_path, test.self);
    if ((test.name != NULL ? apply_test(&test) : is_true(test.self)) == (*c->name == 's')) push(kept, each);
  }
  return box(GENERATOR, kept);
}

static Value apply_filter(Call* c);

static Value map_items(Call* c) {
  const int has_path = !is_true(c->positional) && calls(c, "map", "attribute");
  Value results = new_list();
  nest();
  FOR_ITEMS(each, is_true(c->self) ? c->self : new_list()) {
    Call filter = has_path ? *c : inner_call(c, 0, each);
    push(results, has_path ? follow(each, c->at[0]) : apply_filter(&filter));
  }
  --jinja.nesting;
  return box(GENERATOR, results);
}

static Value apply_filter(Call* c) {
  Value self = c->self, none = json_null(), edited = edit_string(c);
  if (edited != NULL) return edited;
  if (is_among(c->name, "select reject selectattr rejectattr")) return select_items(c);
  if (same(c->name, "map")) return map_items(c);
  if (calls(c, "length count", "")) return new_integer(size_of(self));
  if (calls(c, "string", "")) return string_of(self);
  if (calls(c, "trim", "chars")) return strip(string_of(self), c->at[0], 1, 1);
  if (calls(c, "join", "d")) return join(self, c->at[0]);
  if (calls(c, "list", "")) return items_of(self);
  if (calls(c, "items", "")) return box(GENERATOR, view_of(self, "items"));
  if (calls(c, "first last", "")) return subscript(items_of(self), new_integer(*c->name == 'f' ? 0 : -1));
  if (calls(c, "int", "")) return new_integer(integer_of(self));
  if (calls(c, "reverse", "")) {
    Value items = slice(self, none, none, new_integer(-1));
    return is_a(self, STRING) ? items : box(GENERATOR, items_of(items));
  }
  if (calls(c, "default d", "default_value boolean")) {
    if (!is_a(self, UNDEFINED) && (is_true(self) || !is_true(c->at[1]))) return self;
    return c->at[0] != NULL ? c->at[0] : new_string("");
  }
  if (!calls(c, "tojson", "ensure_ascii indent")) reject("the filter '%s' is not supported", c->name);
  const int64_t indent = is_a(c->at[1], ~NONE) ? least(integer_of(c->at[1]), INT32_MAX) : -1;
  return literal_of(self, (Style){1, is_true(c->at[0]), indent < 0 && is_a(c->at[1], ~NONE) ? 0 : indent});
}

static Value format_time(const char* format) {
  for (const char* at = format; (at = strchr(at, '%')) != NULL; ++at) {
    at += at[1] == '-' ? 2 : 1;
    if (strspn(at, "aAbBdDeFHIjmMpSTyY%") == 0) reject("the time format '%s' is not supported", format);
  }
  char text[1024];
  struct tm local;
  const size_t size = strftime(text, sizeof text, format, localtime_r(&(time_t){time(NULL)}, &local));
  if (size == 0 && *format != '\0') reject("the time format is too long");
  return new_substring(text, size);
}

#define GLOBAL_FUNCTIONS "cycler dict joiner lipsum namespace raise_exception range strftime_now"

static Value apply_function(Call* c) {
  if (is_among(c->name, "dict namespace") && !is_true(c->positional)) {
    return *c->name == 'd' ? c->named : box(NAMESPACE, c->named);
  }
  if (calls(c, "raise_exception", "message")) reject("it says \"%s\"", text_of(c->at[0]));
  if (calls(c, "strftime_now", "format")) return format_time(text_of(c->at[0]));
  if (!calls(c, "range", "start stop step")) reject("this call of '%s' is not supported", c->name);
  const int has_start = c->at[1] != NULL;
  const int64_t stop = integer_of(c->at[has_start]), step = c->at[2] != NULL ? integer_of(c->at[2]) : 1;
  if (step == 0) reject("a range's step is zero");
  Value numbers = new_list(), n = new_integer(has_start ? integer_of(c->at[0]) : 0);
  for (; step < 0 ? integer_of(n) > stop : integer_of(n) < stop; n = calculate("+", integer_of(n), step)) {
    push(numbers, n);
  }
  return box(VIEW, numbers);
}

#endif
