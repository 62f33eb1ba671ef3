#include "sim/global_memory.h"

#include <algorithm>
#include <fstream>
#include <sstream>
#include <string>

#include "sim/call.h"

namespace tilewright::sim {

GlobalMemory::GlobalMemory(const LaunchPlan& plan, const Launch& launch) {
  bool has_unknown_storage = plan.loads_pointers;
  for (size_t i = 0; i < launch.arguments.size(); ++i) {
    const Argument& argument = launch.arguments[i];
    if (argument.storage.begin < argument.storage.end)
      ranges_.push_back({argument.storage, static_cast<int>(i), true});
    else if (i < plan.parameters.size() && plan.parameters[i] == "ptr" && argument.bits != 0)
      has_unknown_storage = true;
  }
  if (has_unknown_storage) add_mappings();
}

void GlobalMemory::add_mappings() {
  std::ifstream maps("/proc/self/maps");
  for (std::string line; std::getline(maps, line);) {
    Storage storage;
    char dash = 0;
    std::string rights;
    std::istringstream(line) >> std::hex >> storage.begin >> dash >> storage.end >> rights;
    if (rights.starts_with("r")) ranges_.push_back({storage, -1, rights.starts_with("rw")});
  }
}

void GlobalMemory::check(uint64_t address, uint64_t bytes, uint64_t alignment, bool writes) const {
  if ((address & (alignment - 1)) != 0)
    misuse("is misaligned: address ", hex(address), " is no multiple of ", alignment);
  for (const auto& [storage, argument, writable] : ranges_)
    if (address >= storage.begin && address < storage.end && bytes <= storage.end - address &&
        (writable || !writes))
      return;
  report_stray(address, bytes);
}

void GlobalMemory::report_stray(uint64_t address, uint64_t bytes) const {
  const auto distance = [&](const Range& range) {
    if (range.argument < 0) return UINT64_MAX;
    if (address < range.storage.begin) return range.storage.begin - address;
    return address - std::min(address, range.storage.end);
  };
  const auto nearest = std::ranges::min_element(ranges_, {}, distance);
  if (nearest == ranges_.end() || nearest->argument < 0)
    misuse("is out of bounds: ", bytes, " bytes at address ", hex(address));
  misuse("is out of bounds: ", bytes, " bytes at offset ",
         static_cast<int64_t>(address - nearest->storage.begin), " of the storage of argument ",
         nearest->argument, ", which has ", nearest->storage.end - nearest->storage.begin);
}

}  // namespace tilewright::sim
