#include "compile.h"

#include <algorithm>

#include "analysis/reach.h"
#include "cuda/emit.h"
#include "cuda/prelude.h"
#include "grid/retile.h"
#include "guarded.h"
#include "ir/builder.h"
#include "ir/text.h"
#include "lower/channel_ops.h"
#include "price/traffic.h"
#include "search.h"

namespace tilewright {
namespace {

std::string describe_memory(const Compilation& c) {
  std::string text;
  for (const Op* op : all_ops(*c.kernel.body)) {
    if (op->opcode != Opcode::MakeChannel || holds_accumulators(*op->result())) continue;
    std::string tiles;
    for (const Type& tile : op->result()->type.members)
      tiles += (tiles.empty() ? "" : " + ") + Type::of(tile.scalar, tile.shape).str();
    text += cat("ring: ", op->integer("depth"), " slots of ", tiles, "\n");
  }
  if (c.memory.tensor.allocated > 0) text += describe(c.memory.tensor);
  return cat(text, "shared memory: ", c.memory.bytes, " bytes\n");
}

/// By the first variant's layouts, so that all variants agree.
void fit_sum_trees(Kernel& kernel, const NativeOptions& options) {
  NativeOptions first = options;
  first.frugal = false;
  first.denied.clear();
  follow_layouts(kernel, lower(kernel, first, {}).decisions.sums);
}

NativeProgram compile_tiles(const Kernel& kernel, const NativeOptions& options) {
  Compilation c = schedule(kernel, options);

  NativeProgram program;
  guarded("emit", c.kernel, [&] {
    program.cuda = emit_cuda(c.kernel, c.schedule, c.layouts, c.memory, c.decisions, program.launch);
    program.cuda.insert(0, device_prelude_for(program.cuda));
  });
  c.decisions.assumptions.finish(program.launch);
  program.ir = print(c.kernel);
  program.schedule = c.schedule.str() + describe_memory(c);
  program.remarks = std::move(c.decisions.remarks);
  std::ranges::stable_sort(program.remarks, {}, [](const Remark& remark) { return remark.location.line; });
  program.entry_registers = c.schedule.entry_registers;
  program.has_frugal_plan = c.decisions.spends_registers && !options.frugal;
  program.report = [kernel = std::make_shared<Kernel>(std::move(c.kernel)), layouts = std::move(c.layouts),
                    memory = std::move(c.memory), warps = c.schedule.team.warps,
                    sm = options.sm] { return make_report(*kernel, layouts, memory, warps, sm); };
  return program;
}

}  // namespace

Kernel prepare(Kernel kernel, bool fuse) { return run_preparing_passes(std::move(kernel), {.fuse = fuse}); }

NativeProgram compile_native(const Kernel& kernel, const NativeOptions& options) {
  if (options.sm < 80) throw Unsupported(cat("the native backend needs sm_80 or later, not sm_", options.sm));
  NativeProgram program =
      Retiling(kernel, options, {.fit_trees = fit_sum_trees, .copies_too_much = copies_too_much})
          .compile(compile_tiles);
  add_reaches(kernel, program.launch);
  return program;
}

NativeProgram retile_only(const Kernel& kernel, const NativeOptions& options) {
  return Retiling(kernel, options, {.copies_too_much = copies_too_much})
      .compile([](const Kernel& tiled, const NativeOptions& asked) {
        NativeProgram program{.ir = print(tiled),
                              .schedule = outline_of(tiled),
                              .launch = {.entry = tiled.name, .threads = 32 * asked.num_warps}};
        for (const auto& parameter : tiled.body->arguments)
          program.launch.parameters.emplace_back(parameter->type.pointer ? "ptr"
                                                                         : name_of(parameter->type.scalar));
        return program;
      });
}

PricedPlan price_first_plan(const Kernel& kernel, const NativeOptions& options) {
  struct Parts {
    Parts(const Kernel& original, NativeOptions asked)
        : source(clone(original)),
          options(std::move(asked)),
          traffic(source),
          c(lower(source, options, {})),
          work(count_work(c.kernel, c.layouts, c.team.warps)) {}
    Kernel source;
    NativeOptions options;
    Traffic traffic;
    Compilation c;
    KernelWork work;
  };
  const auto parts = std::make_shared<const Parts>(kernel, options);
  return {parts->c.schedule.str() + describe_memory(parts->c),
          [parts](const Rates& rates, double programs, double trips, std::optional<double> hbm_bytes) {
            const LaunchShape shape{programs / parts->options.target().speeds.sms, trips};
            return ProgramPrice({parts->c.kernel, parts->c.schedule, parts->c.memory, parts->work}, trips,
                                rates)
                .of_launch(shape.programs_per_sm,
                           hbm_bytes ? *hbm_bytes / programs : parts->traffic.hbm_bytes(shape));
          }};
}

std::vector<std::string> pass_names() {
  std::vector<std::string> names = preparing_passes();
  std::ranges::move(native_passes(), std::back_inserter(names));
  return names;
}

Kernel run_pass(Kernel kernel, std::string_view name, const NativeOptions& options) {
  const std::vector<std::string> names = pass_names();
  const auto index = static_cast<size_t>(std::ranges::find(names, name) - names.begin());
  if (index == names.size()) throw UserError(cat("there is no pass named '", name, "'"));
  const size_t preparing = preparing_passes().size();
  if (index < preparing) return run_preparing_passes(std::move(kernel), options, index, index + 1);
  return schedule(prepare(std::move(kernel), options.fuse), options, index - preparing + 1).kernel;
}

}  // namespace tilewright
