#include "cuda/emit_tensor_maps.h"

#include <algorithm>

namespace tilewright {
namespace {

TensorMapRecipe recipe_with_box(const Op& access, const Op& view) {
  TensorMapRecipe map;
  map.element_bytes = view.result()->type.element_bytes();
  const std::array<int, 2> box = box_of(access);
  map.box.assign(box.begin(), box.end());
  map.box.resize(view.operands.size() / 2 - 1, 1);
  map.swizzle_bytes = box[0] * map.element_bytes;
  return map;
}

TensorMapRecipe recipe_for(const Op& access, const Op& view, Assumptions& host) {
  const auto evaluated = [&](size_t operand) {
    const Value* value = view.operands[operand];
    while (value->is(Opcode::Bitcast)) value = value->op->operands[0];
    const auto range = host.range_of(*value);
    internal_check(range.has_value(), "a view depends on a value that the host cannot compute");
    return range.value_or(-1);
  };
  TensorMapRecipe map = recipe_with_box(access, view);
  const auto in_bytes = [&](size_t operand) {
    return host.combine(HostExpr::Kind::Mul, evaluated(operand), host.constant(map.element_bytes));
  };
  map.address = host.combine(HostExpr::Kind::Add, evaluated(0), in_bytes(1));
  for (size_t stride = 2; stride < view.operands.size(); stride += 2) {
    if (stride > 2) map.strides.push_back(in_bytes(stride));
    map.extents.push_back(evaluated(stride + 1));
  }
  return map;
}

/// A map of one box at address 0. The kernel replaces all but the box and its swizzle.
TensorMapRecipe pattern_for(const Op& access, const Op& view, Assumptions& host) {
  TensorMapRecipe map = recipe_with_box(access, view);
  map.address = host.constant(0);
  map.extents = {host.constant(map.box[0]), host.constant(map.box[1])};
  map.strides = {host.constant(map.swizzle_bytes)};
  return map;
}

bool builds_maps(const Op& role) {
  return std::ranges::any_of(all_ops(role.region()), [](const Op* op) { return op->flag("built"); });
}

/// Whether another built view stands among those ops, with nothing before it that could use a map.
bool meets_built_view(auto first, auto last) {
  const auto found = std::find_if(first, last, [](const auto& op) {
    return op->flag("built") || op->opcode == Opcode::CopyView || !op->regions.empty();
  });
  return found != last && (*found)->flag("built");
}

}  // namespace

std::vector<std::string> name_tensor_maps(Emitter& e, const Kernel& kernel, Assumptions& host,
                                          LaunchPlan& launch) {
  std::vector<std::string> parameters;
  walk(*kernel.body, [&](const Op& op) {
    const auto operand =
        std::ranges::find_if(op.operands, [](const Value* value) { return value->is(Opcode::MakeView); });
    if (operand == op.operands.end()) return;
    const Op& view = *(*operand)->op;
    e.tensor_maps[&op] = parameters.emplace_back(e.fresh_name(**operand) + "_map");
    launch.tensor_maps.push_back((view.flag("built") ? pattern_for : recipe_for)(op, view, host));
    if (!view.flag("built")) return;
    e.tensor_maps[&op] = cat("own_maps.at(", e.built_maps.size(), ")");
    e.built_maps.emplace_back(&op, parameters.back());
  });
  return parameters;
}

void prefetch_tensor_maps(Emitter& e, const Kernel& kernel) {
  walk(*kernel.body, [&](const Op& op) {
    if (e.tensor_maps.contains(&op) && !(op.opcode == Opcode::CopyView && op.operands[1]->op->flag("built")))
      e.out.line("prefetch_tensor_map(", e.tensor_maps[&op], ");");
  });
}

void lease_tensor_maps(Emitter& e, const Op& role) {
  if (!builds_maps(role)) return;
  e.out.line("OwnMaps<", e.built_maps.size(), "> own_maps{shared + ", e.memory.map_draft, "};");
  e.out.line(e.once(), "own_maps.ask();");
}

void return_tensor_maps(Emitter& e, const Op& role) {
  if (builds_maps(role)) e.out.line(e.once(), "own_maps.give_back();");
}

// Neighbours share one wait and one fence.
void emit_built_view(Emitter& e, const Op& view) {
  auto& ops = view.parent->ops;
  const auto operand = [&](size_t index) { return e.name(*view.operands[index]); };
  if (!meets_built_view(std::make_reverse_iterator(view.position), ops.rend()))
    e.out.line(e.once(), "own_maps.open();");
  for (size_t i = 0; i < e.built_maps.size(); ++i)
    if (e.built_maps[i].first->operands[1] == view.result())
      e.out.line(e.once(), "own_maps.write(", i, ", ", e.built_maps[i].second, ", ", operand(0), " + i64(",
                 operand(1), "), ", operand(3), ", ", operand(5), ", ", operand(4), ");");
  if (!meets_built_view(std::next(view.position), ops.end())) e.out.line(e.once(), "own_maps.publish();");
}

}  // namespace tilewright
