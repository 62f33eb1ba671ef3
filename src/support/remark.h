// remark.h: the compiler's account of a decision.
#pragma once

#include <variant>

#include "support/error.h"

namespace tilewright {

struct Remark {
  Location location;
  std::string topic;  ///< "load", "store", "dot", "roles" or "grid".
  std::string text;   ///< What was done, or why it was not.
  bool declined = false;
};

/// Why an optimization does not apply, as a clause: "the mask couples two axes".
struct Declined {
  std::string reason;
};

template <class T>
using OrDeclined = std::variant<T, Declined>;

}  // namespace tilewright
