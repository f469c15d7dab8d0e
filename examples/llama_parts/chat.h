/* The markup that an instruct model expects around a prompt. A chat template is a Jinja program, so it is
 * recognised here and not run: ChatML, with or without a default system message. */
#ifndef LLAMA_CHAT_H
#define LLAMA_CHAT_H

#include "input.h"
#include "json.h"
#include "tokenizer.h"

/* Null if the model has none. */
static char* load_chat_template(const char* folder) {
  char* text = NULL;
  if (has_file(folder, "chat_template.jinja")) {
    char* path = formatted("%s/chat_template.jinja", folder);
    text = load_text(path);
    free(path);
  } else if (has_file(folder, "tokenizer_config.json")) {
    const Json config = load_json(folder, "tokenizer_config.json");
    /* A list of named templates counts as one that is not recognised. */
    const char* single = json_string_value(field(config, "chat_template").value);
    if (has(config, "chat_template")) text = formatted("%s", single != NULL ? single : "");
    json_decref(config.value);
  }
  return text;
}

static int skip(const char** at, const char* expected) {
  const int found = strncmp(*at, expected, strlen(expected)) == 0;
  if (found) *at += strlen(expected);
  return found;
}

/* Sets `system` to the template's default system message, if it has one. */
static int is_chatml(const char* at, char** system) {
  if (!skip(&at, "{% for message in messages %}")) return 0;
  if (skip(&at, "{% if loop.first and messages[0]['role'] != 'system' %}{{ '<|im_start|>system\n")) {
    const size_t size = strcspn(at, "<'\\");
    *system = formatted("%.*s", (int)size, at);
    at += size;
    if (!skip(&at, "<|im_end|>\n' }}{% endif %}")) return 0;
  }
  return same(at,
              "{{'<|im_start|>' + message['role'] + '\n' + message['content'] + '<|im_end|>' + '\n'}}"
              "{% endfor %}{% if add_generation_prompt %}{{ '<|im_start|>assistant\n' }}{% endif %}");
}

/* The prompt as a user's turn, or null if the model has no template. `system` may be null. */
static char* mark_up(const Source* source, const Tokenizer* tokenizer, const char* system,
                     const char* prompt) {
  (void)tokenizer;
  const char* folder = source->path;
  char *chat_template = load_chat_template(folder), *default_system = NULL;
  if (chat_template == NULL && system != NULL)
    fail("--system needs a chat template, and %s has none", folder);
  if (chat_template == NULL) return NULL;
  if (!is_chatml(chat_template, &default_system)) {
    fail("the chat template of %s is not supported: write the markup yourself, and pass --raw", folder);
  }
  if (system == NULL) system = default_system;
  char* opening = system != NULL ? formatted("<|im_start|>system\n%s<|im_end|>\n", system) : zeros(0, 1);
  char* text = formatted("%s<|im_start|>user\n%s<|im_end|>\n<|im_start|>assistant\n", opening, prompt);
  free(opening);
  free(default_system);
  free(chat_template);
  return text;
}

#endif
