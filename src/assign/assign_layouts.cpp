#include "assign/assign_layouts.h"

#include "analysis/uses.h"
#include "ir/builder.h"
#include "passes/remove_dead_code.h"

namespace tilewright {
namespace {

/// The outermost loop around `user` that does not hold `op`, or else `user`.
Op& outside_loops(const Op& op, Op& user) {
  Op* place = &user;
  for (Op* outer = user.enclosing(); outer != nullptr && !op.is_inside(*outer); outer = outer->enclosing())
    if (is_loop(*outer)) place = outer;
  return *place;
}

class Assigner {
 public:
  explicit Assigner(LayoutChoices choices) : choices_(std::move(choices)) {}

  Layouts run(Kernel& kernel) {
    for (Op* op : all_ops(*kernel.body)) {
      const auto wanted = choices_.operands.find(op);
      if (wanted == choices_.operands.end()) continue;
      for (size_t i = 0; i < op->operands.size(); ++i)
        if (const auto& layout = wanted->second[i])
          op->operands[i] = in_layout(op->operands[i], *layout, *op);
    }
    remove_dead_code(kernel);
    return std::move(choices_.values);
  }

 private:
  Value* in_layout(Value* value, const LinearLayout& layout, Op& user) {
    const bool recomputed = choices_.recomputed.contains(value);
    if (!value->type.is_tensor() || (!recomputed && choices_.values.at(value) == layout)) return value;
    // Users come in program order, so an earlier copy serves if its block encloses this one.
    Value*& copy = copies_[{value, layout}];
    if (copy != nullptr && ancestor_in(*copy->home(), user) != nullptr) return copy;
    // A sum must see the operands of its product, in any layout.
    const bool is_summed = value->op != nullptr && value->op->flag("summed");
    copy = recomputed || is_summed ? recompute(*value->op, layout, user) : convert(value, user);
    choices_.values[copy] = layout;
    return copy;
  }

  // Next to its user, where it holds registers for the shortest time. NVRTC hoists what is worth it.
  Value* recompute(const Op& op, const LinearLayout& layout, Op& user) {
    // It moves no division out of a branch, so one under a branch in a loop would be repeated.
    Op& place = is_division(op) ? outside_loops(op, user) : user;
    ValueMap operands;
    for (Value* operand : op.operands)
      operands[operand] = in_layout(operand, layout.then(source_map(op)), place);
    return Builder::before(place).clone(op, operands).result();
  }

  // A loaded tile is converted as late as it can be, so that the loads after it do not wait for it.
  static Value* convert(Value* value, Op& user) {
    const bool is_loaded =
        value->op != nullptr ? value->is(Opcode::Load) : value->block->parent->flag("batched");
    Builder builder = is_unlikely(*user.parent) ? Builder::before(user)
                      : is_loaded               ? Builder::before(*ancestor_in(*value->home(), user))
                      : value->op != nullptr    ? Builder::after(*value->op)
                                                : Builder::before(*value->block->ops.front());
    Value* converted = builder.value(Opcode::ConvertLayout, {value}, value->type);
    converted->name = value->name;
    return converted;
  }

  LayoutChoices choices_;
  std::map<std::pair<const Value*, LinearLayout>, Value*> copies_;
};

}  // namespace

Layouts assign_layouts(Kernel& kernel, int warps, SumLayouts& sums) {
  return Assigner(choose_layouts(kernel, warps, sums)).run(kernel);
}

}  // namespace tilewright
