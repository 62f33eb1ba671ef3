// tensor_cores.cpp: tcgen05, the instructions of Blackwell's tensor cores.
//
// Each takes effect when it is issued, and has a stamp that only its wait or its commit passes on. A thread's
// products and copies are one actor, and a warp's loads and its stores are two more. Tensor memory is checked
// against a second clock of each thread. The thread's waits add to that one, and only the two fences carry
// times between it and the clock that barriers pass on.

#include <bit>
#include <cmath>
#include <cstring>
#include <span>

#include "sim/machine.h"
#include "sim/tensor_descriptors.h"

namespace tilewright::sim {
namespace {

using tw::sim::TensorKind;
using tw::sim::TensorMove;
using tw::sim::TensorProduct;
using tw::sim::TensorShape;

constexpr uint32_t kBand = TensorMemory::kBand;
constexpr int kOperandWords = 8;  ///< Along K, in one instruction.

uint32_t lane_of(uint32_t address) { return address >> 16; }
uint32_t column_of(uint32_t address) { return address & 0xFFFF; }

struct Place {
  uint32_t lane;
  uint32_t column;
};

/// Where word `i` of thread `t` lies, from the address on.
Place place_of_word(TensorShape shape, uint32_t t, uint32_t i) {
  switch (shape) {
    case TensorShape::Rows: return {t, i};
    case TensorShape::HalfRows: return {t % 16, i};
    case TensorShape::Bits64: return {t / 4 + t % 2 * 8, i * 2 + t / 2 % 2};
    case TensorShape::Bits128: return {t / 4 + i % 2 * 8, i / 2 * 4 + t % 4};
    default: return {t / 4 + i / 2 % 2 * 8, i / 4 * 8 + t % 4 * 2 + i % 2};
  }
}

void move_words(TensorMemory& memory, const TensorMove& move, uint32_t thread) {
  const uint32_t first = column_of(move.address) + (thread >= 16 ? move.second_half : 0);
  for (int i = 0; i < move.count; ++i) {
    const Place place = place_of_word(move.shape, thread, i);
    uint32_t* cells =
        &memory.cell(lane_of(move.address) + place.lane, first + place.column * (move.packs ? 2 : 1));
    uint32_t& word = move.words[i];
    if (!move.stores) {
      word = move.packs ? (cells[0] & 0xFFFF) | cells[1] << 16 : cells[0];
    } else if (move.packs) {
      cells[0] = word & 0xFFFF;
      cells[1] = word >> 16;
    } else {
      cells[0] = word;
    }
  }
}

/// One block's share of a product.
class ProductInBlock {
 public:
  ProductInBlock(const TensorProduct& product, const ProductForm& form, Block& block, const Thread& issuer)
      : product_(product),
        form_(form),
        block_(block),
        issuer_(issuer),
        access_{issuer.call, issuer.tensor_group},
        rows_(form.m / product.blocks),
        depth_(kOperandWords * elements_in_word(form.a.type)) {}

  /// Puts this block's columns of B at values[k * N + first + column].
  void read_b(int first, std::vector<float>& values) const {
    const int count = form_.n / product_.blocks;
    const std::vector<float> own = from_shared(product_.b, form_.b, count);
    values.resize(static_cast<size_t>(depth_) * form_.n);
    for (int k = 0; k < depth_; ++k) std::copy_n(&own[k * count], count, &values[k * form_.n + first]);
  }

  void multiply(std::vector<float> b) const {
    std::vector<float> a =
        product_.a_in_tensor_memory ? a_from_tensor_memory() : from_shared(product_.a, form_.a, rows_);
    if (product_.kind >= TensorKind::ScaledF8) {
      scale(a, rows_, product_.a_scales, form_.a.scale_byte, false);
      scale(b, form_.n, product_.b_scales, form_.b.scale_byte, true);
    }
    claim_accumulator();
    std::vector<float> sums(form_.n);
    for (int row = 0; row < rows_; ++row) {
      std::ranges::fill(sums, 0.0F);
      for (int k = 0; k < depth_; ++k)
        for (int column = 0; column < form_.n; ++column)
          sums[column] += a[k * rows_ + row] * b[k * form_.n + column];
      for (int column = 0; column < form_.n; ++column) add(accumulator_cell(row, column), sums[column]);
    }
  }

 private:
  std::vector<float> from_shared(uint64_t descriptor, const ProductForm::Side& side, int count) const {
    std::vector<float> values(static_cast<size_t>(depth_) * count);
    read_operand(*block_.shared, {as_wgmma_descriptor(descriptor), side.transposed, side.type}, 0, count,
                 {access_.call, access_.stamp}, issuer_.clock, values.data());
    return values;
  }

  /// With 64 rows in each block of a pair, the right half of the accumulator lies below the left.
  bool is_folded() const { return product_.blocks == 2 && rows_ == 64; }

  /// With 64 rows in a block by itself, each warp's quarter of the lanes holds 16.
  uint32_t lane_of_row(uint32_t address, int row) const {
    return lane_of(address) + (rows_ == 64 && !is_folded() ? row / 16 * 32 + row % 16 : row);
  }

  std::vector<float> a_from_tensor_memory() const {
    if (form_.a.transposed) misuse("transposes an operand in tensor memory");
    if (is_folded())
      throw Unsupported("the simulator has no model of a pair's 128 rows of A in tensor memory");
    const auto address = static_cast<uint32_t>(product_.a);
    std::vector<float> values(static_cast<size_t>(depth_) * rows_);
    for (int row = 0; row < rows_; ++row) {
      const uint32_t lane = lane_of_row(address, row);
      if (row % kBand == 0)
        block_.tensor.read({lane, kBand, column_of(address), kOperandWords}, access_, issuer_.tensor_clock);
      for (int word = 0; word < kOperandWords; ++word)
        unpack_word(form_.a.type, block_.tensor.cell(lane, column_of(address) + word), word, &values[row],
                    rows_);
    }
    return values;
  }

  /// The scales of row or column `i` are in column i / 32. Each quarter of the lanes uses its own copy.
  void scale(std::vector<float>& values, int count, uint32_t address, int first_byte,
             bool in_all_quarters) const {
    const int group = product_.kind == TensorKind::ScaledF4By16 ? 16 : 32;
    const uint32_t first = column_of(address);
    const auto columns = static_cast<uint32_t>(count + 31) / 32;
    block_.tensor.read({lane_of(address), TensorMemory::kRows, first, columns}, access_,
                       issuer_.tensor_clock);
    for (int i = 0; i < count; ++i) {
      const uint32_t cell = block_.tensor.cell(in_all_quarters ? i % 32 : i, first + i / 32);
      for (int lane = i % 32; in_all_quarters && lane < 128; lane += 32)
        if (block_.tensor.cell(lane, first + i / 32) != cell)
          misuse("has scales of B that differ between quarters");
      for (int k = 0; k < depth_; ++k) {
        const uint32_t byte = cell >> 8 * (first_byte + k / group) & 0xFF;
        const float power = byte == 0xFF ? NAN : std::ldexp(1.0F, static_cast<int>(byte) - 127);
        values[k * count + i] *= form_.scales_are_powers ? power : kF8E4M3.decode(byte & 0x7F);
      }
    }
  }

  void claim_accumulator() const {
    TensorAccess access = access_;
    access.chain =
        uint64_t{product_.accumulator} << 32 | form_.m << 16 | form_.n << 4 | static_cast<int>(product_.kind);
    const auto columns = static_cast<uint32_t>(is_folded() ? form_.n / 2 : form_.n);
    for (int row = 0; row < (is_folded() ? 128 : rows_); row += kBand) {
      const TensorMemory::Region band{lane_of_row(product_.accumulator, row), kBand,
                                      column_of(product_.accumulator), columns};
      if (product_.accumulate) block_.tensor.read(band, access, issuer_.tensor_clock);
      block_.tensor.write(band, access, issuer_.tensor_clock);
    }
  }

  uint32_t& accumulator_cell(int row, int column) const {
    if (is_folded() && column >= form_.n / 2) row += 64, column -= form_.n / 2;
    return block_.tensor.cell(lane_of_row(product_.accumulator, row),
                              column_of(product_.accumulator) + column);
  }

  void add(uint32_t& cell, float sum) const {
    const uint32_t old = product_.accumulate ? cell : 0;
    switch (form_.sum) {
      case Sum::F16: cell = kF16.encode(kF16.decode(old & 0xFFFF) + sum); return;
      case Sum::F32: cell = std::bit_cast<uint32_t>(std::bit_cast<float>(old) + sum); return;
      case Sum::I32: cell = old + static_cast<int32_t>(sum);
    }
  }

  const TensorProduct& product_;
  const ProductForm& form_;
  Block& block_;
  const Thread& issuer_;
  TensorAccess access_;
  int rows_;
  int depth_;
};

/// What all lanes of the warp are ordered after, in tensor memory.
Clock common_tensor_clock(const Warp& warp) {
  Clock common = warp.lanes[0].tensor_clock;
  for (const Thread& lane : std::span(warp.lanes, kLanes)) common.meet(lane.tensor_clock);
  return common;
}

}  // namespace

Thread& Machine::enter_tensor_call(Primitive primitive, Site site) {
  Thread& thread = enter(primitive, site);
  if (job_.waivers.tensor_fences) tensor_fence_after();
  return thread;
}

void Machine::tensor_fence_before() { running_->clock.join(running_->tensor_clock); }
void Machine::tensor_fence_after() { running_->tensor_clock.join(running_->clock); }

void Machine::tensor_allocate(Site site, uint32_t result, uint32_t columns) {
  const Thread& thread = enter(Primitive::TensorAllocate, site);
  if (!gather()) return;
  const Thread& leader = thread.warp->lanes[0];
  const uint32_t address = thread.block->tensor.allocate(columns, leader.call);
  SharedMemory& shared = *thread.block->shared;
  const uint32_t offset = shared.offset_of(result, sizeof address, sizeof address);
  std::memcpy(shared.write(offset, sizeof address, leader.access(), leader.clock), &address, sizeof address);
  release(*thread.warp);
}

void Machine::tensor_stop_allocating(Site site) {
  const Thread& thread = enter(Primitive::TensorStopAllocating, site);
  if (!gather()) return;
  thread.block->tensor.stop_allocating();
  release(*thread.warp);
}

void Machine::tensor_free(Site site, uint32_t address, uint32_t columns) {
  const Thread& thread = enter_tensor_call(Primitive::TensorFree, site);
  if (!gather()) return;
  thread.block->tensor.free(address, columns, {thread.call, thread.now}, common_tensor_clock(*thread.warp));
  release(*thread.warp);
}

void Machine::tensor_move(Site site, const TensorMove& move) {
  const Thread& thread =
      enter_tensor_call(move.stores ? Primitive::TensorStore : Primitive::TensorLoad, site);
  if (!gather(&move)) return;
  Warp& warp = *thread.warp;
  const std::span lanes(warp.lanes, kLanes);
  for (const Thread& lane : lanes)
    if (lane.operands_as<TensorMove>().address != move.address)
      misuse("has another address than lane ", lane.lane(), " of its warp");

  const Place last = place_of_word(move.shape, kLanes - 1, move.count - 1);
  const uint32_t first_lane = lane_of(move.address);
  const uint32_t quarter = thread.index % kWarpgroupThreads / kLanes * kLanes;
  if (first_lane < quarter || first_lane + last.lane >= quarter + kLanes)
    misuse("starts at lane ", first_lane, " of tensor memory, but its warp reaches only ", quarter, " to ",
           quarter + kLanes - 1);

  TensorMemory& memory = thread.block->tensor;
  const TensorAccess access{lanes[0].call,
                            thread.block->cluster->with_actor(warp.tensor_groups[move.stores])};
  const Clock clock = common_tensor_clock(warp);
  TensorMemory::Region region{first_lane, last.lane + 1, column_of(move.address),
                              (last.column + 1) * (move.packs ? 2 : 1)};
  for (int half = 0; half < (move.shape == TensorShape::HalfRows ? 2 : 1);
       ++half, region.column += move.second_half)
    move.stores ? memory.write(region, access, clock) : memory.read(region, access, clock);
  for (const Thread& lane : lanes) move_words(memory, lane.operands_as<TensorMove>(), lane.lane());
  release(warp);
}

void Machine::tensor_wait(Site site, bool for_stores) {
  const Thread& thread = enter(Primitive::TensorWait, site);
  if (!gather()) return;
  Stamp& group = thread.warp->tensor_groups[for_stores];
  thread.block->cluster->with_actor(group);
  for (Thread& lane : std::span(thread.warp->lanes, kLanes)) {
    lane.tensor_clock.add(group);
    if (job_.waivers.tensor_fences) lane.clock.add(group);
  }
  ++group.time;
  release(*thread.warp);
}

void Machine::tensor_copy(Site site, uint32_t to, tw::u64 descriptor) {
  Thread& thread = enter_tensor_call(Primitive::TensorCopy, site);
  const Access access{thread.call, thread.block->cluster->with_actor(thread.tensor_group)};
  TensorMemory& memory = thread.block->tensor;
  memory.write({lane_of(to), TensorMemory::kRows, column_of(to), kOperandWords}, {access.call, access.stamp},
               thread.tensor_clock);
  for (uint32_t row = 0; row < TensorMemory::kRows; ++row)
    read_words(*thread.block->shared, as_wgmma_descriptor(descriptor), row, access, thread.clock,
               &memory.cell(row, column_of(to)));
  thread.block->visitors[access.stamp.actor] = access;
}

void Machine::tensor_mma(Site site, const TensorProduct& product) {
  Thread& thread = enter_tensor_call(Primitive::TensorMma, site);
  const ProductForm form = form_of(product.kind, product.descriptor, product.blocks);
  const Stamp stamp = thread.block->cluster->with_actor(thread.tensor_group);
  // Each block of a pair has its own rows of A and of the accumulator, and half of the columns of B.
  const int first_rank = thread.block->rank / product.blocks * product.blocks;
  std::vector<float> b;
  for (int i = 0; i < product.blocks; ++i)
    ProductInBlock(product, form, find_block(first_rank + i), thread).read_b(i * form.n / product.blocks, b);
  for (int i = 0; i < product.blocks; ++i) {
    Block& block = find_block(first_rank + i);
    ProductInBlock(product, form, block, thread).multiply(b);
    block.visitors[stamp.actor] = {thread.call, stamp};
  }
}

void Machine::tensor_commit(Site site, uint32_t address, const uint16_t* blocks) {
  Thread& thread = enter(Primitive::TensorCommit, site);
  const Access commit{thread.call, thread.block->cluster->with_actor(thread.tensor_group)};
  ++thread.tensor_group.time;
  Clock released = thread.clock;
  released.join(thread.tensor_clock);
  released.add(commit.stamp);
  thread.tick();
  const uint32_t targets = blocks != nullptr ? *blocks : 1U << thread.block->rank;
  for (uint32_t rank = 0; targets >> rank != 0; ++rank) {
    if ((targets >> rank & 1) == 0) continue;
    Block& block = find_block(rank);
    Barrier& barrier = find_barrier(block, address);
    barrier.commits[commit.stamp.actor] = commit;
    if (&block != thread.block) block.visitors[commit.stamp.actor] = commit;
    complete_later([this, &barrier, released, life = barrier.life] {
      if (barrier.life != life) return;
      barrier.arrived.join(released);
      arrive(barrier);
    });
  }
}

}  // namespace tilewright::sim
