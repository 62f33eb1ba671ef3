// source_writer.h: indented C++ text whose lines lead back to the user's source.
#pragma once

#include "layout/linear_layout.h"
#include "support/error.h"

namespace tilewright {

class SourceWriter {
 public:
  explicit SourceWriter(bool line_info) : line_info_(line_info) {}

  /// The place that the following lines come from.
  void set_location(const Location& location);

  template <class... Parts>
  void line(const Parts&... parts) {
    write(cat(parts...));
  }
  /// Writes `head {`, or a bare `{`, and indents.
  template <class... Parts>
  void open(const Parts&... head) {
    write(sizeof...(head) == 0 ? "{" : cat(head..., " {"));
    ++depth_;
  }
  void close(const std::string& tail = "");
  /// Writes `} else head {`.
  void open_else(const std::string& head = "");

  const std::string& text() const { return text_; }

 private:
  void write(const std::string& line);

  bool line_info_;
  Location location_;
  std::string current_file_;
  std::string text_;
  int depth_ = 0;
};

/// In parentheses, unless it is one word.
std::string grouped(const std::string& expression);

/// A C++ expression for `map(input)`, where `input` is in the map's domain.
std::string mapping(const BitMap& map, const std::string& input);
/// An expression for `a(first) ^ b(second)`; a sum where their bits cannot meet, which folds into addresses.
std::string mapping(const BitMap& a, const std::string& first, const BitMap& b, const std::string& second);

std::string string_literal(std::string_view text);
/// `text` without the characters that a C++ name cannot hold.
std::string identifier(std::string_view text);
std::string join(const std::vector<std::string>& parts, std::string_view separator = ", ");

}  // namespace tilewright
