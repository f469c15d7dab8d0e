/* What `llama --tokenize` does not show of its text parts: many texts for one load of a vocabulary, the end
 * tokens, and a template's text.
 *
 *   text_driver encode MODEL            prints a line of ids for each text on standard input, between nulls
 *   text_driver ends MODEL              prints the ids of a GGUF file's end tokens
 *   text_driver markup MODEL [SYSTEM]   prints the chat whose prompt is standard input
 */
#define _DEFAULT_SOURCE
#define PROGRAM "text_driver"

#include "../../examples/llama_parts/chat.h"

static void print_ids(Ids ids) {
  for (int64_t i = 0; i < ids.count; ++i) printf("%" PRId64 " ", ids.at[i]);
  putchar('\n');
  free(ids.at);
}

int main(int argc, char** argv) {
  if (argc < 3) fail("usage: text_driver encode|ends|markup MODEL [SYSTEM]");
  Source source = open_source(argv[2]);
  /* A folder's template does not depend on its tokenizer. */
  Tokenizer tokenizer =
      source.gguf == NULL && same(argv[1], "markup") ? (Tokenizer){0} : load_tokenizer(&source);
  char* text = NULL;
  if (same(argv[1], "encode")) {
    for (size_t room = 0; getdelim(&text, &room, '\0', stdin) > 0;)
      print_ids(encode(&tokenizer, text, "the text", 0));
  } else if (same(argv[1], "ends")) {
    print_ids(load_gguf_end_tokens(&source));
  } else {
    text = read_text(stdin, "standard input");
    char* chat = mark_up(&source, &tokenizer, argv[3], text);
    if (chat == NULL) fail("the model has no template");
    fputs(chat, stdout);
    free(chat);
  }
  free(text);
  release_tokenizer(&tokenizer);
  close_source(&source);
  return 0;
}
