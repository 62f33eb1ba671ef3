#include "harness.h"
#include "triton/read_ttir.h"

void tilewright::read_input(std::string_view input) { check_round_trip(read_ttir(input, "input")); }
