/* Runs a Llama model from a Hugging Face folder, and prints its answer as it comes.
 *
 *   llama SmolLM2-135M-Instruct "Why is the sky blue?"
 *
 * llama_parts/network.h has the network. docs/language-model.md says which models run.
 *
 * Build it with: cc -O2 llama.c -o llama $(pkg-config --cflags --libs tensorops jansson oniguruma)
 */
#define _POSIX_C_SOURCE 200809L
#define PROGRAM "llama"

#include "llama_parts/chat.h"
#include "llama_parts/model.h"
#include "llama_parts/options.h"
#include "llama_parts/tokenizer.h"

/* ---- Input and output ---------------------------------------------------------------------------------- */

static Ids read_prompt(const Options* options, const Source* source, const Tokenizer* tokenizer) {
  const int is_piped = same(options->prompt, "-");
  char* prompt = is_piped ? read_text(stdin, "standard input") : formatted("%s", options->prompt);
  Ids ids = {0};
  if (options->ids) {
    ids = parse_ids(prompt);
  } else {
    char* chat = options->raw ? NULL : mark_up(source, tokenizer, options->system, prompt);
    ids = encode(tokenizer, chat != NULL ? chat : prompt, "the prompt", chat != NULL);
    free(chat);
  }
  free(prompt);
  return ids;
}

typedef struct Output {
  const Tokenizer* tokenizer; /* null: print ids */
  Utf8Printer printer;
  int64_t count;
} Output;

static void flush(void) {
  if (fflush(stdout) != 0 || ferror(stdout)) fail("cannot write the output: %s", strerror(errno));
}

static void emit(Output* output, int64_t id) {
  if (output->tokenizer != NULL) {
    print_token(output->tokenizer, id, &output->printer);
  } else {
    printf("%s%" PRId64, output->count > 0 ? " " : "", id);
  }
  ++output->count;
  flush();
}

static void end_output(Output* output) {
  end_character(&output->printer);
  putchar('\n');
  flush();
}

/* ---- Generating ---------------------------------------------------------------------------------------- */

typedef struct Generator {
  tops_scope* scope;
  const Options* options;
  Model model;
  tops_tensor* logits; /* the last position's, or with --logits a row for every position */
} Generator;

/* Runs the tokens that are not in the cache yet, and chooses the next. They go in chunks, which bounds the
 * memory of the activations and changes no bit of the results. */
static int64_t next_token(Generator* g, const Ids* ids) {
  const int keeps_all = g->options->logits_path != NULL;
  tops_scope* s = tops_scope_enter(g->scope);
  double last_report = now();
  for (int64_t start = g->model.length; start < ids->count; start = g->model.length) {
    if (now() - last_report >= 2) {
      fprintf(stderr, "read %" PRId64 " of %" PRId64 " tokens\n", start, ids->count);
      last_report = now();
    }
    const int64_t stop = least(start + g->options->chunk, ids->count);
    tops_tensor* only_last = stop == ids->count ? g->logits : NULL;
    forward(s, &g->model, ids->at + start, stop - start,
            keeps_all ? tops_scope_slice(s, g->logits, 0, start, stop, 1) : only_last);
    tops_scope_clear(s);
  }
  const tops_tensor* last =
      keeps_all ? tops_scope_slice(s, g->logits, 0, ids->count - 1, ids->count, 1) : g->logits;
  const int64_t id = choose(s, &g->options->sampling, last, ids->count);
  check(tops_scope_end(s));
  return id;
}

static void report(const char* phase, int64_t tokens, double seconds) {
  if (tokens == 0) return;
  fprintf(stderr, "%s: %" PRId64 " tokens in %.3f s, %.1f a second\n", phase, tokens, seconds,
          (double)tokens / seconds);
}

static void stream_answer(Generator* g, Ids* ids, int64_t capacity, Output* output) {
  const Config* config = g->model.config;
  const int64_t prompt_count = ids->count;
  const double start = now();
  int64_t id = next_token(g, ids);
  const double first_token = now();
  int is_cut = 0;
  while (g->options->ignore_eos || !contains(&config->end_tokens, id)) {
    emit(output, id);
    is_cut = ids->count == capacity;
    if (is_cut) break;
    append(ids, id);
    id = next_token(g, ids);
  }
  const double end = now();
  end_output(output);
  /* Where the answer goes through a pipe, its own newline may reach the terminal after these lines. */
  fputc('\n', stderr);
  if (is_cut) {
    const int is_limit = output->count == g->options->max_tokens;
    fprintf(stderr, "stopped at %s\n", is_limit ? "--max-tokens" : "the end of the model's context");
  }
  report("prefill", prompt_count, first_token - start);
  report("decode", ids->count - prompt_count, end - first_token);
}

static void check_prompt(const Ids* ids, const Config* config) {
  if (ids->count == 0) fail("the prompt has no tokens");
  if (ids->count > config->context) {
    fail("the prompt has %" PRId64 " tokens, but the model's context holds %" PRId64, ids->count,
         config->context);
  }
  check_ids(ids, "the prompt", config->vocabulary);
}

static void generate(const Options* options, const Config* config, Ids* ids, Output* output) {
  check_prompt(ids, config);
  /* The last new token is printed, and never run. */
  const int64_t capacity = least(ids->count + options->max_tokens - 1, config->context);
  tops_stream* stream = NULL;
  check(tops_stream_create(
      &(tops_stream_options){.size = sizeof(tops_stream_options), .threads = (int32_t)options->threads},
      &stream));
  tops_scope* s = tops_scope_begin(stream);
  Generator g = {s, options, load_model(s, options->folder, config, capacity), NULL};
  g.logits = new_rows(s, options->logits_path != NULL ? capacity : 1, config->vocabulary);

  stream_answer(&g, ids, capacity, output);
  if (options->logits_path != NULL) {
    TOPS_TRY(s, tops_npy_save(options->logits_path, tops_scope_slice(s, g.logits, 0, 0, g.model.length, 1)));
  }
  check(tops_scope_end(s));
  tops_stream_release(stream);
}

int main(int argc, char** argv) {
  const Options options = parse_options(argc, argv);
  Source source = open_source(options.folder);
  Config config = load_config(options.folder);
  /* With ids on both sides, a model runs whatever its tokenizer is. */
  const int has_text = !options.ids || options.tokenize;
  Tokenizer tokenizer = has_text ? load_tokenizer(&source) : (Tokenizer){0};
  Ids ids = read_prompt(&options, &source, &tokenizer);
  Output output = {.tokenizer = options.ids == options.tokenize ? &tokenizer : NULL};
  if (options.tokenize) {
    for (int64_t i = 0; i < ids.count; ++i) emit(&output, ids.at[i]);
    end_output(&output);
  } else {
    generate(&options, &config, &ids, &output);
  }
  free(ids.at);
  release_tokenizer(&tokenizer);
  free(config.end_tokens.at);
  close_source(&source);
  return 0;
}
