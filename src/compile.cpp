#include "compile.h"

#include "passes/scalarize_inductions.h"
#include "passes/simplify.h"

namespace tilewright {

Kernel prepare(Kernel kernel) {
  simplify(kernel);
  scalarize_inductions(kernel);
  simplify(kernel);
  return kernel;
}

NativeProgram compile_native(Kernel, const NativeOptions&) { throw Unsupported("the native backend is not built"); }
std::vector<std::string> pass_names() { return {}; }
Kernel run_pass(Kernel, std::string_view name, const NativeOptions&) { throw UserError(cat("no pass ", name)); }

}  // namespace tilewright
