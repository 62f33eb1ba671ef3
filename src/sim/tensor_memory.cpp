#include "sim/tensor_memory.h"

#include <algorithm>
#include <bit>

namespace tilewright::sim {
namespace {

/// Whether the tensor cores run the two in the order in which one thread issued them.
bool is_pipelined(const TensorAccess& earlier, const TensorAccess& access) {
  if (earlier.stamp.actor != access.stamp.actor || access.call.primitive != Primitive::TensorMma)
    return false;
  return earlier.call.primitive == Primitive::TensorCopy ||
         (access.chain != 0 && earlier.chain == access.chain);
}

const char* completion_of(Primitive primitive) {
  switch (primitive) {
    case Primitive::TensorLoad: return "a tensor_wait_for_loads in that warp";
    case Primitive::TensorStore: return "a tensor_wait_for_stores in that warp";
    default: return "a tensor_commit in that thread";
  }
}

void check_tensor_order(const TensorAccess& earlier, const TensorAccess& access, const Clock& clock,
                        uint32_t lane, uint32_t column) {
  if (earlier.stamp.actor < 0 || clock.is_after(earlier.stamp) || is_pipelined(earlier, access)) return;
  misuse("races with ", earlier.call.describe(access.call.rank), ", at lane ", lane, " and column ", column,
         " of tensor memory. Between them it needs ", completion_of(earlier.call.primitive),
         ", and any barrier needs tensor_fence_before and tensor_fence_after around it");
}

}  // namespace

uint32_t TensorMemory::allocate(uint32_t columns, const Call& call) {
  if (!may_allocate_) misuse("comes after the block has given up its right to allocate");
  if (columns < 32 || columns > kColumns || !std::has_single_bit(columns))
    misuse("asks for ", columns, " columns, not a power of two from 32 to ", kColumns);
  // From the top down, so that a kernel which takes its address to be 0 goes wrong.
  uint32_t end = kColumns;
  for (auto above = allocations_.rbegin(); above != allocations_.rend(); ++above) {
    if (end - above->first - above->second.columns >= columns) break;
    end = above->first;
  }
  if (end < columns) misuse("asks for ", columns, " columns, and would wait forever for the block's others");
  cells_.resize(size_t{kRows} * kColumns);
  histories_.resize(size_t{kRows} / kBand * kColumns);
  allocations_[end - columns] = {columns, call};
  return end - columns;
}

void TensorMemory::free(uint32_t address, uint32_t columns, const TensorAccess& access, const Clock& clock) {
  const auto found = allocations_.find(address);
  if (found == allocations_.end() || found->second.columns != columns)
    misuse("frees ", columns, " columns at ", hex(address), ", which is no allocation");
  const Region all{0, kRows, address, columns};
  write(all, access, clock);
  for_each_history(all, [](History& history, uint32_t /*lane*/, uint32_t /*column*/) { history = {}; });
  allocations_.erase(found);
}

std::optional<Call> TensorMemory::leak() const {
  return allocations_.empty() ? std::nullopt : std::optional(allocations_.begin()->second.call);
}

template <class Visit>
void TensorMemory::for_each_history(const Region& region, Visit visit) {
  const auto holds_region = [&](const auto& allocation) {
    return region.column >= allocation.first &&
           region.column + region.columns <= allocation.first + allocation.second.columns;
  };
  if (region.lane + region.lanes > kRows || std::ranges::none_of(allocations_, holds_region))
    misuse("is out of bounds: ", region.columns, " columns from column ", region.column, " and lane ",
           region.lane, " of tensor memory are not allocated");
  if (region.lane % kBand != 0) misuse("is misaligned: lane ", region.lane, " is no multiple of ", kBand);
  for (uint32_t lane = region.lane; lane < region.lane + region.lanes; lane += kBand)
    for (uint32_t column = region.column; column < region.column + region.columns; ++column)
      visit(histories_[lane / kBand * kColumns + column], lane, column);
}

void TensorMemory::read(const Region& region, const TensorAccess& access, const Clock& clock) {
  for_each_history(region, [&](History& history, uint32_t lane, uint32_t column) {
    if (history.write.stamp.actor < 0)
      misuse("reads lane ", lane, " and column ", column, " of tensor memory, which nothing has written");
    check_tensor_order(history.write, access, clock, lane, column);
    std::erase_if(history.reads,
                  [&](const TensorAccess& read) { return read.stamp.actor == access.stamp.actor; });
    history.reads.push_back(access);
  });
}

void TensorMemory::write(const Region& region, const TensorAccess& access, const Clock& clock) {
  for_each_history(region, [&](History& history, uint32_t lane, uint32_t column) {
    check_tensor_order(history.write, access, clock, lane, column);
    for (const TensorAccess& read : history.reads) check_tensor_order(read, access, clock, lane, column);
    history.reads.clear();
    history.write = access;
  });
}

}  // namespace tilewright::sim
