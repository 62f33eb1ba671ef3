// control_flow.cpp: statements, branches and loops.
//
// The IR has no jumps. A branch that holds one takes the statements after it into both of its sides.
#include <algorithm>

#include "julia/lowering.h"

namespace tilewright::julia {
namespace {

/// Variables that no source can name: the value of the last statement, and whether no `break` has run.
const char* const kLastValue = "$value";
const char* const kGoesOn = "$goes on";

void add_targets(const Node& target, std::set<std::string>& names) {
  if (target.is(Syntax::Name)) names.insert(target.text);
  if (target.is(Syntax::Typed)) add_targets(target[0], names);
  if (!target.is(Syntax::Tuple)) return;
  for (const Node& part : target.children) add_targets(part, names);
}

/// With `only`, looks for that jump alone.
bool jumps(const Node& node, std::string_view only = "") {
  if (node.is(Syntax::Return) || node.is(Syntax::Jump)) return only.empty() || node.text == only;
  if (node.is(Syntax::Function) || node.is(Syntax::For) || node.is(Syntax::While)) return false;
  return std::any_of(node.children.begin(), node.children.end(),
                     [&](const Node& child) { return jumps(child, only); });
}

Object broken(std::string why = "") { return {.kind = Kind::Broken, .text = std::move(why)}; }

std::vector<Object*> leaves_of(Variables& variables, const std::vector<std::string>& names) {
  std::vector<Object*> leaves;
  for (const std::string& name : names) add_leaves(variables.at(name), leaves);
  return leaves;
}

void become(Object& leaf, Value* value) {
  leaf.value = value;
  leaf.lowest.reset();
  leaf.is_guess = false;
  if (leaf.is(Kind::Pointer) && leaf.text.empty()) leaf.text = "chosen";
}

/// Whether both hold the very same arrays. cuTile.jl cannot give an array from a branch, or carry one.
bool same_arrays(const Object& a, const Object& b, bool in_array = false) {
  in_array |= a.is(Kind::Array);
  if (in_array && (a.value != b.value || a.integer != b.integer)) return false;
  return std::equal(a.items.begin(), a.items.end(), b.items.begin(), b.items.end(),
                    [&](const Object& x, const Object& y) { return same_arrays(x, y, in_array); });
}

}  // namespace

void add_assigned(const Node& node, std::set<std::string>& names) {
  if (node.is(Syntax::Function)) return;
  if (node.is(Syntax::Assign)) add_targets(node[0], names);
  // A macro's other arguments are its options.
  const size_t first = node.is(Syntax::Macro) && !node.children.empty() ? node.children.size() - 1 : 0;
  if (node.is(Syntax::Macro) && node.text == "compiler_options") return;
  for (size_t i = first; i < node.children.size(); ++i) add_assigned(node[i], names);
}

void Lowering::attempt(const Node& statement, const Work& work) {
  try {
    work();
    result_.progress += failed_ ? 0 : 1;
  } catch (const Diagnostic& diagnostic) {
    report(diagnostic);
    std::set<std::string> names = {kLastValue};
    add_assigned(statement, names);
    for (const std::string& name : names) frame_.variables[name] = broken();
  }
}

Object Lowering::value_of_block(const Node& block) {
  run_block(block);
  return frame_.variables[kLastValue];
}

void Lowering::run_block(const Node& block, size_t index, const Rest* outer) {
  const Scoped<size_t> deeper = descend();
  if (index == 0) frame_.variables[kLastValue] = {};
  for (; index < block.children.size(); ++index) {
    const Node& node = block[index];
    const Rest rest{block, index + 1, outer};
    const bool is_last = jumps(node);
    attempt(node, [&] {
      const Scoped<const Node*> here(at_, &node);
      if (!is_last) {
        Object value = evaluate(node);
        frame_.variables[kLastValue] = std::move(value);
      } else if (node.is(Syntax::Return)) {
        if (frame_.loops > 0)
          fail("loop", "cuTile.jl cannot return from inside a loop", "guard the rest of the body with `if`");
        Object value = node.children.empty() ? Object{} : evaluate(node[0]);
        frame_.variables[kLastValue] = std::move(value);
      } else if (node.is(Syntax::Jump)) {
        if (frame_.loops == 0) fail("loop", cat("`", node.text, "` is outside a loop"), "remove it");
        if (node.text == "break") frame_.variables[kGoesOn] = bool_object(false);
      } else if (node.is(Syntax::If)) {
        branch(
            condition(node[0]), [&] { run_block(node[1], 0, &rest); }, [&] { run_block(node[2], 0, &rest); });
      } else if (node.is(Syntax::And) || node.is(Syntax::Or)) {
        const Node& right =
            rewritten_.try_emplace(&node, Node{Syntax::Block, "", node.line, node.column, {node[1]}})
                .first->second;
        const Work run = [&] { run_block(right, 0, &rest); },
                   skip = [&] { run_block(block, index + 1, outer); };
        branch(condition(node[0]), node.is(Syntax::And) ? run : skip, node.is(Syntax::And) ? skip : run);
      } else if (node.is(Syntax::Block)) {
        run_block(node, 0, &rest);
      } else {
        fail("unsupported", "this jump is inside an expression", "make it a statement of its own");
      }
    });
    if (is_last) return;
  }
  if (outer != nullptr) run_block(outer->block, outer->index, outer->outer);
}

void Lowering::assign(const Node& target, const Object& value) {
  if (target.is(Syntax::Name)) {
    frame_.variables[target.text] = value;
  } else if (target.is(Syntax::Typed)) {
    assign(target[0], call("convert", {evaluate(target.children.back()), value}));
  } else if (target.is(Syntax::Tuple)) {
    if (!value.is(Kind::Tuple) || value.items.size() < target.children.size())
      fail("argument",
           cat(describe(value), " cannot be unpacked into ", target.children.size(), " variables"),
           "give a tuple of that length");
    for (size_t i = 0; i < target.children.size(); ++i) assign(target[i], value.items[i]);
  } else if (target.is(Syntax::Index)) {
    const Arguments in = arguments_of(target);
    call("ct.store", {evaluate(target[0]), tuple_object(in.positional), value});
  } else {
    fail("unsupported", "this cannot be assigned to", "assign to a variable");
  }
}

Object Lowering::condition(const Node& node) {
  Object value = evaluate(node);
  if (value.is(Kind::Number) && value.type->is_bool()) {
    if (value.value == nullptr || value.value->type.is_scalar()) return value;
    fail("condition", "a function that is applied to each element branches on it", "use ifelse");
  }
  if (value.is_constant()) need_type(value, "Bool");
  at_ = &node;
  fail("condition", cat("a condition must be a Bool, but this is ", describe(value)),
       value.is(Kind::Tile) ? "use ifelse.(mask, a, b), or reduce the tile with any or all"
                            : "compare it with zero");
}

void Lowering::branch(const Object& condition, const Work& if_true, const Work& if_false) {
  if (condition.is_constant()) return condition.integer != 0 ? if_true() : if_false();
  spend_on(frame_.variables);
  Op& op = builder_.create(Opcode::If, {condition.value});
  Variables sides[2];
  for (int i = 0; i < 2; ++i) {
    const Scoped<Builder> inside(builder_, Builder(op.add_region(), builder_.location));
    const Scoped<Variables> copy(frame_.variables, frame_.variables);
    const Scoped<std::vector<size_t>> outside(branches_, branches_);
    branches_.push_back(++steps_);
    (i == 0 ? if_true : if_false)();
    sides[i] = std::move(frame_.variables);
  }

  for (int i = 0; i < 2; ++i)
    for (const auto& [name, object] : sides[i])
      if (!sides[1 - i].contains(name)) sides[1 - i][name] = broken("is set on only one side of a branch");
  Values yields[2];
  for (auto& [name, mine] : sides[0]) {
    Object& other = sides[1].at(name);
    if (other.is(Kind::Broken) && (!mine.is(Kind::Broken) || other.text.empty())) mine = other;
    if (mine.is(Kind::Broken)) continue;
    if (!same_type(mine, other)) {
      mine = broken(
          cat("is ", describe(mine), " on one side of a branch and ", describe(other), " on the other"));
      continue;
    }
    if (!same_arrays(mine, other)) {
      mine = broken("is another array on each side of a run-time branch");
      continue;
    }
    std::vector<Object*> leaves[2];
    add_leaves(mine, leaves[0]);
    add_leaves(other, leaves[1]);
    for (size_t k = 0; k < leaves[0].size(); ++k) {
      Object &a = *leaves[0][k], &b = *leaves[1][k];
      if (a.value == b.value && (a.value != nullptr || (a.integer == b.integer && a.real == b.real)))
        continue;
      for (int i = 0; i < 2; ++i) {
        const Scoped<Builder> inside(builder_, Builder(op.region(i), builder_.location));
        yields[i].push_back(ir(*leaves[i][k]));
      }
      become(a, op.add_result(yields[0].back()->type));
    }
  }
  for (int i = 0; i < 2; ++i) Builder(op.region(i), builder_.location).create(Opcode::Yield, yields[i]);
  frame_.variables = std::move(sides[0]);
}

void Lowering::loop(const Node& node) {
  Object range;
  if (node.is(Syntax::For)) {
    range = evaluate(node[1]);
    if (!range.is(Kind::Range) || !node[0].is(Syntax::Name) || range.items[0].type->is_float())
      fail("loop", "a kernel can loop only over a range of integers", "write `for i in Int32(1):n`");
  }
  const Scoped<Object> outer_flag(frame_.variables[kGoesOn], bool_object(true));
  std::set<std::string> assigned;
  add_assigned(node, assigned);
  if (node.is(Syntax::For)) assigned.erase(node[0].text);
  if (jumps(node.children.back(), "break")) assigned.insert(kGoesOn);
  std::vector<std::string> carried;
  for (const std::string& name : assigned)
    if (frame_.variables.contains(name)) carried.push_back(name);
  while (!try_loop(node, range, carried)) continue;
  for (const std::string& name : assigned)
    frame_.variables.try_emplace(name, broken("is first set inside a loop, and is gone after it"));
}

/// Gives false after it breaks a carried variable whose type changes. That is an error only if it is read.
bool Lowering::try_loop(const Node& node, const Object& range, std::vector<std::string>& carried) {
  spend_on(frame_.variables);
  const bool counted = node.is(Syntax::For);
  Values operands;
  if (counted) {
    const Object trips = scalar(
        "fld",
        {scalar("+", {scalar("-", {range.items[2], range.items[0]}), range.items[1]}), range.items[1]});
    const Type type = Type::of(trips.type->scalar);
    operands = {builder_.integer(type, 0), ir(trips), builder_.integer(type, 1)};
  }
  const std::vector<Object*> results = leaves_of(frame_.variables, carried);
  for (const Object* leaf : results) operands.push_back(ir(*leaf));
  Op& op = builder_.create(counted ? Opcode::For : Opcode::While, operands);
  const auto enter = [&](Block& region, Variables& variables) {
    size_t next = counted ? 3 : 0;
    for (Object* leaf : leaves_of(variables, carried))
      become(*leaf, region.add_argument(operands[next++]->type));
  };
  const auto carried_values = [&](Variables& variables) {
    Values values;
    for (const Object* leaf : leaves_of(variables, carried)) values.push_back(ir(*leaf));
    return values;
  };

  Variables changed;
  const auto uses_before = first_used_in_;
  {
    const Scoped<Frame> frame(frame_, frame_);
    const Scoped<Builder> inside(builder_, Builder(op.add_region(), builder_.location));
    ++frame_.loops;
    Value* const trip = counted ? op.region().add_argument(operands[0]->type) : nullptr;
    enter(op.region(), frame_.variables);
    if (counted) {
      Object index = scalar(
          "+", {range.items[0], scalar("*", {number_object(range.items[0].type, trip), range.items[1]})});
      index.lowest = range.items[0].is_constant() ? range.items[0].integer : range.items[0].lowest;
      frame_.variables[node[0].text] = index;
    } else {
      branch(
          Object(frame_.variables.at(kGoesOn)), [&] { frame_.variables[kLastValue] = condition(node[0]); },
          [&] { frame_.variables[kLastValue] = bool_object(false); });
      Values values = carried_values(frame_.variables);
      values.insert(values.begin(), ir(frame_.variables.at(kLastValue)));
      builder_.create(Opcode::Condition, values);
      builder_ = Builder(op.add_region(), builder_.location);
      enter(op.region(1), frame_.variables);
    }
    Variables entry = frame_.variables;
    branch(
        Object(entry.at(kGoesOn)), [&] { run_block(node.children.back()); }, [] {});
    for (const std::string& name : carried) {
      const Object &before = entry.at(name), &after = frame_.variables.at(name);
      if (before.is_numeric() && after.is_numeric() && before.type->is_integer() && after.type->is_float())
        need_type(after, before.type->name);
      if (before.is(Kind::Broken) || (after.is(Kind::Broken) && after.text.empty()))
        frame_.variables[name] = before;
      else if (!same_type(before, after))
        changed[name] = broken(
            cat("is ", describe(before), " before a loop and ", describe(after), " after an iteration"));
      else if (!same_arrays(before, after))
        changed[name] = broken("is another array after each iteration of a loop");
    }
    if (changed.empty()) builder_.create(Opcode::Yield, carried_values(frame_.variables));
  }
  for (const auto& [name, object] : changed) frame_.variables[name] = object;
  if (!changed.empty()) {
    first_used_in_ = uses_before;
    op.erase();
    return false;
  }
  size_t next = counted ? 3 : 0;
  for (Object* leaf : leaves_of(frame_.variables, carried))
    become(*leaf, op.add_result(operands[next++]->type));
  return true;
}

}  // namespace tilewright::julia
