// harness.h: what every parser owes any input. It gives a result or a UserError, and nothing else.
#pragma once

#include <string_view>

#include "ir/text.h"

namespace tilewright {

/// Each harness defines it. Whatever it throws, other than a UserError, is a finding.
void read_input(std::string_view input);

/// IR crosses into Python and the caches as text, so whatever a parser accepts must survive that.
inline void check_round_trip(const Kernel& kernel) {
  const std::string text = print(kernel);
  try {
    internal_check(print(parse_kernel(text, "printed")) == text, "the text changes when read again:\n", text);
  } catch (const UserError& error) {
    throw InternalError(cat("the printed kernel is refused: ", error.what(), "\n", text));
  }
}

}  // namespace tilewright
