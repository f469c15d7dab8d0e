#include "distributed/agreement.h"

#include <functional>

namespace tops {
namespace {

constexpr std::string_view kRefused = "was refused: ";

template <class... Parts> void append(std::string& text, const Parts&... parts) {
  (append_to(text, parts), ...);
}

}  // namespace

Agreement::Agreement(Transport& host) : host_(host), hashes_(host.size) { text_.reserve(kTextBytes); }

void Agreement::confirm(Call call, std::string_view device_type) {
  const bool is_forward = call->pass == TOPS_FORWARD;
  const tops_operand& x = is_forward ? *call.input(0) : *call.output_grad();
  text_.clear();
  append(text_, "has ", call->op->name, is_forward ? "(" : " backward(", dtype_name(x.dtype), " ",
         shape_of(x), " on ", device_type);
  // The first is the communicator, whose number is each process's own.
  for (const tops_attr* attr : std::span(call->attrs, call->op->attr_count).subspan(1)) {
    if (attr->type == TOPS_ATTR_STRING) append(text_, ", ", attr->name, "=", attr->string);
    if (attr->type == TOPS_ATTR_INT) append(text_, ", ", attr->name, "=", attr->integer);
  }
  text_ += ')';

  const std::vector<std::string> all = exchange();
  const auto refused =
      std::ranges::find_if(all, [](const std::string& text) { return text.starts_with(kRefused); });
  if (refused != all.end())
    fail(TOPS_ERROR_ARGUMENT, "on rank ", refused - all.begin(), " the call ", *refused);
  const auto other = std::ranges::find_if(all, [&](const std::string& text) { return text != all[0]; });
  if (other == all.end()) return;
  fail(TOPS_ERROR_ARGUMENT, "the ranks disagree: rank 0 ", all[0], " but rank ", other - all.begin(), " ",
       *other);
}

void Agreement::refuse(std::string_view reason) {
  text_.assign(kRefused).append(reason.substr(0, kTextBytes - kRefused.size()));
  exchange();
}

std::vector<std::string> Agreement::exchange() {
  const uint64_t own = std::hash<std::string>()(text_);
  gather(&own, hashes_.data(), sizeof own);
  if (std::ranges::count(hashes_, own) == host_.size) return {};

  std::string padded(host_.size * kTextBytes, '\0');
  text_.resize(kTextBytes);
  gather(text_.data(), padded.data(), kTextBytes);
  std::vector<std::string> all;
  for (std::string_view rest = padded; !rest.empty(); rest.remove_prefix(kTextBytes))
    all.emplace_back(rest.substr(0, std::min<size_t>(rest.find('\0'), kTextBytes)));
  return all;
}

void Agreement::gather(const void* own, void* all, int64_t bytes) {
  check(host_.run({Transfer::Kind::AllGather, TOPS_UINT8, bytes, static_cast<const std::byte*>(own),
                   static_cast<std::byte*>(all)}));
}

}  // namespace tops
