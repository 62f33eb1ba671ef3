#include "staging/legalize_dots.h"

#include "ir/split_dot.h"
#include "schedule/tensor_cores.h"

namespace tilewright {
namespace {

Value* cast_to(Builder& builder, Value* value, Scalar scalar) {
  const Type type = value->type.with_scalar(scalar);
  return is_zero(*value) ? builder.zero(type) : builder.value(Opcode::FCast, {value}, type);
}

void replace(Op& dot, Value* result) {
  result->name = dot.result()->name;
  replace_uses(*dot.parent, {{dot.result(), result}});
  dot.erase();
}

/// Lets `finish` turn what the dot gives into what its users get.
void after_dot(Op& dot, const std::function<Value*(Builder&, Value*)>& finish) {
  Builder builder = Builder::after(dot);
  const Type type = dot.operands[2]->type;
  Value* product = builder.value(Opcode::Dot, dot.operands, type, dot.attributes);
  replace(dot, finish(builder, product));
}

void legalize(Op& dot, const Target& target) {
  Builder builder = Builder::before(dot);
  const Type& factor = dot.operands[0]->type;
  const Scalar sums = dot.result()->type.scalar;
  const int64_t depth = dot_shape(dot).depth;
  Value* addend = dot.operands[2];
  bool adds_apart = false;

  if (is_float(factor.scalar) && factor.element_bytes() == 1) {
    const int64_t imprecise = dot.attributes.contains("imprecise") ? dot.integer("imprecise") : INT64_MAX;
    if (!target.has_fp8_dots || (target.has_wgmma && imprecise < depth)) {
      for (size_t i = 0; i < 2; ++i) dot.operands[i] = cast_to(builder, dot.operands[i], Scalar::F16);
    } else {
      adds_apart = target.has_wgmma && imprecise == depth && !is_zero(*addend);
    }
  }
  if (adds_apart) dot.operands[2] = builder.zero(addend->type);
  const bool narrow = is_float(sums) && bits_of(sums) < 32;
  if (narrow) dot.operands[2] = cast_to(builder, dot.operands[2], Scalar::F32);
  if (!narrow && !adds_apart) return;
  after_dot(dot, [&](Builder& after, Value* product) {
    if (narrow) product = cast_to(after, product, sums);
    return adds_apart ? after.binary(Opcode::FAdd, addend, product) : product;
  });
}

}  // namespace

void legalize_dots(Kernel& kernel, const Target& target) {
  for (Op* op : all_ops(*kernel.body)) {
    Builder builder = Builder::before(*op);
    if (Value* result = split_dot(builder, *op)) replace(*op, result);
  }
  for (Op* op : all_ops(*kernel.body))
    if (op->opcode == Opcode::Dot) legalize(*op, target);
}

}  // namespace tilewright
