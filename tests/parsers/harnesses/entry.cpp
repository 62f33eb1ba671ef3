// entry.cpp: the function that libFuzzer calls.
#include "harness.h"

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  try {
    tilewright::read_input({data, size});
  } catch (const tilewright::UserError&) {
    // A refusal is a right answer.
  }
  return 0;
}
