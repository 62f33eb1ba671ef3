// Loops and branches. Each carried value is one variable, which terminators assign.
#include <algorithm>

#include "cuda/emitter.h"

namespace tilewright {
namespace {

/// Assigns the operands of `giver` to the variables that they are handed to, all at once.
void hand_over(Emitter& e, Op& giver) {
  std::vector<std::pair<const Value*, const Value*>> moves;
  for (size_t i = 0; i < giver.operands.size(); ++i) {
    const Values destinations = destinations_of({&giver, i});
    if (destinations.empty() || !(e.live.contains(*destinations[0]) || e.live.contains(*destinations.back())))
      continue;
    const std::string* stored = e.storage(*giver.operands[i]);
    if (stored == nullptr || *stored != e.name(*destinations[0]))
      moves.emplace_back(destinations[0], giver.operands[i]);
  }
  // One source may be another's destination, under any spelling.
  const bool staged = moves.size() > 1 && giver.has(kTerminator) && is_loop(*giver.enclosing());
  std::vector<std::string> sources;
  for (const auto& [to, from] : moves) {
    sources.push_back(e.element(*from, "i"));
    const bool computed = from->op != nullptr && from->op->has(kElementwise);
    if (computed ||
        !(staged || (giver.has(kTerminator) && from->type.is_tensor() && e.storage(*from) == nullptr)))
      continue;
    const std::string copy = e.fresh_name(*to);
    e.out.line(c_type(to->type), " ", copy, "[", e.registers(*to), "]; TW_EACH(i, ", e.registers(*to), ") ",
               copy, "[i] = ", sources.back(), ";");
    sources.back() = copy + (to->type.is_tensor() ? "[i]" : "[0]");
  }
  for (size_t k = 0; k < moves.size(); ++k) {
    const Value& to = *moves[k].first;
    // Whole, so that narrow elements stay packed in their registers.
    if (const std::string* whole = e.storage(*moves[k].second);
        whole != nullptr && sources[k] == *whole + "[i]" && to.type.element_bytes() < 4 &&
        to.type.scalar != Scalar::I1) {
      e.out.line("copy_packed(", e.name(to), ", ", *whole, ");");
      continue;
    }
    e.out.line(to.type.is_tensor() ? cat("TW_EACH(i, ", e.registers(to), ") ") : "", e.element(to, "i"),
               " = ", sources[k], ";");
  }
}

void emit_region(Emitter& e, const Block& block) {
  emit_block(e, block);
  hand_over(e, block.terminator());
}

void emit_for(Emitter& e, Op& loop) {
  const Block& body = loop.region();
  for (const auto& result : loop.results) e.bind(*result, e.declare(*body.argument(result->index + 1)));
  hand_over(e, loop);
  // Set before the loop on every path, or ptxas takes a loop of no trips to define sums that are in flight.
  for (const auto& result : loop.results)
    if (loop.flag("in_flight") && body.terminator().operands[result->index]->is(Opcode::Dot))
      e.out.line("TW_EACH(i, ", e.registers(*result), ") pin(", e.name(*result), "[i]);");
  const Value& index = *body.argument(0);
  const std::string name = e.fresh_name(index);
  const std::string_view as_signed = name_of(index.type.scalar);
  e.bind_uniform(index, name);
  const bool alternates =
      std::ranges::any_of(body.ops, [](const auto& op) { return op->flag("alternates"); });
  if (alternates) e.out.open();
  if (alternates) e.out.line("u32 odd = 0;");
  // Unrolling a short loop keeps more loads in flight. A loop with dots has been scheduled as it is.
  bool rolled = e.role != nullptr || loop.flag("batched");
  walk(body, [&](const Op& op) { rolled |= op.opcode == Opcode::Dot; });
  e.out.open(rolled ? "TW_ROLLED " : "", "for (", c_type(index.type), " ", name, " = ",
             e.name(*loop.operands[0]), "; ", as_signed, "(", name, ") < ", as_signed, "(",
             e.name(*loop.operands[1]), "); ", name, " += ", e.name(*loop.operands[2]), ")");
  emit_region(e, body);
  if (alternates) e.out.line("odd ^= 1;");
  e.out.close();
  if (alternates) e.out.close();
}

void emit_while(Emitter& e, Op& loop) {
  for (const auto& argument : loop.region(0).arguments) e.declare(*argument);
  for (const auto& result : loop.results) e.bind(*result, e.declare(*loop.region(1).argument(result->index)));
  hand_over(e, loop);
  e.out.open("while (true)");
  emit_region(e, loop.region(0));
  e.out.line("if (!", e.name(*loop.region(0).terminator().operands[0]), ") break;");
  emit_region(e, loop.region(1));
  e.out.close();
}

void emit_if(Emitter& e, const Op& branch) {
  for (const auto& result : branch.results) e.declare(*result);
  e.out.open("if (", e.name(*branch.operands[0]), ")");
  emit_region(e, branch.region(0));
  if (branch.region(1).ops.size() > 1 || !branch.results.empty()) {
    e.out.open_else();
    emit_region(e, branch.region(1));
  }
  e.out.close();
}

}  // namespace

void emit_control_flow(Emitter& e, const Op& op) {
  if (op.opcode == Opcode::If) return emit_if(e, op);
  (op.opcode == Opcode::For ? emit_for : emit_while)(e, **op.position);
}

}  // namespace tilewright
