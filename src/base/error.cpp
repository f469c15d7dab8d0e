#include "base/error.h"

#include <array>
#include <charconv>

namespace tops {

void append_to(std::string& text, std::string_view part) { text += part; }
void append_integer(std::string& text, int64_t value) { text += std::to_string(value); }
void append_integer(std::string& text, uint64_t value) { text += std::to_string(value); }

void append_to(std::string& text, double value) {
  std::array<char, 32> digits{};
  text.append(digits.data(), std::to_chars(digits.data(), digits.data() + digits.size(), value).ptr);
}

tops_error* current_error(ErrorFactory make) noexcept {
  try {
    throw;
  } catch (const ForeignError& foreign) {
    return foreign.error;
  } catch (const Error& error) {
    return make(error.code(), error.what());
  } catch (const std::bad_alloc&) {
    return make(TOPS_ERROR_MEMORY, "out of memory");
  } catch (const std::exception& error) {
    return make(TOPS_ERROR_INTERNAL, error.what());
  } catch (...) {
    return make(TOPS_ERROR_INTERNAL, "unknown exception");
  }
}

}  // namespace tops
