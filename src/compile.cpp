#include "compile.h"

#include <algorithm>

#include "cuda/emit.h"
#include "cuda/prelude.h"
#include "ir/text.h"
#include "ir/verify.h"
#include "passes/assume_unsigned.h"
#include "passes/remove_dead_code.h"
#include "passes/scalarize_inductions.h"
#include "passes/simplify.h"
#include "schedule/assign_layouts.h"
#include "schedule/defer_store.h"
#include "schedule/find_streams.h"
#include "schedule/make_persistent.h"
#include "schedule/order_memory.h"
#include "schedule/pipeline_dots.h"
#include "schedule/split_roles.h"
#include "schedule/stage_operands.h"
#include "schedule/tensor_cores.h"

namespace tilewright {
namespace {

/// A kernel on its way down, and what the passes so far have found and decided.
struct Compilation {
  Compilation(Kernel kernel, const NativeOptions& options)
      : kernel(std::move(kernel)), decisions{options, Assumptions(options.denied)} {}

  Kernel kernel;
  Decisions decisions;
  std::vector<Op*> streams;
  DeclinedAccesses not_raised;
  Plan plan;
  Layouts layouts;
  SharedMemory memory;
};

struct Pass {
  const char* name;
  void (*run)(Compilation&);
};

// Only what TMA would move is worth a view and its guards.
void raise_tiles(Compilation& c) {
  if (c.streams.empty() || c.decisions.options.tma == false) return;
  const auto wanted = [&](const Op& op) {
    return std::ranges::count(c.streams, &op) > 0 || stores_accumulators(op);
  };
  c.not_raised = raise_views(c.kernel, wanted, c.decisions.assumptions);
  remove_dead_code(c.kernel);
}

constexpr std::array kPrepare{
    Pass{"simplify", [](Compilation& c) { simplify(c.kernel); }},
    Pass{"scalarize-inductions", [](Compilation& c) { scalarize_inductions(c.kernel), simplify(c.kernel); }},
};

constexpr std::array kNative{
    Pass{"find-streams", [](Compilation& c) { c.streams = find_streams(c.kernel, c.decisions); }},
    Pass{"raise-views", raise_tiles},
    // After raising, which leaves only the remainders that threads will really compute.
    Pass{"assume-unsigned", [](Compilation& c) { assume_unsigned(c.kernel, c.decisions.assumptions); }},
    // Every choice is made here. The passes below carry it out.
    Pass{"plan",
         [](Compilation& c) { c.plan = choose_plan(c.kernel, c.streams, c.not_raised, c.decisions); }},
    Pass{"split-roles", [](Compilation& c) { split_roles(c.kernel, c.plan); }},
    Pass{"stage-operands", [](Compilation& c) { stage_operands(c.kernel, c.plan); }},
    Pass{"pipeline-dots", [](Compilation& c) { pipeline_dots(c.kernel); }},
    // Before the loop over programs exists, because different programs need no order.
    Pass{"order-memory", [](Compilation& c) { order_memory(c.kernel, c.decisions.assumptions); }},
    Pass{"make-persistent", [](Compilation& c) { make_persistent(c.kernel, c.plan); }},
    Pass{"defer-store", [](Compilation& c) { defer_store(c.kernel, c.plan); }},
    Pass{"clean-up", [](Compilation& c) { simplify(c.kernel); }},
    Pass{"assign-layouts",
         [](Compilation& c) { c.layouts = assign_layouts(c.kernel, c.plan.compute_warps); }},
    // Last, because the rings get the memory that conversions and reductions leave.
    Pass{"allocate-shared",
         [](Compilation& c) { c.memory = allocate_shared(c.kernel, c.layouts, c.plan.compute_warps); }},
};

/// Runs one step, and turns anything but the user's error into a report of our own bug.
void guarded(const char* name, const Kernel& kernel, const std::function<void()>& step) {
  try {
    step();
    if (const auto fault = verify(kernel)) throw InternalError(fault->message);
  } catch (const std::logic_error& bug) {
    throw InternalError(cat("internal error in pass '", name, "': ", bug.what(), "\n", print(kernel)));
  }
}

void run(const Pass& pass, Compilation& compilation) {
  guarded(pass.name, compilation.kernel, [&] { pass.run(compilation); });
}

std::string describe_memory(const Compilation& c) {
  std::string text;
  for (const auto& op : c.kernel.body->ops) {
    if (op->opcode != Opcode::MakeChannel) continue;
    std::string tiles;
    for (const Type& tile : op->result()->type.members)
      tiles += (tiles.empty() ? "" : " + ") + Type::of(tile.scalar, tile.shape).str();
    text += cat("ring: ", op->integer("depth"), " slots of ", tiles, "\n");
  }
  return cat(text, "shared memory: ", c.memory.bytes, " bytes\n");
}

}  // namespace

Kernel prepare(Kernel kernel) {
  const NativeOptions unused;
  Compilation c(std::move(kernel), unused);
  for (const Pass& pass : kPrepare) run(pass, c);
  return std::move(c.kernel);
}

NativeProgram compile_native(Kernel kernel, const NativeOptions& options) {
  if (options.sm != 90)
    throw Unsupported(cat("the native backend compiles for sm_90 only, not sm_", options.sm));
  Compilation c(std::move(kernel), options);
  for (const Pass& pass : kNative) run(pass, c);

  NativeProgram program;
  guarded("emit", c.kernel, [&] {
    program.cuda = emit_cuda(c.kernel, c.plan, c.layouts, c.memory, c.decisions, program.launch);
    program.cuda.insert(0, device_prelude_for(program.cuda));
  });
  c.decisions.assumptions.finish(program.launch);
  program.ir = print(c.kernel);
  program.schedule = c.plan.str() + describe_memory(c);
  program.remarks = std::move(c.decisions.remarks);
  std::ranges::stable_sort(program.remarks, {}, [](const Remark& remark) { return remark.location.line; });
  program.entry_registers = c.plan.entry_registers;
  return program;
}

std::vector<std::string> pass_names() {
  std::vector<std::string> names;
  for (const Pass& pass : kPrepare) names.emplace_back(pass.name);
  for (const Pass& pass : kNative) names.emplace_back(pass.name);
  return names;
}

Kernel run_pass(Kernel kernel, std::string_view name, const NativeOptions& options) {
  const auto named = [&](const Pass& pass) { return pass.name == name; };
  const bool prepares = std::ranges::any_of(kPrepare, named);
  if (!prepares && std::ranges::none_of(kNative, named))
    throw UserError(cat("there is no pass named '", name, "'"));
  Compilation c(prepares ? std::move(kernel) : prepare(std::move(kernel)), options);
  if (prepares) run(*std::ranges::find_if(kPrepare, named), c);
  for (size_t i = 0; !prepares && (i == 0 || !named(kNative[i - 1])); ++i) run(kNative[i], c);
  return std::move(c.kernel);
}

}  // namespace tilewright
