#include "io/json.h"

#include <algorithm>

#include "base/error.h"
#include "io/file.h"

namespace tops::io {
namespace {

// The parser's own words, less its codes and the text that it quotes, which can be the whole header.
std::string_view reason_of(const Json::exception& error) {
  const std::string_view message = error.what();
  const size_t dash = message.find(" - ");
  if (dash == std::string_view::npos) return "a number is out of range";
  const std::string_view rest = message.substr(dash + 3);
  return rest.substr(0, rest.find("; last read"));
}

// On an error the parser quotes all that it has read since the last string or number, and takes a call of
// snprintf and 8 bytes for each tab or line end there.
void flatten_white_space(std::string& text) {
  bool in_string = false;
  for (size_t i = 0; i < text.size(); ++i) {
    char& c = text[i];
    if (c == '"') in_string = !in_string;
    if (in_string && c == '\\') ++i;
    if (!in_string && (c == '\t' || c == '\n' || c == '\r')) c = ' ';
  }
}

}  // namespace

void JsonReader::parse(std::string text) {
  text_ = std::move(text);
  // The parser would take it for the end of the text, and pass over the rest.
  if (const size_t at = text_.find('\0'); at != std::string::npos)
    fail(TOPS_ERROR_FORMAT, subject_, " is not valid JSON: its byte ", at, " is zero");
  flatten_white_space(text_);
  Json::sax_parse(text_, this);
}

bool JsonReader::parse_error(size_t consumed, const std::string& /*token*/, const Json::exception& error) {
  if (consumed > text_.size())
    fail(TOPS_ERROR_FORMAT, subject_, " is not valid JSON at its end: ", reason_of(error));
  const size_t at = std::max<size_t>(consumed, 1) - 1;
  fail(TOPS_ERROR_FORMAT, subject_, " is not valid JSON at its byte ", at, ", ",
       excerpt(std::string_view(text_).substr(at)), ": ", reason_of(error));
}

const std::string& JsonReader::without_nulls(const std::string& text) const {
  if (text.find('\0') != std::string::npos)
    fail(TOPS_ERROR_FORMAT, subject_, " has a string with a null character in it, ", excerpt(text));
  return text;
}

std::string json_string(const std::string& text, const char* what) {
  try {
    return Json(text).dump();
  } catch (const Json::type_error&) {
    fail(TOPS_ERROR_ARGUMENT, what, " ", excerpt(text), " is not UTF-8");
  }
}

}  // namespace tops::io
