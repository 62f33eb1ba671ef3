// ptx_calls.cpp: the functions that the driver gives a PTX module, and its trap.

#include <cstdio>
#include <cstring>
#include <string>

#include "sim/ptx_steps.h"

namespace tilewright::sim {
namespace {

template <class T>
T read_private(const Execution& e, uint64_t address) {
  T value{};
  std::memcpy(&value, e.private_memory(address, sizeof value), sizeof value);
  return value;
}

template <class T>
T argument(const Execution& e, size_t index) {
  return read_private<T>(e, e.at(1, index));
}

/// The values follow each other in one buffer, each aligned to its size.
void print(const Execution& e) {
  std::string_view format = e.machine.checked_text(argument<const char*>(e, 0));
  auto next = argument<uint64_t>(e, 1);
  const auto take = [&]<class T>(T /*type*/) {
    next = (next + sizeof(T) - 1) / sizeof(T) * sizeof(T) + sizeof(T);
    return read_private<T>(e, next - sizeof(T));
  };
  for (size_t start = 0; (start = format.find('%')) != std::string_view::npos;) {
    std::fwrite(format.data(), 1, start, stdout);
    const size_t last = format.find_first_not_of("0123456789.+- #l", start + 1);
    e.require(last != std::string_view::npos, "has a format that ends too early");
    const std::string conversion(format.substr(start, last + 1 - start));
    const auto is = [&](std::string_view kinds) {
      return kinds.find(conversion.back()) != std::string_view::npos;
    };
    e.require(is("%sfegpdiux"), "has a conversion that the simulator does not know");
    if (is("%"))
      std::putchar('%');
    else if (is("s"))
      std::printf(conversion.c_str(), e.machine.checked_text(take("")));
    else if (is("feg"))
      std::printf(conversion.c_str(), take(double{}));
    else if (is("p") || conversion.find('l') != std::string::npos)
      std::printf(conversion.c_str(), take(uint64_t{}));
    else
      std::printf(conversion.c_str(), take(uint32_t{}));
    format.remove_prefix(last + 1);
  }
  std::fwrite(format.data(), 1, format.size(), stdout);
}

void fail_assertion(const Execution& e) {
  const auto text = [&](size_t index) { return e.machine.checked_text(argument<const char*>(e, index)); };
  e.machine.fail_assert({text(1), argument<int>(e, 2)}, text(0));
}

}  // namespace

Step decode_call(Name& name) {
  if (name.begins("call.vprintf")) return print;
  if (name.begins("call.__assertfail")) return fail_assertion;
  if (name.begins("trap")) return [](const Execution& e) { e.fail("ends the kernel"); };
  return {};
}

}  // namespace tilewright::sim
