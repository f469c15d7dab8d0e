/* The machine's limits, at the widest vectors that it has. Sizes are multiples of 4096 bytes and buffers are
 * aligned to 64. */
#include <stdint.h>

#if defined(__x86_64__)
#include <immintrin.h>
#endif

#if defined(__AVX512F__)
#define VECTOR_BYTES 64
#define STREAM(to, value) _mm512_stream_ps((float*)(to), value)
#elif defined(__AVX__)
#define VECTOR_BYTES 32
#define STREAM(to, value) _mm256_stream_ps((float*)(to), value)
#elif defined(__SSE2__)
#define VECTOR_BYTES 16
#define STREAM(to, value) _mm_stream_ps((float*)(to), value)
#else
#define VECTOR_BYTES 16
#define STREAM(to, value) (*(to) = (value))
#endif

typedef float vector __attribute__((vector_size(VECTOR_BYTES)));

/* Enough independent sums to cover the latency of every FMA pipe, and few enough for 16 registers. */
enum { CHAINS = 12, READ_STREAMS = 4 };

static volatile float sink;

static void consume(vector value) {
  for (unsigned lane = 0; lane < sizeof value / sizeof value[0]; ++lane) sink = value[lane];
}

void copy_streaming(vector* to, const vector* from, int64_t bytes) {
#pragma omp parallel for schedule(static)
  for (int64_t i = 0; i < bytes / VECTOR_BYTES; ++i) STREAM(to + i, from[i]);
}

/* The barrier is left out, so that this measures the caches and not the threads' meeting. */
void copy_cached(vector* to, const vector* from, int64_t bytes, int64_t repeats) {
#pragma omp parallel
  for (int64_t repeat = 0; repeat < repeats; ++repeat) {
#pragma omp for schedule(static) nowait
    for (int64_t i = 0; i < bytes / VECTOR_BYTES; i += 4) {
#pragma GCC unroll 4
      for (int j = 0; j < 4; ++j) ((volatile vector*)to)[i + j] = from[i + j];
    }
  }
}

/* Reads `streams` (1, 2 or 4) distant places at once, which some prefetchers need to reach their rate. */
void read_all(const vector* from, int64_t bytes, int64_t streams) {
  const int64_t length = bytes / VECTOR_BYTES / streams;
  const int64_t step = READ_STREAMS / streams;
  int64_t offsets[READ_STREAMS];
  for (int j = 0; j < READ_STREAMS; ++j) offsets[j] = j / step * length + j % step;
#pragma omp parallel firstprivate(offsets)
  {
    vector sums[READ_STREAMS] = {{0}};
#pragma omp for schedule(static)
    for (int64_t i = 0; i < length; i += step) {
#pragma GCC unroll 4
      for (int j = 0; j < READ_STREAMS; ++j) sums[j] += from[i + offsets[j]];
    }
    consume(sums[0] + sums[1] + sums[2] + sums[3]);
  }
}

/* Returns how many float32 multiply-adds were done. */
int64_t multiply_add(int64_t steps, float factor, float term) {
  int64_t done = 0;
#pragma omp parallel reduction(+ : done)
  {
    vector chains[CHAINS];
#pragma GCC unroll 12
    for (int j = 0; j < CHAINS; ++j) chains[j] = (vector){0} + (float)j;
    for (int64_t step = 0; step < steps; ++step) {
#pragma GCC unroll 12
      for (int j = 0; j < CHAINS; ++j) chains[j] = chains[j] * factor + term;
    }
#pragma GCC unroll 12
    for (int j = 0; j < CHAINS; ++j) consume(chains[j]);
    done += steps * CHAINS * (VECTOR_BYTES / (int64_t)sizeof(float));
  }
  return done;
}
