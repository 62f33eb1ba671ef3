#include "compile_tile.h"

#include <algorithm>

#include "grid/retile.h"
#include "guarded.h"
#include "ir/text.h"
#include "passes/assume_aligned.h"
#include "passes/assume_unsigned.h"
#include "passes/assume_zero_fill.h"
#include "passes/simplify.h"
#include "tileir/bytecode.h"
#include "tileir/expand.h"
#include "tileir/fit_views.h"
#include "tileir/lower.h"
#include "tileir/reorder.h"
#include "tileir/tune.h"
#include "views/raise_views.h"

namespace tilewright {
namespace {

constexpr int64_t kMostPrograms = (1 << 24) - 1;

/// The assembler moves views by TMA, which pays for matrices. For less, a view is not worth its guards.
bool moves_a_matrix(const Op& access) {
  constexpr int64_t kSmallest = 256;
  const Type& tile = access.operands[0]->type;
  return tile.elements() >= kSmallest && std::ranges::count(tile.shape, 1) + 2 <= tile.rank();
}

void raise_matrices(Kernel& kernel, Assumptions& assumptions, std::vector<Remark>& remarks) {
  const DeclinedAccesses declined = raise_views(kernel, moves_a_matrix, assumptions);
  walk(*kernel.body, [&](const Op& op) {
    if (const auto why = declined.find(&op); why != declined.end())
      remarks.push_back(
          {op.location, std::string(op.name()), "through pointers, because " + why->second.reason, true});
  });
  simplify(kernel);
}

/// tileiras 13.3 never finishes a kernel that has several blocks to a program and an access in a `while`.
void drop_cluster_hint(const Kernel& kernel, tileir::Function& function, std::vector<Remark>& remarks) {
  walk(*kernel.body, [&](const Op& op) {
    for (const Op* outer = op.enclosing(); outer != nullptr && op.has(kReads | kWrites);
         outer = outer->enclosing())
      if (outer->opcode == Opcode::While && function.hints.erase("num_cta_in_cga") > 0)
        remarks.push_back(
            {op.location, "grid", "num_ctas is ignored, because a while loop accesses memory", true});
  });
}

TileProgram compile_tiles(Kernel kernel, TileOptions options) {
  TileProgram program;
  Assumptions assumptions(options.denied);
  const auto run = [&](const char* name, const std::function<void()>& step) { guarded(name, kernel, step); };

  run("assume-zero-fill", [&] { assume_zero_fill(kernel, assumptions); });
  run("chunk-rows", [&] { tileir::chunk_wide_rows(kernel, options, assumptions, program.remarks); });
  if (options.raise_views) run("raise-views", [&] { raise_matrices(kernel, assumptions, program.remarks); });
  run("fit-views", [&] { tileir::fit_views(kernel, options, assumptions, program.remarks); });
  // After the views' guards, because the host cannot follow unsigned division.
  run("assume-vectors", [&] { assume_unsigned(kernel, assumptions), assume_aligned(kernel, assumptions); });
  if (options.occupancy == 0) options.occupancy = tileir::choose_occupancy(kernel, options);
  run("expand", [&] { tileir::expand(kernel, options), simplify(kernel); });
  run("lower", [&] {
    tileir::Function function = tileir::lower(kernel, tileir::plan_tokens(kernel, assumptions), options);
    drop_cluster_hint(kernel, function, program.remarks);
    // Stores find a cubin by these bytes, so their order must not depend on the compiler that built us.
    tileir::reorder(function, std::nullopt);
    if (!options.line_info) function.location = {};
    program.bytecode = tileir::encode(function, options.minor_version, options.sm);
  });

  program.launch.entry = kernel.name;
  program.launch.threads = 1;
  program.launch.most_programs = kMostPrograms;
  for (const auto& parameter : kernel.body->arguments)
    program.launch.parameters.emplace_back(parameter->type.pointer ? "ptr" : name_of(parameter->type.scalar));
  assumptions.finish(program.launch);
  program.ir = print(kernel);
  std::ranges::stable_sort(program.remarks, {}, [](const Remark& remark) { return remark.location.line; });
  return program;
}

}  // namespace

TileProgram compile_tile(const Kernel& kernel, const TileOptions& options) {
  NativeOptions retiling{.sm = options.sm, .num_warps = options.num_warps, .denied = options.denied};
  // Whoever gives hints has chosen the tiles. The assembler pipelines loops and orients dots by itself.
  const auto unless = [](bool is_left, std::optional<bool> asked) {
    return is_left ? asked.value_or(false) : asked;
  };
  const bool has_hints = options.occupancy != 0 || options.num_ctas != 1;
  const bool has_dots = std::ranges::count(all_ops(*kernel.body), Opcode::Dot, &Op::opcode) > 0;
  retiling.merge = unless(has_hints, options.merge);
  retiling.split = unless(has_hints || !has_dots, options.split);
  retiling.jam = unless(has_hints || !has_dots, options.jam);
  retiling.transpose = unless(true, options.transpose);
  return Retiling(kernel, retiling,
                  {.most_programs = kMostPrograms, .fixes_sums = false, .shares_dots = false})
      .compile([&](const Kernel& tiled, const NativeOptions& asked) {
        TileOptions own = options;
        own.num_warps = asked.num_warps;
        return compile_tiles(clone(tiled), own);
      });
}

}  // namespace tilewright
