// verify.cpp: structure and dominance. The rules of each op are in verify_op.cpp, and rely on these.
#include "ir/verify.h"

#include <bit>
#include <memory_resource>
#include <unordered_set>

#include "ir/verify_op.h"
#include "support/limits.h"

namespace tilewright {
namespace {

using Fault = std::optional<std::string>;

bool is_power_of_two(int64_t number) {
  return number > 0 && std::has_single_bit(static_cast<uint64_t>(number));
}

Fault check_type(const Type& type) {
  if (type.rank() > kAxisLimit.most) return kAxisLimit.message();
  int64_t elements = 1;
  for (const int64_t extent : type.shape) {
    if (!is_power_of_two(extent)) return cat("the extents of ", type.str(), " must be powers of two");
    if (extent > kElementLimit.most / elements) return kElementLimit.message();
    elements *= extent;
  }
  if (type.kind == Type::Kind::Shared && (type.inner_axis < 0 || type.inner_axis >= type.rank()))
    return cat(type.str(), " has no such inner axis");
  for (const Type& member : type.members)
    if (auto fault = check_type(member)) return fault;
  return std::nullopt;
}

Fault check_count(int wanted, size_t count, std::string_view what) {
  if (wanted == kAny || wanted == static_cast<int>(count)) return std::nullopt;
  return cat("needs ", wanted, " ", what, wanted == 1 ? "" : "s", ", but has ", count);
}

Fault check_definitions(const std::vector<std::unique_ptr<Value>>& values, const Op* op, const Block* block) {
  for (size_t i = 0; i < values.size(); ++i) {
    const Value& value = *values[i];
    if (value.op != op || value.block != block || value.index != static_cast<int>(i))
      return "a value does not point back at its definition";
    if (auto fault = check_type(value.type)) return fault;
  }
  return std::nullopt;
}

Fault check_outline(const Block& block, const Op* owner) {
  if (block.parent != owner) return "a region does not point back at its op";
  if (block.ops.empty() || !block.terminator().has(kTerminator)) return "a block must end in a terminator";
  return check_definitions(block.arguments, nullptr, &block);
}

Fault check_signature(const Kernel& kernel) {
  const Block& body = *kernel.body;
  if (auto fault = check_outline(body, nullptr)) return fault;
  for (const auto& parameter : body.arguments)
    if (!parameter->type.is_scalar()) return cat("a parameter must be a scalar, not ", parameter->type.str());
  if (kernel.divisors.size() != body.arguments.size()) return "each parameter needs one divisor";
  for (const int64_t divisor : kernel.divisors)
    if (!is_power_of_two(divisor)) return cat("the divisor ", divisor, " is not a power of two");
  if (body.terminator().opcode != Opcode::Yield || !body.terminator().operands.empty())
    return "a kernel must end in an empty yield";
  return std::nullopt;
}

class Verifier {
 public:
  std::optional<Violation> check(const Block& block) {
    for (const auto& argument : block.arguments) visible_.insert(argument.get());
    for (auto position = block.ops.begin(); position != block.ops.end(); ++position) {
      const Op& op = **position;
      if (op.parent != &block || op.position != position)
        return blame(op, "does not point back at its block");
      if (auto fault = check_structure(op)) return blame(op, *fault);
      // Regions come first, because the op's own rule reads the operands of their terminators.
      for (const auto& region : op.regions)
        if (auto violation = check(*region)) return violation;
      if (auto fault = verify_op(op)) return blame(op, *fault);
      for (const auto& result : op.results) visible_.insert(result.get());
    }
    for (const auto& argument : block.arguments) visible_.erase(argument.get());
    for (const auto& op : block.ops)
      for (const auto& result : op->results) visible_.erase(result.get());
    return std::nullopt;
  }

 private:
  static Violation blame(const Op& op, const std::string& fault) {
    return {&op, cat("'", op.name(), "': ", fault)};
  }

  Fault check_structure(const Op& op) const {
    const OpInfo& info = info_of(op.opcode);
    if (auto fault = check_count(info.operands, op.operands.size(), "operand")) return fault;
    if (auto fault = check_count(info.results, op.results.size(), "result")) return fault;
    if (auto fault = check_count(info.regions, op.regions.size(), "region")) return fault;
    if (op.has(kTerminator) && &op != &op.parent->terminator()) return "must be the last op of its block";
    // An operand may dangle, so it is looked up before it is looked at.
    for (size_t i = 0; i < op.operands.size(); ++i)
      if (!visible_.contains(op.operands[i])) return cat("operand ", i, " is not defined before this use");
    for (const auto& region : op.regions)
      if (auto fault = check_outline(*region, &op)) return fault;
    return check_definitions(op.results, &op, nullptr);
  }

  std::pmr::monotonic_buffer_resource memory_;
  std::pmr::unordered_set<const Value*> visible_{&memory_};
};

std::optional<Violation> exceeds_limits(const Block& block, int depth, int64_t& ops) {
  for (const auto& op : block.ops) {
    if (++ops > kOpLimit.most) return Violation{op.get(), kOpLimit.message()};
    for (const auto& region : op->regions) {
      if (depth == kNestingLimit.most) return Violation{op.get(), kNestingLimit.message()};
      if (auto violation = exceeds_limits(*region, depth + 1, ops)) return violation;
    }
  }
  return std::nullopt;
}

}  // namespace

std::optional<Violation> verify(const Kernel& kernel) {
  if (auto fault = check_signature(kernel)) return Violation{nullptr, *fault};
  return Verifier().check(*kernel.body);
}

std::optional<Violation> exceeds_limits(const Kernel& kernel) {
  int64_t ops = 0;
  return exceeds_limits(*kernel.body, 0, ops);
}

}  // namespace tilewright
