#include "passes/grid_dependencies.h"

#include <algorithm>

#include "analysis/uses.h"
#include "ir/builder.h"

namespace tilewright {

void find_grid_dependencies(Kernel& kernel) {
  const Uses uses(*kernel.body);
  for (Op* op : all_ops(*kernel.body)) {
    if (op->opcode != Opcode::VolatileAsm || op->results.size() != 1 || !uses.of(op->result()).empty())
      continue;
    const std::string& code = op->text("code");
    const bool waits = code == "griddepcontrol.wait; // dummy $0";
    if (!waits && code != "griddepcontrol.launch_dependents; // dummy $0") continue;
    Builder::before(*op).create(waits ? Opcode::GridWait : Opcode::GridSignal, {});
    op->erase();
  }
}

void hoist_grid_waits(Kernel& kernel, bool roles) {
  std::vector<Op*> waits = all_ops(*kernel.body);
  std::erase_if(waits, [](const Op* op) { return op->opcode != Opcode::GridWait; });
  if (std::ranges::none_of(waits, [&](const Op* wait) { return roles || in_loop(*wait); })) return;
  Builder start = Builder::before(*kernel.body->ops.front());
  start.location = waits[0]->location;
  start.create(Opcode::GridWait, {});
  for (Op* wait : waits) wait->erase();
}

}  // namespace tilewright
