// lift_memory.cpp: views, loads, stores, atomics and the other effects.
#include <algorithm>

#include "tileir/elementwise.h"
#include "tileir/lifter.h"

namespace tilewright::tileir {
namespace {

// ---- Views ----

/// Tile IR reads sizes and indices as unsigned, but no valid one has its top bit set. Extending the sign
/// keeps an index of -1 outside its tensor, and is the form that raising knows.
Term as_index(Term value) { return value.to(Scalar::I64); }

Values sizes_of(const Lifting& at, const Shape& fixed, const std::vector<Id>& dynamic) {
  Values sizes;
  size_t next = 0;
  for (const int64_t size : fixed)
    sizes.push_back(size == kDynamic ? as_index(at.value(dynamic.at(next++))) : at.builder.i64(size));
  return sizes;
}

const Tensor& tensor_of(const Lifting& at, Id view) {
  const auto found = at.state.tensors.find(view);
  at.require(found != at.state.tensors.end(), "needs a view");
  at.require(found->second.extents.size() == at.tile_type(view).extents.size(),
             "the view has the wrong rank");
  return found->second;
}

void make_view(const Lifting& at) {
  const Id view = at.op.results.at(0);
  const TileType& type = at.tile_type(view);
  at.state.tensors[view] = at.op.code != Code::MakeTensorView
                               ? tensor_of(at, at.op.operands[0])
                               : Tensor{at.operand(0), sizes_of(at, type.extents, at.op.indices),
                                        sizes_of(at, type.strides, at.op.strides)};
}

Values shape_of_view(const Lifting& at) {
  const TileType& type = at.tile_type(at.op.operands[0]);
  const Tensor& tensor = tensor_of(at, at.op.operands[0]);
  const bool in_tiles = at.op.code == Code::IndexSpaceShape;
  Values sizes;
  for (size_t i = 0; i < at.op.results.size(); ++i) {
    Term size(at.builder, tensor.extents.at(in_tiles ? type.axes.at(i) : i));
    if (in_tiles && type.sparse_axis < 0)
      size = (size + size.integer(type.steps[i] - 1)) / size.integer(type.steps[i]);
    sizes.push_back(size.to(at.type_of(at.op.results[i]).scalar));
  }
  return sizes;
}

/// In a gather's view, the indices count elements. In the others they count tiles.
Box locate(const Lifting& at, Id view) {
  const TileType& type = at.tile_type(view);
  const Tensor& tensor = tensor_of(at, view);
  at.require(at.op.indices.size() == type.axes.size(), "needs an index for each axis");
  std::vector<BoxAxis> axes;
  for (size_t i = 0; i < type.axes.size(); ++i) {
    Term index = as_index(at.value(at.op.indices[i]));
    Value* extent = tensor.extents.at(type.axes[i]);
    if (type.sparse_axis < 0) {
      index = index * index.integer(type.steps[i]);
      if (at.state.options.checked)
        at.check(index.compare("ult", extent), "a tile lies wholly outside its tensor");
    }
    if (static_cast<int64_t>(i) != type.sparse_axis) index = count_from(index, type.shape[i]);
    axes.push_back({index, tensor.strides.at(type.axes[i]), extent});
  }
  return access_box(at.builder, tensor.base, axes);
}

Value* padding_of(const Lifting& at) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  constexpr std::array kValues{0.0, -0.0, std::numeric_limits<double>::quiet_NaN(), kInfinity, -kInfinity};
  const Padding unnamed = at.state.options.poison_padding ? Padding::NaN : Padding::Zero;
  const Padding padding = at.tile_type(at.op.operands[0]).padding.value_or(unnamed);
  const Type type = at.result_type();
  return type.is_float() ? at.builder.real(type, kValues[static_cast<int>(padding)]) : at.builder.zero(type);
}

// ---- Accesses ----

Box box_of_pointers(const Lifting& at) {
  const Term pointers = at.operand(0);
  return {pointers, at.op.mask != kNone ? at.value(at.op.mask)
                                        : at.builder.integer(pointers.type().with_scalar(Scalar::I1), 1)};
}

Attributes ordering_of(const Instruction& op) {
  return {{"order", std::string(kOrderNames[op.order])}, {"scope", std::string(kScopeNames[op.scope])}};
}

Values atomic(const Lifting& at, Opcode opcode, const Values& operands, std::string_view kind) {
  Attributes attributes = ordering_of(at.op);
  if (!kind.empty()) attributes["kind"] = std::string(kind);
  return {at.builder.value(opcode, operands, operands[1]->type, attributes)};
}

Values load(const Lifting& at, Box box, Value* fill) {
  const bool is_weak = at.op.order == kWeak;
  return {at.builder.value(is_weak ? Opcode::Load : Opcode::AtomicLoad, {box.pointers, box.mask, fill},
                           at.result_type(), is_weak ? Attributes{} : ordering_of(at.op))};
}

Values store(const Lifting& at, Box box, Term tile) {
  const bool is_weak = at.op.order == kWeak;
  at.builder.create(is_weak ? Opcode::Store : Opcode::AtomicStore, {box.pointers, tile, box.mask}, {},
                    is_weak ? Attributes{} : ordering_of(at.op));
  return {};
}

Values compare_and_swap(const Lifting& at) {
  if (at.op.mask == kNone) return atomic(at, Opcode::AtomicCas, at.values(at.op.operands), "");
  const Term mask = at.value(at.op.mask);
  const Term expected = at.operand(1);
  Op& choice = at.builder.create(Opcode::If, {mask.any()}, {expected.type()});
  Builder taken(choice.add_region(), at.op.location);
  taken.create(Opcode::Yield,
               {swap_where({taken, mask}, at.operand(0), expected, at.operand(2), ordering_of(at.op))});
  Builder(choice.add_region(), at.op.location).create(Opcode::Yield, {expected});
  return {choice.result()};
}

}  // namespace

std::optional<Values> lift_memory(const Lifting& at) {
  const Instruction& op = at.op;
  switch (op.code) {
    case Code::MakeTensorView:
    case Code::MakePartitionView:
    case Code::MakeStridedView:
    case Code::MakeSparseView: make_view(at); return Values{};
    case Code::TensorShape:
    case Code::IndexSpaceShape: return shape_of_view(at);
    case Code::Load:
      return load(at, box_of_pointers(at),
                  op.fill != kNone ? at.value(op.fill) : at.builder.zero(at.result_type()));
    case Code::LoadView: return load(at, locate(at, op.operands[0]), padding_of(at));
    case Code::Store: return store(at, box_of_pointers(at), at.operand(1));
    case Code::StoreView: return store(at, locate(at, op.operands[1]), at.operand(0));
    case Code::AtomicRmw:
    case Code::AtomicView: {
      const Box box = op.code == Code::AtomicRmw ? box_of_pointers(at) : locate(at, op.operands[0]);
      return atomic(at, Opcode::AtomicRmw, {box.pointers, at.operand(1), box.mask}, kAtomicKinds[op.mode]);
    }
    case Code::AtomicCas: return compare_and_swap(at);
    case Code::Assert: at.check(at.operand(0), op.text); return Values{};
    case Code::Print:
      at.builder.create(
          Opcode::Print, at.values(op.operands), {},
          {{"prefix", op.text}, {"printf", int64_t{1}}, {"signed", Shape(op.operands.size(), 1)}});
      return Values{};
    // Our launches never overlap, and our accesses keep their order.
    case Code::LaunchDependents:
    case Code::WaitForGrid:
    case Code::AliasFence:
    case Code::MakeToken:
    case Code::JoinTokens: return Values{};
    default: return std::nullopt;
  }
}

}  // namespace tilewright::tileir
