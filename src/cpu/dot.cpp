// dot.cpp: matrix products of f32, f64, i32 or i64.
//
// Every element starts from its addend and takes in its products in order, whichever loop computes it.
// So its bits do not depend on the tile's shape or on its place in the tile.
#include "cpu/step.h"

namespace tilewright::cpu {
namespace {

/// out[rows, columns] = addend + a[rows, depth] * b[depth, columns]
struct Product {
  std::byte* out;
  const std::byte* a;
  const std::byte* b;
  const std::byte* addend;
  int64_t rows, columns, depth;
};

/// Keeps a patch of kRows by two vectors in registers. A vector may be a single number.
template <class T, class Vector, int kRows>
[[gnu::always_inline]] inline void multiply_patches(const Product& product) {
  constexpr size_t kElementBytes = sizeof(T);
  constexpr int64_t kLanes = sizeof(Vector) / kElementBytes;
  constexpr int kVectors = kLanes > 1 ? 2 : 1;
  const auto [out, a, b, addend, rows, columns, depth] = product;
  for (int64_t column = 0; column < columns; column += kVectors * kLanes) {
    for (int64_t row = 0; row < rows; row += kRows) {
      const auto place = [&, columns = columns](int64_t at_row, int vector) {
        return (at_row * columns + column + vector * kLanes) * kElementBytes;
      };
      const T* left = reinterpret_cast<const T*>(a) + row * depth;
      Vector sums[kRows * kVectors];
#pragma GCC unroll 8
      for (int i = 0; i < kRows * kVectors; ++i)
        sums[i] = *reinterpret_cast<const Vector*>(addend + place(row + i / kVectors, i % kVectors));
      for (int64_t k = 0; k < depth; ++k) {
#pragma GCC unroll 8
        for (int i = 0; i < kRows * kVectors; ++i)
          sums[i] +=
              left[i / kVectors * depth + k] * *reinterpret_cast<const Vector*>(b + place(k, i % kVectors));
      }
#pragma GCC unroll 8
      for (int i = 0; i < kRows * kVectors; ++i)
        *reinterpret_cast<Vector*>(out + place(row + i / kVectors, i % kVectors)) = sums[i];
    }
  }
}

/// Buffers are aligned for any vector, and a row that is long enough is a whole number of patches.
template <class T, int kVectorBytes>
[[gnu::always_inline]] inline void multiply_with(const Product& product) {
  using Vector [[gnu::vector_size(kVectorBytes)]] = T;
  if (product.rows >= 4 && product.columns * sizeof(T) >= 2 * sizeof(Vector))
    multiply_patches<T, Vector, 4>(product);
  else
    multiply_patches<T, T, 1>(product);
}

template <class T>
void multiply(const Product& product) {
  multiply_with<T, 16>(product);
}

#if defined(__x86_64__)
template <class T>
[[gnu::target("avx2,fma")]] void multiply_avx2(const Product& product) {
  multiply_with<T, 32>(product);
}
#endif

using Multiply = void (*)(const Product&);

template <class T>
Multiply fastest() {
#if defined(__x86_64__)
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) return multiply_avx2<T>;
#endif
  return multiply<T>;
}

Multiply multiply_for(Scalar scalar) {
  switch (scalar) {
    case Scalar::F32: return fastest<float>();
    case Scalar::F64: return fastest<double>();
    case Scalar::I32: return fastest<uint32_t>();
    default: return multiply<uint64_t>;
  }
}

}  // namespace

Step dot_step(const Op& op, const Buffers& buffers) {
  const Type& type = op.result()->type;
  const int64_t columns = type.shape.back();
  const int64_t rows = type.shape[type.rank() - 2];
  const int64_t depth = op.operands[0]->type.shape.back();
  const int64_t batches = type.elements() / (rows * columns);
  return [=, bytes = type.element_bytes(), run = multiply_for(type.scalar)](Worker& worker) {
    for (int64_t batch = 0; batch < batches; ++batch) {
      const auto matrix = [&](Offset first, int64_t elements) {
        return worker.at(first + batch * elements * bytes);
      };
      run({matrix(buffers.out[0], rows * columns), matrix(buffers.in[0], rows * depth),
           matrix(buffers.in[1], depth * columns), matrix(buffers.in[2], rows * columns), rows, columns,
           depth});
    }
  };
}

}  // namespace tilewright::cpu
