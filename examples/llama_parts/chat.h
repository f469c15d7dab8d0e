/* The markup that an instruct model expects around a prompt. Its chat template, a Jinja program, writes it.
 */
#ifndef LLAMA_CHAT_H
#define LLAMA_CHAT_H

#include "jinja/render.h"
#include "tokenizer.h"

static void set_text(json_t* object, const char* key, const char* text, const char* name) {
  if (!is_utf8(text)) fail("%s is not valid UTF-8", name);
  json_object_set_new(object, key, allocated(json_string(text)));
}

/* ---- Loading. Each gives the template or null, and sets the tokens that it may name. ------------------- */

static char* load_gguf_template(const Source* source, const Vocabulary* vocabulary, json_t* variables) {
  const Keys general = {source, "tokenizer"}, keys = {source, "tokenizer.ggml"};
  const Token *start = start_token_of(keys, vocabulary), *end = end_token_of(keys, vocabulary);
  if (start != NULL) set_text(variables, "bos_token", start->spelling, "the start token");
  if (end != NULL) set_text(variables, "eos_token", end->spelling, "the end token");
  const char* text = text_key(general, "chat_template", "");
  int64_t size = 0;
  tops_gguf_value_string(find_key(general, "chat_template"), 0, &size);
  if ((size_t)size > strlen(text)) refuse_key(general, "chat_template", "has a null character: pass --raw");
  return size > 0 ? formatted("%s", text) : NULL;
}

static void set_named_tokens(json_t* variables, Json file) {
  for (size_t i = 0; i < sizeof token_roles / sizeof *token_roles; ++i) {
    const Json entry = field(file, token_roles[i]);
    if (entry.value != NULL) set_text(variables, token_roles[i], content_of(entry), token_roles[i]);
  }
}

/* The field is one template, or a list of named ones. */
static const char* configured_template(Json config) {
  const Json list = field(config, "chat_template");
  for (size_t i = 0; i < length(list); ++i) {
    if (same(text_field(item(list, i), "name", NULL), "default"))
      return text_field(item(list, i), "template", NULL);
  }
  if (json_is_array(list.value)) fail("%s has no chat template named 'default': pass --raw", config.file);
  return text_field(config, "chat_template", NULL);
}

static char* load_folder_template(const char* folder, json_t* variables) {
  const Json config =
      has_file(folder, "tokenizer_config.json") ? load_json(folder, "tokenizer_config.json") : (Json){0};
  set_named_tokens(variables, config);
  if (!has(config, "added_tokens_decoder") && has_file(folder, "special_tokens_map.json")) {
    const Json older = load_json(folder, "special_tokens_map.json");
    set_named_tokens(variables, older);
    json_decref(older.value);
  }
  char *path = formatted("%s/chat_template.jinja", folder), *text = NULL;
  if (has_file(folder, "chat_template.jinja")) {
    text = load_text(path);
  } else if (has(config, "chat_template")) {
    text = formatted("%s", configured_template(config));
  }
  free(path);
  json_decref(config.value);
  return text;
}

/* ---- The chat ------------------------------------------------------------------------------------------ */

static void add_message(json_t* messages, const char* role, const char* content, const char* name) {
  json_t* message = allocated(json_pack("{ss}", "role", role));
  set_text(message, "content", content, name);
  json_array_append_new(messages, message);
}

/* The prompt as a user's turn, or null if the model has no template. `system` may be null. */
static char* mark_up(const Source* source, const Tokenizer* tokenizer, const char* system,
                     const char* prompt) {
  json_t* variables =
      allocated(json_pack("{s[]snsnsb}", "messages", "tools", "documents", "add_generation_prompt", 1));
  char* chat_template = source->gguf != NULL
                            ? load_gguf_template(source, &tokenizer->bpe.vocabulary, variables)
                            : load_folder_template(source->path, variables);
  if (chat_template == NULL) {
    if (system != NULL) fail("--system needs a chat template, and %s has none", source->path);
    json_decref(variables);
    return NULL;
  }
  json_t* messages = json_object_get(variables, "messages");
  if (system != NULL) add_message(messages, "system", system, "the system message");
  add_message(messages, "user", prompt, "the prompt");
  char* text =
      render(chat_template, variables, strlen(prompt) + (system != NULL ? strlen(system) : 0), source->path);
  free(chat_template);
  return text;
}

#endif
