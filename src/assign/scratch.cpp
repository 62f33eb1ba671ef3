#include "assign/scratch.h"

#include <algorithm>
#include <bit>
#include <unordered_map>
#include <utility>

#include "analysis/effects.h"
#include "analysis/uses.h"

namespace tilewright {

int array_bytes(const Type& type, int64_t count) {
  return static_cast<int>((count * type.element_bytes() + 15) / 16 * 16);
}

namespace {

constexpr int kHalfBytes = 512;
/// A larger source goes through in parts. Each costs a try of every index, so they are as large as all GPUs
/// allow.
constexpr int kGatherBufferBytes = 64 * 1024;

/// What the warps of a reduction or scan hand to each other.
int exchanged_bytes(const Op& op, const Layouts& layouts) {
  const Type& type = op.operands[0]->type;
  const auto axis = static_cast<int>(op.integer("axis"));
  const uint32_t bits = layouts.at(op.operands[0]).warps.then(coordinate_map(type.shape, axis)).reach();
  if (bits == 0) return 0;
  // A scan exchanges the totals of the runs below its lowest warp bit.
  int64_t count = op.opcode == Opcode::Scan ? type.elements() >> std::countr_zero(bits)
                                            : type.elements() / type.shape[axis] << std::popcount(bits);
  if (op.attributes.contains("tree")) {
    const std::vector<int64_t>& tree = op.integers("tree");
    count = type.elements() >>
            (std::ranges::find_if(tree, [&](int64_t bit) { return (bits >> bit & 1) != 0; }) - tree.begin());
  }
  int bytes = 0;
  for (const Value* operand : op.operands) bytes += array_bytes(operand->type, count);
  return bytes;
}

bool takes_half(const Op& op, const Layouts& layouts) {
  const int bytes = op.opcode == Opcode::Reduce ? exchanged_bytes(op, layouts) : 0;
  return bytes > 0 && bytes <= kHalfBytes;
}

/// Looks back along every path to an op, as far as the last barrier.
class ScratchReaders {
 public:
  ScratchReaders(const Op& op, const Layouts& layouts, const Slice& live, const ScratchHalves& halves)
      : op_(op), layouts_(layouts), live_(live), halves_(halves) {}

  int offset() const { return halves_.contains(&op_) ? halves_.at(&op_) * kHalfBytes : 0; }

  bool may_remain() const {
    for (const Op* inner = &op_; inner != nullptr && inner->opcode != Opcode::Role;
         inner = inner->enclosing()) {
      if (inner != &op_ && is_loop(*inner) && remain_after(*inner)) return true;
      if (const auto found = remain_before(*inner->parent, inner->position)) return *found;
    }
    return false;
  }

 private:
  bool remain_after(const Op& op) const {
    return std::ranges::any_of(op.regions, [&](const auto& region) {
      return remain_before(*region, region->ops.end()).value_or(false);
    });
  }

  /// Nothing if it depends on what came before the block.
  std::optional<bool> remain_before(const Block& block, OpList::const_iterator position) const {
    while (position != block.ops.begin()) {
      const Op& op = **--position;
      if (!live_.contains(op)) continue;
      if (op.opcode == Opcode::Barrier) return false;
      if (scratch_bytes(op, layouts_) > 0)
        return !halves_.contains(&op) || !halves_.contains(&op_) || halves_.at(&op) == halves_.at(&op_);
      if (remain_after(op)) return true;
    }
    return std::nullopt;
  }

  const Op& op_;
  const Layouts& layouts_;
  const Slice& live_;
  const ScratchHalves& halves_;
};

}  // namespace

ScratchHalves deal_scratch_halves(const Kernel& kernel, const Layouts& layouts, const Slice& live) {
  ScratchHalves halves;
  walk(*kernel.body, [&](const Op& op) {
    if (live.contains(op) && takes_half(op, layouts)) halves.emplace(&op, halves.size() % 2);
  });
  return halves;
}

ScratchClaim plan_scratch_claim(const Op& op, const Layouts& layouts, const Slice& live,
                                const ScratchHalves& halves) {
  const ScratchReaders readers(op, layouts, live, halves);
  return {readers.offset(), readers.may_remain()};
}

GatherMaps gather_maps(const Op& gather) {
  const Shape& source = gather.operands[0]->type.shape;
  const Shape& result = gather.result()->type.shape;
  GatherMaps maps;
  uint32_t stride = 1;
  for (size_t axis = source.size(); axis-- > 0; stride *= source[axis]) {
    const bool gathered = std::cmp_equal(axis, gather.integer("axis"));
    for (int bit = 0; bit < log2_of(result[axis]); ++bit)
      maps.kept.images.push_back(gathered ? 0 : stride << bit);
    for (int bit = 0; gathered && bit < log2_of(source[axis]); ++bit)
      maps.index.images.push_back(stride << bit);
  }
  return maps;
}

std::optional<Shuffles> gather_shuffles(const Op& gather, const Layouts& layouts) {
  // Each choice of register takes a shuffle. Many are worth it only to spare a large buffer.
  const Type& source = gather.operands[0]->type;
  const int most_choices = array_bytes(source, source.elements()) > kConversionBufferBytes ? 8 : 2;
  const GatherMaps maps = gather_maps(gather);
  return plan_gather(layouts.at(gather.operands[0]), layouts.at(gather.result()).then(maps.kept),
                     maps.index.reach(), most_choices);
}

bool shares_result(const Op& access, const Layouts& layouts) {
  if (access.results.empty() || (!is_atomic(access) && !access.flag("volatile"))) return false;
  return access.result()->type.is_scalar() || layouts.at(access.result()).threads().free_bits() != 0;
}

int scratch_bytes(const Op& op, const Layouts& layouts) {
  const auto whole = [](const Value* tile) { return array_bytes(tile->type, tile->type.elements()); };
  switch (op.opcode) {
    case Opcode::ConvertLayout: {
      const LinearLayout& from = layouts.at(op.operands[0]);
      const LinearLayout& to = layouts.at(op.result());
      const int bytes = op.result()->type.element_bytes();
      if (register_map(to, source_map(op), from) || plan_shuffles(from, to, bytes)) return 0;
      return std::min(whole(op.result()), kConversionBufferBytes);
    }
    case Opcode::Reduce:
    case Opcode::Scan: return takes_half(op, layouts) ? 2 * kHalfBytes : exchanged_bytes(op, layouts);
    case Opcode::Gather:
      return gather_shuffles(op, layouts) ? 0 : std::min(whole(op.operands[0]), kGatherBufferBytes);
    case Opcode::Histogram: return whole(op.result());
    default: return shares_result(op, layouts) ? whole(op.result()) : 0;
  }
}

}  // namespace tilewright
