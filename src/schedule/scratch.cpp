#include "schedule/scratch.h"

#include <bit>

#include "analysis/effects.h"
#include "layout/conversion.h"

namespace tilewright {

int array_bytes(const Type& type, int64_t count) {
  return static_cast<int>((count * type.element_bytes() + 15) / 16 * 16);
}

BitMap warps_along(const LinearLayout& layout, const Shape& shape, int axis) {
  BitMap map = layout.warps.then(coordinate_map(shape, axis));
  int next = 0;
  for (uint32_t& image : map.images)
    if (image != 0) image = 1U << next++;
  return map;
}

bool shares_result(const Op& access, const Layouts& layouts) {
  if (!is_atomic(access) && !access.flag("volatile")) return false;
  return access.result()->type.is_scalar() || layouts.at(access.result()).threads().free_bits() != 0;
}

int scratch_bytes(const Op& op, const Layouts& layouts) {
  const auto whole = [](const Value* tile) { return array_bytes(tile->type, tile->type.elements()); };
  switch (op.opcode) {
    case Opcode::ConvertLayout: {
      const LinearLayout& from = layouts.at(op.operands[0]);
      const LinearLayout& to = layouts.at(op.result());
      return register_map(to, source_map(op), from)
                 ? 0
                 : plan_conversion(from, to, op.result()->type.element_bytes()).buffer_bytes;
    }
    case Opcode::Reduce:
    case Opcode::Scan: {
      const Type& type = op.operands[0]->type;
      const auto axis = static_cast<int>(op.integer("axis"));
      const LinearLayout& layout = layouts.at(op.operands[0]);
      const uint32_t parts = warps_along(layout, type.shape, axis).reach() + 1;
      if (parts == 1) return 0;
      // A scan exchanges the totals of the runs below its lowest warp bit.
      const uint32_t bits = layout.warps.then(coordinate_map(type.shape, axis)).reach();
      const int64_t count = op.opcode == Opcode::Scan ? type.elements() >> std::countr_zero(bits)
                                                      : type.elements() / type.shape[axis] * parts;
      int bytes = 0;
      for (const Value* operand : op.operands) bytes += array_bytes(operand->type, count);
      return bytes;
    }

    case Opcode::Gather: return whole(op.operands[0]);
    case Opcode::Histogram: return whole(op.result());
    default: return shares_result(op, layouts) ? whole(op.result()) : 0;
  }
}

}  // namespace tilewright
