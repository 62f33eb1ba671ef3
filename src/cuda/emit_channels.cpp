// Channels, as rings guarded by mbarriers.
//
// Each slot has two. `full` completes when the slot's copies have landed, and `empty` when every reading
// warp has released it: those of both blocks, if a partner may multicast into it. An issuer arrives by a
// commit, and so only once its products have finished. If two blocks share their dots, the first one's issuer
// commits to both, and the second one's only tells it which slots are full.
//
// A wait tells only two phases apart, so a thread may wait only on a barrier that cannot go on without it.
#include <algorithm>

#include "cuda/emitter.h"
#include "lower/channel_ops.h"
#include "lower/split_roles.h"
#include "schedule/find_streams.h"
#include "schedule/tensor_cores.h"
#include "schedule/tile_stores.h"

namespace tilewright {
namespace {

/// A group waits on its own named barrier, which the other opens.
constexpr int kTurnThreads = 2 * kWarpsInGroup * kWarpSize;

/// The ways in which a channel's slots are filled.
struct Filling {
  int bulk_bytes = 0;
  bool asynchronous = false;  ///< By cp.async.
  bool synchronous = false;   ///< From the sender's registers.
  // Where a general path stands in for one of the first two, a variable tells `put` whether it ran.
  bool bulk_is_tested = false;
  bool asynchronous_is_tested = false;

  bool takes_all_threads() const { return asynchronous || synchronous; }
};

Filling filling_of(const Emitter& e, const Value& channel) {
  Filling filling;
  if (holds_accumulators(channel)) return filling;
  for (const Use& visit : e.uses.of(&channel)) {
    if (visit.op->opcode != Opcode::Acquire) continue;
    filling.bulk_bytes = 0;  // It is the same in all visits to one ring.
    for (const auto& tile : visit.op->results) {
      const Op& copy = *e.uses.of(tile.get())[0].op;
      const bool is_tested = e.uses.of(tile.get()).back().op->opcode == Opcode::WriteAt;
      if (copy.opcode == Opcode::CopyView) {
        filling.bulk_bytes += shared_layout_of(tile->type).bytes();
        filling.bulk_is_tested |= is_tested;
      } else if (copy.opcode == Opcode::Copy && is_asynchronous(e, copy)) {
        filling.asynchronous = true;
        filling.asynchronous_is_tested |= is_tested;
      } else {
        filling.synchronous = true;
      }
    }
  }
  return filling;
}

/// The names in the text for one channel, seen through one of its cursors.
struct Cursor {
  Cursor(const Emitter& e, const Value& channel, const char* which)
      : ring(e.name(channel)), name(cat(ring, "_", which)) {}

  std::string full() const { return cat(ring, ".full(", name, ")"); }
  std::string empty() const { return cat(ring, ".empty(", name, ")"); }

  std::string ring;
  std::string name;
};

const char* cursor_of(Opcode opcode) {
  return opcode == Opcode::Get ? "get" : opcode == Opcode::Release ? "release" : "put";
}

/// Whether wgmma reads the channel's tiles, and whether threads do.
std::pair<bool, bool> readers_of_channel(const Emitter& e, const Value& channel) {
  std::pair<bool, bool> found;
  for (const Use& visit : e.uses.of(&channel)) {
    if (visit.op->opcode != Opcode::Get) continue;
    for (const auto& tile : visit.op->results)
      for (const Use& use : readers_of(*tile, e.uses))
        (is_warpgroup_dot(*use.op) || use.op->opcode == Opcode::Issue ? found.first : found.second) = true;
  }
  return found;
}

/// The start of a statement that only the threads which fill a channel run.
std::string in_fillers(const Emitter& e, const Filling& filling) {
  return filling.takes_all_threads() ? "" : e.once();
}

/// Whether a wgmma, which brings a warp's lanes together, surely runs between a release and its get. A loop
/// of no trips has none.
bool follows_wgmma(const Op& release) {
  if (release.enclosing()->attributes.contains("test")) return true;
  for (auto position = release.position; position != release.parent->ops.begin();) {
    const Op& op = **--position;
    if (is_warpgroup_dot(op) || op.opcode == Opcode::DotWait) return true;
    if (op.opcode == Opcode::Get && op.operands[0] == release.operands[0]) break;
  }
  return false;
}

bool is_released_by_issuer(const Emitter& e, const Value& channel) {
  return std::ranges::any_of(e.uses.of(&channel), [](const Use& visit) {
    return visit.op->opcode == Opcode::Release && has_job(outermost(*visit.op), Job::Issue);
  });
}

/// The issuer's arrival, which waits for its products.
void commit(Emitter& e, const std::string& barrier) {
  e.out.line(e.shares_dots ? "if (leads) tensor_commit_to_pair(" : "tensor_commit(", barrier, ");");
}

void visit_tensor_memory(Emitter& e, const Op& op) {
  const Cursor cursor(e, *op.operands[0], cursor_of(op.opcode));
  if (op.opcode == Opcode::Put || op.opcode == Opcode::Release) {
    const std::string barrier = op.opcode == Opcode::Put ? cursor.full() : cursor.empty();
    if (has_job(*e.role, Job::Issue)) {
      commit(e, barrier);
    } else {
      e.out.line("tensor_fence_before(); sync_warp();");
      e.out.line("if (thread % 32 == 0) barrier_arrive", e.shares_dots ? "_in_block(" : "(", barrier,
                 e.shares_dots ? ", 0);" : ");");
    }
  } else {
    const bool fills = op.opcode == Opcode::Acquire;
    e.out.line(fills && e.shares_dots ? "if (leads) " : "", "barrier_wait(",
               fills ? cursor.empty() : cursor.full(), ", ", cursor.name, fills ? ".lap ^ 1);" : ".lap);",
               " tensor_fence_after();");
    bind_tiles(e, op, cursor.name);
  }
  if (op.opcode != Opcode::Acquire) e.out.line(cursor.name, ".advance();");
}

/// Whether TMA may load for the role what another has stored. The fence for that is slow, so it waits for a
/// load.
bool loads_after_signals(const Op& role) {
  const std::vector<Op*> ops = all_ops(role.region());
  return std::ranges::count(ops, Opcode::CopyView, &Op::opcode) > 0 &&
         std::ranges::any_of(ops, [](const Op* op) {
           return op->opcode == Opcode::Get && op->operands[0]->op->flag("signals");
         });
}

bool takes_turns(const Op& role) {
  return std::ranges::any_of(all_ops(role.region()),
                             [](const Op* op) { return op->opcode == Opcode::TakeTurn; });
}

}  // namespace

void bind_tiles(Emitter& e, const Op& op, const std::string& cursor) {
  const Ring& ring = e.memory.rings.at(op.operands[0]);
  for (const auto& tile : op.results) {
    e.bind(*tile, e.fresh_name(*tile));
    e.out.line("const u32 ", e.name(*tile), " = ", e.name(*op.operands[0]), ".slot(", cursor, ") + ",
               ring.tiles[tile->index], ";");
  }
}

void declare_channel(Emitter& e, const Op& channel) {
  const Ring& ring = e.memory.rings.at(channel.result());
  const std::string name = e.fresh_name(*channel.result());
  e.bind(*channel.result(), name);
  std::vector<std::string> tiles;
  for (const Type& tile : channel.result()->type.members)
    tiles.push_back(Type::of(tile.scalar, tile.shape).str());
  for (const TensorRing& slots : e.memory.tensor.rings)
    if (slots.channel == channel.result())
      return e.out.line("const Ring<", ring.depth, ", ", slots.columns.count / ring.depth, "> ", name,
                        "{.slots = ", slots.columns.first, ", .barriers = shared + ", ring.barriers,
                        "};  // Of ", tiles[0], ", in columns of tensor memory");
  e.out.line("const Ring<", ring.depth, ", ", ring.slot_bytes, "> ", name, "{.slots = shared + ", ring.slots,
             channel.flag("local") ? "" : cat(", .barriers = shared + ", ring.barriers), "};  // Of ",
             join(tiles, " + "));
}

void initialize_channel(Emitter& e, const Op& channel) {
  const Filling filling = filling_of(e, *channel.result());
  const int64_t threads = channel.flag("one_writer") ? 1 : channel.integer("writers") * kWarpSize;
  int64_t writers = (filling.bulk_bytes > 0 ? 1 : 0) + (filling.asynchronous ? threads : 0) +
                    (filling.synchronous ? threads : 0);
  const bool in_tensor_memory = holds_accumulators(*channel.result());
  if (in_tensor_memory) writers = channel.flag("for_issuer") ? channel.integer("writers") : 1;
  const bool has_both_blocks = channel.flag("paired") || (e.shares_dots && in_tensor_memory);
  const bool is_relayed = e.shares_dots && is_released_by_issuer(e, *channel.result());
  e.out.line(e.name(*channel.result()), ".initialize(", writers, is_relayed ? " + leads, " : ", ",
             channel.integer("readers") * (has_both_blocks ? 2 : 1), ");");
}

void enter_role(Emitter& e, const Op& role) {
  if (takes_turns(role))
    e.out.line("if (warp >= 4) arrive_threads<", kFirstTurnBarrier, ", ", kTurnThreads,
               ">();  // The first group starts.");
  if (loads_after_signals(role)) e.out.line("bool was_signalled = false;");
  std::vector<std::string> declared;
  walk(role.region(), [&](const Op& op) {
    if (op.operands.empty() || !op.operands[0]->is(Opcode::MakeChannel)) return;
    const Cursor cursor(e, *op.operands[0], cursor_of(op.opcode));
    if (std::ranges::find(declared, cursor.name) != declared.end()) return;
    declared.push_back(cursor.name);
    e.out.line("Cursor<", op.operands[0]->op->integer("depth"), "> ", cursor.name, ";");
    if (op.opcode != Opcode::Acquire) return;
    const Filling filling = filling_of(e, *op.operands[0]);
    if (filling.bulk_is_tested) e.out.line("u32 ", cursor.ring, "_written;  // Bytes, in place of TMA's.");
    if (filling.asynchronous_is_tested)
      e.out.line("bool ", cursor.ring, "_stored;  // In place of cp.async.");
  });
}

void leave_role(Emitter& e, const Op& role) {
  bool stores = false;
  std::vector<const Op*> filled;
  walk(role.region(), [&](const Op& op) {
    stores |= is_bulk_store(op);
    if (op.opcode == Opcode::Put && std::ranges::count(filled, op.operands[0]->op) == 0)
      filled.push_back(op.operands[0]->op);
  });
  if (std::ranges::any_of(filled,
                          [&](const Op* channel) { return filling_of(e, *channel->result()).asynchronous; }))
    e.out.line("wait_for_copies();");
  for (const Op* channel : filled) {
    if (!channel->flag("paired") && !is_released_by_issuer(e, *channel->result())) continue;
    const Cursor put(e, *channel->result(), "put");
    e.out.line("// The block must outlive the ", channel->flag("paired") ? "partner" : "issuer",
               "'s last arrivals on its barriers.");
    e.out.line(in_fillers(e, filling_of(e, *channel->result())), "{ TW_EACH(i, ", channel->integer("depth"),
               ") barrier_wait(", put.empty(), ", ", put.name, ".lap ^ 1), ", put.name, ".advance(); }");
  }
  if (takes_turns(role))
    e.out.line("if (warp < 4) sync_threads<", kFirstTurnBarrier, ", ", kTurnThreads, ">();");
  if (stores) e.out.line("if (elect_one()) bulk_wait_read<0>();  // Shared memory must outlive the stores.");
}

void emit_turn(Emitter& e, const Op& op) {
  if (op.opcode == Opcode::PassTurn)
    return e.out.line("arrive_threads_at(", kFirstTurnBarrier + 1, " - warp / 4, ", kTurnThreads, ");");
  const std::string wait = cat("sync_threads_at(", kFirstTurnBarrier, " + warp / 4, ", kTurnThreads, ");");
  const Op& next = **std::next(op.position);
  if (!next.flag("unpacks")) return e.out.line(wait);
  // ptxas would hoist the barrier above the unpacking, which would then hold up the other group. It moves
  // nothing out of a loop, even of one that never repeats.
  const Value& operand = *next.operands[0];
  const std::string elements = e.array(operand);
  const int words = e.registers(operand) * operand.type.element_bytes() / 4;
  e.out.line("{ u32 words[", words, "]; memcpy(words, ", elements, ", sizeof words); TW_EACH(i, ", words,
             ") pin(words[i]); }");
  e.out.line("TW_ROLLED do ", wait, " while (warp >= ", e.warps, ");");
}

void emit_channel_op(Emitter& e, const Op& op) {
  const Value& channel = *op.operands[0];
  if (holds_accumulators(channel)) return visit_tensor_memory(e, op);
  const Filling filling = filling_of(e, channel);
  const auto [by_wgmma, by_threads] = readers_of_channel(e, channel);
  const Cursor cursor(e, channel, cursor_of(op.opcode));
  switch (op.opcode) {
    case Opcode::Acquire:
      if (filling.bulk_bytes > 0 && loads_after_signals(*e.role))
        e.out.line("if (was_signalled) fence_all_for_async(), was_signalled = false;");
      e.out.line(in_fillers(e, filling), "barrier_wait(", cursor.empty(), ", ", cursor.name, ".lap ^ 1);");
      if (filling.asynchronous_is_tested) e.out.line(cursor.ring, "_stored = false;");
      if (filling.bulk_is_tested)
        e.out.line(cursor.ring, "_written = 0;");
      else if (filling.bulk_bytes > 0)
        e.out.line(e.once(), "barrier_arrive_expecting(", cursor.full(), ", ", filling.bulk_bytes, ");");
      return bind_tiles(e, op, cursor.name);
    case Opcode::Put:
      if (filling.bulk_is_tested) {
        e.out.line("if (", cursor.ring, "_written != 0) fence_shared_for_async();");
        e.out.line(e.once(), "barrier_arrive_expecting(", cursor.full(), ", ", filling.bulk_bytes, " - ",
                   cursor.ring, "_written);");
      }
      if (filling.asynchronous_is_tested)
        e.out.line("if (", cursor.ring,
                   "_stored) wait_for_copies(), fence_shared_for_async(), barrier_arrive(", cursor.full(),
                   ");");
      if (filling.asynchronous)
        e.out.line(filling.asynchronous_is_tested ? "else " : "", "barrier_arrive_after_copies(",
                   cursor.full(), ");");
      // That fence also waits for the thread's stores to global memory.
      if (filling.synchronous)
        e.out.line(by_wgmma ? "fence_shared_for_async(); " : "", "barrier_arrive(", cursor.full(), ");");
      break;
    case Opcode::Get:
      e.out.line("barrier_wait(", cursor.full(), ", ", cursor.name, ".lap);");
      if (filling.asynchronous && by_wgmma) e.out.line("fence_shared_for_async();");
      if (e.shares_dots && has_job(*e.role, Job::Issue))
        e.out.line("if (!leads) barrier_arrive_in_block(", cursor.full(), ", 0);");
      if (channel.op->flag("signals") && loads_after_signals(*e.role)) e.out.line("was_signalled = true;");
      bind_tiles(e, op, cursor.name);
      break;
    default:
      if (e.role->flag("one_thread")) {
        has_job(*e.role, Job::Issue) ? commit(e, cursor.empty())
                                     : e.out.line("barrier_arrive(", cursor.empty(), ");");
        break;
      }
      // One lane arrives for the warp, and TMA must not overtake any lane's reads.
      if (by_threads && filling.bulk_bytes > 0) e.out.line("fence_shared_for_async();");
      if (by_threads || !follows_wgmma(op)) e.out.line("sync_warp();");
      if (channel.op->flag("paired"))
        e.out.line("if (thread % 32 < 2) barrier_arrive_in_block(", cursor.empty(), ", thread % 32);");
      else
        e.out.line("if (thread % 32 == 0) barrier_arrive(", cursor.empty(), ");");
  }
  e.out.line(cursor.name, ".advance();");
}

}  // namespace tilewright
