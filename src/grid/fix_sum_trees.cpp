#include "grid/fix_sum_trees.h"

#include <algorithm>
#include <bit>
#include <numeric>

#include "analysis/alignment.h"
#include "analysis/combiners.h"
#include "analysis/slice.h"

namespace tilewright {
namespace {

constexpr int kLaneBits = 5;
/// Accesses of different widths agree on a vector of at least this many elements.
constexpr int kLeastSharedVector = 4;

int bits_in(int64_t extent) { return std::countr_zero(static_cast<uint64_t>(extent)); }

int likely_vector(const Kernel& kernel) {
  const Alignment alignment(kernel);
  int widest = 1, narrowest = INT32_MAX;
  walk(*kernel.body, [&](const Op& op) {
    if ((op.opcode != Opcode::Load && op.opcode != Opcode::Store) || !op.operands[0]->type.is_tensor())
      return;
    const Value& pointers = *op.operands[0];
    const int width = alignment.vector_width(pointers, *op.operands[op.opcode == Opcode::Load ? 1 : 2],
                                             alignment.dense_axis(pointers));
    widest = std::max(widest, width);
    if (width > 1) narrowest = std::min(narrowest, width);
  });
  return std::min(widest, std::max(narrowest, kLeastSharedVector));
}

/// In a dot's result, a quad of lanes shares a row, and eight quads and then warps share a column.
bool is_register_of_accumulator(int64_t bit, bool of_column) {
  return of_column ? bit != 1 && bit != 2 : bit == 3;
}

}  // namespace

void fix_sum_trees(Kernel& kernel, int warps) {
  const int vector_bits = bits_in(likely_vector(kernel));
  walk(*kernel.body, [&](Op& op) {
    if (op.opcode == Opcode::FMul) op.attributes.erase("summed");
    if (op.opcode != Opcode::Reduce || !depends_on_order(op)) return;
    const Shape& shape = op.operands[0]->type.shape;
    const int64_t axis = op.integer("axis");
    const int inner_bits =
        bits_in(std::accumulate(shape.begin() + axis + 1, shape.end(), int64_t{1}, std::multiplies<>()));
    const bool of_dot = shape.size() == 2 && is_computed_from(*op.operands[0], [](const Op& source) {
                          return source.opcode == Opcode::Dot;
                        });
    std::vector<int64_t> tree(bits_in(shape[axis]));
    std::iota(tree.begin(), tree.end(), 0);
    std::stable_partition(tree.begin(), tree.end(), [&](int64_t bit) {
      if (of_dot) return is_register_of_accumulator(bit, axis == 1);
      return inner_bits + bit < vector_bits || inner_bits + bit >= vector_bits + kLaneBits + bits_in(warps);
    });
    if (!tree.empty()) op.attributes["tree"] = tree;
  });
}

}  // namespace tilewright
