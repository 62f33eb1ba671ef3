#include "lower/general_copies.h"

#include <algorithm>

#include "layout/hardware_layouts.h"
#include "passes/sample_tiles.h"
#include "passes/test_alignment.h"

namespace tilewright {
namespace {

/// How many loads a thread has in flight on the general path.
constexpr int64_t kLoadsInThread = 16;

/// Fills `tile` as a load with these operands would, a part of that shape at a time.
void copy_in_parts(Builder& builder, Value* tile, const Values& load, const Shape& part) {
  using enum Opcode;
  const Type& type = tile->type;
  const Type index = Type::of(Scalar::I32, part);
  Op& loop =
      builder.create(For, {builder.i32(0), builder.i32(type.elements()), builder.i32(index.elements())});
  Builder body(loop.add_region(), builder.location);
  Value* first = loop.region().add_argument(Type::of(Scalar::I32), "first");
  Value* position = body.splat(first, part);
  if (!part.empty())
    position = body.binary(Add, position, body.value(Iota, {}, index, {{"start", int64_t{0}}}));

  const int64_t length = type.shape[type.inner_axis];
  Values coordinates(type.rank(), body.binary(ShrU, position, body.integer(index, log2_of(length))));
  coordinates[type.inner_axis] = body.binary(And, position, body.integer(index, length - 1));
  TileSampler sampler(body, coordinates);
  Values operands;
  for (Value* operand : load) operands.push_back(sampler.of(operand));
  body.create(WriteAt, {tile, body.value(Load, operands, Type::of(type.scalar, part)), first});
  body.create(Yield, {});
}

/// Moves `copy` under `test`. Gives the other arm, which is to be filled.
Builder branch_around(Op& copy, Value* test) {
  Op& branch = Builder::before(copy).create(Opcode::If, {test}, {}, {{"likely", int64_t{1}}});
  copy.move_before(Builder(branch.add_region(), copy.location).create(Opcode::Yield, {}));
  return Builder::before(Builder(branch.add_region(), copy.location).create(Opcode::Yield, {}));
}

}  // namespace

void branch_around_bulk_copy(Op& copy) {
  const Values general(copy.operands.end() - 3, copy.operands.end());
  copy.operands.resize(copy.operands.size() - general.size());
  copy.attributes.erase("tested");
  Value* tile = copy.operands[0];
  Builder other = branch_around(copy, general[0]);
  copy_in_parts(other, tile, {general[1], general[2], other.zero(Type::of(tile->type.scalar))}, {});
}

void branch_around_hoped_copies(Kernel& kernel, int warps) {
  for (Op* copy : all_ops(*kernel.body)) {
    if (copy->opcode == Opcode::Role) warps = static_cast<int>(copy->integer("warps"));
    if (copy->opcode != Opcode::Copy || !copy->flag("hoped")) continue;
    const Values general(copy->operands.begin() + 1, copy->operands.end());
    if (!std::ranges::all_of(general, [](const Value* each) { return can_sample(*each); })) continue;
    const AlignedAccess aligned = assume_tested_divisors(*copy, 1, 2);
    copy->operands[1] = aligned.pointers;
    copy->operands[2] = aligned.mask;
    Builder other = branch_around(*copy, aligned.test);
    Value* tile = copy->operands[0];
    copy_in_parts(other, tile, general,
                  {std::min(tile->type.elements(), kLoadsInThread * warps * kWarpSize)});
  }
}

}  // namespace tilewright
