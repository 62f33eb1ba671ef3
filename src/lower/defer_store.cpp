#include "lower/defer_store.h"

#include <utility>

#include "ir/builder.h"
#include "lower/split_roles.h"
#include "schedule/tensor_cores.h"
#include "schedule/tile_stores.h"

namespace tilewright {

void defer_store(Kernel& kernel, const Schedule& schedule) {
  if (!schedule.defers_store) return;
  Block& role = compute_block(kernel);
  Op& store = *store_after_dots(role);
  if (store.opcode == Opcode::Store) std::swap(store.operands[1], store.operands[2]);
  Op& loop = *dot_loop_before(store);
  const auto at = [&](Builder builder) {
    builder.location = store.location;
    return builder;
  };

  const Type& tile = store.operands.back()->type;
  Value* queue = at(Builder::before(*role.ops.front()))
                     .value(Opcode::MakeQueue, {}, Type::queue(tile.scalar, tile.shape));
  queue->name = "queue";
  const Attributes all{{"all", int64_t{1}}};
  at(Builder::before(loop.region().terminator())).create(Opcode::DrainStore, {queue});
  at(Builder::after(loop)).create(Opcode::DrainStore, {queue}, {}, all);
  at(Builder::before(role.terminator())).create(Opcode::DrainStore, {queue}, {}, all);
  store.opcode = Opcode::DeferStore;
  store.operands.insert(store.operands.begin(), queue);
}

}  // namespace tilewright
