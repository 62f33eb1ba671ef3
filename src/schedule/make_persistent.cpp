#include "schedule/make_persistent.h"

#include "ir/builder.h"

namespace tilewright {
namespace {

void loop_over_programs(Block& role, const Location& location) {
  OpList program;
  program.splice(program.end(), role.ops);
  const Type index = Type::of(Scalar::I32);
  Builder builder(role, location);
  Values grid;
  for (int64_t axis = 0; axis < 3; ++axis)
    grid.push_back(builder.value(Opcode::NumPrograms, {}, index, {{"axis", axis}}));
  Value* count = builder.binary(Opcode::Mul, builder.binary(Opcode::Mul, grid[0], grid[1]), grid[2]);
  Value* first = builder.value(Opcode::BlockId, {}, index);
  Block& body =
      builder.create(Opcode::For, {first, count, builder.value(Opcode::NumBlocks, {}, index)}).add_region();
  builder.create(Opcode::Yield, {});
  Value* program_index = body.add_argument(index, "program");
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
    if (op->opcode == Opcode::Role) loop_over_programs(op->region(), kernel.location);
}

}  // namespace tilewright
