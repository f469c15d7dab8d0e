// Tags by which a formula chooses an overload.
#pragma once

namespace tops {
namespace formula {

struct Integer {};
struct Real {};
template <int Bits> struct Width {};

}  // namespace formula
}  // namespace tops
