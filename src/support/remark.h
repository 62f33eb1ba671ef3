// remark.h: the compiler's account of a decision.
#pragma once

#include "support/error.h"

namespace tilewright {

struct Remark {
  Location location;
  std::string topic;     ///< "load", "store", "dot", "roles" or "grid".
  std::string text;      ///< What was done, or why it was not.
  bool declined = false;
};

}  // namespace tilewright
