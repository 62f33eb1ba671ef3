#include "tileir/bytecode.h"

#include "harness.h"
#include "tileir/lift.h"
#include "tileir/reorder.h"

void tilewright::read_input(std::string_view input) {
  tileir::Function function = tileir::decode(input, "input");
  describe(function);
  const bool strict = input.size() % 2 == 1;
  if (strict) tileir::reorder(function, input.size());
  check_round_trip(tileir::lift(function, "input", {.checked = strict, .poison_padding = strict}));
}
