#include "analysis/effects.h"

#include <algorithm>
#include <cctype>
#include <utility>

#include "analysis/slice.h"
#include "analysis/uses.h"

namespace tilewright {
namespace {

bool is_address(const Value& value) { return value.type.pointer || value.type.kind == Type::Kind::View; }

/// Follows addresses forward from the parameters, until loops carry nothing new around.
class BaseFinder {
 public:
  explicit BaseFinder(const Block& body) {
    for (const auto& parameter : body.arguments) bases_[parameter.get()] = std::set{parameter->index};
    while (std::exchange(changed_, false)) visit(body);
  }

  Effects::Bases of_access(const Op& access) const {
    const auto address =
        std::ranges::find_if(access.operands, [](const Value* value) { return is_address(*value); });
    return address == access.operands.end() || is_asm(access) ? std::nullopt : bases_.at(*address);
  }

 private:
  void visit(const Block& block) {
    for (const auto& op : block.ops) {
      for (const auto& region : op->regions) {
        for (const auto& argument : region->arguments) update(*argument);
        visit(*region);
      }
      for (const auto& result : op->results) update(*result);
    }
  }

  void update(const Value& value) {
    if (!is_address(value)) return;
    Values origins;
    for (const Use& source : sources_of(value)) origins.push_back(value_of(source));
    if (value.op != nullptr && !value.op->has(kReads) && value.op->regions.empty())
      for (Value* operand : value.op->operands)
        if (is_address(*operand)) origins.push_back(operand);
    Effects::Bases bases = origins.empty() ? std::nullopt : Effects::Bases(std::in_place);
    for (const Value* origin : origins) {
      const Effects::Bases& known = bases_.try_emplace(origin, std::in_place).first->second;
      if (!known) bases.reset();
      if (bases) bases->insert(known->begin(), known->end());
    }
    Effects::Bases& before = bases_.try_emplace(&value, std::in_place).first->second;
    changed_ |= std::exchange(before, bases) != bases;
  }

  std::unordered_map<const Value*, Effects::Bases> bases_;
  bool changed_ = true;
};

/// An atomic or a volatile load that decides how long a loop runs.
const Op* find_wait(const Kernel& kernel) {
  Slice conditions;
  walk(*kernel.body, [&](const Op& op) {
    if (is_loop(op)) conditions.add(op);
  });
  return conditions.find(orders_memory);
}

/// Whether they are in the two arms of one branch. An early return is such an arm.
bool exclude_each_other(const Op& first, const Op& second) {
  const Op* inner = &first;
  while (inner->enclosing() != nullptr && !second.is_inside(*inner->enclosing())) inner = inner->enclosing();
  if (inner->enclosing() == nullptr || inner->enclosing()->opcode != Opcode::If) return false;
  const Op* other = &second;
  while (other->enclosing() != inner->enclosing()) other = other->enclosing();
  return other->parent != inner->parent;
}

/// Whether PTX names a `%register` that it does not declare, as it does %tid or %clock.
bool reads_special_register(std::string_view code) {
  const auto is_letter = [](char c) { return std::isalpha(static_cast<unsigned char>(c)) != 0 || c == '_'; };
  std::set<std::string_view> declared;
  for (size_t at = code.find('%'); at != std::string_view::npos; at = code.find('%', at + 1)) {
    // Without its digits, since `%r<4>` declares %r0 to %r3.
    const std::string_view name(code.begin() + at + 1,
                                std::find_if_not(code.begin() + at + 1, code.end(), is_letter));
    const size_t statement = code.find_last_of(";{}", at) + 1;
    if (code.substr(statement, at - statement).find(".reg") != std::string_view::npos) declared.insert(name);
    if (!declared.contains(name)) return true;
  }
  return false;
}

/// Whether PTX waits for other threads or names the block's shared memory, whatever it says of its purity.
bool acts_on_block(std::string_view code) {
  return std::ranges::any_of(std::array{"bar.", "barrier", ".shared", "setmaxnreg"},
                             [&](const char* word) { return code.find(word) != std::string_view::npos; });
}

const Op* find_op_that_sees_hardware(const Kernel& kernel) {
  for (const Op* op : all_ops(*kernel.body))
    if (op->opcode == Opcode::VolatileAsm || op->opcode == Opcode::Print ||
        (is_asm(*op) && (reads_special_register(op->text("code")) || acts_on_block(op->text("code")))))
      return op;
  return nullptr;
}

}  // namespace

bool orders_memory(const Op& op) { return op.has(kOrders) || op.flag("volatile"); }

bool sees_hardware(const Kernel& kernel) { return find_op_that_sees_hardware(kernel) != nullptr; }

bool needs_own_block(const Kernel& kernel) { return sees_hardware(kernel) || find_wait(kernel) != nullptr; }

bool sees_clusters(const Kernel& kernel) {
  return std::ranges::any_of(all_ops(*kernel.body), [](const Op* op) {
    const auto names = [&](const char* word) { return op->text("code").find(word) != std::string::npos; };
    return is_asm(*op) && (names("ctaid") || names("cluster"));
  });
}

std::optional<std::string> why_not_repeatable(const Kernel& kernel) {
  if (const Op* op = find_wait(kernel))
    return cat("it may wait for other programs on line ", op->location.line);
  if (const Op* op = find_op_that_sees_hardware(kernel))
    return cat(op->opcode == Opcode::Print ? "it prints" : "its asm has effects or sees the hardware",
               " on line ", op->location.line);
  if (Effects(kernel).has_unknown_pointers()) return "it uses pointers that are not among its arguments";
  return std::nullopt;
}

Effects::Effects(const Kernel& kernel) : kernel_(kernel) {
  const BaseFinder finder(*kernel.body);
  walk(*kernel.body, [&](Op& op) {
    positions_.emplace(&op, static_cast<int>(positions_.size()));
    if (!op.has(kReads | kWrites | kOrders)) return;
    accesses_.push_back(&op);
    bases_[&op] = finder.of_access(op);
  });
}

bool Effects::may_precede(const Op& first, const Op& second) const {
  if (positions_.at(&first) < positions_.at(&second) && !exclude_each_other(first, second)) return true;
  for (const Op* outer = first.enclosing(); outer != nullptr; outer = outer->enclosing())
    if (is_loop(*outer) && (outer == &second || second.is_inside(*outer))) return true;
  return false;
}

std::optional<std::vector<Guard>> Effects::separate(const Op& a, const Op& b, const Assumptions& assumptions,
                                                    const char* assumption) const {
  const Bases& left = bases_of(a);
  const Bases& right = bases_of(b);
  if (!left || !right || !assumptions.allows(assumption)) return std::nullopt;
  const auto name = [&](int index) {
    const std::string& given = kernel_.body->argument(index)->name;
    return given.empty() ? cat("argument ", index) : given;
  };
  std::vector<Guard> guards;
  for (int x : *left) {
    for (int y : *right) {
      if (x == y) return std::nullopt;
      const auto [low, high] = std::minmax(x, y);
      guards.push_back({Guard::Kind::Disjoint, -1, low, high, assumption,
                        cat(a.location.prefix(), name(low), " and ", name(high), " do not overlap")});
    }
  }
  return guards;
}

const Op* Effects::keep_apart(const Op& access, const std::function<bool(const Op&)>& matters,
                              const Assumptions& assumptions, std::vector<Guard>& guards) const {
  for (const Op* other : accesses_) {
    if (other == &access || !matters(*other)) continue;
    const auto apart = separate(*other, access, assumptions);
    if (!apart) return other;
    guards.insert(guards.end(), apart->begin(), apart->end());
  }
  return nullptr;
}

std::vector<std::pair<bool, bool>> Effects::by_parameter() const {
  std::vector<std::pair<bool, bool>> effects(kernel_.body->arguments.size());
  for (const Op* op : accesses_) {
    const Bases& bases = bases_of(*op);
    for (const auto& parameter : kernel_.body->arguments) {
      if (bases ? !bases->contains(parameter->index) : !parameter->type.pointer) continue;
      effects[parameter->index].first |= op->has(kReads);
      effects[parameter->index].second |= op->has(kWrites);
    }
  }
  return effects;
}

bool Effects::has_unknown_pointers() const {
  return std::ranges::any_of(accesses_,
                             [&](const Op* op) { return op->has(kReads | kWrites) && !bases_of(*op); });
}

}  // namespace tilewright
