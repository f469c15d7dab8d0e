// What a pass of a built-in op makes of its operands' strides on the CPU, and so which of them a plan may
// change without changing a bit of any result.
#pragma once

namespace tops {

enum class LayoutRule {
  Recorded,     // the bits may depend on any operand's strides, as those of a sum do
  Elementwise,  // on none, unless it sums a gradient over a broadcast; it is fastest if all have one layout
  Move,         // likewise, but the operands' shapes may differ, and it never sums
  // The first input and the first output are [batch, channels, ...]. The op's kernel gives the same bits for
  // any strides of those and of their gradients, and is fastest if they are channels-last.
  Image,
  Rows,  // the op's kernel writes the rows of its result wherever they lie, with the same bits and speed
};

struct LayoutRules {
  LayoutRule forward = LayoutRule::Recorded;
  LayoutRule backward = LayoutRule::Recorded;
};

inline constexpr LayoutRules kImageLayouts = {LayoutRule::Image, LayoutRule::Image};

}  // namespace tops
