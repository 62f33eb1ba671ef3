// lower.cpp: values, regions and control flow.
#include <algorithm>
#include <utility>

#include "analysis/uses.h"
#include "ir/floats.h"
#include "tileir/lowerer.h"

namespace tilewright::tileir {
namespace {

/// Whether some sum is larger than the registers of four warps. The assembler would spill it rather than add
/// warps.
bool needs_eight_warps(const Kernel& kernel) {
  constexpr int64_t kMostBytes = int64_t{128} * 128 * 4;
  return std::ranges::any_of(all_ops(*kernel.body), [](const Op* op) {
    return op->opcode == Opcode::Dot &&
           op->result()->type.elements() * op->result()->type.element_bytes() > kMostBytes;
  });
}

Hints entry_hints(const Kernel& kernel, const TileOptions& options) {
  Hints hints;
  if (options.occupancy > 0) hints["occupancy"] = options.occupancy;
  if (options.num_ctas > 1) hints["num_cta_in_cga"] = options.num_ctas;
  // The choice is 4 or 8, and Triton's default of 4 says nothing. Blackwell has other memory for sums.
  const bool is_cramped = options.num_warps == 4 && options.sm <= 90 && needs_eight_warps(kernel);
  if ((options.num_warps != 4 || is_cramped) && options.minor_version >= 3)
    hints["num_worker_warps_per_cta"] = options.num_warps < 4 ? 4 : 8;
  return hints;
}

std::vector<TileType> result_types(const Op& op, size_t tokens) {
  std::vector<TileType> types;
  for (const auto& result : op.results) types.push_back(TileType::of(result->type));
  types.insert(types.end(), tokens, TileType::token());
  return types;
}

}  // namespace

Lowerer::Ids Lowerer::add(Instruction instruction, const std::vector<TileType>& results) {
  for (const TileType& type : results) instruction.results.push_back(function_.add_value(type));
  instruction.location = location_;
  return region_->instructions.emplace_back(std::move(instruction)).results;
}

Id Lowerer::constant(const Type& type, uint64_t bits) {
  if (type.scalar == Scalar::I1) bits = -bits;
  std::string data;
  for (int i = 0; i < type.element_bytes(); ++i) data += static_cast<char>(bits >> 8 * i);
  return add_one({.code = Code::Constant, .text = data}, TileType::of(type));
}

Id Lowerer::id_of(const Value* value) {
  const Value* scalar = value->is(Opcode::Splat) ? value->op->operands[0] : value;
  if (!scalar->is(Opcode::Constant)) return ids_.at(value);
  const Type& type = value->type;
  return constant(type, type.is_float() ? encode_float(type.scalar, scalar->op->real("value"))
                                        : scalar->op->integer("value"));
}

Lowerer::Ids Lowerer::ids_of(const Values& values) {
  Ids ids;
  for (const Value* value : values) ids.push_back(id_of(value));
  return ids;
}

std::vector<TileType> Lowerer::types_of(const Ids& ids) const {
  std::vector<TileType> types;
  for (const Id id : ids) types.push_back(type_of(id));
  return types;
}

Id Lowerer::assume(Id id, const Claim& claim) {
  if (claim.divisor > 1)
    id = add_one({.code = Code::Assume, .operands = {id}, .claim = {claim.divisor}}, type_of(id));
  if (!claim.least && !claim.greatest) return id;
  return add_one({.code = Code::Assume, .operands = {id}, .claim = {1, claim.least, claim.greatest}},
                 type_of(id));
}

// The assembler follows divisors through arithmetic, but it must be told of those that enter a region,
// and of those that only a hint gives.
void Lowerer::bind(const Value* value, Id id) {
  const Type& type = value->type;
  const bool enters =
      value->op == nullptr || is_control_flow(*value->op) || value->op->attributes.contains("divisors");
  const bool is_address =
      type.is_scalar() && (type.pointer || (type.is_integer() && bits_of(type.scalar) >= 32));
  ids_[value] =
      enters && is_address ? assume(id, {std::min<int64_t>(alignment_.of(*value, 0).divisor, 1024)}) : id;
}

Region Lowerer::region(const std::vector<TileType>& arguments, const std::function<void(const Ids&)>& fill) {
  Region inner;
  for (const TileType& type : arguments) inner.arguments.push_back(function_.add_value(type));
  Region* const outer = std::exchange(region_, &inner);
  const Location location = location_;
  const Ids tokens = tokens_;
  fill(inner.arguments);
  region_ = outer;
  location_ = location;
  tokens_ = tokens;
  return inner;
}

Lowerer::Ids Lowerer::with_tokens(Ids ids, const std::vector<int>& groups) {
  for (const int group : groups)
    ids.push_back(tokens_[group] != kNone ? tokens_[group] : add_one({Code::MakeToken}, TileType::token()));
  return ids;
}

Lowerer::Ids Lowerer::take_tokens(Ids ids, const std::vector<int>& groups) {
  const size_t values = ids.size() - groups.size();
  for (size_t i = 0; i < groups.size(); ++i) tokens_[groups[i]] = ids[values + i];
  ids.resize(values);
  return ids;
}

Lowerer::Ids Lowerer::lower_block(const Block& block, const Ids& arguments, const std::vector<int>& groups) {
  for (size_t i = 0; i < arguments.size(); ++i) bind(block.argument(i), arguments[i]);
  for (const auto& op : block.ops) {
    if (op->has(kTerminator)) break;
    location_ = op->location;
    const Ids results = lower(*op);
    for (size_t i = 0; i < results.size(); ++i) bind(op->result(i), results[i]);
  }
  return with_tokens(ids_of(block.terminator().operands), groups);
}

Lowerer::Ids Lowerer::control_flow(const Op& op) {
  const std::vector<int> groups = plan_.changed_by(op);
  Instruction out{Code::If, ids_of(op.operands)};
  if (op.opcode == Opcode::If) {
    for (const auto& side : op.regions)
      out.regions.push_back(region({}, [&](const Ids&) {
        add({Code::Yield, lower_block(*side, {}, groups)}, {});
      }));
    return take_tokens(add(std::move(out), result_types(op, groups.size())), groups);
  }

  const bool counts = op.opcode == Opcode::For;
  out.code = counts ? Code::For : Code::Loop;
  out.operands = with_tokens(out.operands, groups);
  // A `for` has an index in place of its three bounds.
  const Ids carried(out.operands.begin() + (counts ? kLoopBounds - 1 : 0), out.operands.end());
  out.regions.push_back(region(types_of(carried), [&](const Ids& arguments) {
    Ids next = lower_block(op.region(), take_tokens(arguments, groups), groups);
    if (!counts) {
      Instruction test{Code::If, {next[0]}};
      next.erase(next.begin());
      test.regions.push_back(region({}, [&](const Ids&) { add({Code::Yield}, {}); }));
      test.regions.push_back(region({}, [&](const Ids&) { add({Code::Break, next}, {}); }));
      add(std::move(test), {});
      next = lower_block(op.region(1), take_tokens(next, groups), groups);
    }
    add({Code::Continue, next}, {});
  }));
  return take_tokens(add(std::move(out), result_types(op, groups.size())), groups);
}

Lowerer::Ids Lowerer::combine(const Op& op) {
  Instruction out{op.opcode == Opcode::Scan ? Code::Scan : Code::Reduce, ids_of(op.operands)};
  out.axis = op.integer("axis");
  out.reverse = op.flag("reverse") ? 1 : 0;
  std::vector<TileType> pairs;
  for (size_t i = 0; i < op.operands.size(); ++i) {
    pairs.insert(pairs.end(), 2, TileType::of(op.operands[i]->type.element()));
    out.identities.push_back({pairs.back().element, static_cast<uint64_t>(op.integers("identities")[i])});
  }
  out.regions.push_back(region(pairs, [&](const Ids& arguments) {
    Ids sides;
    for (size_t side = 0; side < 2; ++side)
      for (size_t i = side; i < arguments.size(); i += 2) sides.push_back(arguments[i]);
    add({Code::Yield, lower_block(op.region(), sides, {})}, {});
  }));
  return add(std::move(out), result_types(op, 0));
}

Lowerer::Ids Lowerer::lower(Op& op) {
  if (is_control_flow(op)) return control_flow(op);
  if (!op.regions.empty()) return combine(op);
  if (plan_.group_of.contains(&op)) return access(op);
  if (op.opcode == Opcode::Assert)
    return add({.code = Code::Assert, .operands = ids_of(op.operands), .text = op.text("message")}, {});
  return compute(op);
}

Function Lowerer::run() {
  function_.name = kernel_.name;
  function_.location = location_ = kernel_.location;
  function_.hints = entry_hints(kernel_, options_);
  for (const auto& parameter : kernel_.body->arguments)
    function_.body.arguments.push_back(function_.add_value(TileType::of(parameter->type)));
  lower_block(*kernel_.body, function_.body.arguments, {});
  add({Code::Return}, {});
  return std::move(function_);
}

Function lower(const Kernel& kernel, const TokenPlan& tokens, const TileOptions& options) {
  return Lowerer(kernel, tokens, options).run();
}

}  // namespace tilewright::tileir
