// launcher_source.h: the text of src/launch, for kernels that are exported.
#pragma once

#include <string>

namespace tilewright {

/// As one file, which includes only cuda.h and the standard library.
std::string launcher_source();

/// The C declarations that an exported header starts with.
std::string launcher_statuses();

}  // namespace tilewright
