#include "report/edits.h"

#include <algorithm>

#include "analysis/effects.h"
#include "analysis/slice.h"
#include "ir/builder.h"

namespace tilewright {
namespace {

/// Calls `edit` on each op, and gives the first for which it holds.
const Op* edit_each(Kernel& kernel, const std::function<bool(Op&)>& edit) {
  const Op* first = nullptr;
  for (Op* op : all_ops(*kernel.body))
    if (edit(*op) && first == nullptr) first = op;
  return first;
}

bool is_f32_dot(const Op& op) {
  return op.opcode == Opcode::Dot && op.operands[0]->type.scalar == Scalar::F32;
}

/// The tile of 16-bit floats that `operand` was widened from, or null.
Value* narrow_source(Value* operand) {
  const Value* tile = untransposed(operand);
  return tile->is(Opcode::FCast) && bits_of(tile->op->operands[0]->type.scalar) == 16 ? tile->op->operands[0]
                                                                                      : nullptr;
}

Value* narrowed(Builder& builder, Value* operand, Scalar to) {
  const Type type = operand->type.with_scalar(to);
  if (operand->is(Opcode::Transpose))
    return builder.value(Opcode::Transpose, {narrowed(builder, operand->op->operands[0], to)}, type,
                         operand->op->attributes);
  Value* source = narrow_source(operand);
  return source != nullptr && source->type.scalar == to ? source
                                                        : builder.value(Opcode::FCast, {operand}, type);
}

/// The bits of a float cannot follow it to another width.
bool reinterprets_f64(const Op* op) {
  const auto has_f64 = [](const Value* value) { return value->type.scalar == Scalar::F64; };
  return (op->opcode == Opcode::Bitcast || is_asm(*op)) && !op->results.empty() &&
         (has_f64(op->result()) || std::ranges::any_of(op->operands, has_f64));
}

}  // namespace

const Op* round_dots_to_tf32(Kernel& kernel) {
  return edit_each(kernel, [](Op& op) {
    if (!is_f32_dot(op) || (op.attributes.contains("precision") && op.text("precision") == "tf32"))
      return false;
    op.attributes["precision"] = std::string("tf32");
    return true;
  });
}

const Op* keep_operands_narrow(Kernel& kernel) {
  return edit_each(kernel, [](Op& op) {
    if (!is_f32_dot(op)) return false;
    const Value* source = narrow_source(op.operands[0]);
    if (source == nullptr) source = narrow_source(op.operands[1]);
    if (source == nullptr) return false;
    Builder builder = Builder::before(op);
    for (const int i : {0, 1}) op.operands[i] = narrowed(builder, op.operands[i], source->type.scalar);
    op.attributes.erase("precision");
    return true;
  });
}

const Op* compute_in_f32(Kernel& kernel) {
  if (std::ranges::any_of(all_ops(*kernel.body), reinterprets_f64)) return nullptr;
  const auto narrow_all = [](const std::vector<std::unique_ptr<Value>>& values) {
    bool changed = false;
    for (const auto& value : values)
      if (value->type.scalar == Scalar::F64) value->type.scalar = Scalar::F32, changed = true;
    return changed;
  };
  narrow_all(kernel.body->arguments);
  ValueMap needless_casts;
  const Op* first = edit_each(kernel, [&](Op& op) {
    for (const auto& region : op.regions) narrow_all(region->arguments);
    const bool changed = narrow_all(op.results);
    if (op.opcode == Opcode::FCast && op.operands[0]->type == op.result()->type)
      needless_casts[op.result()] = mapped(needless_casts, op.operands[0]);
    if (changed && op.opcode == Opcode::Extern) op.attributes["symbol"] = op.text("symbol") + "f";
    if (changed && op.opcode == Opcode::Dot) op.attributes["precision"] = std::string("ieee");
    return changed && op.result()->type.is_float() && !op.operands.empty() && op.opcode != Opcode::Splat;
  });
  replace_uses(*kernel.body, needless_casts);
  return first;
}

const Op* relax_atomics(Kernel& kernel) {
  const Uses uses(*kernel.body);
  const auto signals = [&](const Op* op) {
    return op->flag("volatile") ||
           (is_atomic(*op) && (op->opcode != Opcode::AtomicRmw || op->text("kind") == "xchg" ||
                               !uses.of(op->result()).empty()));
  };
  if (std::ranges::any_of(all_ops(*kernel.body), signals)) return nullptr;
  return edit_each(kernel, [](Op& op) {
    if (op.opcode != Opcode::AtomicRmw || op.text("order") == "relaxed") return false;
    op.attributes["order"] = std::string("relaxed");
    return true;
  });
}

const Op* make_contiguous(Kernel& kernel, const std::vector<Location>& places) {
  const Effects effects(kernel);
  return edit_each(kernel, [&](Op& op) {
    if ((op.opcode != Opcode::Load && op.opcode != Opcode::Store) ||
        std::ranges::count(places, op.location) == 0 || !op.operands[0]->type.is_tensor())
      return false;
    const Effects::Bases& bases = effects.bases_of(op);
    const Type pointers = op.operands[0]->type;
    if (!bases || bases->size() != 1 || kernel.body->argument(*bases->begin())->type != pointers.element())
      return false;
    Builder builder = Builder::before(op);
    const Type i32 = Type::of(Scalar::I32);
    // Each program and iteration has a tile of its own.
    Value* tile = builder.value(Opcode::ProgramId, {}, i32, {{"axis", int64_t{0}}});
    for (const Op* loop = loop_around(op); loop != nullptr; loop = loop_around(*loop))
      if (loop->opcode == Opcode::For)
        tile = builder.binary(Opcode::Add, tile, builder.resize(loop->region().argument(0), Scalar::I32));
    Value* base = kernel.body->argument(*bases->begin());
    Value* start = builder.value(Opcode::AddPtr,
                                 {base, builder.binary(Opcode::Mul, tile, builder.i32(pointers.elements()))},
                                 base->type);
    Value* offsets =
        builder.value(Opcode::Iota, {}, i32.with_shape({pointers.elements()}), {{"start", int64_t{0}}});
    offsets = builder.value(Opcode::Reshape, {offsets}, i32.with_shape(pointers.shape));
    op.operands[0] = builder.value(Opcode::AddPtr, {builder.splat(start, pointers.shape), offsets}, pointers);
    return true;
  });
}

bool can_share_out(const Op& loop) {
  if (loop.opcode != Opcode::For) return false;
  const Block& body = loop.region();
  for (size_t i = 0; i < loop.results.size(); ++i) {
    const Value* carried = body.argument(i + 1);
    const Value* next = body.terminator().operands[i];
    // A running maximum only scales what it meets, as in an online softmax.
    if (!carried->type.is_float() || next->is(Opcode::FMax) || next->is(Opcode::FMaximum)) continue;
    for (const Op* op : all_ops(body)) {
      using enum Opcode;
      const bool is_linear = op->opcode == FAdd || op->opcode == FMul || op->opcode == Fma ||
                             op->opcode == FMin || op->opcode == FSub || op->opcode == Select ||
                             op->opcode == FCast || op->has(kTerminator) || is_control_flow(*op);
      const size_t operands = op->opcode == Dot ? 2 : is_linear ? 0 : op->operands.size();
      Slice slice([&](const Value& value) { return !defined_inside(value, loop); });
      for (size_t k = 0; k < operands; ++k) slice.add(*op->operands[k]);
      if (slice.contains(*carried)) return false;
    }
  }
  return true;
}

}  // namespace tilewright
