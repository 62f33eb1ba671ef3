// shared_library.h: NVIDIA's libraries are opened at run time, so that we install and import without them.
#pragma once

#include <dlfcn.h>

#include <string>

#include "support/error.h"

namespace tilewright {

/// Sets `function` from an open library. `advice` ends the error for a library that is too old.
template <class Function>
void find_symbol(void* library, const char* name, Function& function, const std::string& advice) {
  function = reinterpret_cast<Function>(dlsym(library, name));
  if (function == nullptr) throw UserError(cat(name, " is missing: ", advice));
}

}  // namespace tilewright
