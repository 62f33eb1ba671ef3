#include "staging/annotate.h"

#include "schedule/cost_model.h"

namespace tilewright {

void assign_units(Kernel& kernel, const Team& team) {
  const OpTable ops(*kernel.body);
  for (const DotUnit& each : team.units) {
    set_unit(ops[each.dot], each.unit);
    if (each.whole_rows) ops[each.dot].attributes["whole_rows"] = int64_t{1};
  }
}

void count_trips(Kernel& kernel) {
  for (Op* op : all_ops(*kernel.body))
    if (const auto trips = trip_count(*op)) op->attributes["trips"] = static_cast<double>(*trips);
}

}  // namespace tilewright
