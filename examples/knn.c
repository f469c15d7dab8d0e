/* Exact nearest neighbours of the rows of .npy files.
 *
 *   knn BASE.npy QUERIES.npy K METRIC       prints, for each query, its K nearest rows of BASE, best first
 *   knn --classify SAMPLES.npy LABELS.npy   labels each sample by the nearest other one, and counts the hits
 *
 * Either may start with --device NAME, such as cuda, cuda:1 or metal.
 *
 * Build it with: cc knn.c $(pkg-config --cflags --libs tensorops)
 */
#include <time.h>

#include "knn_parts/common.h"

/* Backends come best first, and the CPU always has one. */
static void print_machine(FILE* out, const tops_stream* stream) {
  const char* device = tops_device_name(tops_stream_device(stream));
  int32_t best = 0;
  while (strcmp(tops_backend_at(best)->device_type, "cpu") != 0) ++best;
  if (strcmp(device, "cpu") != 0) {
    fprintf(out, "tensorops %s, device: %s\n", tops_version(), device);
  } else {
    fprintf(out, "tensorops %s, CPU tier: %s, threads: %" PRId32 "\n", tops_version(),
            tops_backend_at(best)->name, tops_stream_threads(stream));
  }
}

/* ---- Searching ----------------------------------------------------------------------------------------- */

static void search(tops_scope* s, const char* base_path, const char* queries_path, int64_t k,
                   const char* metric) {
  const tops_knn_options options = {.metric = metric};
  /* Nothing moves between devices unasked. */
  tops_tensor* base = tops_scope_to_device(s, load_rows(s, base_path));
  tops_tensor* queries = tops_scope_to_device(s, load_rows(s, queries_path));
  check_search(s, queries, base, k, &options);
  print_machine(stderr, tops_scope_stream(s));

  const int64_t count = tops_scope_extent(s, queries, 0), step = batch_size(tops_tensor_count(base), k);
  time_t last_report = time(NULL);
  for (int64_t start = 0; start < count; start += step) {
    const int64_t stop = count - start > step ? start + step : count;
    tops_scope* batch = tops_scope_enter(s);
    tops_tensor* rows = tops_scope_slice(batch, queries, 0, start, stop, 1);
    print_rows(batch, tops_s_knn(batch, rows, base, k, &options).indices);
    check(tops_scope_end(batch));
    if (difftime(time(NULL), last_report) >= 2) {
      fprintf(stderr, "searched %" PRId64 " of %" PRId64 " queries\n", stop, count);
      last_report = time(NULL);
    }
  }
}

/* ---- Classifying --------------------------------------------------------------------------------------- */

static const int64_t* load_labels(tops_scope* s, const char* path, int64_t count) {
  tops_scope* cpu = tops_scope_enter_stream(s, NULL);
  tops_tensor* stored = TOPS_MAKE(cpu, tops_npy_load, path);
  tops_tensor* labels = tops_s_cast(cpu, stored, &(tops_cast_options){.dtype = TOPS_INT64});
  check(tops_scope_error(s));
  if (tops_tensor_count(labels) != count) {
    fail("%s has %" PRId64 " labels for %" PRId64 " samples", path, tops_tensor_count(labels), count);
  }
  return tops_tensor_data(labels);
}

static void classify(tops_scope* s, const char* samples_path, const char* labels_path) {
  const char* metrics[] = {"euclidean", "manhattan"};
  tops_tensor* samples = tops_scope_to_device(s, load_rows(s, samples_path));
  const int64_t count = tops_scope_extent(s, samples, 0);
  const int64_t* label = load_labels(s, labels_path, count);

  print_machine(stdout, tops_scope_stream(s));
  printf("Labelling each of %" PRId64 " samples by the nearest other one\n", count);
  for (size_t m = 0; m < sizeof metrics / sizeof *metrics; ++m) {
    const tops_knn_options options = {.metric = metrics[m], .exclude_self = 1};
    tops_tensor* indices = tops_s_knn(s, samples, samples, 1, &options).indices;
    const int64_t* nearest = tops_tensor_data(tops_scope_to_cpu(s, indices));
    check(tops_scope_error(s));
    int64_t hits = 0;
    for (int64_t i = 0; i < count; ++i) hits += label[nearest[i]] == label[i];
    printf("%s: %" PRId64 " of %" PRId64 " right\n", metrics[m], hits, count);
  }
}

int main(int argc, char** argv) {
  tops_stream_options options = {.size = sizeof options};
  if (argc > 2 && strcmp(argv[1], "--device") == 0) {
    check(tops_device_find(argv[2], &options.device));
    argc -= 2;
    argv += 2;
  }
  const int classifies = argc == 4 && strcmp(argv[1], "--classify") == 0;
  if (!classifies && argc != 5) {
    fputs(
        "usage: knn [--device NAME] BASE.npy QUERIES.npy K METRIC\n"
        "       knn [--device NAME] --classify SAMPLES.npy LABELS.npy\n",
        stderr);
    return 2;
  }
  tops_stream* stream = NULL;
  check(tops_stream_create(&options, &stream));
  tops_scope* s = tops_scope_begin(stream);
  if (classifies) {
    classify(s, argv[2], argv[3]);
  } else {
    search(s, argv[1], argv[2], parse_k(argv[3]), argv[4]);
  }
  check(tops_scope_end(s));
  tops_stream_release(stream);
  return 0;
}
