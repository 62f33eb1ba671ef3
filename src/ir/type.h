// type.h: the types of IR values.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace tilewright {

/// Integers carry no sign: each op says how it reads them.
enum class Scalar : uint8_t { I1, I8, I16, I32, I64, F8E4M3, F8E5M2, F16, BF16, F32, F64 };

std::string_view name_of(Scalar scalar);
std::optional<Scalar> scalar_named(std::string_view name);
int bits_of(Scalar scalar);
/// The size in memory, where an i1 takes a byte.
inline int bytes_of(Scalar scalar) { return (bits_of(scalar) + 7) / 8; }
inline bool is_float(Scalar scalar) { return scalar >= Scalar::F8E4M3; }

/// Every extent is a power of two. Elements are numbered in row-major order.
using Shape = std::vector<int64_t>;

struct Type {
  enum class Kind : uint8_t {
    Tile,         ///< Numbers or pointers: `128x64xf16`, `64xptr<f32>`. Without a shape, a scalar: `i32`.
    View,         ///< A strided window on global memory: `view<f16>`.
    Shared,       ///< A matrix in swizzled shared memory, dense along `inner_axis`: `shared<128x64xf16, 1>`.
    Channel,      ///< A ring whose slots each hold `members`: `channel<shared<...>, shared<...>>`.
    Queue,        ///< Registers in which a finished tile waits for its store: `queue<128x256xf16>`.
    Accumulator,  ///< Sums or a factor in tensor memory, as a channel's member: `accumulator<128x256xf32>`.
  };

  Kind kind = Kind::Tile;
  Scalar scalar = Scalar::I32;  ///< The element, or what the element points to.
  bool pointer = false;
  Shape shape;
  int inner_axis = 0;
  std::vector<Type> members;

  static Type of(Scalar scalar, Shape shape = {});
  static Type pointer_to(Scalar scalar, Shape shape = {});
  static Type view(Scalar scalar);
  static Type shared(Scalar scalar, Shape shape, int inner_axis);
  static Type channel(std::vector<Type> members);
  static Type queue(Scalar scalar, Shape shape);
  static Type accumulator(Shape shape, Scalar scalar = Scalar::F32);

  bool is_scalar() const { return kind == Kind::Tile && shape.empty(); }
  bool is_tensor() const { return kind == Kind::Tile && !shape.empty(); }
  bool is_integer() const { return kind == Kind::Tile && !pointer && !tilewright::is_float(scalar); }
  bool is_float() const { return kind == Kind::Tile && !pointer && tilewright::is_float(scalar); }
  int rank() const { return static_cast<int>(shape.size()); }
  int64_t elements() const;
  int element_bytes() const { return pointer ? 8 : bytes_of(scalar); }

  Type with_shape(Shape new_shape) const;
  /// The same shape, holding numbers of another type.
  Type with_scalar(Scalar new_scalar) const { return of(new_scalar, shape); }
  Type element() const { return with_shape({}); }

  std::string str() const;
  bool operator==(const Type&) const = default;
};

}  // namespace tilewright
