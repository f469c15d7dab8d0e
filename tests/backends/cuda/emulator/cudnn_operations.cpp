// What the operations of a cuDNN graph compute.
#ifdef TOPS_HAS_CUDNN
#include <numeric>

#include "backends/cuda/emulator/cudnn_descriptor.h"

namespace emulator {
namespace {

using Extents = std::vector<int64_t>;
using Real = long double;

int64_t count_of(const Extents& extents, size_t first_axis = 0) {
  return std::accumulate(extents.begin() + static_cast<int>(first_axis), extents.end(), int64_t{1},
                         std::multiplies());
}

Extents unravel(const Extents& extents, int64_t n) {
  Extents index(extents.size());
  for (size_t axis = extents.size(); axis-- > 0; n /= extents[axis]) index[axis] = n % extents[axis];
  return index;
}

cudaDataType float_type(cudnnDataType_t type) {
  static const std::map<cudnnDataType_t, cudaDataType> kTypes = {{CUDNN_DATA_HALF, CUDA_R_16F},
                                                                 {CUDNN_DATA_BFLOAT16, CUDA_R_16BF},
                                                                 {CUDNN_DATA_FLOAT, CUDA_R_32F},
                                                                 {CUDNN_DATA_DOUBLE, CUDA_R_64F}};
  return kTypes.at(type);
}

// A tensor's elements, in row-major order.
struct Values {
  explicit Values(const Descriptor& tensor)
      : id(tensor.value<int64_t>(CUDNN_ATTR_TENSOR_UNIQUE_ID)),
        type(tensor.value<cudnnDataType_t>(CUDNN_ATTR_TENSOR_DATA_TYPE)),
        extents(tensor.list(CUDNN_ATTR_TENSOR_DIMENSIONS)),
        strides(tensor.list(CUDNN_ATTR_TENSOR_STRIDES)),
        elements(count_of(extents)) {}

  int64_t offset(int64_t n) const {
    const Extents index = unravel(extents, n);
    return std::inner_product(index.begin(), index.end(), strides.begin(), int64_t{0});
  }

  // The element that serves an index in a larger shape: one serves a whole axis, or a group of heads.
  int64_t serving(const Extents& index, const Extents& whole) const {
    int64_t n = 0;
    for (size_t axis = 0; axis < extents.size(); ++axis) {
      insist(whole.size() == extents.size() && whole[axis] % extents[axis] == 0, "the shapes broadcast");
      n = n * extents[axis] + index[axis] / (whole[axis] / extents[axis]);
    }
    return n;
  }

  bool is_float() const { return type != CUDNN_DATA_INT32 && type != CUDNN_DATA_BOOLEAN; }

  int64_t id;
  cudnnDataType_t type;
  Extents extents;
  Extents strides;
  std::vector<Real> elements;
};

Real apply(cudnnPointwiseMode_t mode, Real x, Real b, Real t) {
  switch (mode) {
    case CUDNN_POINTWISE_ADD:
      return x + b;
    case CUDNN_POINTWISE_SUB:
      return x - b;
    case CUDNN_POINTWISE_MUL:
      return x * b;
    case CUDNN_POINTWISE_DIV:
      return x / b;
    case CUDNN_POINTWISE_EXP:
      return std::exp(x);
    case CUDNN_POINTWISE_LOG:
      return std::log(x);
    case CUDNN_POINTWISE_CMP_LT:
      return x < b ? 1 : 0;
    case CUDNN_POINTWISE_CMP_GE:
      return x >= b ? 1 : 0;
    case CUDNN_POINTWISE_LOGICAL_AND:
      return x != 0 && b != 0 ? 1 : 0;
    default:
      insist(mode == CUDNN_POINTWISE_BINARY_SELECT, "the stand-in knows the pointwise mode");
      return t != 0 ? x : b;
  }
}

enum Role { kImage, kFilter, kFeatures };
using Offsets = std::array<int64_t, 3>;

class Convolution {
 public:
  Convolution(const Descriptor& windows, std::array<Extents, 3> extents)
      : extents_(std::move(extents)),
        before_(windows.list(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS)),
        stride_(windows.list(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES)),
        dilation_(windows.list(CUDNN_ATTR_CONVOLUTION_DILATIONS)) {
    const auto& [image, filter, features] = extents_;
    const size_t axes = windows.value<int64_t>(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS);
    const Extents& after = windows.list(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS);
    insist(windows.value<cudnnConvolutionMode_t>(CUDNN_ATTR_CONVOLUTION_CONV_MODE) == CUDNN_CROSS_CORRELATION,
           "the kernel is not turned round");
    for (const Extents& each : extents_) insist(axes >= 2 && each.size() == axes + 2, "the ranks agree");
    insist(image[0] == features[0] && image[1] % filter[1] == 0 && features[1] == filter[0],
           "the channels fit");
    for (size_t axis = 0; axis < axes; ++axis) {
      const int64_t spare = image[axis + 2] + before_.at(axis) + after.at(axis) -
                            (filter[axis + 2] - 1) * dilation_.at(axis) - 1;
      insist(spare >= 0 && features[axis + 2] == 1 + spare / stride_.at(axis), "the windows fit");
    }
  }

  // Calls visit(offsets, is_inside) for each term, where the image's offset means nothing in the padding.
  template <class Visit> void for_each_term(Visit visit) const {
    const auto& [image, filter, features] = extents_;
    const int64_t pixels = count_of(image, 2);
    const int64_t taps = count_of(filter, 2);
    const int64_t windows = count_of(features, 2);
    const int64_t outputs_in_group = filter[0] / (image[1] / filter[1]);
    for (int64_t n = 0; n < windows * taps; ++n) {
      const int64_t pixel = pixel_of(unravel(features, n / taps), unravel(filter, n % taps));
      for (int64_t m = 0; m < image[0] * filter[0] * filter[1]; ++m) {
        const int64_t sample = m / filter[1] / filter[0];
        const int64_t output = m / filter[1] % filter[0];
        const int64_t channel = output / outputs_in_group * filter[1] + m % filter[1];
        visit(Offsets{(sample * image[1] + channel) * pixels + pixel,
                      (output * filter[1] + m % filter[1]) * taps + n % taps,
                      (sample * filter[0] + output) * windows + n / taps},
              pixel >= 0);
      }
    }
  }

 private:
  // -1 in the padding.
  int64_t pixel_of(const Extents& window, const Extents& tap) const {
    int64_t pixel = 0;
    for (size_t axis = 0; axis < stride_.size(); ++axis) {
      const int64_t at = window[axis + 2] * stride_[axis] + tap[axis + 2] * dilation_[axis] - before_[axis];
      if (at < 0 || at >= extents_[kImage][axis + 2]) return -1;
      pixel = pixel * extents_[kImage][axis + 2] + at;
    }
    return pixel;
  }

  std::array<Extents, 3> extents_;
  Extents before_;
  Extents stride_;
  Extents dilation_;
};

class Interpreter {
 public:
  Interpreter(const VariantPack& pack, bool rounds_to_tf32) : pack_(pack), rounds_to_tf32_(rounds_to_tf32) {}

  void run(const Descriptor& op) {
#define CONVOLVE(prefix, result, image, filter, features)                                                   \
  convolve(op, result, {prefix##image, prefix##filter, prefix##features}, prefix##CONV_DESC, prefix##ALPHA, \
           prefix##BETA)
    switch (op.kind) {
      case CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR:
        return CONVOLVE(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_, kFeatures, X, W, Y);
      case CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR:
        return CONVOLVE(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_, kImage, DX, W, DY);
      case CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR:
        return CONVOLVE(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_, kFilter, X, DW, DY);
      case CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR:
        return pointwise(op);
      case CUDNN_BACKEND_OPERATION_REDUCTION_DESCRIPTOR:
        return reduce(op);
      case CUDNN_BACKEND_OPERATION_RESHAPE_DESCRIPTOR:
        return reshape(op);
      default:
        insist(op.kind == CUDNN_BACKEND_OPERATION_MATMUL_DESCRIPTOR, "the stand-in knows the operation");
        return matmul(op);
    }
#undef CONVOLVE
  }

 private:
  const Values& read(const Descriptor& tensor, bool as_tf32 = false) {
    const auto [entry, is_new] =
        known_.try_emplace(tensor.value<int64_t>(CUDNN_ATTR_TENSOR_UNIQUE_ID), tensor);
    Values& x = entry->second;
    insist(!is_new || pack_.contains(x.id), "a tensor that is read has memory, or has been computed");
    for (int64_t n = 0; is_new && n < std::ssize(x.elements); ++n) {
      x.elements[n] = x.is_float() ? Elements{pack_.at(x.id), float_type(x.type), as_tf32}.get(x.offset(n))
                                   : static_cast<const int32_t*>(pack_.at(x.id))[x.offset(n)];
    }
    return x;
  }

  const Values* read_if_set(const Descriptor& op, int name) {
    return op.has(name) ? &read(op.link(name)) : nullptr;
  }

  void write(Values x) {
    for (int64_t n = 0; x.is_float() && n < std::ssize(x.elements); ++n) {
      double room = 0;
      const bool is_stored = pack_.contains(x.id);
      const Elements to = {is_stored ? pack_.at(x.id) : &room, float_type(x.type)};
      const int64_t at = is_stored ? x.offset(n) : 0;
      to.set(at, static_cast<double>(x.elements[n] * (is_stored && vendor_is("wrong") ? 1.2L : 1)));
      x.elements[n] = to.get(at);
    }
    const int64_t id = x.id;
    known_.insert_or_assign(id, std::move(x));
  }

  // Padding is multiplied as zeros, as a tiled product would.
  void convolve(const Descriptor& op, Role result, std::array<int, 3> names, int windows, int alpha,
                int beta) {
    Values out(op.link(names[result]));
    const std::array<const Values*, 2> factors = {&read(op.link(names[(result + 1) % 3]), rounds_to_tf32_),
                                                  &read(op.link(names[(result + 2) % 3]), rounds_to_tf32_)};
    const bool is_wide = factors[0]->type == CUDNN_DATA_DOUBLE;
    insist(factors[0]->type == factors[1]->type &&
               op.link(windows).value<cudnnDataType_t>(CUDNN_ATTR_CONVOLUTION_COMP_TYPE) ==
                   (is_wide ? CUDNN_DATA_DOUBLE : CUDNN_DATA_FLOAT),
           "the types agree, and sums keep their digits");
    const auto scale = [&](int name) -> Real {
      insist(op.at(name).type == (is_wide ? CUDNN_TYPE_DOUBLE : CUDNN_TYPE_FLOAT),
             "a scale has the sums' type");
      return is_wide ? op.value<double>(name) : op.value<float>(name);
    };
    const auto extents = [&](int role) { return op.link(names[role]).list(CUDNN_ATTR_TENSOR_DIMENSIONS); };
    Convolution(op.link(windows), {extents(0), extents(1), extents(2)})
        .for_each_term([&](const Offsets& at, bool is_inside) {
          const auto factor = [&](int n) {
            const int role = (result + 1 + n) % 3;
            return role == kImage && !is_inside ? 0 : factors[n]->elements[at[role]];
          };
          if (is_inside || result != kImage) out.elements[at[result]] += factor(0) * factor(1);
        });
    for (int64_t n = 0; n < std::ssize(out.elements); ++n) {
      out.elements[n] *= scale(alpha);
      if (scale(beta) != 0)
        out.elements[n] += scale(beta) * Elements{pack_.at(out.id), float_type(out.type)}.get(out.offset(n));
    }
    write(std::move(out));
  }

  void pointwise(const Descriptor& op) {
    const Descriptor& function = op.link(CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR);
    const auto mode = function.value<cudnnPointwiseMode_t>(CUDNN_ATTR_POINTWISE_MODE);
    const std::array inputs = {read_if_set(op, CUDNN_ATTR_OPERATION_POINTWISE_XDESC),
                               read_if_set(op, CUDNN_ATTR_OPERATION_POINTWISE_BDESC),
                               read_if_set(op, CUDNN_ATTR_OPERATION_POINTWISE_TDESC)};
    Values out(op.link(CUDNN_ATTR_OPERATION_POINTWISE_YDESC));
    for (int64_t n = 0; n < std::ssize(out.elements); ++n) {
      const Extents index = unravel(out.extents, n);
      const auto input = [&](int slot) {
        return inputs[slot] != nullptr ? inputs[slot]->elements[inputs[slot]->serving(index, out.extents)]
                                       : 0;
      };
      out.elements[n] = mode == CUDNN_POINTWISE_GEN_INDEX
                            ? static_cast<Real>(index.at(function.value<int64_t>(CUDNN_ATTR_POINTWISE_AXIS)))
                            : apply(mode, input(0), input(1), input(2));
    }
    write(std::move(out));
  }

  void reduce(const Descriptor& op) {
    const auto mode = op.link(CUDNN_ATTR_OPERATION_REDUCTION_DESC)
                          .value<cudnnReduceTensorOp_t>(CUDNN_ATTR_REDUCTION_OPERATOR);
    insist(mode == CUDNN_REDUCE_TENSOR_ADD || mode == CUDNN_REDUCE_TENSOR_MAX,
           "the stand-in knows the reduction");
    const Values& x = read(op.link(CUDNN_ATTR_OPERATION_REDUCTION_XDESC));
    Values out(op.link(CUDNN_ATTR_OPERATION_REDUCTION_YDESC));
    if (mode == CUDNN_REDUCE_TENSOR_MAX) std::ranges::fill(out.elements, -INFINITY);
    for (int64_t n = 0; n < std::ssize(x.elements); ++n) {
      Real& to = out.elements[out.serving(unravel(x.extents, n), x.extents)];
      to = mode == CUDNN_REDUCE_TENSOR_MAX ? std::fmax(to, x.elements[n]) : to + x.elements[n];
    }
    write(std::move(out));
  }

  // Another view of the same elements, by the two tensors' strides.
  void reshape(const Descriptor& op) {
    const Values& x = read(op.link(CUDNN_ATTR_OPERATION_RESHAPE_XDESC));
    Values out(op.link(CUDNN_ATTR_OPERATION_RESHAPE_YDESC));
    std::map<int64_t, Real> by_offset;
    for (int64_t n = 0; n < std::ssize(x.elements); ++n) by_offset[x.offset(n)] = x.elements[n];
    for (int64_t n = 0; n < std::ssize(out.elements); ++n) out.elements[n] = by_offset.at(out.offset(n));
    write(std::move(out));
  }

  // What lies past a sample's lengths is neither read nor summed.
  void matmul(const Descriptor& op) {
    const Values& a = read(op.link(CUDNN_ATTR_OPERATION_MATMUL_ADESC));
    const Values& b = read(op.link(CUDNN_ATTR_OPERATION_MATMUL_BDESC));
    Values out(op.link(CUDNN_ATTR_OPERATION_MATMUL_CDESC));
    const int64_t terms = a.extents.at(3);
    insist(
        a.extents[2] == out.extents.at(2) && b.extents.at(2) == terms && b.extents.at(3) == out.extents.at(3),
        "the matrices fit");
    for (int64_t n = 0; n < std::ssize(out.elements); ++n) {
      const Extents at = unravel(out.extents, n);
      const auto length = [&](int name, int64_t whole) {
        const Values* lengths = read_if_set(op, name);
        const auto given = lengths != nullptr ? static_cast<int64_t>(lengths->elements.at(at[0])) : whole;
        insist(given >= 0 && given <= whole, "a length is within the shape");
        return given;
      };
      if (at[2] >= length(CUDNN_ATTR_OPERATION_MATMUL_GEMM_M_OVERRIDE_DESC, out.extents[2]) ||
          length(CUDNN_ATTR_OPERATION_MATMUL_GEMM_K_OVERRIDE_DESC, terms) == 0) {
        out.elements[n] = 7;  // undefined, and finite so that no repair hides it
        continue;
      }
      if (at[3] >= length(CUDNN_ATTR_OPERATION_MATMUL_GEMM_N_OVERRIDE_DESC, out.extents[3])) continue;
      const int64_t row =
          a.serving({at[0], at[1], at[2], 0}, {out.extents[0], out.extents[1], out.extents[2], terms});
      const int64_t column =
          b.serving({at[0], at[1], 0, at[3]}, {out.extents[0], out.extents[1], terms, out.extents[3]});
      const int64_t count = length(CUDNN_ATTR_OPERATION_MATMUL_GEMM_K_OVERRIDE_DESC, terms);
      for (int64_t k = 0; k < count; ++k)
        out.elements[n] += a.elements[row + k] * b.elements[column + k * out.extents[3]];
    }
    write(std::move(out));
  }

  const VariantPack& pack_;
  bool rounds_to_tf32_;
  std::map<int64_t, Values> known_;
};

}  // namespace

void run_operations(const Descriptor& graph, const VariantPack& pack, bool rounds_to_tf32) {
  Interpreter interpreter(pack, rounds_to_tf32);
  for (const auto& op : graph.at(CUDNN_ATTR_OPERATIONGRAPH_OPS).links) interpreter.run(*op);
}

}  // namespace emulator
#endif
