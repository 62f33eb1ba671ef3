// lower_values.cpp: the ops that only compute.
#include <algorithm>

#include "tileir/elementwise.h"
#include "tileir/lowerer.h"

namespace tilewright::tileir {
namespace {

Code cast_of(const Type& from, const Type& to) {
  if (from.pointer) return to.pointer ? Code::PtrToPtr : Code::PtrToInt;
  return to.pointer ? Code::IntToPtr : Code::Bitcast;
}

/// `approximates` is true only for f32.
Rounding rounding_of(const Op& op, Code code, bool approximates) {
  if (code == Code::Exp || code == Code::Tanh) return approximates ? kApproximate : kFull;
  if (op.opcode == Opcode::FDiv || op.opcode == Opcode::Sqrt)
    return approximates ? kApproximate : kNearestEven;
  if (code == Code::DivI) return kTowardZero;
  return code == Code::FToI ? kToWhole : kNearestEven;
}

}  // namespace

Id Lowerer::reshape(Id id, const Shape& shape) {
  TileType type = type_of(id);
  if (type.shape == shape) return id;
  type.shape = shape;
  return add_one({Code::Reshape, {id}}, type);
}

Id Lowerer::permute(Id id, const Shape& order) {
  if (std::ranges::is_sorted(order)) return id;
  TileType type = type_of(id);
  for (size_t i = 0; i < order.size(); ++i) type.shape[i] = type_of(id).shape[order[i]];
  return add_one({.code = Code::Permute, .operands = {id}, .permutation = order}, type);
}

Id Lowerer::slice(Id tile, const Shape& shape, size_t axis, Id index) {
  Instruction out{Code::Extract, {tile}};
  for (size_t i = 0; i < shape.size(); ++i)
    out.operands.push_back(i == axis ? index : constant(Type::of(Scalar::I32), 0));
  TileType type = type_of(tile);
  type.shape = shape;
  return add_one(std::move(out), type);
}

Id Lowerer::elementwise(const Op& op) {
  const Type& type = op.result()->type;
  const auto* const twin = std::ranges::find(kTwins, op.opcode, &Twin::opcode);
  if (twin == kTwins.end())
    throw Unsupported(op.location, cat("the tileir backend cannot compile '", op.name(), "'"));
  Instruction out{twin->code, ids_of(op.operands)};
  out.is_signed = twin->is_signed ? 1 : 0;
  if (op.opcode == Opcode::Bitcast) out.code = cast_of(op.operands[0]->type, type);
  const auto function =
      op.opcode == Opcode::Extern ? twin_of_extern(op.text("symbol"), type.scalar) : std::nullopt;
  if (function) out.code = function->first;
  const bool is_f32 = type.is_float() && type.scalar == Scalar::F32;
  out.rounding = function && function->second != kFull
                     ? function->second
                     : rounding_of(op, out.code, is_f32 && options_.approximate);
  if (op.opcode == Opcode::FMinimum || op.opcode == Opcode::FMaximum) out.flags = 1;
  if (is_f32 && options_.flush_to_zero) out.flags |= flush_flag(out.code);
  return add_one(std::move(out), TileType::of(type));
}

Id Lowerer::compare(const Op& op) {
  const std::string& predicate = op.text("predicate");
  const TileType type = TileType::of(op.result()->type);
  Instruction out{op.opcode == Opcode::Cmp ? Code::CmpI : Code::CmpF, ids_of(op.operands)};
  out.is_signed = predicate[0] != 'u' ? 1 : 0;
  out.ordered = predicate[0] == 'o' ? 1 : 0;
  if (predicate != "ord" && predicate != "uno") {
    out.predicate =
        std::ranges::find(kPredicates, predicate.substr(predicate.size() - 2)) - kPredicates.begin();
    return add_one(std::move(out), type);
  }
  // Any two numbers are either below or not below each other, and a NaN is neither.
  out.predicate = 2;
  const Id below = add_one(out, type);
  out.predicate = 5;
  const Id not_below = add_one(out, type);
  return add_one({predicate == "ord" ? Code::OrI : Code::AndI, {below, not_below}}, type);
}

Id Lowerer::dot(const Op& op) {
  const Type& factor = op.operands[0]->type;
  Instruction out{factor.is_float() ? Code::MmaF : Code::MmaI, ids_of(op.operands)};
  out.is_signed = out.rhs_signed = 1;
  if (factor.is_float() && bits_of(factor.scalar) == 8 && op.attributes.contains("imprecise") &&
      op.integer("imprecise") >= factor.shape.back())
    out.flags = 1;
  const bool is_tf32 =
      factor.scalar == Scalar::F32 && op.attributes.contains("precision") && op.text("precision") == "tf32";
  for (size_t i = 0; is_tf32 && i < 2; ++i) {
    TileType type = type_of(out.operands[i]);
    type.element = Element::TF32;
    out.operands[i] = add_one({Code::FToF, {out.operands[i]}}, type);
  }
  return add_one(std::move(out), TileType::of(op.result()->type));
}

Lowerer::Ids Lowerer::compute(const Op& op) {
  const Type& type = op.result()->type;
  const Type i32 = Type::of(Scalar::I32);
  const TileType result = TileType::of(type);
  const auto operand = [&](size_t index) { return id_of(op.operands[index]); };
  Shape thin = type.shape;
  thin.push_back(1);
  switch (op.opcode) {
    case Opcode::Constant:
    case Opcode::MakeView: return {};  // Each is made where it is used.
    case Opcode::ProgramId:
    case Opcode::NumPrograms: {
      const Ids axes =
          add({op.opcode == Opcode::ProgramId ? Code::BlockId : Code::NumBlocks}, {result, result, result});
      return {axes[op.integer("axis")]};
    }
    case Opcode::Iota: {
      const Id steps = add_one({Code::Iota}, result);
      return {op.flag("start") ? add_one({Code::AddI, {steps, constant(type, op.integer("start"))}}, result)
                               : steps};
    }
    case Opcode::Splat:
      return {add_one({Code::Broadcast, {reshape(operand(0), Shape(type.rank(), 1))}}, result)};
    case Opcode::Broadcast: return {add_one({Code::Broadcast, {operand(0)}}, result)};
    case Opcode::Reshape: return {reshape(operand(0), type.shape)};
    case Opcode::Transpose: return {permute(operand(0), op.integers("order"))};
    case Opcode::Join:
      thin.erase(thin.end() - 2);
      return {add_one({.code = Code::Cat,
                       .operands = {reshape(operand(0), thin), reshape(operand(1), thin)},
                       .axis = thin.size() - 1},
                      result)};
    case Opcode::Split:
      return {reshape(slice(operand(0), thin, type.rank(), constant(i32, 0)), type.shape),
              reshape(slice(operand(0), thin, type.rank(), constant(i32, 1)), type.shape)};
    case Opcode::Gather:
      return {slice(operand(0), type.shape, op.integer("axis"), id_of(op.operands[1]->op->operands[0]))};
    case Opcode::Cmp:
    case Opcode::FCmp: return {compare(op)};
    case Opcode::Dot: return {dot(op)};
    default: return {elementwise(op)};
  }
}

}  // namespace tilewright::tileir
