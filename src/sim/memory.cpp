// memory.cpp: the primitives of src/device/memory.h and atomics.h.

#include <atomic>
#include <cstring>

#include "sim/machine.h"

namespace tilewright::sim {

void Machine::load_global(Site site, void* values, const void* address, int bytes, bool is_volatile) {
  enter(Primitive::LoadGlobal, site);
  global_.check(address, bytes, false);
  // The thread may be spinning until another one writes here.
  if (is_volatile) yield();
  idle_polls_ = is_volatile ? idle_polls_ + 1 : 0;
  std::memcpy(values, address, bytes);
}

void Machine::store_global(Site site, void* address, const void* values, int bytes) {
  enter(Primitive::StoreGlobal, site);
  global_.check(address, bytes, true);
  note_store_to_maps(address);
  idle_polls_ = 0;
  std::memcpy(address, values, bytes);
}

void* Machine::module_memory(tw::u64 bytes) {
  if (module_memory_.empty()) {
    module_memory_.resize(bytes / sizeof(Page) + 1);
    const auto start = reinterpret_cast<uint64_t>(module_memory_.data());
    global_.allow({start, start + bytes});
  }
  return module_memory_.data();
}

tw::u64 Machine::atomic(Site site, void* address, int bytes, tw::sim::Update update, tw::u64 value,
                        tw::u64 expected) {
  const auto change = [&](uint64_t old) { return update(old, value, expected); };
  return update_global(site, address, bytes, std::ref(change));
}

uint64_t Machine::update_global(Site site, void* address, int bytes, const Change& change) {
  enter(Primitive::Atomic, site);
  global_.check(address, bytes, true);
  yield();
  // A real atomic, because the host's other threads may store here meanwhile.
  const auto apply = [&]<class T>(T old) -> tw::u64 {
    const std::atomic_ref<T> target(*static_cast<T*>(address));
    T next = 0;
    old = target.load();
    do next = static_cast<T>(change(old));
    while (!target.compare_exchange_weak(old, next));
    idle_polls_ = next == old ? idle_polls_ + 1 : 0;
    return old;
  };
  if (bytes == 1) return apply(uint8_t{});
  if (bytes == 2) return apply(uint16_t{});
  return bytes == 4 ? apply(uint32_t{}) : apply(uint64_t{});
}

void Machine::load_shared(Site site, void* values, uint32_t address, int bytes) {
  const Thread& thread = enter(Primitive::LoadShared, site);
  SharedMemory& shared = *thread.block->shared;
  std::memcpy(values,
              shared.read(shared.offset_of(address, bytes, bytes), bytes, thread.access(), thread.clock),
              bytes);
}

void Machine::store_shared(Site site, uint32_t address, const void* values, int bytes) {
  const Thread& thread = enter(Primitive::StoreShared, site);
  SharedMemory& shared = *thread.block->shared;
  shared.store(shared.offset_of(address, bytes, bytes), values, bytes, thread.access(), thread.clock);
}

void Machine::atomic_add_shared(Site site, uint32_t address, int32_t value) {
  update_shared(site, address, sizeof value, [value](uint64_t old) { return old + value; });
}

uint64_t Machine::update_shared(Site site, uint32_t address, int bytes, const Change& change) {
  const Thread& thread = enter(Primitive::AtomicAddShared, site);
  SharedMemory& shared = *thread.block->shared;
  char* word = shared.update(shared.offset_of(address, bytes, bytes), bytes, thread.access(), thread.clock);
  uint64_t old = 0;
  std::memcpy(&old, word, bytes);
  const uint64_t next = change(old);
  std::memcpy(word, &next, bytes);
  return old;
}

const char* Machine::checked_text(const char* text) const {
  const char* next = text;
  do global_.check(next, 1, false);
  while (*next++ != 0);
  return text;
}

}  // namespace tilewright::sim
