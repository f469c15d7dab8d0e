// `tensorops quantize`: copies a GGUF model a few rows at a time, and converts its matrices on the way.
#include <iostream>

#include "tools/cli/commands.h"
#include "tools/cli/listing.h"
#include "tools/cli/mixes.h"
#include "tools/cli/progress.h"

namespace tops::tools {
namespace {

using namespace client;

using Writer = Owned<tops_gguf_writer, tops_gguf_writer_release>;

// Enough for every thread to have work, and few enough to stay in the cache and to stop soon after a signal.
constexpr int64_t kWeightsInStep = int64_t{1} << 20;
// The revision of the block layouts, which has been the same for as long as GGUF has existed.
constexpr uint32_t kQuantizationVersion = 2;

// What becomes of one tensor.
struct Conversion {
  ListedTensor from;
  Encoding to;

  bool is_copy() const { return to.name() == from.encoding.name(); }
  Tensor result() const {
    Shape shape = from.shape;
    if (!shape.empty()) shape.back() = to.row_size(from.width());
    return Tensor::shape_only(to.dtype, shape);
  }
};

// Not every format that a file can hold is one that the ops take.
bool can_decode(const Encoding& encoding) {
  if (encoding.format == nullptr) return true;
  try {
    const Command command("dequantize", {string_attr("format", encoding.format)});
    return true;
  } catch (const Error&) {
    return false;
  }
}

std::vector<Conversion> plan_conversions(const tops_gguf* file, const Mix& mix,
                                         const QuantizeOptions& options) {
  std::vector<ListedTensor> tensors;
  for (int32_t i = 0; const char* name = tops_gguf_name(file, i); ++i)
    tensors.emplace_back(name, Tensor::make(tops_gguf_describe, file, name), tops_gguf_format(file, name));
  const std::vector<const char*> formats = choose_formats(mix, options.pure, file, tensors);
  if (std::ranges::count(formats, nullptr) == std::ssize(formats)) {
    throw std::runtime_error(options.input +
                             " has nothing to quantise: that takes a matrix of floats whose name ends in "
                             "'weight' and whose width is a multiple of 32");
  }
  std::vector<Conversion> conversions;
  for (size_t i = 0; i < tensors.size(); ++i) {
    const ListedTensor& x = tensors[i];
    if (formats[i] != nullptr && !can_decode(x.encoding))
      throw std::runtime_error(options.input + ": tensor '" + x.name + "' is " + x.encoding.name() +
                               ", which cannot be decoded; start from a model of floats");
    conversions.push_back({x, formats[i] != nullptr ? Encoding{TOPS_UINT8, formats[i]} : x.encoding});
  }
  return conversions;
}

// The input's metadata, but for what says how the weights are stored.
class Metadata {
 public:
  Metadata(const tops_gguf* file, const Mix& mix) : file_type_(file_type_of(mix)) {
    for (int32_t i = 0; const char* key = tops_gguf_metadata_key(file, i); ++i) {
      keys.push_back(key);
      values.push_back(tops_gguf_metadata(file, key));
    }
    set("general.quantization_version", version_value_);
    set("general.file_type", file_type_value_);
  }
  Metadata(const Metadata&) = delete;
  Metadata& operator=(const Metadata&) = delete;

  std::vector<const char*> keys;
  std::vector<const tops_gguf_value*> values;

 private:
  static tops_gguf_value value_of(const uint32_t& number) {
    return {sizeof(tops_gguf_value), TOPS_GGUF_UINT32, 0, 1, &number, nullptr};
  }

  void set(const char* key, const tops_gguf_value& value) {
    const size_t index = std::ranges::find(keys, std::string_view(key)) - keys.begin();
    if (index == keys.size()) keys.push_back(key);
    values.resize(keys.size());
    values[index] = &value;
  }

  uint32_t file_type_;
  tops_gguf_value file_type_value_ = value_of(file_type_);
  tops_gguf_value version_value_ = value_of(kQuantizationVersion);
};

Writer begin_output(const std::string& path, const std::vector<Conversion>& conversions,
                    const Metadata& metadata) {
  Tensors results;
  std::vector<const tops_tensor*> likes;
  std::vector<const char*> names;
  std::vector<const char*> formats;
  for (const Conversion& each : conversions) {
    likes.push_back(results.emplace_back(each.result()).get());
    names.push_back(each.from.name.c_str());
    formats.push_back(each.to.format);
  }
  tops_gguf_writer* writer = nullptr;
  check(tops_gguf_writer_create(path.c_str(), names.data(), likes.data(), formats.data(), count_of(names),
                                metadata.keys.data(), metadata.values.data(), count_of(metadata.keys),
                                &writer));
  return Writer(writer);
}

Tensor decoded(const Tensor& rows, const Encoding& encoding) {
  if (encoding.format != nullptr) return run("dequantize", {rows}, {string_attr("format", encoding.format)});
  // As a float32, a finite float64 could be infinite.
  if (rows.dtype() == TOPS_FLOAT32 || rows.dtype() == TOPS_FLOAT64) return rows;
  return run("cast", {rows}, {dtype_attr("dtype", TOPS_FLOAT32)});
}

bool is_finite(const Tensor& x) { return *run("all", {run("isfinite", {x})}).data<bool>(); }

Tensor converted(const Tensor& rows, const Conversion& conversion) {
  if (!can_decode(conversion.from.encoding)) return rows;
  const Tensor weights = decoded(rows, conversion.from.encoding);
  if (!is_finite(weights)) throw std::runtime_error("it has a weight that is infinite or NaN");
  if (conversion.is_copy()) return rows;
  Tensor blocks = run("quantize", {weights}, {string_attr("format", conversion.to.format)});
  if (!is_finite(decoded(blocks, conversion.to)))
    throw std::runtime_error("it has a weight that is too large for " + conversion.to.name());
  return blocks;
}

void convert_all(const tops_gguf* file, const std::vector<Conversion>& conversions, const Mix& mix,
                 const QuantizeOptions& options) {
  const Interruption interruption;
  const Writer writer = begin_output(options.output, conversions, Metadata(file, mix));
  double total = 0;
  for (const Conversion& each : conversions) total += static_cast<double>(each.from.weights);
  Progress progress(total);
  for (const Conversion& each : conversions) {
    const ListedTensor& x = each.from;
    if (x.weights == 0) continue;
    const int64_t rows = x.weights / x.width();
    const int64_t step = std::max<int64_t>(kWeightsInStep / x.width(), 1);
    const Tensor matrix = Tensor::make(tops_gguf_tensor, file, x.name.c_str()).reshape({rows, -1});
    for (int64_t start = 0; start < rows; start += step) {
      const int64_t stop = std::min<int64_t>(start + step, rows);
      Tensor piece;
      try {
        piece = converted(matrix.slice(0, start, stop), each);
      } catch (const std::runtime_error& error) {
        throw std::runtime_error(options.input + ": tensor '" + x.name + "': " + error.what());
      }
      check(tops_gguf_writer_append(writer.get(), piece.get()));
      progress.advance(static_cast<double>((stop - start) * x.width()));
      interruption.check();
    }
  }
  check(tops_gguf_writer_commit(writer.get()));
}

void print_summary(const std::vector<Conversion>& conversions, const std::string& output) {
  double before = 0;
  double after = 0;
  size_t changed = 0;
  for (const Conversion& each : conversions) {
    before += static_cast<double>(each.from.bytes);
    after += static_cast<double>(each.result().count() * tops_dtype_size(each.to.dtype));
    changed += each.is_copy() ? 0 : 1;
  }
  std::cout << printable(output) << ": quantised " << changed << " of " << conversions.size()
            << " tensors, from " << byte_size(before) << " to " << byte_size(after) << '\n';
}

}  // namespace

int run_quantize(const QuantizeOptions& options) {
  const Mix& mix = *find_mix(options.format);
  const Gguf file = open_gguf(options.input);
  const std::vector<Conversion> conversions = plan_conversions(file.get(), mix, options);
  const auto requantises = [](const Conversion& each) {
    return each.from.encoding.format != nullptr && !each.is_copy();
  };
  if (std::ranges::any_of(conversions, requantises))
    std::cerr << "tensorops: the model is quantised already, so the errors add up; a model of floats gives a "
                 "better result\n";
  convert_all(file.get(), conversions, mix, options);
  print_summary(conversions, options.output);
  return 0;
}

}  // namespace tops::tools
