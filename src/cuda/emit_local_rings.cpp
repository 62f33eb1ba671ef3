// Rings that the reading threads fill themselves. Each put commits a group of cp.async copies, and a get
// waits for the oldest group. Its barrier also tells that every thread is done with the slot before.
#include "cuda/emitter.h"

namespace tilewright {

void emit_local_ring_op(Emitter& e, const Op& op) {
  const Value& channel = op.opcode == Opcode::MakeChannel ? *op.result() : *op.operands[0];
  const Ring& ring = e.memory.rings.at(&channel);
  if (op.opcode == Opcode::MakeChannel) {
    if (e.memory.reused.contains(&channel)) e.sync();
    declare_channel(e, op);
  }
  const std::string& name = e.name(channel);
  switch (op.opcode) {
    case Opcode::MakeChannel: return e.out.line("Cursor<", ring.depth, "> ", name, "_put, ", name, "_get;");
    case Opcode::Lead: return e.bind_uniform(*op.result(), cat(ring.lead, "U"));
    case Opcode::Acquire: return bind_tiles(e, op, name + "_put");
    case Opcode::Put: return e.out.line("commit_copies(); ", name, "_put.advance();");
    case Opcode::Get:
      e.out.line("wait_for_copy_groups<", ring.lead - 1, ">();",
                 e.has_warpgroup_dots ? " fence_shared_for_async();" : "");
      e.sync();
      bind_tiles(e, op, name + "_get");
      return e.out.line(name, "_get.advance();");
    default: return e.sync();
  }
}

}  // namespace tilewright
