/* Checks for the tests that are written in C. The first that fails ends the program. */
#pragma once

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <tensorops/tensorops.h>

#define EXPECT(condition) expect(condition, #condition, __LINE__)

static inline void expect(int condition, const char* text, int line) {
  if (condition) return;
  fprintf(stderr, "line %d: %s\n", line, text);
  exit(1);
}

static inline void expect_error(tops_error* error, tops_code code, const char* cause, int line) {
  const char* message = tops_error_message(error);
  expect(tops_error_code(error) == code && strstr(message, cause) != NULL, error ? message : "no error",
         line);
  tops_error_release(error);
}
