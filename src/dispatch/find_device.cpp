#include "dispatch/find_device.h"

#include <charconv>

#include "base/built_in.h"
#include "base/names.h"
#include "dispatch/registry.h"

namespace tops {
namespace {

int64_t parse_index(std::string_view name, std::string_view digits) {
  uint32_t index = 0;
  const char* end = digits.data() + digits.size();
  const auto parsed = std::from_chars(digits.data(), end, index);
  if (parsed.ec != std::errc() || parsed.ptr != end) {
    fail(TOPS_ERROR_ARGUMENT, "device ", quoted(name), " must have an index after its colon, as in 'cuda:1'");
  }
  return index;
}

}  // namespace

const tops_device& find_device(std::string_view name) {
  const size_t colon = name.find(':', name.size() - unqualified(name).size());
  const std::string_view type = name.substr(0, colon);
  const int64_t index = colon == std::string_view::npos ? 0 : parse_index(name, name.substr(colon + 1));
  if (unqualified(type) != kCpu.name) return registry().device_type(type).device(index);
  if (index != 0) fail(TOPS_ERROR_NOT_FOUND, "there is no device cpu:", index, "; the CPU is one device");
  return kCpu;
}

}  // namespace tops
