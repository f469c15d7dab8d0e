// What the readers and writers of JSON share.
#pragma once

#include <nlohmann/json.hpp>
#include <string>
#include <string_view>

namespace tops::io {

using Json = nlohmann::json;

// Takes the parser's events. No tree is built and nothing recurses, so deep nesting costs no stack.
class JsonReader : public nlohmann::json_sax<Json> {
 public:
  // `subject` is how messages refer to the text.
  explicit JsonReader(const char* subject) : subject_(subject) {}

  void parse(std::string text);
  bool parse_error(size_t consumed, const std::string& token, const Json::exception& error) override;

 protected:
  // As a C string it would be cut short unnoticed.
  const std::string& without_nulls(const std::string& text) const;

 private:
  const char* subject_;
  std::string text_;
};

// In quotes. Fails unless it is UTF-8; `what` is how the message refers to it.
std::string json_string(const std::string& text, const char* what);

}  // namespace tops::io
