// lower_memory.cpp: accesses, and the tokens that order them.
#include <algorithm>
#include <bit>

#include "analysis/effects.h"
#include "analysis/uses.h"
#include "tileir/elementwise.h"
#include "tileir/fit_views.h"
#include "tileir/lowerer.h"
#include "tileir/tune.h"

namespace tilewright::tileir {
namespace {

// What the guards of a raised view ensure.
constexpr int64_t kViewAlignment = 16;
constexpr int64_t kLongestStrideBytes = (int64_t{1} << 40) - 1;

constexpr int64_t kHighestLatency = 10;

template <class Names>
uint8_t number_of(const Names& names, const std::string& name) {
  return std::ranges::find(names, name) - names.begin();
}

/// The stages that the innermost loop around `op` asks for. As in Triton, the launch's count only for dots.
int64_t stages_of(const Op& op, int launch_stages) {
  for (const Op* outer = op.enclosing(); outer != nullptr; outer = outer->enclosing())
    if (is_loop(*outer)) {
      if (outer->attributes.contains("num_stages")) return outer->integer("num_stages");
      return has_dot(*outer->regions.back()) ? launch_stages : 0;
    }
  return 0;
}

/// A view's tile has the tensor's axes, outermost first. This gives each axis of our tile its place among
/// them, leaving out those along which the tile is one element.
Shape places_of(const Shape& axes) {
  Shape places;
  for (const int64_t axis : axes)
    places.push_back(std::ranges::count_if(axes, [&](int64_t other) { return other > axis; }));
  return places;
}

}  // namespace

Id Lowerer::join(const Ids& tokens) {
  std::set<Id> distinct(tokens.begin(), tokens.end());
  distinct.erase(kNone);
  if (distinct.size() < 2) return distinct.empty() ? kNone : *distinct.begin();
  return add_one({Code::JoinTokens, {distinct.begin(), distinct.end()}}, TileType::token());
}

Id Lowerer::tensor_of(Op& op) {
  const ViewAccess access(op);
  const int bytes = access.tile().element_bytes();
  Id base = id_of(access.base());
  if (!is_zero(*access.offset()))
    base = add_one({Code::Offset, {base, id_of(access.offset())}}, type_of(base));
  Instruction out{Code::MakeTensorView, {assume(base, {kViewAlignment})}};
  TileType type{TileType::Kind::Tensor, type_of(base).element};
  const auto describe = [&](const Value* value, Shape& fixed, Ids& dynamic, Claim claim) {
    fixed.push_back(constant_integer(*value).value_or(kDynamic));
    claim.divisor = std::max(claim.divisor, std::min<int64_t>(alignment_.of(*value, 0).divisor, 1024));
    if (fixed.back() == kDynamic) dynamic.push_back(assume(id_of(value), claim));
  };
  for (size_t axis = access.rank(); axis-- > 0;) {
    const bool rows_end_aligned = axis == 0 && !access.loads();
    describe(access.bound(axis), type.extents, out.indices,
             {rows_end_aligned ? kViewAlignment / bytes : 1, 1, INT32_MAX});
    describe(access.stride(axis), type.strides, out.strides,
             {kViewAlignment / bytes, 1, kLongestStrideBytes / bytes});
  }
  return add_one(std::move(out), type);
}

Instruction Lowerer::view_access(Op& op) {
  const ViewAccess access(op);
  const Type i32 = Type::of(Scalar::I32);
  const Id tensor = tensor_of(op);
  TileType view = type_of(tensor);
  Instruction out{access.loads() ? Code::LoadView : Code::StoreView};
  for (size_t axis = access.rank(); axis-- > 0;) {
    view.axes.push_back(std::ssize(view.axes));
    view.shape.push_back(access.size(axis));
    view.steps.push_back(op.integers("steps")[axis]);
    const Id shift = constant(i32, std::countr_zero(static_cast<uint64_t>(view.steps.back())));
    out.indices.push_back(add_one({Code::ShrI, {id_of(access.start(axis)), shift}}, TileType::of(i32)));
  }
  const bool partitions = view.steps == view.shape;
  view.kind = partitions ? TileType::Kind::Partition : TileType::Kind::Strided;
  if (access.loads()) {
    view.padding = Padding::Zero;
  } else {
    const Shape places = places_of(op.integers("axes"));
    Shape order(places.size());
    for (int64_t i = 0; i < std::ssize(places); ++i) order[places[i]] = i;
    out.operands.push_back(reshape(permute(id_of(op.operands.back()), order), view.shape));
  }
  out.operands.push_back(
      add_one({partitions ? Code::MakePartitionView : Code::MakeStridedView, {tensor}}, view));
  return out;
}

Instruction Lowerer::pointer_access(const Op& op) {
  const bool loads = is_pointer_load(op);
  Instruction out{loads ? Code::Load : Code::Store, {id_of(op.operands[0])}};
  if (!loads) out.operands.push_back(id_of(op.operands[1]));
  if (op.flag("volatile")) {
    out.order = kRelaxed;
    out.scope = kSystem;
  }
  if (is_atomic(op)) {
    out.order = number_of(kOrderNames, op.text("order"));
    out.scope = number_of(kScopeNames, op.text("scope"));
  }
  if (op.opcode == Opcode::AtomicRmw) {
    out.code = Code::AtomicRmw;
    out.mode = number_of(kAtomicKinds, op.text("kind"));
  }
  const Value* third = op.operands[loads ? 1 : 2];
  if (op.opcode == Opcode::AtomicCas) {
    out.code = Code::AtomicCas;
    out.operands.push_back(id_of(third));
  } else if (constant_integer(*third) != 1) {
    out.mask = id_of(third);
    if (loads) out.fill = id_of(op.operands[2]);
  }
  return out;
}

Lowerer::Ids Lowerer::access(Op& op) {
  const int group = plan_.group_of.at(&op);
  Ids awaited;
  for (const int earlier : plan_.waits_for[group]) awaited.push_back(tokens_[earlier]);
  Id token = join(awaited);
  Ids results;
  if (op.opcode != Opcode::Barrier) {
    const bool through_view = op.opcode == Opcode::LoadView || op.opcode == Opcode::StoreView;
    Instruction out =
        op.opcode == Opcode::Print
            ? Instruction{.code = Code::Print, .operands = ids_of(op.operands), .text = op.text("prefix")}
        : through_view ? view_access(op)
                       : pointer_access(op);
    out.token = token;
    const int64_t stages =
        op.opcode == Opcode::Load || op.opcode == Opcode::LoadView ? stages_of(op, options_.num_stages) : 0;
    // With only as many stages as Triton would use, the assembler's products ran a fifth slower on an H100.
    if (stages > 0) out.hints["latency"] = std::min(stages + 1, kHighestLatency);
    std::vector<TileType> types{TileType::token()};
    if (!op.results.empty()) types.insert(types.begin(), TileType::of(op.result()->type));
    if (op.opcode == Opcode::LoadView) types[0].shape = type_of(out.operands[0]).shape;
    results = add(std::move(out), types);
    token = results.back();
    results.pop_back();
  }
  if (op.opcode == Opcode::LoadView) {
    const Shape places = places_of(op.integers("axes"));
    Shape shape(places.size());
    for (size_t i = 0; i < places.size(); ++i) shape[places[i]] = op.result()->type.shape[i];
    results[0] = permute(reshape(results[0], shape), places);
  }
  const bool follows_its_group = std::ranges::count(plan_.waits_for[group], group) > 0;
  if (plan_.is_awaited[group]) tokens_[group] = follows_its_group ? token : join({tokens_[group], token});
  return results;
}

}  // namespace tilewright::tileir
