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
static tops_tensor* filled_columns(const Search* search) {
  int64_t count = 0;
  tops_tensor* columns = NULL;
  for (int64_t rank = 0; rank < search->ranks; ++rank) count += candidates_of(search, rank);
  check(tops_tensor_create(NULL, TOPS_INT64, 1, &count, &columns));
  int64_t* next = tops_tensor_data(columns);
  for (int64_t rank = 0; rank < search->ranks; ++rank) {
    for (int64_t i = 0; i < candidates_of(search, rank); ++i) *next++ = rank * candidates_of(search, 0) + i;
  }
  return columns;
}

/* Replaces this rank's candidates by everyone's. The ranks must send one shape, so a short shard pads its
 * own. */
static void gather(const Search* search, tops_tensor** candidates) {
  const int64_t missing = candidates_of(search, 0) - extent(*candidates, 1);
  tops_tensor *padded = NULL, *all = NULL, *filled = NULL;
  check(tops_pad(NULL, *candidates, &padded, &(tops_pad_options){.after = &missing, .after_count = 1}));
  check(tops_all_gather(NULL, padded, search->world, &all, &(tops_all_gather_options){.axis = TOPS_SET(1)}));
  check(tops_take(NULL, all, search->filled, &filled, &(tops_take_options){.axis = TOPS_SET(1)}));
  tops_tensor_release(*candidates);
  *candidates = filled;
  tops_tensor_release(all);
  tops_tensor_release(padded);
}

static void search_batch(const Search* search, const tops_tensor* queries) {
  tops_tensor *keys = NULL, *rows = NULL, *offset = NULL, *best = NULL, *answer = NULL;
  check(tops_knn(NULL, queries, search->shard, candidates_of(search, search->rank), &keys, &rows,
                 &(tops_knn_options){.metric = search->metric}));
  check(tops_scalar_int(first_row(search, search->rank), &offset));
  check(tops_add(NULL, rows, offset, &rows, NULL));
  /* The least key is the best, so that NaN comes last. */
  if (strcmp(search->metric, "dot") == 0 || strcmp(search->metric, "cosine_similarity") == 0)
    check(tops_negative(NULL, keys, &keys, NULL));
  gather(search, &keys);
  gather(search, &rows);
  if (search->rank == 0) {
    check(tops_topk(NULL, keys, search->k, NULL, &best, &(tops_topk_options){.largest = TOPS_SET(0)}));
    check(tops_take_along_axis(NULL, rows, best, &answer, NULL));
    print_rows(answer);
  }
  tops_tensor* all[] = {keys, rows, offset, best, answer};
  for (size_t i = 0; i < sizeof all / sizeof all[0]; ++i) tops_tensor_release(all[i]);
}

int main(int argc, char** argv) {
  if (argc != 5) {
    fputs("usage: mpirun -n RANKS knn_mpi BASE.npy QUERIES.npy K METRIC\n", stderr);
    return 2;
  }
  Search search = {.k = parse_k(argv[3]), .metric = argv[4]};
  tops_tensor *base = NULL, *queries = load_rows(argv[2]);
  check(tops_npy_describe(argv[1], &base));
  check_search(queries, base, search.k, &(tops_knn_options){.metric = search.metric});

  check(tops_communicator_create(NULL, &search.world));
  search.rank = tops_communicator_rank(search.world);
  search.ranks = tops_communicator_size(search.world);
  search.rows = extent(base, 0);
  check(tops_npy_load_rows(argv[1], first_row(&search, search.rank), first_row(&search, search.rank + 1),
                           &search.shard));
  search.filled = filled_columns(&search);

  const int64_t count = extent(queries, 0);
  const int64_t step = batch_size(tops_tensor_count(base) / search.ranks, search.k * search.ranks);
  for (int64_t start = 0; start < count; start += step) {
    tops_tensor* batch = NULL;
    check(tops_tensor_slice(queries, 0, start, count - start > step ? start + step : count, 1, &batch));
    search_batch(&search, batch);
    tops_tensor_release(batch);
  }

  tops_tensor_release(search.filled);
  tops_tensor_release(search.shard);
  tops_tensor_release(queries);
  tops_tensor_release(base);
  tops_communicator_release(search.world);
  return 0;
}
