/* The command line. */
#ifndef LLAMA_OPTIONS_H
#define LLAMA_OPTIONS_H

#include <getopt.h>

#include "input.h"
#include "model.h"
#include "sample.h"

typedef struct Options {
  const char *model, *prompt, *system, *logits_path;
  int64_t max_tokens, threads;
  int64_t window; /* of --perplexity, or 0 */
  Settings settings;
  Sampling sampling;
  int raw, ignore_eos, ids, tokenize;
} Options;

static const char usage[] =
    "usage: llama [OPTION...] MODEL PROMPT\n"
    "\n"
    "Prints what a Llama, Qwen2 or Qwen3 model answers. MODEL is a GGUF file, or a folder with Hugging\n"
    "Face's config.json, tokenizer.json and model.safetensors. A PROMPT of - is read from standard input.\n"
    "Put -- before any other PROMPT that starts with -.\n"
    "\n"
    "  -n, --max-tokens N   stop after N new tokens (default: 512)\n"
    "      --ignore-eos     go on past the model's end token\n"
    "      --raw            continue the prompt as it is, with no chat template\n"
    "      --system TEXT    the chat's system message (default: the template's)\n"
    "      --temperature T  sample at this temperature (default: 0, always the likeliest token)\n"
    "      --top-k K        sample among the K likeliest tokens (default: 50)\n"
    "      --seed N         which random numbers to sample with (default: 0)\n"
    "      --adapter FOLDER apply a LoRA adapter in PEFT's form\n"
    "      --cache TYPE     float16 or float32 (default: float16 for a GGUF file, else float32)\n"
    "      --exact          do not round the activations in products by a GGUF file's weights\n"
    "      --threads N      (default: one for each processor)\n"
    "      --chunk N        read the prompt N tokens at a time (default: 256, or fewer for a wide model)\n"
    "      --ids            the prompt and the output are token ids between spaces\n"
    "      --tokenize       only print the prompt's token ids; with --ids, their text\n"
    "      --logits FILE    save the logits of every position as .npy\n"
    "      --perplexity N   only print the perplexity of the prompt, in windows of N tokens\n"
    "  -h, --help\n";

/* The logits are saved last, when a slip in their path would lose the whole run. */
static void check_folder_of(const char* path) {
  const char* slash = strrchr(path, '/');
  char* folder = formatted("%.*s.", slash != NULL ? (int)(slash - path) + 1 : 0, path);
  if (stat(folder, &(struct stat){0}) != 0) fail("cannot save %s: %s", path, strerror(errno));
  free(folder);
}

static void set_option(Options* o, int code, const char* value) {
  switch (code) {
    case 'n':
      o->max_tokens = parse_integer("--max-tokens", value, 1, INT32_MAX);
      break;
    case 's':
      o->system = value;
      break;
    case 'T':
      o->sampling.temperature = parse_number("--temperature", value);
      break;
    case 'k':
      o->sampling.top_k = parse_integer("--top-k", value, 1, INT32_MAX);
      break;
    case 'S':
      o->sampling.seed = parse_integer("--seed", value, 0, INT64_MAX);
      break;
    case 't':
      o->threads = parse_integer("--threads", value, 1, 1024);
      break;
    case 'c':
      o->settings.chunk = parse_integer("--chunk", value, 1, INT32_MAX);
      break;
    case 'l':
      check_folder_of(value);
      o->logits_path = value;
      break;
    case 'a':
      o->settings.adapter = value;
      break;
    case 'C':
      if (!same(value, "float16") && !same(value, "float32")) {
        fail("--cache must be float16 or float32, not '%s'", value);
      }
      o->settings.cache_type = same(value, "float16") ? TOPS_FLOAT16 : TOPS_FLOAT32;
      break;
    case 'p':
      o->window = parse_integer("--perplexity", value, 3, INT32_MAX);
      break;
    case 'h':
      fputs(usage, stdout);
      exit(0);
    case '?':
      fputs(usage, stderr);
      exit(2);
    default: /* a flag, which getopt_long has set */
      break;
  }
}

static Options parse_options(int argc, char** argv) {
  Options o = {.max_tokens = 512, .sampling = {.top_k = 50}};
  const struct option known[] = {{"max-tokens", required_argument, NULL, 'n'},
                                 {"ignore-eos", no_argument, &o.ignore_eos, 1},
                                 {"raw", no_argument, &o.raw, 1},
                                 {"system", required_argument, NULL, 's'},
                                 {"temperature", required_argument, NULL, 'T'},
                                 {"top-k", required_argument, NULL, 'k'},
                                 {"seed", required_argument, NULL, 'S'},
                                 {"threads", required_argument, NULL, 't'},
                                 {"chunk", required_argument, NULL, 'c'},
                                 {"ids", no_argument, &o.ids, 1},
                                 {"tokenize", no_argument, &o.tokenize, 1},
                                 {"logits", required_argument, NULL, 'l'},
                                 {"adapter", required_argument, NULL, 'a'},
                                 {"cache", required_argument, NULL, 'C'},
                                 {"exact", no_argument, &o.settings.is_exact, 1},
                                 {"perplexity", required_argument, NULL, 'p'},
                                 {"help", no_argument, NULL, 'h'},
                                 {NULL, 0, NULL, 0}};
  for (int code = 0; (code = getopt_long(argc, argv, "n:h", known, NULL)) != -1;)
    set_option(&o, code, optarg);
  if (argc - optind != 2) set_option(&o, '?', NULL);
  if (o.system != NULL && (o.raw || o.ids)) fail("--system has no place in a prompt that is --raw or --ids");
  if (o.window > 0 && (o.system != NULL || o.logits_path != NULL || o.tokenize)) {
    fail("--perplexity does not go with --system, --logits or --tokenize");
  }
  if (o.window > 0) o.raw = 1;
  o.model = argv[optind];
  o.prompt = argv[optind + 1];
  return o;
}

#endif
