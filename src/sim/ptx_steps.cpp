#include "sim/ptx_steps.h"

#include <algorithm>

#include "ptx/names.h"

namespace tilewright::sim {

Name::Name(std::string_view name) {
  for (size_t start = 0, end = 0; start < name.size(); start = end + 1) {
    end = std::min(name.find('.', start), name.size());
    parts_.push_back(name.substr(start, end - start));
  }
}

bool Name::begins(std::string_view start) {
  const std::vector<std::string_view> wanted = Name(start).parts_;
  const auto [missing, rest] = std::ranges::mismatch(wanted, parts_);
  if (missing != wanted.end()) return false;
  parts_.erase(parts_.begin(), rest);
  return true;
}

std::string_view Name::take(std::string_view words) {
  const auto found =
      std::ranges::find_if(parts_, [&](std::string_view part) { return ptx::is_one_of(part, words); });
  if (found == parts_.end()) return {};
  const std::string_view part = *found;
  parts_.erase(found);
  return part;
}

void Name::ignore(std::string_view words) {
  while (has(words)) continue;
}

void Name::ignore_cache_hints() {
  ignore("nc ca cg cs cv lu wb wt");
  std::erase_if(parts_,
                [](std::string_view part) { return part.starts_with("L1::") || part.starts_with("L2::"); });
}

std::string_view Name::take_after(std::string_view prefix) {
  for (const std::string_view part : parts_)
    if (part.starts_with(prefix)) return take(part).substr(prefix.size());
  return {};
}

std::optional<ptx::Type> Name::take_type() {
  for (const std::string_view part : parts_)
    if (ptx::type_named(part)) return ptx::type_named(take(part));
  return std::nullopt;
}

uint64_t& Execution::at(size_t operand, size_t element) const {
  const std::vector<int>& registers = find(operand).registers;
  require(element < registers.size(), "has too short a vector");
  return interpreter.operand(registers[element]);
}

std::byte* Execution::private_memory(uint64_t address, size_t bytes) const {
  std::byte* const place = interpreter.private_memory(address, bytes);
  require(place != nullptr, "is outside the thread's parameters and local variables");
  return place;
}

void Execution::fail(const char* fault) const {
  throw KernelFault({site.file, site.line}, cat(instruction.name, " by thread ", thread.index, " of ",
                                                thread.block->name(), " ", fault));
}

}  // namespace tilewright::sim
