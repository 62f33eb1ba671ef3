// written_maps.cpp: tensor maps as kernels see them, and the rules for those that they write themselves.
//
// A map is a handle to one of the launch's. Its other words hold the fields that a kernel has replaced, each
// behind a flag. A copy may use such a map only as its own thread last released and acquired it.

#include <cstring>

#include "sim/machine.h"
#include "sim/tensor_map.h"

namespace tilewright::sim {
namespace {

using tw::sim::MapField;

constexpr tw::u64 kMagic = 0x7477'5f73'696d'5f74;
constexpr uint32_t kMapBytes = sizeof(tw::TensorMap);

/// That of the flag, which the value follows.
size_t word_of(MapField field, uint32_t axis) {
  return field == MapField::Address ? 2 : field == MapField::Stride ? 4 : 6 + 2 * axis;
}

/// Gives whether `handle` replaces any field.
bool take_replacements(const tw::TensorMap& handle, TensorMapFields& map) {
  bool any = false;
  const auto take = [&](uint64_t& value, MapField field, uint32_t axis) {
    if (handle.opaque[word_of(field, axis)] == 0) return;
    value = handle.opaque[word_of(field, axis) + 1];
    any = true;
  };
  take(map.address, MapField::Address, 0);
  take(map.strides[0], MapField::Stride, 0);
  for (const uint32_t axis : {0U, 1U}) take(map.extents[axis], MapField::Extent, axis);
  return any;
}

}  // namespace

tw::TensorMap tensor_map_handle(int index) { return {{kMagic, static_cast<tw::u64>(index)}}; }

void Machine::replace_in_map(Site site, uint32_t map, MapField field, uint32_t axis, tw::u64 value) {
  enter(Primitive::StoreShared, site).block->shared->offset_of(map, kMapBytes, kMapBytes);
  if (axis > (field == MapField::Extent ? 1 : 0))
    throw Unsupported({site.file, site.line}, "the simulator changes only tensor maps of two axes");
  const std::array<tw::u64, 2> words{1, value};
  store_shared(site, map + sizeof value * word_of(field, axis), words.data(), sizeof words);
}

void Machine::release_tensor_maps() { running_->has_released_maps = true; }

void Machine::acquire_tensor_map(Site site, const tw::TensorMap& handle) {
  Thread& thread = enter(Primitive::AcquireTensorMap, site);
  if (thread.has_released_maps)
    thread.acquired_maps[&handle] = tensor_map_at(reinterpret_cast<uint64_t>(&handle));
}

const tw::TensorMap& Machine::tensor_map_at(uint64_t global_address) const {
  global_.check(global_address, kMapBytes, alignof(tw::TensorMap), false);
  return *reinterpret_cast<const tw::TensorMap*>(global_address);
}

TensorMapFields Machine::use_tensor_map(const tw::TensorMap& handle, int rank) {
  if (handle.opaque[0] != kMagic || handle.opaque[1] >= job_.tensor_maps.size())
    misuse("is given something other than one of the launch's tensor maps");
  TensorMapFields map = job_.tensor_maps[handle.opaque[1]];
  if (map.rank != rank) misuse("gives ", rank, " coordinates for a tensor map with ", map.rank, " axes");
  if (!take_replacements(handle, map)) return map;

  Thread& thread = *running_;
  const auto acquired = thread.acquired_maps.find(&handle);
  if (acquired == thread.acquired_maps.end() || std::memcmp(&acquired->second, &handle, sizeof handle) != 0)
    misuse(
        "may see an older tensor map. After the stores it needs release_tensor_maps and acquire_tensor_map");
  check_tensor_map(map, static_cast<int>(handle.opaque[1]));
  thread.maps_in_use[reinterpret_cast<uint64_t>(&handle)] = thread.store_group.time;
  maps_in_use_[reinterpret_cast<uint64_t>(&handle)] = thread.call;
  return map;
}

void Machine::note_store_to_maps(const void* address) {
  running_->has_released_maps = false;
  const auto first = reinterpret_cast<uint64_t>(address);
  const auto used = maps_in_use_.upper_bound(first - kMapBytes);
  if (used != maps_in_use_.end() && used->first <= first)
    misuse("changes a tensor map that the copy at ", used->second.place(),
           " may still be reading. Between them it needs bulk_commit and bulk_wait_read<0>");
}

void Machine::finish_reading_maps() {
  std::erase_if(running_->maps_in_use, [&](const auto& use) {
    return use.second <= running_->stores_read && maps_in_use_.erase(use.first) > 0;
  });
}

}  // namespace tilewright::sim
