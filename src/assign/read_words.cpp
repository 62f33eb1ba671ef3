#include "assign/read_words.h"

#include "assign/choose_layouts.h"
#include "assign/unpacked_operands.h"
#include "ir/builder.h"
#include "layout/shared_access.h"
#include "passes/remove_dead_code.h"
#include "schedule/tensor_cores.h"

namespace tilewright {
namespace {

constexpr int kBytesInWord = 4;
/// The four lanes of a row each take two elements in turn.
constexpr uint32_t kDepthOfQuad = 8;

/// Each word of the tile that `read` gives, in the places of its four bytes; and the shift of each of those.
std::pair<Value*, Value*> as_words(Op& read) {
  const Type& tile = read.operands[0]->type;
  const int axis = tile.inner_axis;
  Builder builder = Builder::after(read);
  const auto words = [](const Shape& shape) { return Type::of(Scalar::I32, shape); };
  const auto stretched = [&](Value* value, const Shape& from, const Shape& to) {
    value =
        builder.value(Opcode::Broadcast, {builder.value(Opcode::Reshape, {value}, words(from))}, words(to));
    return builder.value(Opcode::Reshape, {value}, words(tile.shape));
  };
  Shape shape = tile.shape;
  shape[axis] /= kBytesInWord;
  Value* packed = builder.value(Opcode::FromShared, {read.operands[0]}, words(shape));
  packed->name = read.result()->name;
  shape.insert(shape.begin() + axis + 1, 1);
  Shape whole = shape;
  Shape places(shape.size(), 1);
  whole[axis + 1] = places[axis + 1] = kBytesInWord;
  Value* bytes = builder.value(Opcode::Iota, {}, words({kBytesInWord}), {{"start", int64_t{0}}});
  return {stretched(packed, shape, whole),
          stretched(builder.binary(Opcode::Mul, bytes, builder.integer(bytes->type, 8)), places, whole)};
}

bool moves_elements(const Value& value) {
  return value.is(Opcode::Reshape) || value.is(Opcode::Broadcast) || value.is(Opcode::Transpose);
}

/// `depths` leads from a position along the dot's depth to the number of an element.
bool take_from_words(Op& unpack, BitMap depths) {
  if (!unpack.operands[0]->is(Opcode::ExtU)) return false;
  std::vector<const Op*> moves;
  const Value* bytes = unpack.operands[0]->op->operands[0];
  for (; moves_elements(*bytes) && bytes->op->operands[0]->type.is_tensor(); bytes = bytes->op->operands[0]) {
    moves.insert(moves.begin(), bytes->op);
    depths = depths.then(source_map(*bytes->op));
  }
  if (!bytes->is(Opcode::FromShared) || bytes->type.scalar != Scalar::I8) return false;
  const Type& tile = bytes->op->operands[0]->type;
  const BitMap places = depths.then(coordinate_map(tile.shape, tile.inner_axis));
  if (places.reach() % kChunkBytes != kChunkBytes - 1 || places(kDepthOfQuad - 1) >= kBytesInWord)
    return false;

  auto [words, shifts] = as_words(*bytes->op);
  Builder builder = Builder::before(unpack);
  for (const Op* move : moves)
    for (Value** value : {&words, &shifts})
      *value = builder.value(move->opcode, {*value}, move->result()->type.with_scalar(Scalar::I32),
                             move->attributes);
  unpack.operands[0] = words;
  unpack.operands[1] = builder.binary(Opcode::Add, shifts, unpack.operands[1]);
  return true;
}

}  // namespace

void read_words(Kernel& kernel) {
  bool changed = false;
  for (const UnpackedOperand& operand : find_unpacked_operands(kernel)) {
    const Op& dot = *operand.dot;
    const BitMap along =
        coordinate_map(dot.operands[operand.side]->type.shape, depth_axis(dot, operand.side));
    BitMap depths = identity_map(along.bits());
    std::erase_if(depths.images, [&](uint32_t bit) { return along(bit) == 0; });
    changed |= take_from_words(*operand.unpack, depths.then(operand.elements));
  }
  if (changed) remove_dead_code(kernel);
}

}  // namespace tilewright
