/* Fine-tunes a language model on a text file: every weight of a Hugging Face folder, or low-rank adapters
 * over a folder or a GGUF file.
 *
 *   finetune SmolLM2-135M-Instruct notes.txt tuned
 *   finetune model.gguf notes.txt adapter
 *
 * llama_parts/trainer.h makes the plan that is run at each step. docs/training.md has the rest.
 *
 * Build it with:
 *   cc -O2 finetune.c -o finetune $(pkg-config --cflags --libs tensorops jansson oniguruma libutf8proc)
 */
#define _POSIX_C_SOURCE 200809L
#define PROGRAM "finetune"

#include <getopt.h>

#include "llama_parts/checkpoint.h"
#include "llama_parts/gguf_config.h"
#include "llama_parts/input.h"
#include "llama_parts/tokenizer.h"
#include "llama_parts/trainer.h"

/* ---- The command line ---------------------------------------------------------------------------------- */

typedef struct Options {
  const char *model, *text_path, *new_folder;
  Recipe recipe;
  int64_t steps, threads;
  int ids, lora;
  const char* lora_option; /* one that was given and is only for adapters, or null */
} Options;

static const char usage[] =
    "usage: finetune [OPTION...] MODEL TEXT_FILE NEW_FOLDER\n"
    "\n"
    "Trains a model to continue the text, with AdamW, and writes the result to NEW_FOLDER, which must be\n"
    "empty if it exists. If MODEL is a Hugging Face folder, every weight is trained. If it is a GGUF file,\n"
    "low-rank adapters (LoRA) are, and are saved in PEFT's form.\n"
    "\n"
    "      --steps N         (default: enough to read the text once)\n"
    "      --length N        tokens in a sequence (default: 256, or the model's context if less)\n"
    "      --batch N         sequences in a step (default: 1)\n"
    "      --lr X            the learning rate (default: 5e-5, or 2e-4 for adapters)\n"
    "      --weight-decay X  (default: 0.01)\n"
    "      --threads N       (default: one for each processor)\n"
    "      --ids             the file holds token ids between spaces\n"
    "      --lora            train adapters over a folder too\n"
    "      --rank N          the adapters' rank (default: 8)\n"
    "      --alpha X         an adapter's result is multiplied by X / rank (default: 8)\n"
    "      --targets NAMES   all-linear, or some of q_proj,k_proj,v_proj,o_proj,gate_proj,up_proj,down_proj\n"
    "                        (default: q_proj,v_proj)\n"
    "      --seed N          which random numbers the adapters start from (default: 0)\n"
    "  -h, --help\n";

static void parse_targets(const char* list, int* targets) {
  const int is_all = same(list, "all-linear");
  for (int i = 0; i < PROJECTIONS; ++i) targets[i] = is_all;
  for (const char* at = list; !is_all; ++at) {
    const size_t size = strcspn(at, ",");
    int i = 0;
    while (i < PROJECTIONS && (strlen(target_name(i)) != size || strncmp(at, target_name(i), size) != 0)) ++i;
    if (i == PROJECTIONS) fail("--targets has '%.*s', which is none of those in --help", (int)size, at);
    targets[i] = 1;
    at += size;
    if (*at == '\0') return;
  }
}

static void set_lora_option(Options* o, int code, const char* value) {
  Lora* lora = &o->recipe.lora;
  if (code == 'R') lora->rank = parse_integer(o->lora_option = "--rank", value, 1, 4096);
  if (code == 'S') lora->seed = parse_integer(o->lora_option = "--seed", value, 0, INT64_MAX);
  if (code == 'A') lora->alpha = parse_number(o->lora_option = "--alpha", value);
  if (lora->alpha == 0) fail("--alpha must be above 0");
  if (code != 'T') return;
  o->lora_option = "--targets";
  parse_targets(value, lora->targets);
}

static Options parse_options(int argc, char** argv) {
  const Lora lora = {.rank = 8, .alpha = 8, .targets = {[Q_PROJ] = 1, [V_PROJ] = 1}};
  Options o = {.recipe = {.batch = 1, .rate = -1, .weight_decay = 0.01, .lora = lora}};
  const struct option known[] = {{"steps", required_argument, NULL, 's'},
                                 {"length", required_argument, NULL, 'l'},
                                 {"batch", required_argument, NULL, 'b'},
                                 {"lr", required_argument, NULL, 'r'},
                                 {"weight-decay", required_argument, NULL, 'w'},
                                 {"threads", required_argument, NULL, 't'},
                                 {"ids", no_argument, &o.ids, 1},
                                 {"lora", no_argument, &o.lora, 1},
                                 {"rank", required_argument, NULL, 'R'},
                                 {"alpha", required_argument, NULL, 'A'},
                                 {"targets", required_argument, NULL, 'T'},
                                 {"seed", required_argument, NULL, 'S'},
                                 {"help", no_argument, NULL, 'h'},
                                 {NULL, 0, NULL, 0}};
  int code = 0;
  while ((code = getopt_long(argc, argv, "h", known, NULL)) != -1 && code != '?' && code != 'h') {
    if (code == 's') o.steps = parse_integer("--steps", optarg, 1, INT32_MAX);
    if (code == 'l') o.recipe.length = parse_integer("--length", optarg, 1, INT32_MAX);
    if (code == 'b') o.recipe.batch = parse_integer("--batch", optarg, 1, INT32_MAX);
    if (code == 'r') o.recipe.rate = parse_number("--lr", optarg);
    if (code == 'w') o.recipe.weight_decay = parse_number("--weight-decay", optarg);
    if (code == 't') o.threads = parse_integer("--threads", optarg, 1, 1024);
    set_lora_option(&o, code, optarg);
  }
  if (code != -1 || argc - optind != 3) {
    fputs(usage, code == 'h' ? stdout : stderr);
    exit(code == 'h' ? 0 : 2);
  }
  o.model = argv[optind];
  o.text_path = argv[optind + 1];
  o.new_folder = argv[optind + 2];
  return o;
}

/* Fills in the defaults that depend on the model. */
static void settle_recipe(Options* options, const Source* source, const Config* config) {
  Recipe* recipe = &options->recipe;
  if (source->gguf == NULL && !options->lora) {
    if (options->lora_option != NULL) fail("%s is for adapters: pass --lora too", options->lora_option);
    recipe->lora.rank = 0;
  }
  if (recipe->rate < 0) recipe->rate = recipe->lora.rank > 0 ? 2e-4 : 5e-5;
  if (recipe->length == 0) recipe->length = least(256, config->context);
  if (recipe->length > config->context) {
    fail("--length is %" PRId64 ", but the model's context holds %" PRId64, recipe->length, config->context);
  }
}

/* ---- The text ------------------------------------------------------------------------------------------ */

static Ids read_tokens(const Options* options, const Source* source, const Config* config) {
  const char* path = options->text_path;
  char* text = load_text(path);
  if (text[0] == '\0') fail("%s is empty", path);
  Tokenizer tokenizer = options->ids ? (Tokenizer){0} : load_tokenizer(source);
  const Ids ids = options->ids ? parse_ids(text) : encode(&tokenizer, text, path, 0);
  release_tokenizer(&tokenizer);
  free(text);
  check_ids(&ids, path, config->vocabulary);
  if (ids.count < 2) fail("%s is too short: it takes two tokens to learn what follows one", path);
  if (ids.count <= options->recipe.length) {
    fail("%s is too short for a sequence of %" PRId64 " tokens and the one after it: pass --length %" PRId64,
         path, options->recipe.length, ids.count - 1);
  }
  return ids;
}

static int64_t sequence_count(const Ids* ids, int64_t length) { return (ids->count - 2) / length + 1; }

/* The sequences go through the text in order, again and again. The last is moved back to fit. */
static const int64_t* sequence_at(const Ids* ids, int64_t length, int64_t index) {
  return ids->at + least(index % sequence_count(ids, length) * length, ids->count - 1 - length);
}

/* ---- Training ------------------------------------------------------------------------------------------ */

static void train(const Trainer* trainer, const Ids* ids, int64_t steps) {
  const int64_t batch = trainer->recipe.batch, length = trainer->recipe.length;
  int64_t* tokens = zeros((size_t)(batch * length), sizeof(int64_t));
  int64_t* targets = zeros((size_t)(batch * length), sizeof(int64_t));
  const double start = now();
  for (int64_t step = 1; step <= steps; ++step) {
    const double before = now();
    for (int64_t i = 0; i < batch; ++i) {
      const int64_t* sequence = sequence_at(ids, length, (step - 1) * batch + i);
      memcpy(tokens + i * length, sequence, (size_t)length * sizeof(int64_t));
      memcpy(targets + i * length, sequence + 1, (size_t)length * sizeof(int64_t));
    }
    const double loss = train_step(trainer, tokens, targets, step);
    if (!isfinite(loss)) {
      fail("the loss of step %" PRId64 " is not finite, so nothing is written: %s", step,
           step == 1 ? "are the weights sound?" : "try a lower --lr");
    }
    const double after = now();
    const int64_t left = (int64_t)((after - start) / (double)step * (double)(steps - step) + 0.5);
    printf("step %" PRId64 " of %" PRId64 ": loss %.6f, %.1f tokens a second, %" PRId64 ":%02d left\n", step,
           steps, loss, (double)(batch * length) / (after - before), left / 60, (int)(left % 60));
    fflush(stdout);
  }
  free(targets);
  free(tokens);
}

/* No loss has seen what the last step did. */
static void check_finite(tops_scope* s, const Parameters* parameters) {
  for (int32_t i = 0; i < parameters->count; ++i) {
    if (!isfinite(tops_scope_item_float(s, tops_s_vector_norm(s, parameters->tensors[i], NULL)))) {
      fail("%s is not finite after the last step, so nothing is written", parameters->names[i]);
    }
  }
  check(tops_scope_error(s));
}

int main(int argc, char** argv) {
  Options options = parse_options(argc, argv);
  Source source = open_source(options.model);
  Config config = load_config(&source);
  settle_recipe(&options, &source, &config);
  const Recipe* recipe = &options.recipe;
  const int has_adapters = recipe->lora.rank > 0;
  Checkpoint checkpoint = prepare_checkpoint(&source, &recipe->lora, options.new_folder);
  Ids ids = read_tokens(&options, &source, &config);
  const int64_t one_pass = (sequence_count(&ids, recipe->length) - 1) / recipe->batch + 1;

  tops_stream* stream = new_stream(options.threads);
  tops_scope* s = tops_scope_begin(stream);
  const Trainer trainer = load_trainer(s, &source, &config, *recipe);
  int64_t bytes = 0;
  for (int32_t i = 0; i < trainer.parameters.count; ++i) {
    bytes += tops_tensor_count(trainer.parameters.tensors[i]) * (int64_t)sizeof(float);
  }
  check_folder(options.new_folder, bytes);
  printf("text: %" PRId64 " tokens; steps to read it once: %" PRId64 "\n", ids.count, one_pass);
  printf("memory: %.0f MB of %s, twice that for AdamW, and %.0f MB for a step\n", (double)bytes / 1e6,
         has_adapters ? "adapters beside the model" : "weights",
         (double)tops_plan_describe(trainer.plan)->peak_bytes / 1e6);
  fflush(stdout);

  train(&trainer, &ids, options.steps > 0 ? options.steps : one_pass);
  check_finite(s, &trainer.parameters);
  if (has_adapters) finish_adapters(s, &trainer, &config);
  write_checkpoint(&checkpoint, &trainer.parameters);
  printf("wrote %s\n", options.new_folder);

  check(tops_scope_end(s));
  tops_stream_release(stream);
  free(ids.at);
  free(config.end_tokens.at);
  close_source(&source);
  return 0;
}
