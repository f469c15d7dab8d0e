#include "backends/cpu/fourier/roots.h"

namespace tops::cpu {

template <class T> [[gnu::flatten]] void RootMaker::make(T* real, T* imag, const double* k, int count) const {
  using V = Vec<double>;
  const V inverse = 1 / order_;
  for (int i = 0; i < count; i += V::kLanes) {
    const V fourfold = load(k + i) * 4;
    const V quarters = rint(fourfold * inverse);
    const Point<double> root =
        Fourier::root(quarters, fourfold - quarters * order_, {V(unit_[0]), V(unit_[1])});
    for (const auto& [to, part] : {std::pair(real, root.x), std::pair(imag, root.y)}) {
      const auto rounded = __builtin_convertvector(std::bit_cast<Native<double>>(part), Native<T, V::kLanes>);
      std::memcpy(to + i, &rounded, sizeof(rounded));
    }
  }
}

template void RootMaker::make(float*, float*, const double*, int) const;
template void RootMaker::make(double*, double*, const double*, int) const;

}  // namespace tops::cpu
