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

/* Replaces a tensor by one on the stream's device, or on the CPU. Nothing moves between devices unasked. */
static void move(tops_stream* stream, tops_tensor** tensor, int to_cpu) {
  const tops_device* device = tops_stream_device(to_cpu ? NULL : stream);
  if (tops_tensor_device(*tensor) == device) return;
  tops_tensor* moved = NULL;
  check(tops_tensor_create(device, tops_tensor_dtype(*tensor), tops_tensor_rank(*tensor),
                           tops_tensor_shape(*tensor), &moved));
  check(tops_copy(stream, *tensor, &moved, NULL));
  check(tops_stream_wait(stream));
  tops_tensor_release(*tensor);
  *tensor = moved;
}

/* ---- Searching ----------------------------------------------------------------------------------------- */

static void search(tops_stream* stream, const char* base_path, const char* queries_path, int64_t k,
                   const char* metric) {
  const tops_knn_options options = {.metric = metric};
  tops_tensor* base = load_rows(base_path);
  tops_tensor* queries = load_rows(queries_path);
  check_search(queries, base, k, &options);
  print_machine(stderr, stream);
  move(stream, &base, 0);
  move(stream, &queries, 0);

  const int64_t count = extent(queries, 0), step = batch_size(tops_tensor_count(base), k);
  time_t last_report = time(NULL);
  for (int64_t start = 0; start < count; start += step) {
    const int64_t stop = count - start > step ? start + step : count;
    tops_tensor *batch = NULL, *indices = NULL;
    check(tops_tensor_slice(queries, 0, start, stop, 1, &batch));
    check(tops_knn(stream, batch, base, k, NULL, &indices, &options));
    move(stream, &indices, 1);
    print_rows(indices);
    tops_tensor_release(indices);
    tops_tensor_release(batch);
    if (difftime(time(NULL), last_report) >= 2) {
      fprintf(stderr, "searched %" PRId64 " of %" PRId64 " queries\n", stop, count);
      last_report = time(NULL);
    }
  }
  tops_tensor_release(queries);
  tops_tensor_release(base);
}

/* ---- Classifying --------------------------------------------------------------------------------------- */

static tops_tensor* load_labels(const char* path, int64_t count) {
  tops_tensor *stored = NULL, *labels = NULL;
  check(tops_npy_load(path, &stored));
  if (tops_tensor_count(stored) != count) {
    fail("%s has %" PRId64 " labels for %" PRId64 " samples", path, tops_tensor_count(stored), count);
  }
  check(tops_cast(NULL, stored, &labels, &(tops_cast_options){.dtype = TOPS_INT64}));
  tops_tensor_release(stored);
  return labels;
}

static int64_t count_hits(tops_stream* stream, const tops_tensor* samples, const tops_tensor* labels,
                          const char* metric) {
  tops_tensor* indices = NULL;
  check(tops_knn(stream, samples, samples, 1, NULL, &indices,
                 &(tops_knn_options){.metric = metric, .exclude_self = 1}));
  move(stream, &indices, 1);
  const int64_t* nearest = tops_tensor_data(indices);
  const int64_t* label = tops_tensor_data(labels);
  int64_t hits = 0;
  for (int64_t i = 0; i < extent(samples, 0); ++i) hits += label[nearest[i]] == label[i];
  tops_tensor_release(indices);
  return hits;
}

static void classify(tops_stream* stream, const char* samples_path, const char* labels_path) {
  const char* metrics[] = {"euclidean", "manhattan"};
  tops_tensor* samples = load_rows(samples_path);
  const int64_t count = extent(samples, 0);
  tops_tensor* labels = load_labels(labels_path, count);

  print_machine(stdout, stream);
  move(stream, &samples, 0);
  printf("Labelling each of %" PRId64 " samples by the nearest other one\n", count);
  for (size_t i = 0; i < sizeof metrics / sizeof *metrics; ++i) {
    const int64_t hits = count_hits(stream, samples, labels, metrics[i]);
    printf("%s: %" PRId64 " of %" PRId64 " right\n", metrics[i], hits, count);
  }
  tops_tensor_release(labels);
  tops_tensor_release(samples);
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
  if (classifies) {
    classify(stream, argv[2], argv[3]);
  } else {
    search(stream, argv[1], argv[2], parse_k(argv[3]), argv[4]);
  }
  tops_stream_release(stream);
  return 0;
}
