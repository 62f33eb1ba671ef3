// The kernel's frame (signature, set-up, roles), and the choice of emitter for each op.
#include "cuda/emit.h"

#include <algorithm>

#include "analysis/effects.h"
#include "cuda/emit_tensor_dots.h"
#include "cuda/emit_tensor_maps.h"
#include "lower/make_persistent.h"
#include "lower/split_roles.h"
#include "schedule/tensor_cores.h"
#include "schedule/tile_stores.h"

namespace tilewright {
namespace {

void emit_grid_query(Emitter& e, const Op& op) {
  const bool of_programs = op.opcode == Opcode::ProgramId || op.opcode == Opcode::NumPrograms;
  const int64_t axis = of_programs ? op.integer("axis") : 0;
  if (op.opcode == Opcode::NumPrograms && e.persistent)
    return e.bind_uniform(*op.result(), cat("programs_", "xyz"[axis]));
  const bool index = op.opcode == Opcode::ProgramId || op.opcode == Opcode::BlockId;
  e.define(*op.result(),
           [&](const std::string&) { return cat(index ? "block_index(" : "block_count(", axis, ")"); });
}

void emit_next_program(Emitter& e, const Op& op) {
  if (op.flag("draws")) e.out.line(e.once(), "programs.draw(counter, ", e.name(*op.operands[0]), ");");
  e.define(*op.result(), [&](const std::string&) {
    return e.role->flag("one_thread") ? "programs.take_alone()" : "programs.take(thread % 32)";
  });
}

void emit_op(Emitter& e, const Op& op) {
  switch (op.opcode) {
    case Opcode::Constant: return emit_constant(e, op);
    case Opcode::ProgramId:
    case Opcode::NumPrograms:
    case Opcode::BlockId: return emit_grid_query(e, op);
    case Opcode::NextProgram: return emit_next_program(e, op);
    case Opcode::Iota:
    case Opcode::Splat:
    case Opcode::Broadcast:
    case Opcode::Reshape:
    case Opcode::Transpose:
    case Opcode::Join:
    case Opcode::Split: return emit_shape_op(e, op);
    case Opcode::ConvertLayout: return emit_conversion(e, op);
    case Opcode::Gather: return emit_gather(e, op);
    case Opcode::Histogram: return emit_histogram(e, op);
    case Opcode::Reduce: return emit_reduce(e, op);
    case Opcode::Scan: return emit_scan(e, op);
    case Opcode::Load:
    case Opcode::Store:
    case Opcode::AtomicLoad:
    case Opcode::AtomicStore:
    case Opcode::AtomicRmw:
    case Opcode::AtomicCas: return emit_access(e, op);
    case Opcode::GridWait: return e.out.line("wait_for_previous_grid();");
    case Opcode::GridSignal: return e.out.line("launch_next_grid();");
    case Opcode::Barrier: return emit_barrier(e, op);
    case Opcode::Prefetch:
      return e.out.line("prefetch_lines<", op.integer("bytes"), ", ", e.warps * kWarpSize, ">(",
                        e.name(*op.operands[0]), ", thread);");
    case Opcode::PrefetchTile: return emit_prefetch_tile(e, op);
    case Opcode::Assert: return emit_assert(e, op);
    case Opcode::Print: return emit_print(e, op);
    case Opcode::InlineAsm:
    case Opcode::VolatileAsm: return emit_asm(e, op);
    case Opcode::For:
    case Opcode::While:
    case Opcode::If: return emit_control_flow(e, op);
    case Opcode::Dot: return emit_dot(e, op);
    case Opcode::Issue: return emit_issue(e, op);
    case Opcode::FromAccumulator: return emit_from_accumulator(e, op);
    case Opcode::DotWait: return emit_dot_wait(e, op);
    case Opcode::ToShared: return emit_to_shared(e, op);
    case Opcode::FromShared: return emit_from_shared(e, op);
    case Opcode::Write: return (writes_tensor_memory(op) ? emit_tensor_write : emit_write)(e, op);
    case Opcode::MakeView: return emit_built_view(e, op);
    case Opcode::WriteAt:
    case Opcode::CopyView:
    case Opcode::Copy: return emit_copy(e, op);
    case Opcode::Lead:
    case Opcode::Acquire:
    case Opcode::Put:
    case Opcode::Get:
    case Opcode::Release: return (e.role == nullptr ? emit_local_ring_op : emit_channel_op)(e, op);
    case Opcode::TakeTurn:
    case Opcode::PassTurn: return emit_turn(e, op);
    case Opcode::StoreView:
    case Opcode::MakeQueue:
    case Opcode::DeferStore:
    case Opcode::DrainStore: return emit_tile_store(e, op);
    case Opcode::MakeChannel: return emit_local_ring_op(e, op);
    default:
      if (!op.has(kElementwise))
        throw Unsupported(op.location, cat("the native backend cannot compile '", op.name(), "' here"));
      emit_elementwise(e, op);
  }
}

std::vector<std::string> declare_parameters(Emitter& e, const Kernel& kernel, Assumptions& host,
                                            LaunchPlan& launch) {
  std::vector<std::string> parameters;
  for (const auto& parameter : kernel.body->arguments) {
    e.bind_uniform(*parameter, e.fresh_name(*parameter));
    parameters.push_back(cat(c_type(parameter->type), " ", e.name(*parameter)));
    launch.parameters.emplace_back(parameter->type.pointer ? "ptr" : name_of(parameter->type.scalar));
  }
  for (const std::string& map : name_tensor_maps(e, kernel, host, launch))
    parameters.push_back("TW_GRID_CONSTANT TensorMap " + map);
  if (e.persistent)
    parameters.insert(parameters.end(),
                      {"u32 programs_x", "u32 programs_y", "u32 programs_z", "u32 counter"});
  return parameters;
}

/// All warps of a group must run the same instruction.
void trade_registers(Emitter& e, const Op& role, const Schedule& schedule) {
  if (role.attributes.contains("registers") && role.integer("registers") != schedule.entry_registers)
    e.out.line(role.integer("registers") < schedule.entry_registers ? "shrink" : "grow", "_registers<",
               role.integer("registers"), ">();");
}

/// Names the areas of shared memory that the code of `e.role` uses.
void declare_areas(Emitter& e, const Block& code) {
  if (const auto area = e.memory.scratch.find(e.role); area != e.memory.scratch.end())
    e.out.line("const u32 scratch = shared + ", area->second, ";");
  const auto stores = [](const Op* op) { return is_bulk_store(*op); };
  if (e.memory.store_slots > 0 && std::ranges::any_of(all_ops(code), stores))
    e.out.line("const u32 staging = shared + ", e.memory.store_staging, ";");
}

void emit_role(Emitter& e, const Op& role) {
  e.role = &role;
  e.warps = static_cast<int>(role.integer("warps"));
  const int64_t first = role.integer("first_warp");
  e.out.line("// The ", role.text("job"), ".");
  e.out.line("const u32 warp = block_warp - ", first, ", thread = thread_index() - ", first * kWarpSize, ";");
  if (role.flag("one_thread")) e.out.open("if (warp == 0 && elect_one())");
  declare_areas(e, role.region());
  enter_role(e, role);
  open_tensor_memory(e, role.region());
  lease_tensor_maps(e, role);
  emit_block(e, role.region());
  return_tensor_maps(e, role);
  close_tensor_memory(e, role.region());
  leave_role(e, role);
  if (e.persistent && first == 0) e.out.line(e.once(), "programs.close();");
  if (role.flag("one_thread")) e.out.close();
}

void emit_roles(Emitter& e, const Kernel& kernel, const Schedule& schedule) {
  std::vector<const Op*> channels;
  std::vector<const Op*> roles;
  for (const auto& op : kernel.body->ops) {
    if (op->opcode == Opcode::MakeChannel) channels.push_back(op.get());
    if (op->opcode == Opcode::Role) roles.push_back(op.get());
  }
  e.out.line("const u32 block_warp = warp_index();");
  if (e.shares_dots) e.out.line("const bool leads = block_index(0) % 2 == 0;");
  for (const Op* channel : channels) declare_channel(e, *channel);
  if (schedule.grid.persistent)
    e.out.line("ProgramQueue<", kProgramSlots, ", ", schedule.grid.is_paired() ? 2 : 1,
               schedule.grid.takes_over ? ", true" : "", "> programs{shared + ", e.memory.program_queue,
               "};");
  e.out.open("if (block_warp == 0 && elect_one())");
  prefetch_tensor_maps(e, kernel);
  for (const Op* channel : channels) initialize_channel(e, *channel);
  int64_t takers = 0;
  for (const Op* role : roles) takers += role->flag("one_thread") ? 1 : role->integer("warps");
  if (schedule.grid.persistent) e.out.line("programs.initialize(", takers, ");");
  e.out.line("fence_barrier_init();");
  e.out.close();
  allocate_tensor_memory(e, *kernel.body,
                         cat("block_warp == ", compute_block(kernel).parent->integer("first_warp")));
  e.sync();
  if (schedule.grid.is_paired()) e.out.line("sync_cluster();");

  // ptxas honours a trade of registers only if the roles are the branches of one `if`.
  for (size_t next = 0; next < roles.size();) {
    const Op& role = *roles[next++];
    const bool shares_group = role.integer("warps") < kWarpsInGroup;
    const int64_t end = role.integer("first_warp") + std::max<int64_t>(role.integer("warps"), kWarpsInGroup);
    const std::string test = end == schedule.warps() ? "" : cat("if (block_warp < ", end, ")");
    next == 1 ? e.out.open(test) : e.out.open_else(test);
    trade_registers(e, role, schedule);
    if (shares_group) {
      e.out.open("if (block_warp >= ", roles[next]->integer("first_warp"), ")");
      emit_role(e, *roles[next++]);
      e.out.open_else();
    }
    emit_role(e, role);
    if (shares_group) e.out.close();
  }
  e.out.close();
}

}  // namespace

void emit_block(Emitter& e, const Block& block) {
  for (const auto& op : block.ops) {
    if (op->has(kTerminator) || !e.live.contains(*op)) continue;
    e.out.set_location(op->location);
    emit_op(e, *op);
  }
}

std::string emit_cuda(const Kernel& kernel, const Schedule& schedule, const Layouts& layouts,
                      const SharedMemory& memory, Decisions& decisions, LaunchPlan& launch) {
  // The suffix keeps the name clear of C++'s own, and makes a launch with Triton's convention fail to find
  // it.
  launch.entry = identifier(kernel.name) + "_tw";
  launch.threads = schedule.warps() * kWarpSize;
  launch.shared_bytes = memory.bytes;
  launch.cluster = schedule.grid.is_paired() ? 2 : 1;
  launch.persistent = schedule.grid.persistent;
  launch.even_rounds = schedule.grid.even_rounds;
  launch.takes_over = schedule.grid.takes_over;
  launch.loads_pointers = Effects(kernel).has_unknown_pointers();

  Emitter e(kernel, layouts, memory, schedule.warps(), decisions.options.line_info);
  e.persistent = schedule.grid.persistent;
  e.shares_dots = schedule.grid.shares_dots;
  e.has_warpgroup_dots =
      std::ranges::any_of(all_ops(*kernel.body), [](const Op* op) { return is_warpgroup_dot(*op); });
  e.sm = decisions.options.sm;
  e.flushes = decisions.options.flush;
  e.register_limit = kRegistersInSm / (launch.threads * std::max(1, schedule.blocks_per_sm));
  if (decisions.options.max_registers > 0)
    e.register_limit = std::min(e.register_limit, decisions.options.max_registers);
  const std::vector<std::string> parameters = declare_parameters(e, kernel, decisions.assumptions, launch);
  e.out.set_location(kernel.location);
  const bool limited = decisions.options.max_registers > 0;
  e.out.open(limited ? "TW_KERNEL_WITHIN(" : "TW_KERNEL(", launch.threads, ", ",
             limited ? e.register_limit : schedule.blocks_per_sm, ") void ",
             schedule.grid.is_paired() ? "TW_CLUSTER(2) " : "", launch.entry, "(\n    ",
             join(parameters, ",\n    "), ")");
  if (memory.bytes > 0) e.out.line("const u32 shared = shared_base();");
  if (schedule.team.roles) {
    emit_roles(e, kernel, schedule);
  } else {
    // The remainder shows which bits are clear, which lets offsets fold into addresses.
    e.out.line("const u32 thread = u32(thread_index()) % ", launch.threads,
               ", warp = ", e.has_warpgroup_dots ? "warp_index()" : "thread / 32", ";");
    declare_areas(e, *kernel.body);
    allocate_tensor_memory(e, *kernel.body, "warp == 0");
    if (memory.tensor.allocated > 0) e.sync();
    open_tensor_memory(e, *kernel.body);
    emit_block(e, *kernel.body);
    close_tensor_memory(e, *kernel.body);
  }
  e.out.close();
  return cat("\nnamespace tw {\n\n", join(e.declarations, ""),
             e.names.shorten(unroll_single_trips(e.out.text())), "\n}  // namespace tw\n");
}

}  // namespace tilewright
