// prelude.h: the text that precedes every emitted kernel.
#pragma once

#include <string>
#include <string_view>

namespace tilewright {

/// The headers of src/device, joined. With TILEWRIGHT_SIM defined the primitives drop out, and the
/// simulator supplies its own.
std::string device_prelude();

/// The same, without the definitions that `kernel_text` does not need, which would only slow its build.
std::string device_prelude_for(std::string_view kernel_text);

}  // namespace tilewright
