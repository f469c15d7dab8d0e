/* knn.c's search, in a base that is shared among the ranks of an MPI job. The answer is the same, ties
 * included.
 *
 *   mpirun -n 4 knn_mpi BASE.npy QUERIES.npy K METRIC
 *
 * Each rank reads only its own rows of BASE, and finds the K best of those. The best of all these candidates
 * are the answer. They are gathered in the order of the ranks, and so of the rows, which is the order that
 * breaks a tie.
 *
 * Build it with: cc knn_mpi.c $(pkg-config --cflags --libs tensorops)
 */
#include <tensorops/communicator.h>

#include "knn_parts/common.h"

typedef struct Search {
  tops_communicator world;
  int64_t rank, ranks;
  int64_t rows; /* of the whole base */
  int64_t k;
  const char* metric;
  tops_tensor* shard;
  tops_tensor* filled; /* the columns of the gathered candidates that are not padding */
} Search;

static int64_t first_row(const Search* search, int64_t rank) {
  const int64_t longer = search->rows % search->ranks;
  return search->rows / search->ranks * rank + (rank < longer ? rank : longer);
}

/* The first rank has the most. */
static int64_t candidates_of(const Search* search, int64_t rank) {
  const int64_t rows = first_row(search, rank + 1) - first_row(search, rank);
  return rows < search->k ? rows : search->k;
}

/* No value could mark the padding, since a true distance may be infinite or NaN. */
static tops_tensor* filled_columns(tops_scope* s, const Search* search) {
  int64_t count = 0;
  for (int64_t rank = 0; rank < search->ranks; ++rank) count += candidates_of(search, rank);
  tops_tensor* columns = tops_scope_create(s, TOPS_INT64, 1, &count);
  check(tops_scope_error(s));
  int64_t* next = tops_tensor_data(columns);
  for (int64_t rank = 0; rank < search->ranks; ++rank) {
    for (int64_t i = 0; i < candidates_of(search, rank); ++i) *next++ = rank * candidates_of(search, 0) + i;
  }
  return columns;
}

/* From this rank's candidates to everyone's. The ranks must send one shape, so a short shard pads its own. */
static tops_tensor* gather(tops_scope* s, const Search* search, const tops_tensor* x) {
  const int64_t missing = candidates_of(search, 0) - candidates_of(search, search->rank);
  x = tops_s_pad(s, x, &(tops_pad_options){.after = &missing, .after_count = 1});
  x = tops_s_all_gather(s, x, search->world, &(tops_all_gather_options){.axis = TOPS_SET(1)});
  return tops_s_take(s, x, search->filled, &(tops_take_options){.axis = TOPS_SET(1)});
}

static void search_batch(tops_scope* s, const Search* search, const tops_tensor* queries) {
  const tops_s_knn_outputs own = tops_s_knn(s, queries, search->shard, candidates_of(search, search->rank),
                                            &(tops_knn_options){.metric = search->metric});
  /* The least key is the best, so that NaN comes last. */
  const int negates = strcmp(search->metric, "dot") == 0 || strcmp(search->metric, "cosine_similarity") == 0;
  tops_tensor* keys = gather(s, search, negates ? tops_s_negative(s, own.distances, NULL) : own.distances);
  tops_tensor* offset = tops_scope_int(s, first_row(search, search->rank));
  tops_tensor* rows = gather(s, search, tops_s_add(s, own.indices, offset, NULL));
  if (search->rank != 0) return;
  tops_tensor* best = tops_s_topk(s, keys, search->k, &(tops_topk_options){.largest = TOPS_SET(0)}).indices;
  print_rows(s, tops_s_take_along_axis(s, rows, best, NULL));
}

int main(int argc, char** argv) {
  if (argc != 5) {
    fputs("usage: mpirun -n RANKS knn_mpi BASE.npy QUERIES.npy K METRIC\n", stderr);
    return 2;
  }
  Search search = {.k = parse_k(argv[3]), .metric = argv[4]};
  tops_scope* s = tops_scope_begin(NULL);
  tops_tensor *queries = load_rows(s, argv[2]), *base = TOPS_MAKE(s, tops_npy_describe, argv[1]);
  check_search(s, queries, base, search.k, &(tops_knn_options){.metric = search.metric});

  check(tops_communicator_create(NULL, &search.world));
  search.rank = tops_communicator_rank(search.world);
  search.ranks = tops_communicator_size(search.world);
  search.rows = tops_scope_extent(s, base, 0);
  search.shard = TOPS_MAKE(s, tops_npy_load_rows, argv[1], first_row(&search, search.rank),
                           first_row(&search, search.rank + 1));
  search.filled = filled_columns(s, &search);

  const int64_t count = tops_scope_extent(s, queries, 0);
  const int64_t step = batch_size(tops_tensor_count(base) / search.ranks, search.k * search.ranks);
  for (int64_t start = 0; start < count; start += step) {
    const int64_t stop = count - start > step ? start + step : count;
    tops_scope* batch = tops_scope_enter(s);
    search_batch(batch, &search, tops_scope_slice(batch, queries, 0, start, stop, 1));
    check(tops_scope_end(batch));
  }
  check(tops_scope_end(s));
  tops_communicator_release(search.world);
  return 0;
}
