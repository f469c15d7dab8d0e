/* The fields of a model's JSON files, with their types checked. A field that is null counts as absent. */
#ifndef LLAMA_JSON_H
#define LLAMA_JSON_H

#include <jansson.h>

#include "input.h"

/* A value, and the name of its file for messages. */
typedef struct Json {
  json_t* value;
  const char* file;
} Json;

/* `flags` are Jansson's. */
static json_t* load_object(const char* folder, const char* name, size_t flags) {
  char *path = formatted("%s/%s", folder, name), *text = load_text(path);
  json_error_t error;
  json_t* value = json_loads(text, flags, &error);
  if (value == NULL) fail("%s, line %d: %s", path, error.line, error.text);
  if (!json_is_object(value)) fail("%s is not a JSON object", path);
  free(text);
  free(path);
  return value;
}

static Json load_json(const char* folder, const char* name) {
  /* Transformers writes 10^30 for "no limit", which fits no integer type. */
  return (Json){load_object(folder, name, JSON_DECODE_INT_AS_REAL), name};
}

static Json field(Json object, const char* key) {
  json_t* value = json_object_get(object.value, key);
  return (Json){json_is_null(value) ? NULL : value, object.file};
}

static int has(Json object, const char* key) { return field(object, key).value != NULL; }
static size_t length(Json array) { return json_array_size(array.value); }
static Json item(Json array, size_t i) { return (Json){json_array_get(array.value, i), array.file}; }

static int64_t as_integer(Json json, const char* what, int64_t least) {
  const double value = json_real_value(json.value);
  if (!json_is_real(json.value) || value < (double)least || value > INT32_MAX || value != (int32_t)value) {
    fail("%s: %s must be a whole number from %" PRId64 " to %" PRId32, json.file, what, least, INT32_MAX);
  }
  return (int64_t)value;
}

/* In the three below, a fallback of 0 or null makes the field required. */

static int64_t count_field(Json object, const char* key, int64_t fallback) {
  return fallback != 0 && !has(object, key) ? fallback : as_integer(field(object, key), key, 1);
}

static double positive_field(Json object, const char* key, double fallback) {
  const double value = has(object, key) ? json_real_value(field(object, key).value) : fallback;
  if (value <= 0) fail("%s: %s must be a number above 0", object.file, key);
  return value;
}

static const char* text_field(Json object, const char* key, const char* fallback) {
  const char* text = has(object, key) ? json_string_value(field(object, key).value) : fallback;
  if (text == NULL) fail("%s: %s must be a string", object.file, key);
  return text;
}

static int flag_field(Json object, const char* key, int fallback) {
  const json_t* value = field(object, key).value;
  if (value != NULL && !json_is_boolean(value)) fail("%s: %s must be true or false", object.file, key);
  return value == NULL ? fallback : json_is_true(value);
}

/* For a feature that would change the results, and is off when absent, false, 0 or empty. */
static void refuse(Json object, const char* key) {
  const json_t* value = field(object, key).value;
  if (value == NULL || json_is_false(value)) return;
  if (json_is_real(value) && json_real_value(value) == 0) return;
  if (json_is_string(value) && json_string_length(value) == 0) return;
  if (json_is_array(value) && json_array_size(value) == 0) return;
  if (json_is_object(value) && json_object_size(value) == 0) return;
  fail("%s: %s is not supported", object.file, key);
}

/* For a choice of which only one value is implemented. */
static void require(Json object, const char* key, const char* supported, const char* fallback) {
  const char* value = text_field(object, key, fallback);
  if (same(value, supported)) return;
  fail("%s: %s '%s' is not supported, only '%s'", object.file, key, value, supported);
}

#endif
