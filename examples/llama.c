/* Runs a language model from a GGUF file or a Hugging Face folder, and prints its answer as it comes.
 *
 *   llama SmolLM2-135M-Instruct "Why is the sky blue?"
 *
 * llama_parts/network.h has the network. docs/language-model.md says which models run.
 *
 * Build it with:
 *   cc -O2 llama.c -o llama $(pkg-config --cflags --libs tensorops jansson oniguruma libutf8proc)
 */
#define _DEFAULT_SOURCE /* POSIX, and anonymous mappings */
#define PROGRAM "llama"

#include "llama_parts/chat.h"
#include "llama_parts/gguf_config.h"
#include "llama_parts/options.h"
#include "llama_parts/perplexity.h"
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

/* Runs the tokens that are not in the cache yet, and chooses the next. */
static int64_t next_token(Generator* g, const Ids* ids) {
  tops_scope* s = tops_scope_enter(g->scope);
  const tops_tensor* rows = g->options->logits_path != NULL
                                ? tops_scope_slice(s, g->logits, 0, g->model.length, ids->count, 1)
                                : g->logits;
  forward(s, &g->model, ids->at, ids->count, rows);
  const int64_t count = tops_scope_extent(s, rows, 0);
  const tops_tensor* last = tops_scope_slice(s, rows, 0, count - 1, count, 1);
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
}

static void generate(tops_scope* s, const Options* options, const Source* source, const Config* config,
                     Ids* ids, Output* output) {
  check_prompt(ids, config);
  /* The last new token is printed, and never run. */
  const int64_t capacity = least(ids->count + options->max_tokens - 1, config->context);
  Generator g = {s, options, load_model(s, source, config, options->settings, capacity), NULL};
  g.logits = new_logits(s, config, options->logits_path != NULL ? capacity : 1);

  stream_answer(&g, ids, capacity, output);
  if (options->logits_path != NULL) {
    TOPS_TRY(s, tops_npy_save(options->logits_path, tops_scope_slice(s, g.logits, 0, 0, g.model.length, 1)));
  }
}

static void print_perplexity(tops_scope* s, const Options* options, const Source* source,
                             const Config* config, Ids* ids, const Tokenizer* tokenizer) {
  check_window(ids, options->window, config);
  Model model = load_model(s, source, config, options->settings, options->window);
  const int64_t start_token = tokenizer->before.count > 0 ? tokenizer->before.at[0] : -1;
  printf("%.4f\n", perplexity(s, &model, ids, options->window, start_token));
  flush();
}

/* ---- The program --------------------------------------------------------------------------------------- */

/* It reads nothing of the network, so a file needs only a vocabulary. */
static void tokenize(const Options* options, const Source* source) {
  Tokenizer tokenizer = load_tokenizer(source);
  const Ids ids = read_prompt(options, source, &tokenizer);
  Output output = {.tokenizer = options->ids ? &tokenizer : NULL};
  for (int64_t i = 0; i < ids.count; ++i) emit(&output, ids.at[i]);
  end_output(&output);
  free(ids.at);
  release_tokenizer(&tokenizer);
}

static void run_model(const Options* options, const Source* source) {
  const Config config = load_config(source);
  /* With ids on both sides, a model runs whatever its tokenizer is. */
  Tokenizer tokenizer = options->ids ? (Tokenizer){0} : load_tokenizer(source);
  Ids ids = read_prompt(options, source, &tokenizer);
  check_ids(&ids, "the prompt", config.vocabulary);
  tops_stream* stream = new_stream(options->threads);
  tops_scope* s = tops_scope_begin(stream);
  if (options->window > 0) {
    print_perplexity(s, options, source, &config, &ids, &tokenizer);
  } else {
    generate(s, options, source, &config, &ids, &(Output){.tokenizer = options->ids ? NULL : &tokenizer});
  }
  check(tops_scope_end(s));
  tops_stream_release(stream);
  free(ids.at);
  release_tokenizer(&tokenizer);
  free(config.end_tokens.at);
}

int main(int argc, char** argv) {
  const Options options = parse_options(argc, argv);
  Source source = open_source(options.model);
  if (options.tokenize) {
    tokenize(&options, &source);
  } else {
    run_model(&options, &source);
  }
  close_source(&source);
  return 0;
}
