#include "lower/make_persistent.h"

#include "ir/builder.h"

namespace tilewright {
namespace {

/// Gives the loop's body, whose argument is the program's index.
Block& add_loop(Builder& builder, Value* count) {
  const Type index = Type::of(Scalar::I32);
  Op& loop = builder.create(Opcode::While, {builder.value(Opcode::BlockId, {}, index)}, {index},
                            {{"site", int64_t{0}}});
  Block& test = loop.add_region();
  Value* program = test.add_argument(index, "next");
  Builder in_test(test, builder.location);
  in_test.create(Opcode::Condition, {in_test.compare("ult", program, count), program});
  Block& body = loop.add_region();
  body.add_argument(index, "program");
  return body;
}

void loop_over_programs(Block& role, const Location& location, bool draws) {
  OpList program;
  program.splice(program.end(), role.ops);
  Builder builder(role, location);
  Values grid;
  for (int64_t axis = 0; axis < 3; ++axis)
    grid.push_back(builder.value(Opcode::NumPrograms, {}, Type::of(Scalar::I32), {{"axis", axis}}));
  Value* count = builder.binary(Opcode::Mul, builder.binary(Opcode::Mul, grid[0], grid[1]), grid[2]);
  Block& body = add_loop(builder, count);
  Value* program_index = body.argument(0);
  builder.create(Opcode::Yield, {});
  body.ops.splice(body.ops.end(), program);
  for (const auto& op : body.ops) op->parent = &body;

  Builder end = Builder::before(body.terminator());
  end.location = location;
  Value* next = end.value(Opcode::NextProgram, {count}, count->type);
  if (draws) next->op->attributes["draws"] = int64_t{1};
  body.terminator().operands = {next};

  ValueMap ids;
  walk(body, [&](Op& op) {
    if (op.opcode != Opcode::ProgramId) return;
    Builder at = Builder::before(op);
    // A pair's blocks are neighbours, and draw their programs in pairs.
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

void make_persistent(Kernel& kernel, const Schedule& schedule) {
  if (!schedule.grid.persistent) return;
  for (const auto& op : kernel.body->ops)
    if (op->opcode == Opcode::Role)
      loop_over_programs(op->region(), kernel.location, op->integer("first_warp") == 0);
}

}  // namespace tilewright
