#include "core/error.h"

#include <cstdlib>
#include <cstring>

namespace tops {
namespace {

constinit tops_error out_of_memory = {TOPS_ERROR_MEMORY, true, "out of memory"};

// The length of the printable UTF-8 character at `text`, or 0 if there is none.
int character_length(const unsigned char* text) {
  const unsigned char lead = text[0];
  if (lead < 0x80) return lead >= 0x20 && lead != 0x7f ? 1 : 0;
  if (lead < 0xc2 || lead > 0xf4) return 0;
  const int length = lead < 0xe0 ? 2 : lead < 0xf0 ? 3 : 4;
  for (int i = 1; i < length; ++i) {
    if ((text[i] & 0xc0) != 0x80) return 0;
  }
  const bool overlong = (lead == 0xe0 && text[1] < 0xa0) || (lead == 0xf0 && text[1] < 0x90);
  const bool not_a_character = (lead == 0xed && text[1] >= 0xa0) || (lead == 0xf4 && text[1] >= 0x90);
  return overlong || not_a_character ? 0 : length;
}

void make_printable(unsigned char* text) {
  while (*text != 0) {
    const int length = character_length(text);
    if (length == 0) *text = '?';
    text += length == 0 ? 1 : length;
  }
}

}  // namespace

tops_error* make_error(tops_code code, const char* message) noexcept {
  if (message == nullptr) message = "no reason given";
  const size_t bytes = std::strlen(message) + 1;
  auto* block = static_cast<unsigned char*>(std::malloc(sizeof(tops_error) + bytes));
  if (block == nullptr) return &out_of_memory;
  unsigned char* text = block + sizeof(tops_error);
  std::memcpy(text, message, bytes);
  make_printable(text);
  return new (block)
      tops_error{code == TOPS_OK ? TOPS_ERROR_INTERNAL : code, false, reinterpret_cast<const char*>(text)};
}

void ErrorRelease::operator()(tops_error* error) const noexcept {
  if (error != &out_of_memory) std::free(error);
}

void rethrow_with(std::string_view context) {
  const OwnedError cause = caught_error();
  throw ForeignError{make_error(cause->code, concat(context, cause->message).c_str())};
}

void rethrow_in_op(std::string_view op, tops_pass pass, bool nested) {
  OwnedError cause = caught_error();
  if (nested && cause->names_op) throw ForeignError{cause.release()};
  std::string_view message = cause->message;
  if (const std::string own = concat(op, ": "); message.starts_with(own)) message.remove_prefix(own.size());
  tops_error* error =
      make_error(cause->code, concat(op, pass == TOPS_BACKWARD ? " backward: " : ": ", message).c_str());
  if (!error->names_op) error->names_op = true;  // the shared out-of-memory error is never written
  throw ForeignError{error};
}

}  // namespace tops
