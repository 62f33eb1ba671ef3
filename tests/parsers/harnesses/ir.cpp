#include "harness.h"

void tilewright::read_input(std::string_view input) { check_round_trip(parse_kernel(input, "input")); }
