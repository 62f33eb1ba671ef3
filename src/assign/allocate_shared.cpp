#include "assign/allocate_shared.h"

#include <algorithm>
#include <bit>
#include <climits>
#include <map>
#include <utility>

#include "assign/scratch.h"
#include "lower/channel_ops.h"
#include "lower/make_persistent.h"
#include "schedule/cost_model.h"
#include "schedule/find_streams.h"
#include "schedule/tcgen05.h"
#include "schedule/tile_stores.h"

namespace tilewright {
namespace {

/// The period of the widest swizzle.
constexpr int kTileAlignment = 1024;
constexpr int kLargeSlotBytes = 64 << 10;

int round_up(int bytes, int alignment) { return (bytes + alignment - 1) / alignment * alignment; }
int alignment_for(int bytes) {
  return std::clamp(static_cast<int>(std::bit_floor(static_cast<unsigned>(bytes))), 16, kTileAlignment);
}

const Op* role_of(const Op& op) {
  const Op* outer = op.enclosing();
  while (outer != nullptr && outer->opcode != Opcode::Role) outer = outer->enclosing();
  return outer;
}

/// Something that needs bytes, between two positions in the program.
struct Area {
  enum class Kind : uint8_t { Lasting, Buffer, Ring, Scratch };

  Kind kind;
  int* offset;
  int bytes;
  int first = 0;
  int last = INT_MAX;
  const Value* value = nullptr;

  /// Only a ring ends with a barrier, so only it may leave its bytes to the scratch area.
  bool may_share_with(const Area& other) const {
    if (kind == Kind::Lasting || other.kind == Kind::Lasting || (first <= other.last && other.first <= last))
      return false;
    return kind == Kind::Ring || other.kind == Kind::Ring ||
           (kind == Kind::Buffer && other.kind == Kind::Buffer);
  }
  bool overlaps(const Area& other) const {
    return *offset < *other.offset + other.bytes && *other.offset < *offset + bytes;
  }
};

/// How far a channel's depth may fall at each of three levels of need.
struct Demand {
  Op* channel;
  int wanted;
  std::array<int, 3> floors;
  bool in_flight;       ///< A wgmma may still read a slot when the next is taken.
  int trips = INT_MAX;  ///< Of a local ring's loop, if known. With as many slots, none is used twice.
};

class Allocator {
 public:
  Allocator(Kernel& kernel, const Layouts& layouts, const Schedule& schedule)
      : schedule_(schedule), uses_(*kernel.body) {
    const std::vector<Op*> ops = all_ops(*kernel.body);
    for (const Op* op : ops) {
      const int position = static_cast<int>(starts_.size());
      starts_[op] = position;
      for (const Op* outer = op; outer != nullptr; outer = outer->enclosing()) ends_[outer] = position;
    }
    for (Op* op : ops) survey(*op, layouts);
    if (std::ranges::any_of(ops, [](const Op* op) { return op->flag("built"); }))
      fixed_.push_back({Area::Kind::Lasting, &memory_.map_draft, kTensorMapBytes});
    memory_.tensor = allocate_columns(kernel);
    if (memory_.tensor.allocated > 0)
      fixed_.push_back({Area::Kind::Lasting, &memory_.commits, 8 * kCommitSlots + 16});
    for (const TensorRing& slots : memory_.tensor.rings) {  // Only their barriers are here.
      Ring& ring = memory_.rings[slots.channel] = {.depth = slots.depth, .tiles = {0}};
      slots.channel->op->attributes["depth"] = int64_t{slots.depth};
      fixed_.push_back({Area::Kind::Lasting, &ring.barriers, 16 * ring.depth});
    }
  }

  SharedMemory run(int limit) {
    const int half = (limit + kReservedBytes) / 2 - kReservedBytes;
    const bool pairs_up = schedule_.blocks_per_sm > 1 || !schedule_.team.roles;
    if (!pairs_up || !shrink(half, 0)) {
      if (schedule_.blocks_per_sm > 1 && shrink(half, 1)) return finish();
      if (schedule_.team.roles)
        for (const Demand& demand : demands_) ring_of(demand).depth = demand.wanted;
      if (!shrink(limit, 0) && !shrink(limit, 1) && !shrink(limit, 2)) {
        place();
        throw OutOfResources("shared memory", memory_.bytes, limit);
      }
    }
    return finish();
  }

 private:
  Ring& ring_of(const Demand& demand) { return memory_.rings[demand.channel->result()]; }

  void survey(Op& op, const Layouts& layouts) {
    if (op.opcode == Opcode::MakeChannel && !holds_accumulators(*op.result())) add_channel(op);
    if (op.flag("draws")) fixed_.push_back({Area::Kind::Lasting, &memory_.program_queue, kProgramQueueBytes});
    if (op.opcode == Opcode::ToShared) {
      Area area{Area::Kind::Buffer,
                &memory_.buffers[op.result()],
                shared_layout_of(op.result()->type).bytes(),
                starts_.at(&op),
                ends_.at(span_of(readers_of(*op.result(), uses_), *op.parent).second),
                op.result()};
      if (op.flag("alternates"))
        area = {area.kind, area.offset, 2 * area.bytes, starts_.at(op.enclosing()), ends_.at(op.enclosing()),
                area.value};
      fixed_.push_back(area);
    }
    if (is_bulk_store(op)) {
      // Slots are used in turn, which a store of a single piece would put out of step.
      const Value* tile = op.operands.back();
      memory_.store_slots =
          memory_.store_slots == 1 ? 1 : std::min(2, piece_count(tile->type, layouts.at(tile)));
    }
    if (const int bytes = scratch_bytes(op, layouts); bytes > 0) {
      int* offset = &memory_.scratch[role_of(op)];
      auto area = std::ranges::find(fixed_, offset, &Area::offset);
      if (area == fixed_.end())
        area = fixed_.insert(area, {schedule_.team.roles ? Area::Kind::Lasting : Area::Kind::Scratch, offset,
                                    0, starts_.at(&op)});
      area->bytes = std::max(area->bytes, bytes);
      area->last = starts_.at(&op);
    }
  }

  void add_channel(Op& channel) {
    bool repeats = false;
    bool in_flight = false;
    int64_t trips = INT_MAX;
    for (const Use& use : uses_.of(channel.result())) {
      if (use.op->opcode != Opcode::Get) continue;
      trips = std::min(trips, trip_count(*use.op->enclosing()).value_or(trips));
      for (const Op* outer = use.op->enclosing(); outer != nullptr; outer = outer->enclosing()) {
        repeats |= is_loop(*outer) && !(outer->attributes.contains("site") && outer->integer("site") == 0);
        in_flight |= outer->flag("in_flight");
      }
    }
    const auto depth = static_cast<int>(channel.integer("depth"));
    Demand demand{&channel, depth, {2, 1, 1}, in_flight};
    if (repeats && depth > 1)
      demand.floors = {in_flight ? schedule_.least_depth : 2, in_flight ? schedule_.least_depth : 2, 2};
    if (is_local(*channel.result())) {
      const auto most = static_cast<int>(trips);
      demand = {&channel,
                std::min(depth + (in_flight ? 1 : 0), most),
                {std::min(depth, most), 2, 2},
                in_flight,
                most};
    }
    demands_.push_back(demand);

    Ring& ring = ring_of(demand);
    ring.depth = demand.wanted;
    int alignment = 16;
    for (const Type& tile : channel.result()->type.members) {
      const int bytes = shared_layout_of(tile).bytes();
      ring.tiles.push_back(round_up(ring.slot_bytes, alignment_for(bytes)));
      ring.slot_bytes = ring.tiles.back() + bytes;
      alignment = std::max(alignment, alignment_for(bytes));
    }
    ring.slot_bytes = round_up(ring.slot_bytes, alignment);
  }

  /// Whether it could lose a slot only at the cost of waiting for each refill.
  static bool is_vital(const Ring& ring) { return ring.depth == 3 && ring.slot_bytes >= kLargeSlotBytes; }

  bool fits_with_less_staging(int limit) {
    const int slots = std::exchange(memory_.store_slots, std::min(memory_.store_slots, 1));
    if (fits(limit)) return true;
    memory_.store_slots = slots;
    return false;
  }

  /// Lowers depths no further than this level's floors, and gives whether all then fits.
  bool shrink(int limit, size_t level) {
    while (!fits(limit)) {
      const auto spare = [&](const Demand& demand) {
        return (ring_of(demand).depth - demand.floors[level]) * ring_of(demand).slot_bytes;
      };
      const auto largest = std::ranges::max_element(demands_, {}, spare);
      if (largest != demands_.end() && is_vital(ring_of(*largest)) && fits_with_less_staging(limit)) break;
      if (largest != demands_.end() && spare(*largest) > 0)
        --ring_of(*largest).depth;
      else if (level == 2 && memory_.store_slots > 1)
        memory_.store_slots = 1;
      else
        return false;
    }
    return true;
  }

  /// Places the areas, unless their sizes alone rule it out. That is what most steps of a long descent find.
  bool fits(int limit) {
    list_areas();
    int64_t lasting = 0;
    int largest_other = 0;
    for (const Area& area : areas_) {
      if (area.kind == Area::Kind::Lasting)
        lasting += area.bytes;
      else
        largest_other = std::max(largest_other, area.bytes);
    }
    if (lasting + largest_other > limit) return false;
    place();
    return memory_.bytes <= limit;
  }

  void list_areas() {
    areas_ = fixed_;
    if (memory_.store_slots > 0)
      areas_.push_back({Area::Kind::Lasting, &memory_.store_staging,
                        schedule_.team.warps * memory_.store_slots * kPieceBytes});
    for (const Demand& demand : demands_) {
      Ring& ring = ring_of(demand);
      const Value* channel = demand.channel->result();
      if (is_local(*channel)) {
        const int last = starts_.at(uses_.of(channel).back().op);
        areas_.push_back({Area::Kind::Ring, &ring.slots, ring.depth * ring.slot_bytes,
                          starts_.at(demand.channel), last, channel});
      } else {
        areas_.push_back({Area::Kind::Lasting, &ring.slots, ring.depth * ring.slot_bytes});
        areas_.push_back({Area::Kind::Lasting, &ring.barriers, 16 * ring.depth});
      }
    }
  }

  // First fit, the largest first.
  void place() {
    std::ranges::stable_sort(areas_, std::greater<>(), &Area::bytes);
    memory_.bytes = 0;
    std::multimap<int, const Area*> by_offset;
    for (const Area& area : areas_) {
      *area.offset = 0;
      for (const auto& [offset, other] : by_offset)
        if (area.overlaps(*other) && !area.may_share_with(*other))
          *area.offset = round_up(offset + other->bytes, alignment_for(area.bytes));
      by_offset.emplace(*area.offset, &area);
      memory_.bytes = std::max(memory_.bytes, *area.offset + area.bytes);
    }
  }

  SharedMemory finish() {
    for (const Demand& demand : demands_) {
      Ring& ring = ring_of(demand);
      demand.channel->attributes["depth"] = int64_t{ring.depth};
      ring.lead =
          ring.depth == demand.trips ? ring.depth : std::max(1, ring.depth - (demand.in_flight ? 2 : 1));
    }
    for (const Area& area : areas_) {
      const auto comes_first = [&](const Area& other) {
        return other.first < area.first && area.overlaps(other);
      };
      if (area.value != nullptr && (in_loop(*area.value->op) || std::ranges::any_of(areas_, comes_first)))
        memory_.reused.insert(area.value);
    }
    return std::move(memory_);
  }

  const Schedule& schedule_;
  const Uses uses_;
  std::unordered_map<const Op*, int> starts_;  ///< An op's position, and that of the last op inside it.
  std::unordered_map<const Op*, int> ends_;
  std::vector<Area> fixed_;
  std::vector<Demand> demands_;
  std::vector<Area> areas_;
  SharedMemory memory_;
};

}  // namespace

SharedLayout shared_layout_of(const Type& type) {
  return {type.shape, type.inner_axis, type.element_bytes()};
}

SharedLayout piece_layout(const Type& tile) {
  return {
      {kPieceRows, std::min<int64_t>(tile.shape[1], 128 / tile.element_bytes())}, 1, tile.element_bytes()};
}

int piece_count(const Type& tile, const LinearLayout& layout) {
  return layout.register_count() * kWarpSize / (kPieceRows * piece_layout(tile).panel_columns);
}

SharedMemory allocate_shared(Kernel& kernel, const Layouts& layouts, const Schedule& schedule, int sm) {
  const int limit = target_of(sm).shared_bytes;
  SharedMemory memory = Allocator(kernel, layouts, schedule).run(limit);
  // The driver does not count columns. A persistent block that waited for some would run its first program
  // only after all the others, so it asks for bytes that keep such a block out.
  if (schedule.grid.persistent && memory.tensor.allocated > 0) {
    const int too_many = kTensorColumns / memory.tensor.allocated + 1;
    memory.bytes =
        std::max(memory.bytes, round_up((limit + kReservedBytes) / too_many - kReservedBytes + 1, 16));
  }
  return memory;
}

}  // namespace tilewright
