#include "report/report.h"

#include <algorithm>

#include "analysis/alignment.h"
#include "analysis/effects.h"
#include "assign/scratch.h"
#include "lower/channel_ops.h"
#include "lower/make_persistent.h"
#include "schedule/options.h"
#include "schedule/tile_stores.h"

namespace tilewright {
namespace {

constexpr int kWidestAccess = 16;
constexpr int kBarrierPairBytes = 16;

std::string plain_name(const Type& tile) { return Type::of(tile.scalar, tile.shape).str(); }

Remark describe_access(const Op& access, const Layouts& layouts, const Alignment& alignment, int warps) {
  const bool stores = access.results.empty();
  const Value& pointers = *access.operands[0];
  const Type& tile = stores ? access.operands[1]->type : access.result()->type;
  if (is_atomic(access)) {
    const char* action = is_pointer_load(access) ? " loaded from" : stores ? " stored to" : " updated in";
    return {access.location, "atomic", cat(tile.str(), action, " global memory")};
  }
  Remark remark{access.location, stores ? "store" : "load",
                cat(tile.str(), stores ? " stored from" : " loaded into", " registers")};
  if (!tile.is_tensor()) return remark;

  const Value& mask = *access.operands[stores ? 2 : 1];
  const int width = access_width(pointers, mask, layouts.at(&pointers), alignment);
  remark.text += cat(", ", width * tile.element_bytes(), " bytes a thread at a time");
  const bool has_no_more = tile.elements() <= int64_t{width} * kWarpSize * warps;
  if (width * tile.element_bytes() >= kWidestAccess || has_no_more) return remark;
  const int axis = alignment.dense_axis(pointers);
  const AxisFacts& facts = alignment.of(pointers, axis);
  const char* reason = "the ops around it give a thread no more neighbours";
  if (facts.consecutive <= width)
    reason = "more of its addresses are not known to be consecutive";
  else if (facts.divisor <= int64_t{width} * tile.element_bytes())
    reason = "its addresses are not known to be aligned to more";
  else if (alignment.vector_width(pointers, mask, axis) <= width)
    reason = "its mask may change within a wider access";
  remark.text += cat(", because ", reason);
  remark.declined = true;
  return remark;
}

const char* kind_of_work(const Op& op) {
  switch (op.opcode) {
    case Opcode::CopyView: return "fetches by TMA";
    case Opcode::Copy: return "fetches by pointers";
    case Opcode::Load: return "loads";
    case Opcode::Store: return "stores";
    case Opcode::StoreView:
    case Opcode::DeferStore: return is_bulk_store(op) ? "stores by TMA" : "stores";
    case Opcode::AtomicLoad:
    case Opcode::AtomicStore:
    case Opcode::AtomicRmw:
    case Opcode::AtomicCas: return "atomics";
    case Opcode::Dot: return "dots";
    case Opcode::Issue: return "issues dots";
    case Opcode::FromAccumulator: return "reads the issuer's sums";
    case Opcode::Write: return writes_tensor_memory(op) ? "writes the issuer's operands" : nullptr;
    case Opcode::Reduce: return "reductions";
    case Opcode::Scan: return "scans";
    default: return op.has(kElementwise) && op.result()->type.is_float() ? "arithmetic" : nullptr;
  }
}

std::vector<std::string> work_in(const Block& block) {
  std::vector<std::string> work;
  walk(block, [&](const Op& op) {
    const char* kind = kind_of_work(op);
    if (kind != nullptr && std::ranges::count(work, kind) == 0) work.emplace_back(kind);
  });
  return work;
}

std::vector<RoleReport> describe_roles(const Kernel& kernel, int compute_warps) {
  std::vector<RoleReport> roles;
  for (const auto& op : kernel.body->ops) {
    if (op->opcode != Opcode::Role) continue;
    const auto number = [&](const char* key) {
      return op->flag(key) ? static_cast<int>(op->integer(key)) : 0;
    };
    roles.push_back(
        {op->text("job"), number("first_warp"), number("warps"), number("registers"), work_in(op->region())});
    if (op->flag("one_thread")) roles.back().work.emplace_back("all in one thread");
  }
  if (roles.empty()) return {{"all warps", 0, compute_warps, 0, work_in(*kernel.body)}};
  return roles;
}

class MemoryMapper {
 public:
  MemoryMapper(const Kernel& kernel, const Layouts& layouts, const SharedMemory& memory, int compute_warps)
      : kernel_(kernel),
        uses_(*kernel.body),
        layouts_(layouts),
        memory_(memory),
        compute_warps_(compute_warps) {}

  std::vector<MemoryRegion> map() {
    walk(*kernel_.body, [&](const Op& op) { visit(op); });
    std::ranges::stable_sort(regions_, {}, &MemoryRegion::offset);
    return std::move(regions_);
  }

 private:
  void visit(const Op& op) {
    if (op.opcode == Opcode::MakeChannel) add_ring(op);
    if (op.flag("draws"))
      regions_.push_back(
          {"barriers", memory_.program_queue, kProgramQueueBytes, 1, "the queue of programs", op.location});
    if (op.flag("built"))
      widen({"scratch", memory_.map_draft, kTensorMapBytes, 1, "the draft of a tensor map", op.location});
    if (op.opcode == Opcode::ToShared) {
      const Type& tile = op.result()->type;
      const int slots = op.flag("alternates") ? 2 : 1;
      regions_.push_back({"buffer", memory_.buffers.at(op.result()), slots * shared_layout_of(tile).bytes(),
                          slots, cat("a buffer for ", plain_name(tile)), op.location});
    }
    if (is_bulk_store(op))
      widen({"staging", memory_.store_staging, compute_warps_ * memory_.store_slots * kPieceBytes,
             memory_.store_slots, "staging for stores by TMA", op.location});
    if (const int bytes = scratch_bytes(op, layouts_); bytes > 0) {
      const Op* role = op.enclosing();
      while (role != nullptr && role->opcode != Opcode::Role) role = role->enclosing();
      widen({"scratch", memory_.scratch.at(role), bytes, 1, cat("scratch, sized by the ", op.name()),
             op.location});
    }
  }

  void add_ring(const Op& channel) {
    const Ring& ring = memory_.rings.at(channel.result());
    std::string tiles;
    for (const Type& tile : channel.result()->type.members)
      tiles += cat(tiles.empty() ? "" : " + ", plain_name(tile));
    // The channel itself was made for the whole kernel, so the first copy into it says more.
    const std::vector<Use>& uses = uses_.of(channel.result());
    const auto fill = std::ranges::find(uses, Opcode::Acquire, [](const Use& use) { return use.op->opcode; });
    const Location& where =
        fill == uses.end() ? channel.location : uses_.of(fill->op->result()).at(0).op->location;
    if (!holds_accumulators(*channel.result()))
      regions_.push_back(
          {"ring", ring.slots, ring.depth * ring.slot_bytes, ring.depth,
           cat("a ring with ", ring.depth, ring.depth == 1 ? " slot of " : " slots of ", tiles), where});
    if (!is_local(*channel.result()))
      regions_.push_back({"barriers", ring.barriers, kBarrierPairBytes * ring.depth, 1,
                          cat("barriers for the ring of ", tiles), where});
  }

  /// For an area that several ops use in turn. The one that needs the most describes it.
  void widen(MemoryRegion region) {
    const auto same = std::ranges::find_if(regions_, [&](const MemoryRegion& other) {
      return other.kind == region.kind && other.offset == region.offset;
    });
    if (same == regions_.end())
      regions_.push_back(std::move(region));
    else if (region.bytes > same->bytes)
      *same = std::move(region);
  }

  const Kernel& kernel_;
  const Uses uses_;
  const Layouts& layouts_;
  const SharedMemory& memory_;
  int compute_warps_;
  std::vector<MemoryRegion> regions_;
};

}  // namespace

Report make_report(const Kernel& kernel, const Layouts& layouts, const SharedMemory& memory,
                   int compute_warps, int sm) {
  Report report{.location = kernel.location,
                .roles = describe_roles(kernel, compute_warps),
                .memory = MemoryMapper(kernel, layouts, memory, compute_warps).map(),
                .shared_limit = target_of(sm).shared_bytes,
                .loops = model_dot_loops(kernel, compute_warps)};
  const Alignment alignment(kernel);
  walk(*kernel.body, [&](const Op& op) {
    if (op.opcode == Opcode::Load || op.opcode == Opcode::Store || is_atomic(op))
      report.accesses.push_back(describe_access(op, layouts, alignment, compute_warps));
  });
  return report;
}

}  // namespace tilewright
