#include "ir/type.h"

#include <array>

#include "support/error.h"

namespace tilewright {
namespace {

struct ScalarInfo {
  std::string_view name;
  int bits;
};

constexpr std::array<ScalarInfo, 11> kScalars = {{{"i1", 1},
                                                  {"i8", 8},
                                                  {"i16", 16},
                                                  {"i32", 32},
                                                  {"i64", 64},
                                                  {"f8e4m3", 8},
                                                  {"f8e5m2", 8},
                                                  {"f16", 16},
                                                  {"bf16", 16},
                                                  {"f32", 32},
                                                  {"f64", 64}}};

Type make(Type::Kind kind, Scalar scalar, Shape shape) {
  Type type;
  type.kind = kind;
  type.scalar = scalar;
  type.shape = std::move(shape);
  return type;
}

}  // namespace

std::string_view name_of(Scalar scalar) { return kScalars[static_cast<size_t>(scalar)].name; }
int bits_of(Scalar scalar) { return kScalars[static_cast<size_t>(scalar)].bits; }

std::optional<Scalar> scalar_named(std::string_view name) {
  for (size_t i = 0; i < kScalars.size(); ++i)
    if (kScalars[i].name == name) return static_cast<Scalar>(i);
  return std::nullopt;
}

Type Type::of(Scalar scalar, Shape shape) { return make(Kind::Tile, scalar, std::move(shape)); }
Type Type::view(Scalar scalar) { return make(Kind::View, scalar, {}); }
Type Type::queue(Scalar scalar, Shape shape) { return make(Kind::Queue, scalar, std::move(shape)); }
Type Type::accumulator(Shape shape, Scalar scalar) {
  return make(Kind::Accumulator, scalar, std::move(shape));
}

Type Type::pointer_to(Scalar scalar, Shape shape) {
  Type type = of(scalar, std::move(shape));
  type.pointer = true;
  return type;
}

Type Type::shared(Scalar scalar, Shape shape, int inner_axis) {
  Type type = make(Kind::Shared, scalar, std::move(shape));
  type.inner_axis = inner_axis;
  return type;
}

Type Type::channel(std::vector<Type> members) {
  Type type = make(Kind::Channel, Scalar::I32, {});
  type.members = std::move(members);
  return type;
}

int64_t Type::elements() const {
  // A reader may ask before the verifier has refused a shape whose count overflows.
  uint64_t count = 1;
  for (int64_t extent : shape) count *= extent;
  return static_cast<int64_t>(count);
}

Type Type::with_shape(Shape new_shape) const {
  Type type = *this;
  type.shape = std::move(new_shape);
  return type;
}

std::string Type::str() const {
  std::string tile;
  for (int64_t extent : shape) tile += std::to_string(extent) + "x";
  tile += pointer ? cat("ptr<", name_of(scalar), ">") : std::string(name_of(scalar));
  switch (kind) {
    case Kind::Tile: return tile;
    case Kind::View: return "view<" + tile + ">";
    case Kind::Shared: return cat("shared<", tile, ", ", inner_axis, ">");
    case Kind::Queue: return "queue<" + tile + ">";
    case Kind::Accumulator: return "accumulator<" + tile + ">";
    case Kind::Channel: break;
  }
  std::string list;
  for (const Type& member : members) list += (list.empty() ? "" : ", ") + member.str();
  return "channel<" + list + ">";
}

}  // namespace tilewright
