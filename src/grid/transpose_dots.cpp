#include "grid/transpose_dots.h"

#include "analysis/dots.h"
#include "analysis/slice.h"
#include "analysis/uses.h"
#include "grid/count_loops.h"
#include "grid/resizer.h"
#include "passes/simplify.h"

namespace tilewright {
namespace {

Value* transposed(Builder builder, Value* matrix) {
  const std::vector<int64_t> order{1, 0};
  if (matrix->is(Opcode::Transpose) && matrix->op->integers("order") == order) return matrix->op->operands[0];
  const Shape& shape = matrix->type.shape;
  return builder.value(Opcode::Transpose, {matrix}, matrix->type.with_shape({shape[1], shape[0]}),
                       {{"order", order}});
}

/// Its resized values are transposes, whatever the axis.
class Transposer : public Resizer {
 public:
  explicit Transposer(const Op& loop) : loop_(loop) {}

 private:
  Type resized_type(const Type& type, int /*axis*/) const override {
    return type.with_shape({type.shape[1], type.shape[0]});
  }

  Value* make(Value* value, int axis) override {
    if (value->is(Opcode::Splat) || value->op == &loop_ || value->block == &loop_.region()) return nullptr;
    if (value->op == nullptr) return transposed(Builder::before(*value->block->ops.front()), value);
    Op& op = *value->op;
    const Builder builder = Builder::before(op);
    if (op.opcode == Opcode::Broadcast) return rebuild(value, {transposed(builder, op.operands[0])}, axis);
    if (!op.is_inside(loop_) || (op.opcode != Opcode::Dot && !op.has(kElementwise)))
      return transposed(Builder::after(op), value);
    if (op.opcode != Opcode::Dot) return nullptr;
    const Type& a = op.operands[0]->type;
    const bool is_split =
        op.attributes.contains("precision") && op.text("precision").find('x') != std::string::npos;
    if (is_split || (a.is_float() && a.element_bytes() == 1))
      throw Refusal{cat("the transpose of the dot", on_line(op), " might round otherwise")};
    Value* addend = resized(op.operands[2], axis);
    return rebuild(value, {transposed(builder, op.operands[1]), transposed(builder, op.operands[0]), addend},
                   axis);
  }

  const Op& loop_;
};

}  // namespace

void transpose_dots(TiledKernel& tiled) {
  std::vector<const Op*> dots;
  for (Op* loop : all_ops(*tiled.kernel.body)) {
    if (loop->opcode != Opcode::For || !is_innermost_loop(*loop) || !holds_dot(loop->region())) continue;
    walk(loop->region(), [&](const Op& op) {
      if (op.opcode == Opcode::Dot) dots.push_back(&op);
    });
    const Uses uses(*loop->parent);
    Transposer transposer(*loop);
    for (Value* result : loop->result_values()) {
      if (result->type.rank() != 2) continue;
      Value* turned = transposer.resized(result, 0);
      Value* back = transposed(Builder::after(*loop), turned);
      for (const Use& use : uses.of(result)) use.op->operands[use.operand] = back;
    }
  }
  if (dots.empty()) throw Refusal{"no loop has a dot"};
  const Slice live = live_code(*tiled.kernel.body);
  for (const Op* dot : dots)
    if (live.contains(*dot)) throw Refusal{cat("the loop also needs the dot", on_line(*dot), " as it is")};
  simplify(tiled.kernel);
}

}  // namespace tilewright
