#include "runtime/cubin.h"

#include "harness.h"

void tilewright::read_input(std::string_view input) { read_cubin(input, "input"); }
