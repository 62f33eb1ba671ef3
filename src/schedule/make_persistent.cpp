#include "schedule/make_persistent.h"

#include "ir/builder.h"

namespace tilewright {
namespace {

/// Gives the block that runs one program, and that program's index.
std::pair<Block*, Value*> add_loop(Builder& builder, Value* count, bool balanced) {
  const Type index = Type::of(Scalar::I32);
  Value* block = builder.value(Opcode::BlockId, {}, index);
  Value* blocks = builder.value(Opcode::NumBlocks, {}, index);
  const Attributes site{{"site", int64_t{0}}};
  if (!balanced) {
    Block& body = builder.create(Opcode::For, {block, count, blocks}, {}, site).add_region();
    return {&body, body.add_argument(index, "program")};
  }
  // Where lengths rise or fall along the grid, a block's place in one round offsets that in the next.
  Value* last = builder.binary(Opcode::Sub, blocks, builder.i32(1));
  Block& round =
      builder.create(Opcode::For, {builder.i32(0), count, blocks, block}, {index}, site).add_region();
  Value* first = round.add_argument(index, "round");
  Value* place = round.add_argument(index, "place");
  Builder inside(round, builder.location);
  Value* program = inside.binary(Opcode::Add, first, place);
  Op& branch = inside.create(Opcode::If, {inside.compare("slt", program, count)}, {}, site);
  Block& body = branch.add_region();
  Builder(branch.add_region()).create(Opcode::Yield, {});
  inside.create(Opcode::Yield, {inside.binary(Opcode::Sub, last, place)});
  return {&body, program};
}

void loop_over_programs(Block& role, const Location& location, bool balanced) {
  OpList program;
  program.splice(program.end(), role.ops);
  Builder builder(role, location);
  Values grid;
  for (int64_t axis = 0; axis < 3; ++axis)
    grid.push_back(builder.value(Opcode::NumPrograms, {}, Type::of(Scalar::I32), {{"axis", axis}}));
  const auto loop = add_loop(
      builder, builder.binary(Opcode::Mul, builder.binary(Opcode::Mul, grid[0], grid[1]), grid[2]), balanced);
  Block& body = *loop.first;
  Value* program_index = loop.second;
  builder.create(Opcode::Yield, {});
  body.ops.splice(body.ops.end(), program);
  for (const auto& op : body.ops) op->parent = &body;

  ValueMap ids;
  walk(body, [&](Op& op) {
    if (op.opcode != Opcode::ProgramId) return;
    Builder at = Builder::before(op);
    // A pair's blocks are neighbours and the stride is even, so their programs are neighbours too.
    Value* id = op.flag("partner") ? at.binary(Opcode::Xor, program_index, at.i32(1)) : program_index;
    const int64_t axis = op.integer("axis");
    for (int64_t inner = 0; inner < axis; ++inner) id = at.binary(Opcode::DivU, id, grid[inner]);
    if (axis < 2) id = at.binary(Opcode::RemU, id, grid[axis]);
    id->name = op.result()->name;
    ids[op.result()] = id;
  });
  replace_uses(body, ids);
}

}  // namespace

void make_persistent(Kernel& kernel, const Plan& plan) {
  if (!plan.persistent) return;
  for (const auto& op : kernel.body->ops)
    if (op->opcode == Opcode::Role) loop_over_programs(op->region(), kernel.location, plan.balanced);
}

}  // namespace tilewright
