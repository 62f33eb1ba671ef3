// layout.h: Julia's names, and the layout of its lines.
#pragma once

#include <string>
#include <string_view>

namespace tilewright::translate {

/// Bytes of UTF-8 sequences count as letters.
bool is_name_byte(char c);
/// Whether `code` has `name` as a whole word, and with `called`, as a function that it calls.
bool mentions(std::string_view code, std::string_view name, bool called = false);

/// A keyword, or a name that any translation may need.
bool is_reserved(std::string_view name);
/// A function that translations call. A variable may have its name unless the same function calls it.
bool is_library_function(std::string_view name);

/// Indents `code`, breaking it into lines if it is long. Ends in a newline.
std::string laid_out(const std::string& code, int depth, const std::string& comment = "");
/// A Python docstring as a Julia one.
std::string docstring(std::string_view text);

}  // namespace tilewright::translate
