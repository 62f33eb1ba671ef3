#include "staging/raise_scaled_dots.h"

#include <set>

#include "passes/remove_dead_code.h"
#include "schedule/tcgen05.h"

namespace tilewright {
namespace {

void collect_bytes(Value* value, std::set<Value*>& bytes) {
  if (!value->type.is_tensor() || value->is(Opcode::Splat)) return;
  if (bits_of(value->type.scalar) == 8)
    bytes.insert(value);
  else if (value->op != nullptr && value->op->regions.empty())
    for (Value* operand : value->op->operands) collect_bytes(operand, bytes);
}

/// The tile that the reader decoded for this side of an operand's product, unless it has been folded away.
Value* undecoded(const Value& operand, size_t side) {
  std::set<Value*> bytes;
  if (operand.is(Opcode::FMul)) collect_bytes(operand.op->operands[side], bytes);
  return bytes.size() == 1 ? *bytes.begin() : nullptr;
}

/// Only the forms in which stock Triton's code has fixed the simulator's model.
OrDeclined<Values> raised_operands(const Op& dot) {
  if (!is_tcgen05(dot)) return Declined{"it does not run on tcgen05"};
  const std::string& formats = dot.text("scaled");
  const bool is_fp4 = formats == "e2m1 e2m1";
  if (formats.find("plain") != std::string::npos) return Declined{"an operand has no scales"};
  if (!is_fp4 && !std::set<std::string>{"e4m3 e4m3", "e4m3 e5m2", "e5m2 e4m3", "e5m2 e5m2"}.contains(formats))
    return Declined{"its operands are not both fp8 or both fp4"};
  const DotShape shape = dot_shape(dot);
  if (shape.rows != kTensorLanes || shape.columns < 32 || shape.columns > kWgmmaMaxColumns)
    return Declined{"its result does not have 128 rows and 32 to 256 columns"};

  const Values operands{undecoded(*dot.operands[0], 0), undecoded(*dot.operands[1], 0), dot.operands[2],
                        undecoded(*dot.operands[0], 1), undecoded(*dot.operands[1], 1)};
  if (std::ranges::count(operands, nullptr) > 0) return Declined{"an operand or its scales are constant"};
  const int64_t bytes = is_fp4 ? shape.depth / 2 : shape.depth;
  if (operands[0]->type.shape != Shape{shape.rows, bytes} ||
      operands[1]->type.shape != Shape{bytes, shape.columns})
    return Declined{"an operand is not packed along the sum"};
  const Scalar scale = operands[3]->type.scalar;
  const int64_t groups = shape.depth / (scale == Scalar::I8 ? 32 : 16);
  if ((scale != Scalar::I8 && !(is_fp4 && scale == Scalar::F8E4M3)) ||
      operands[3]->type != Type::of(scale, {shape.rows, groups}) ||
      operands[4]->type != Type::of(scale, {shape.columns, groups}))
    return Declined{"its scales are neither an e8m0 for 32 elements, nor an e4m3 for 16 of fp4"};
  if (groups < kScalesInColumn) return Declined{cat("its rows have fewer than ", kScalesInColumn, " scales")};
  return operands;
}

}  // namespace

void raise_scaled_dots(Kernel& kernel, Decisions& decisions) {
  if (!decisions.options.target().has_tensor_memory) return;
  int raised = 0;
  walk(*kernel.body, [&](Op& dot) {
    if (!dot.attributes.contains("scaled")) return;
    OrDeclined<Values> operands = raised_operands(dot);
    if (const auto* why = std::get_if<Declined>(&operands))
      return decisions.decline(dot.location, "dot",
                               "scales its operands in registers, because " + why->reason);
    decisions.note(dot.location, "dot", "the tensor cores apply its scales");
    dot.operands = std::move(std::get<Values>(operands));
    ++raised;
  });
  decisions.sums.scaled_dots = raised;
  if (raised > 0) remove_dead_code(kernel);
}

}  // namespace tilewright
