// prelude.h: the text that precedes every emitted kernel.
#pragma once

#include <string>

namespace tilewright {

/// The headers of src/device, joined. With TILEWRIGHT_SIM defined the primitives drop out, and the
/// simulator supplies its own.
std::string device_prelude();

}  // namespace tilewright
