// The pass of batch_norm that writes. It is elementwise, so each layout has a loop along its own lines.
#include "backends/cpu/nn/channel_passes.h"
#include "backends/cpu/parallel/stealing_loop.h"

namespace tops::cpu {
namespace {

// `of` gives a row of the coefficients.
template <ChannelMap Map, class V, class Coefficients> TOPS_INLINE V mapped(V x, V g, Coefficients of) {
  const V d = x - of(kCentre);
  const V factor = of(kFactor);
  if constexpr (Map == ChannelMap::kNormalise) {
    return select(isnan(factor), x, fma(d - of(kRest), factor, of(kOffset)));
  } else if constexpr (Map == ChannelMap::kGradient) {
    return select(isnan(factor), g, (fma(d, of(kSlope), g) + of(kOffset)) * factor);
  } else {
    return by_given_factor(x, of);
  }
}

template <class T> struct Tile {
  Lines<T> out;
  Lines<T> x;
  Lines<T> g;
  int64_t lines;
  int64_t length;
  const T* coefficients;  // of its first channel
  int64_t stride;         // between their rows
  bool streams;
};

template <class T, ChannelMap Map, bool Planar>
[[gnu::noinline, gnu::flatten]] void map_tile(const Tile<T>& given) {
  using V = Vec<T>;
  const Tile<T> tile = given;  // lets the compiler see that no store changes it
  for (int64_t line = 0; line < tile.lines; ++line) {
    const T* x = tile.x.data + line * tile.x.stride;
    const T* g = tile.g.data + line * tile.g.stride;
    T* out = tile.out.data + line * tile.out.stride;
    std::array<V, kCoefficients> own;
    if constexpr (Planar) {
#pragma GCC unroll 8
      for (int row = 0; row < kCoefficients; ++row) own[row] = tile.coefficients[row * tile.stride + line];
    }
    const auto result = [&](int64_t i, V x_values, V g_values) {
      return mapped<Map>(x_values, g_values, [&](int row) {
        return Planar ? own[row] : load(tile.coefficients + row * tile.stride + i);
      });
    };
    if (tile.length < V::kLanes) {
      store_first(out, result(0, load_first<V>(x, tile.length), load_first<V>(g, tile.length)), tile.length);
      continue;
    }
    // The last vector may overlap the one before, so it is read before a pass in place overwrites that.
    const int64_t last = tile.length - V::kLanes;
    const V last_x = load(x + last);
    const V last_g = load(g + last);
    const auto put = [&](int64_t i, V values) {
      tile.streams ? xsimd::store(out + i, values.raw, xsimd::stream_mode()) : store(out + i, values);
    };
    for (int64_t i = 0; i < last; i += V::kLanes) put(i, result(i, load(x + i), load(g + i)));
    put(last, result(last, last_x, last_g));
  }
}

template <class T> struct Job {
  const ChannelShape& shape;
  void (*map)(const Tile<T>&);
  ChannelTable<T> coefficients;
  int64_t repeats;  // how many pixels' coefficients a row of them has
  const ChannelOperand& x;
  const ChannelOperand* g;
  const ChannelOperand& out;
  Split runs;    // of the pixels of a plane, or of all pixels if the tiles are channels-last
  Split blocks;  // of the channels
  bool streams;
};

template <class T> class Worker {
 public:
  Worker(const Job<T>& job, Scratch& scratch) : job_(&job) {
    const auto buffer = [&](const ChannelOperand* operand) {
      const bool is_staged = operand != nullptr && !operand->is_direct(kDtypeOf<T>);
      return is_staged ? scratch.take<T>(job.runs.size * job.blocks.size) : nullptr;
    };
    x_ = buffer(&job.x);
    g_ = buffer(job.g);
    out_ = buffer(&job.out);
  }

  void run(int64_t index, StopCheck /*should_stop*/) const {
    const Job<T>& job = *job_;
    const Range channels = job.blocks[index % job.blocks.count()];
    const int64_t run = index / job.blocks.count();
    Range pixels = job.runs[run % job.runs.count()];
    pixels.first += run / job.runs.count() * job.runs.extent;

    const Lines<T> x = job.x.read(pixels, channels, x_);
    Tile<T> tile = {job.out.lines(pixels, channels, out_),
                    x,
                    job.g != nullptr ? job.g->read(pixels, channels, g_) : x,
                    job.shape.is_planar ? channels.count : pixels.count,
                    job.shape.is_planar ? pixels.count : channels.count,
                    job.coefficients.data + channels.first,
                    job.coefficients.stride,
                    false};
    const auto operands = {&Tile<T>::out, &Tile<T>::x, &Tile<T>::g};
    if (job.repeats > 1 &&
        std::ranges::all_of(operands, [&](auto at) { return (tile.*at).stride == tile.length; })) {
      // Several pixels make one line, and those that are left over make another.
      Tile<T> joined = tile;
      joined.lines /= job.repeats;
      joined.length *= job.repeats;
      for (const auto at : operands) {
        (joined.*at).stride = joined.length;
        (tile.*at).data += joined.lines * joined.length;
      }
      map(joined);
      tile.length *= std::exchange(tile.lines, 1) % job.repeats;
    }
    if (tile.length > 0) map(tile);
    if (job.streams) finish_streaming();
    job.out.write(pixels, channels, out_);
  }

 private:
  void map(Tile<T> tile) const {
    const auto steps = static_cast<uintptr_t>(tile.out.stride | tile.length) * sizeof(T);
    tile.streams =
        job_->streams && (reinterpret_cast<uintptr_t>(tile.out.data) | steps) % sizeof(Vec<T>) == 0;
    job_->map(tile);
  }

  const Job<T>* job_;
  T* x_;  // each is null for an operand that is used in place
  T* g_;
  T* out_;
};

}  // namespace

template <class T>
void map_channels(Call call, const ChannelShape& shape, ChannelMap map, const ChannelTable<T>& coefficients,
                  const ChannelOperand& x, const ChannelOperand* g, const ChannelOperand& out) {
  using enum ChannelMap;
  constexpr std::array kPlanar = {map_tile<T, kNormalise, true>, map_tile<T, kGradient, true>,
                                  map_tile<T, kGiven, true>};
  constexpr std::array kChannelsLast = {map_tile<T, kNormalise, false>, map_tile<T, kGradient, false>,
                                        map_tile<T, kGiven, false>};
  const auto is_direct = [](const ChannelOperand* operand) {
    return operand == nullptr || operand->is_direct(kDtypeOf<T>);
  };
  const int64_t bytes = bytes_of(shape.pixels * shape.channels, (g != nullptr ? 3 : 2) * int64_t{sizeof(T)});

  // A line is long, unless some operand is staged: a transpose wants tiles that are nearer to square.
  constexpr int64_t kTileElements = 8192;
  constexpr int64_t kSide = 16;
  const bool is_staged = !is_direct(&x) || !is_direct(g) || !is_direct(&out);
  const int64_t along = shape.is_planar ? shape.plane : shape.channels;
  const int64_t longest = shape.is_planar ? (is_staged ? 512 : kTileElements) : (is_staged ? 128 : 1024);
  const Split lengthwise = {
      along, std::min(round_up(Split::into(ceil_div(along, longest), along).size, kSide), along)};
  const int64_t across = shape.is_planar ? shape.channels : shape.pixels;
  const Split crosswise = {
      across, std::min(round_up(kTileElements / lengthwise.size, is_staged ? kSide : 1), across)};

  // A smaller result is better left in the cache, for the next layer.
  const bool streams = bytes_of(shape.pixels * shape.channels, sizeof(T)) >= kUncachedBytes &&
                       is_direct(&out) && !out.is(x) && (g == nullptr || !out.is(*g)) && uses_streaming();
  Job<T> job = {shape,
                (shape.is_planar ? kPlanar : kChannelsLast)[static_cast<size_t>(map)],
                coefficients,
                1,
                x,
                g,
                out,
                shape.is_planar ? lengthwise : crosswise,
                shape.is_planar ? crosswise : lengthwise,
                streams};
  if (!shape.is_planar && shape.channels < 64) {
    job.repeats = Vec<T>::kLanes;
    job.coefficients = ChannelTable<T>(call, kCoefficients, job.repeats * shape.channels);
    for (int64_t n = 0; n < kCoefficients * job.repeats && !call.is_preparing(); ++n) {
      std::copy_n(coefficients[n / job.repeats], shape.channels,
                  job.coefficients[n / job.repeats] + n % job.repeats * shape.channels);
    }
  }
  const int64_t tiles = shape.pixels / job.runs.extent * job.runs.count() * job.blocks.count();
  run_tiles<Worker<T>>(call, job, tiles, bytes, map != kGiven);
}

template void map_channels(Call, const ChannelShape&, ChannelMap, const ChannelTable<float>&,
                           const ChannelOperand&, const ChannelOperand*, const ChannelOperand&);
template void map_channels(Call, const ChannelShape&, ChannelMap, const ChannelTable<double>&,
                           const ChannelOperand&, const ChannelOperand*, const ChannelOperand&);

}  // namespace tops::cpu
