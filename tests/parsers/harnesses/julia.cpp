#include "harness.h"
#include "julia/front_end.h"

void tilewright::read_input(std::string_view input) {
  const julia::Program program(input, "input");
  for (const julia::KernelSite& kernel : program.kernels()) program.validate(kernel, {});
}
