// matrices.cpp: the primitives of src/device/matrices.h.
//
// Each warp does its own 16 rows of a wgmma, and waits for them alone. The product is computed at once but
// kept aside. Until the wait, the registers hold a marked NaN, so a kernel cannot use them by luck.

#include <algorithm>
#include <bit>
#include <cstring>
#include <span>
#include <utility>

#include "sim/machine.h"
#include "sim/operands.h"

namespace tilewright::sim {
namespace {

using tw::sim::kInFlight;
using tw::sim::Mma;
using tw::sim::Wgmma;

/// Where element `i` of `lane` lies in a fragment of 16 rows.
int fragment_row(int lane, int i) { return lane / 4 + i / 2 % 2 * 8; }
int fragment_column(int lane, int i) { return i / 4 * 8 + lane % 4 * 2 + i % 2; }

/// Calls `visit(a lane's register, its value in the product)`.
template <class Visit>
void for_each_register(Accumulator& accumulator, Visit visit) {
  const int n = accumulator.n;
  for (int lane = 0; lane < kLanes; ++lane) {
    float* registers = accumulator.registers[lane];
    for (int i = 0; i < n / 2; ++i)
      visit(registers[i], accumulator.values[fragment_row(lane, i) * n + fragment_column(lane, i)]);
  }
}

uint32_t bits_of(float value) { return std::bit_cast<uint32_t>(value); }

std::array<uint64_t, 3> uniform_operands(const Wgmma& product) {
  uint64_t form = product.n << 8 | static_cast<int>(product.a_type) << 4 | static_cast<int>(product.b_type);
  for (const bool flag : {product.transpose_a, product.transpose_b, product.accumulate})
    form = 2 * form + (flag ? 1 : 0);
  return {product.a, product.b, form};
}

/// Finds the accumulator in flight that `product` adds to, or takes over its registers for a new one.
Accumulator& claim_accumulator(Warp& warp, const Wgmma& product) {
  const auto is_same = [&](const Accumulator& other) {
    return other.registers[0] == product.d && other.n == product.n;
  };
  for (Accumulator& other : warp.in_flight) {
    if (is_same(other)) return other;
    if (product.d < other.registers[0] + other.n / 2 && other.registers[0] < product.d + product.n / 2)
      misuse("shares only some registers with ", other.call.describe(other.call.rank),
             ", which needs a wgmma_wait first");
  }

  if (const auto last = std::ranges::find_if(warp.unfenced, is_same); last != warp.unfenced.end()) {
    for_each_register(*last, [](float held, float delivered) {
      if (bits_of(held) != bits_of(delivered))
        misuse("needs a wgmma_fence, because other code has written its accumulators");
    });
    warp.unfenced.erase(last);
  }

  Accumulator& accumulator = warp.in_flight.emplace_back();
  accumulator.n = product.n;
  accumulator.values.resize(static_cast<size_t>(kWarpRows) * product.n);
  for (int lane = 0; lane < kLanes; ++lane)
    accumulator.registers[lane] = warp.lanes[lane].operands_as<Wgmma>().d;
  for_each_register(accumulator, [&](float& held, float& value) {
    if (product.accumulate && product.a_type != Element::I8 && bits_of(held) == kInFlight)
      misuse("adds to a copy of accumulators that was made before their wgmma_wait");
    value = std::exchange(held, std::bit_cast<float>(kInFlight));
  });
  return accumulator;
}

template <class Product>
void read_registers(const Warp& warp, float* a) {
  for (int lane = 0; lane < kLanes; ++lane) {
    const auto& own = warp.lanes[lane].operands_as<Product>();
    for (int i = 0; i < 4; ++i)
      unpack_word(own.a_type, own.a_words[i], lane % 4 + i / 2 * 4, &a[lane / 4 + i % 2 * 8], kWarpRows);
  }
}

void deliver(Accumulator& accumulator) {
  for_each_register(accumulator, [&](float& held, float value) {
    if (bits_of(held) != kInFlight)
      misuse("comes too late: other code has written the accumulators of ",
             accumulator.call.describe(accumulator.call.rank));
    held = value;
  });
}

}  // namespace

void Machine::store_matrices(Site site, uint32_t row_address, const uint32_t* words, bool transposed) {
  store_some_matrices(site, row_address, words, 4, transposed);
}

void Machine::store_some_matrices(Site site, uint32_t row_address, const uint32_t* words, int count,
                                  bool transposed) {
  struct Share {
    uint32_t row_address;
    const uint32_t* words;
  };
  const Share share{row_address, words};
  const Thread& thread = enter(Primitive::StoreMatrices, site);
  if (!gather(&share)) return;

  SharedMemory& shared = *thread.block->shared;
  const std::span lanes(thread.warp->lanes, kLanes);
  for (const Thread& lane : lanes.first(8 * count)) {
    std::array<uint16_t, 8> row{};
    for (int i = 0; i < 8; ++i) {
      const int held_row = transposed ? i : lane.lane() % 8;
      const int held_column = transposed ? lane.lane() % 8 : i;
      row[i] = lanes[held_row * 4 + held_column / 2].operands_as<Share>().words[lane.lane() / 8] >>
               held_column % 2 * 16;
    }
    const uint32_t offset = shared.offset_of(lane.operands_as<Share>().row_address, sizeof row, sizeof row);
    std::memcpy(shared.write(offset, sizeof row, lane.access(), lane.clock), row.data(), sizeof row);
  }
  release(*thread.warp);
}

void Machine::load_matrices(Site site, uint32_t* words, uint32_t row_address, int count, bool transposed) {
  struct Share {
    uint32_t row_address;
    uint32_t* words;
  };
  const Share share{row_address, words};
  const Thread& thread = enter(Primitive::LoadMatrices, site);
  if (!gather(&share)) return;

  SharedMemory& shared = *thread.block->shared;
  const std::span lanes(thread.warp->lanes, kLanes);
  for (int matrix = 0; matrix < count; ++matrix) {
    std::array<std::array<uint16_t, 8>, 8> rows{};
    for (int row = 0; row < 8; ++row) {
      const Thread& lane = lanes[8 * matrix + row];
      const uint32_t offset =
          shared.offset_of(lane.operands_as<Share>().row_address, sizeof rows[0], sizeof rows[0]);
      std::memcpy(rows[row].data(), shared.read(offset, sizeof rows[0], lane.access(), lane.clock),
                  sizeof rows[0]);
    }
    for (const Thread& lane : lanes) {
      const auto held = [&](int column) -> uint32_t {
        return transposed ? rows[column][lane.lane() / 4] : rows[lane.lane() / 4][column];
      };
      lane.operands_as<Share>().words[matrix] = held(lane.lane() % 4 * 2) | held(lane.lane() % 4 * 2 + 1)
                                                                                << 16;
    }
  }
  release(*thread.warp);
}

void Machine::mma(Site site, const Mma& product) {
  Warp& warp = *enter(Primitive::Mma, site).warp;
  if (!gather(&product)) return;

  constexpr int n = 8;
  std::array<float, size_t{kWarpRows} * n> sums{};
  read_registers<Mma>(warp, a_values_.data());
  for (int lane = 0; lane < kLanes; ++lane) {
    const auto& own = warp.lanes[lane].operands_as<Mma>();
    for (int i = 0; i < 2; ++i)
      unpack_word(product.b_type, own.b_words[i], lane % 4 + 4 * i, &b_values_[lane / 4], n);
    for (int i = 0; i < 4; ++i) sums[fragment_row(lane, i) * n + fragment_column(lane, i)] = own.d[i];
  }
  multiply_add(product.a_type, sums.data(), a_values_.data(), b_values_.data(), n);
  for (int lane = 0; lane < kLanes; ++lane)
    for (int i = 0; i < 4; ++i)
      warp.lanes[lane].operands_as<Mma>().d[i] = sums[fragment_row(lane, i) * n + fragment_column(lane, i)];
  release(warp);
}

void Machine::wgmma_fence(Site site) {
  Warp& warp = *enter(Primitive::WgmmaFence, site).warp;
  if (!gather()) return;
  match_warpgroup();
  warp.wgmma_fenced = true;
  warp.unfenced.clear();
  release(warp);
}

void Machine::wgmma(Site site, const Wgmma& own_product) {
  const Thread& thread = enter(Primitive::Wgmma, site);
  if (!gather(&own_product)) return;

  Warp& warp = *thread.warp;
  const Thread& leader = warp.lanes[0];
  const auto& product = leader.operands_as<Wgmma>();
  for (const Thread& lane : std::span(warp.lanes, kLanes))
    if (uniform_operands(lane.operands_as<Wgmma>()) != uniform_operands(product))
      misuse("has descriptors or flags that differ between lanes 0 and ", lane.lane());
  match_warpgroup(uniform_operands(product));
  if (!warp.wgmma_fenced) misuse("needs a wgmma_fence, because it is the warp's first");

  SharedMemory& shared = *thread.block->shared;
  const Access access{leader.call, thread.block->cluster->with_actor(warp.wgmma_group)};
  float* a = a_values_.data();
  float* b = b_values_.data();
  if (product.a_words != nullptr)
    read_registers<Wgmma>(warp, a);
  else
    read_operand(shared, {product.a, product.transpose_a, product.a_type},
                 thread.index % kWarpgroupThreads / kLanes * kWarpRows, kWarpRows, access, leader.clock, a);
  read_operand(shared, {product.b, product.transpose_b, product.b_type}, 0, product.n, access, leader.clock,
               b);

  Accumulator& accumulator = claim_accumulator(warp, product);
  accumulator.call = leader.call;
  accumulator.group = access.stamp.time;
  if (!product.accumulate) std::ranges::fill(accumulator.values, 0.0F);
  multiply_add(product.a_type, accumulator.values.data(), a, b, product.n);
  // PTX copies accumulators freely while they are in flight, and leaves it to ptxas to undo that or to wait.
  if (job_.ptx != nullptr) {
    deliver(accumulator);
    warp.in_flight.clear();
  }
  release(warp);
}

void Machine::wgmma_commit(Site site) {
  Warp& warp = *enter(Primitive::WgmmaCommit, site).warp;
  if (!gather()) return;
  match_warpgroup();
  ++warp.wgmma_group.time;
  release(warp);
}

void Machine::wgmma_wait(Site site, int pending) {
  const Thread& thread = enter(Primitive::WgmmaWait, site);
  if (!gather()) return;
  match_warpgroup({static_cast<uint64_t>(pending)});
  Warp& warp = *thread.warp;
  Stamp finished = thread.block->cluster->with_actor(warp.wgmma_group);
  finished.time -= 1 + pending;
  for (Thread& lane : std::span(warp.lanes, kLanes)) lane.clock.add(finished);

  const auto is_done = [&](const Accumulator& accumulator) { return accumulator.group <= finished.time; };
  for (Accumulator& accumulator : warp.in_flight) {
    if (!is_done(accumulator)) continue;
    deliver(accumulator);
    warp.unfenced.push_back(accumulator);
  }
  std::erase_if(warp.in_flight, is_done);
  release(warp);
}

void Machine::used_in_flight(Site site) {
  // In a warp that has made no wgmma, it is only a NaN in the user's data.
  if (!enter(Primitive::UseOfValue, site).warp->wgmma_fenced) return;
  misuse("reads an accumulator before its wgmma_wait");
}

}  // namespace tilewright::sim
