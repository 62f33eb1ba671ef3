#include "passes/sum_as_chunks.h"

#include <numeric>

#include "analysis/combiners.h"
#include "ir/widen.h"

namespace tilewright {
namespace {

/// Appends the chunks of `rows`, from left to right.
void cut(Builder& builder, Value* rows, int64_t width, Values& chunks) {
  Type half = rows->type;
  if (half.shape.back() == width) return chunks.push_back(rows);
  half.shape.back() /= 2;
  Shape stacked = half.shape;
  stacked.insert(stacked.end() - 1, 2);
  Shape paired = half.shape;
  paired.push_back(2);
  std::vector<int64_t> order(paired.size());
  std::iota(order.begin(), order.end(), 0);
  std::swap(order.end()[-1], order.end()[-2]);
  Value* halves = builder.value(Opcode::Reshape, {rows}, half.with_shape(stacked));
  halves = builder.value(Opcode::Transpose, {halves}, half.with_shape(paired), {{"order", order}});
  for (Value* side : builder.create(Opcode::Split, {halves}, {half, half}).result_values())
    cut(builder, side, width, chunks);
}

}  // namespace

void sum_as_chunks(const WideRows& rows, int64_t width) {
  for (Op* reduce : rows.readers()) {
    if (!depends_on_order(*reduce)) continue;
    Builder builder = Builder::before(*reduce);
    std::vector<Values> chunks;
    for (Value* operand : reduce->operands) cut(builder, operand, width, chunks.emplace_back());
    Value* all = builder.integer(chunks[0][0]->type.with_scalar(Scalar::I1), 1);
    Values sums;
    for (size_t i = 0; i < chunks[0].size(); ++i) {
      for (const Values& of_operand : chunks) sums.push_back(of_operand[i]);
      if (i > 0) sums = widen(builder, reduce->region(), sums, all);
    }
    reduce->operands = sums;
  }
}

}  // namespace tilewright
