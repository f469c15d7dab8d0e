/* Writes a model's or an adapter's folder, whole or not at all. What can be known to fail does so before
 * training. */
#ifndef LLAMA_CHECKPOINT_H
#define LLAMA_CHECKPOINT_H

#include <dirent.h>
#include <signal.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "trainer.h"

/* Those of them that the source has are copied. */
static const char* const companions[] = {
    "generation_config.json",  "tokenizer.json",    "tokenizer_config.json", "tokenizer.model", "vocab.json",
    "special_tokens_map.json", "added_tokens.json", "chat_template.jinja",   "merges.txt"};
enum { COMPANIONS = sizeof companions / sizeof *companions };

/* ---- Taking it back ------------------------------------------------------------------------------------ */

/* What has been made so far, oldest first: at most the folder, the weights, the companions and the config. */
static struct {
  char* paths[COMPANIONS + 3];
  int count;
} unfinished;

/* Takes over `path`. */
static void note_unfinished(char* path) { unfinished.paths[unfinished.count++] = path; }

static void keep_unfinished(void) {
  while (unfinished.count > 0) free(unfinished.paths[--unfinished.count]);
}

static void remove_unfinished(void) {
  for (int i = unfinished.count - 1; i >= 0; --i) remove(unfinished.paths[i]);
  keep_unfinished();
}

/* ---- The folder ---------------------------------------------------------------------------------------- */

/* The files go straight into the folder: one that is a mount point could not be replaced by renaming. */
static void claim_folder(const char* folder) {
  if (mkdir(folder, 0777) == 0) {
    note_unfinished(formatted("%s", folder));
    return;
  }
  if (errno != EEXIST) fail("cannot make the folder %s: %s", folder, strerror(errno));
  DIR* entries = opendir(folder);
  if (entries == NULL) fail("cannot write into %s: %s", folder, strerror(errno));
  for (const struct dirent* entry = NULL; (entry = readdir(entries)) != NULL;) {
    if (same(entry->d_name, ".") || same(entry->d_name, "..")) continue;
    fail("%s is not empty: the checkpoint needs a new or an empty folder", folder);
  }
  closedir(entries);
}

static FILE* create_file(const char* folder, const char* name) {
  char* path = formatted("%s/%s", folder, name);
  FILE* file = fopen(path, "wbx");
  if (file == NULL) fail("cannot write into %s: %s", folder, strerror(errno));
  note_unfinished(path);
  return file;
}

static void close_file(FILE* file, const char* folder, const char* name) {
  if (ferror(file) || fflush(file) != 0 || fsync(fileno(file)) != 0 || fclose(file) != 0) {
    fail("cannot write %s/%s: %s", folder, name, strerror(errno));
  }
}

/* Leaves nothing behind, so that a run that is killed can be started again as it was. */
static void check_folder(const char* folder, int64_t bytes) {
  claim_folder(folder);
  close_file(create_file(folder, "config.json"), folder, "config.json");
  struct statvfs disk;
  /* A file system that does not know its size says 0. */
  if (statvfs(folder, &disk) == 0 && disk.f_blocks > 0) {
    const double room = (double)disk.f_bavail * (double)disk.f_frsize;
    if (room < (double)bytes) {
      fail("the checkpoint takes %.0f MB, but the disk of %s has room for %.0f", (double)bytes / 1e6, folder,
           room / 1e6);
    }
  }
  remove_unfinished();
}

/* ---- The checkpoint ------------------------------------------------------------------------------------ */

typedef struct Checkpoint {
  const char *folder, *weights_name, *config_name;
  FILE* sources[COMPANIONS]; /* open from the start; null for those that the model lacks */
  json_t* config;
} Checkpoint;

/* Transformers rounds the weights to the type that config.json names. */
static json_t* float32_config(const char* source) {
  /* Not load_json, whose integers would be written back with a decimal point. */
  json_t* config = load_object(source, "config.json", 0);
  if (json_object_set_new(config, "dtype", json_string("float32")) != 0 ||
      json_object_set_new(config, "torch_dtype", json_string("float32")) != 0) {
    fail("out of memory");
  }
  return config;
}

static json_t* adapter_config(const Source* source, const Lora* lora) {
  json_t* targets = json_array();
  for (int i = 0; i < PROJECTIONS; ++i) {
    if (lora->targets[i] && json_array_append_new(targets, json_string(target_name(i))) != 0) {
      fail("out of memory");
    }
  }
  /* PEFT can load a base model by itself only from a folder. */
  json_t* base = source->gguf == NULL ? json_string(source->path) : NULL;
  const int is_whole = lora->alpha < INT32_MAX && lora->alpha == (int32_t)lora->alpha;
  json_t* alpha = is_whole ? json_integer((json_int_t)lora->alpha) : json_real(lora->alpha);
  return allocated(json_pack("{ss ss so? sI so so sf ss sb}", "peft_type", "LORA", "task_type", "CAUSAL_LM",
                             "base_model_name_or_path", base, "r", (json_int_t)lora->rank, "lora_alpha",
                             alpha, "target_modules", targets, "lora_dropout", 0.0, "bias", "none",
                             "inference_mode", 1));
}

static Checkpoint prepare_checkpoint(const Source* source, const Lora* lora, const char* folder) {
  if (atexit(remove_unfinished) != 0) fail("out of memory");
  check_folder(folder, 0);
  if (lora->rank > 0) {
    return (Checkpoint){folder, adapter_weights_name, adapter_config_name, {0}, adapter_config(source, lora)};
  }
  Checkpoint checkpoint = {folder, "model.safetensors", "config.json", {0}, float32_config(source->path)};
  for (int i = 0; i < COMPANIONS; ++i) {
    char* path = formatted("%s/%s", source->path, companions[i]);
    checkpoint.sources[i] = fopen(path, "rb");
    if (checkpoint.sources[i] == NULL && errno != ENOENT) fail("cannot open %s: %s", path, strerror(errno));
    free(path);
  }
  return checkpoint;
}

static void copy_companion(FILE* from, const char* folder, const char* name) {
  FILE* to = create_file(folder, name);
  char block[4096];
  while (!feof(from) && !ferror(from) && !ferror(to))
    fwrite(block, 1, fread(block, 1, sizeof block, from), to);
  if (ferror(from)) fail("cannot read the model's %s: %s", name, strerror(errno));
  fclose(from);
  close_file(to, folder, name);
}

/* The weights come first: they take nearly all the time, and a run that is killed meanwhile leaves the folder
 * empty. The config comes last, so that not even a crash leaves a folder that loads and is not whole. */
static void write_checkpoint(Checkpoint* checkpoint, const Parameters* parameters) {
  const char* folder = checkpoint->folder;
  /* Writing takes seconds. With SIGXFSZ ignored, a limit on file sizes is an error like any other. */
  const int held_off[] = {SIGINT, SIGTERM, SIGHUP, SIGXFSZ};
  for (size_t i = 0; i < sizeof held_off / sizeof *held_off; ++i) signal(held_off[i], SIG_IGN);
  claim_folder(folder);
  char* path = formatted("%s/%s", folder, checkpoint->weights_name);
  check(tops_safetensors_save(path, (const char* const*)parameters->names,
                              (const tops_tensor* const*)parameters->tensors, parameters->count,
                              (const char*[]){"format"}, (const char*[]){"pt"}, 1));
  note_unfinished(path);
  for (int i = 0; i < COMPANIONS; ++i) {
    if (checkpoint->sources[i] != NULL) copy_companion(checkpoint->sources[i], folder, companions[i]);
  }
  FILE* file = create_file(folder, checkpoint->config_name);
  char* text = allocated(json_dumps(checkpoint->config, JSON_INDENT(2)));
  fprintf(file, "%s\n", text);
  close_file(file, folder, checkpoint->config_name);
  keep_unfinished();
  free(text);
  json_decref(checkpoint->config);
}

#endif
