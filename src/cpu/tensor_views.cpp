#include "cpu/tensor_views.h"

#include <algorithm>

#include "cpu/races.h"

namespace tilewright::cpu {
namespace {

/// Whether the axes from `axis` on can reach the byte at `offset`. They are in falling order of stride.
bool reaches(const TensorView& view, size_t axis, int64_t offset) {
  if (axis == view.axes.size()) return offset >= 0 && offset < view.element_bytes;
  int64_t inner = view.element_bytes;
  for (size_t i = axis + 1; i < view.axes.size(); ++i) inner += (view.axes[i].size - 1) * view.axes[i].stride;
  const auto [size, stride] = view.axes[axis];
  if (offset < 0 || size == 0) return false;
  // More than one index is tried only if the view overlaps itself.
  for (int64_t i = stride == 0 ? 0 : std::min(offset / stride, size - 1);
       i >= 0 && offset - i * stride < inner; --i)
    if (reaches(view, axis + 1, offset - i * stride)) return true;
  return false;
}

std::string layout_of(const TensorView& view) {
  std::string shape, strides;
  for (const auto& [size, stride] : view.axes) {
    shape += cat(shape.empty() ? "" : ", ", size);
    strides += cat(strides.empty() ? "" : ", ", stride / view.element_bytes);
  }
  return cat("shape (", shape, ") and strides (", strides, ")");
}

}  // namespace

void check_views(const Program& program, const Launch& launch, const TensorViews& views) {
  TensorViews sorted = views;
  for (auto& [parameter, view] : sorted)
    std::ranges::sort(view.axes, std::greater{}, &TensorView::Axis::stride);
  run_dry(program, launch, [&](const Worker& worker, const Op& access, std::span<const Run> runs) {
    const Provenance& provenance = program.accesses.at(&access);
    const auto has_view = [&](const Value* parameter) { return views.contains(parameter->index); };
    if (provenance.from_integer || provenance.parameters.empty() ||
        !std::ranges::all_of(provenance.parameters, has_view))
      return;
    const int bytes = bytes_of(access.operands[0]->type.scalar);
    for (const Run run : runs)
      for (uint64_t at = run.address; at < run.address + run.bytes; at += bytes) {
        const auto holds = [&](const Value* parameter) {
          const auto offset = static_cast<int64_t>(at - launch.arguments[parameter->index].bits);
          const TensorView& view = sorted.at(parameter->index);
          return reaches(view, 0, offset) && reaches(view, 0, offset + bytes - 1);
        };
        if (std::ranges::any_of(provenance.parameters, holds)) continue;
        const Value* nearest = nearest_parameter(provenance, launch, at);
        worker.fault(access, cat(access.has(kOrders)   ? "atomic"
                                 : access.has(kWrites) ? "store"
                                                       : "load",
                                 " outside a view, at ", describe_element(provenance, launch, at),
                                 ", which has ", layout_of(views.at(nearest->index))));
      }
  });
}

}  // namespace tilewright::cpu
