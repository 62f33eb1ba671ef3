// shapes.cpp: the steps that move elements without changing them.
#include <algorithm>
#include <numeric>

#include "cpu/step.h"

namespace tilewright::cpu {
namespace {

/// An axis of the result, and how far apart its elements are in the operand.
struct Axis {
  int64_t extent;
  int64_t stride;
};

/// Fills `out` in order, and gives its end.
template <class T>
T* copy_strided(T* __restrict out, const T* in, const Axis* axis, const Axis* last) {
  const auto [extent, stride] = *axis;
  if (axis != last) {
    for (int64_t i = 0; i < extent; ++i) out = copy_strided(out, in + i * stride, axis + 1, last);
    return out;
  }
  if (stride == 0) return std::fill_n(out, extent, T{*in});
  if (stride == 1) return std::copy_n(in, extent, out);
  // Every reduction is made of splits, so their stride gets a loop that vectorizes.
  if (stride == 2)
    for (int64_t i = 0; i < extent; ++i) out[i] = in[2 * i];
  else
    for (int64_t i = 0; i < extent; ++i) out[i] = in[i * stride];
  return out + extent;
}

using StridedCopy = void (*)(std::byte* out, const std::byte* in, const std::vector<Axis>& axes);

StridedCopy strided_copy_for(int bytes) {
  return for_width(bytes, [](auto word) -> StridedCopy {
    using T = decltype(word);
    return [](std::byte* out, const std::byte* in, const std::vector<Axis>& axes) {
      copy_strided(reinterpret_cast<T*>(out), reinterpret_cast<const T*>(in), axes.data(), &axes.back());
    };
  });
}

/// Drops axes of extent 1 and joins those that run on from each other. At least one is left.
std::vector<Axis> merged(const std::vector<Axis>& axes) {
  std::vector<Axis> fewer = {{1, 0}};
  for (const Axis& axis : axes) {
    if (axis.extent == 1) continue;
    if (fewer.back().extent == 1 || fewer.back().stride == axis.extent * axis.stride)
      fewer.back() = {fewer.back().extent * axis.extent, axis.stride};
    else
      fewer.push_back(axis);
  }
  return fewer;
}

int64_t pitch_of(const Shape& shape, int64_t axis) {
  return std::accumulate(shape.begin() + axis + 1, shape.end(), int64_t{1}, std::multiplies());
}

/// For a splat, a broadcast or a transpose.
std::vector<Axis> axes_of(const Op& op) {
  const Shape& from = op.operands[0]->type.shape;
  const Shape& to = op.result()->type.shape;
  std::vector<Axis> axes;
  for (size_t i = 0; i < to.size(); ++i) {
    const auto source = op.opcode == Opcode::Transpose ? op.integers("order")[i] : static_cast<int64_t>(i);
    axes.push_back({to[i], from.empty() || from[source] == 1 ? 0 : pitch_of(from, source)});
  }
  return merged(axes);
}

Step split_step(const Type& half, const Buffers& buffers) {
  const int bytes = half.element_bytes();
  return [buffers, bytes, copy = strided_copy_for(bytes),
          axes = std::vector<Axis>{{half.elements(), 2}}](Worker& worker) {
    copy(worker.at(buffers.out[0]), worker.at(buffers.in[0]), axes);
    copy(worker.at(buffers.out[1]), worker.at(buffers.in[0] + bytes), axes);
  };
}

template <class T>
void join(const Worker& worker, const Buffers& buffers, int64_t pairs) {
  T* __restrict out = worker.at<T>(buffers.out[0]);
  const T* first = worker.at<T>(buffers.in[0]);
  const T* second = worker.at<T>(buffers.in[1]);
  for (int64_t i = 0; i < pairs; ++i) {
    out[2 * i] = first[i];
    out[2 * i + 1] = second[i];
  }
}

struct GatherShape {
  int64_t outer, extent, picks, pitch;
};

/// An index that is out of range gives some other element, as it does on a GPU.
template <class T>
void gather(const Worker& worker, const Buffers& buffers, GatherShape shape) {
  T* out = worker.at<T>(buffers.out[0]);
  const T* source = worker.at<T>(buffers.in[0]);
  const uint32_t* index = worker.at<uint32_t>(buffers.in[1]);
  for (int64_t slab = 0; slab < shape.outer; ++slab, source += shape.extent * shape.pitch)
    for (int64_t i = 0; i < shape.picks * shape.pitch; ++i)
      *out++ = source[(*index++ & (shape.extent - 1)) * shape.pitch + (i & (shape.pitch - 1))];
}

Step gather_step(const Op& op, const Buffers& buffers) {
  const Type& source = op.operands[0]->type;
  const int64_t axis = op.integer("axis");
  const int64_t pitch = pitch_of(source.shape, axis);
  const GatherShape shape = {source.elements() / source.shape[axis] / pitch, source.shape[axis],
                             op.result()->type.shape[axis], pitch};
  const auto loop = for_width(source.element_bytes(), [](auto word) { return &gather<decltype(word)>; });
  return [=](Worker& worker) { loop(worker, buffers, shape); };
}

Step histogram_step(const Op& op, const Buffers& buffers) {
  const int64_t count = op.operands[0]->type.elements();
  const uint64_t bins = op.result()->type.elements();
  return [=](Worker& worker) {
    auto* counts = worker.at<uint32_t>(buffers.out[0]);
    const auto* values = worker.at<uint64_t>(buffers.in[0]);
    const auto* mask = worker.at<uint8_t>(buffers.in[1]);
    std::fill_n(counts, bins, 0);
    for (int64_t i = 0; i < count; ++i)
      if (mask[i] != 0 && values[i] < bins) ++counts[values[i]];
  };
}

}  // namespace

Step shape_step(const Op& op, const Buffers& buffers) {
  const Type& type = op.result()->type;
  const int64_t count = type.elements();
  const Offset out = buffers.out[0];
  switch (op.opcode) {
    case Opcode::Iota:
      return [=, start = static_cast<uint32_t>(op.integer("start"))](Worker& worker) {
        std::iota(worker.at<uint32_t>(out), worker.at<uint32_t>(out) + count, start);
      };
    case Opcode::Split: return split_step(type, buffers);
    case Opcode::Join: {
      const auto loop = for_width(type.element_bytes(), [](auto word) { return &join<decltype(word)>; });
      return [=](Worker& worker) { loop(worker, buffers, count / 2); };
    }
    case Opcode::Gather: return gather_step(op, buffers);
    case Opcode::Histogram: return histogram_step(op, buffers);
    default:
      return [out, in = buffers.in[0], copy = strided_copy_for(type.element_bytes()),
              axes = axes_of(op)](Worker& worker) { copy(worker.at(out), worker.at(in), axes); };
  }
}

}  // namespace tilewright::cpu
