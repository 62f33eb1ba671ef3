// ptx_synchronization.cpp: PTX's barriers, fences and exchanges within a warp.

#include "sim/ptx_steps.h"

namespace tilewright::sim {
namespace {

void require_whole_warp(const Execution& e) {
  if (e.word(e.operands() - 1) != ~0U)
    throw Unsupported({e.site.file, e.site.line},
                      cat("the simulator runs '", e.instruction.name, "' only for whole warps"));
}

Step decode_shuffle(Name& name) {
  const std::string_view mode = name.take("up down bfly idx");
  name.ignore("b32");
  return [mode](const Execution& e) {
    require_whole_warp(e);
    const int own = e.thread.lane();
    const auto operand = static_cast<int>(e.word(2) % kLanes);
    const auto fixed_bits = static_cast<int>(e.word(3) >> 8 & (kLanes - 1));
    const int bound = (own & fixed_bits) | (static_cast<int>(e.word(3) % kLanes) & ~fixed_bits);
    int source = (own & fixed_bits) | (operand & ~fixed_bits);
    if (mode == "up") source = own - operand;
    if (mode == "down") source = own + operand;
    if (mode == "bfly") source = own ^ operand;
    const bool exists = mode == "up" ? source >= bound : source <= bound;
    e.at(0) = e.machine.shuffle(e.site, e.word(1), exists ? source : own);
    if (e.count(0) > 1) e.at(0, 1) = exists ? 1 : 0;
  };
}

uint32_t reduce_warp(const Execution& e, const ptx::Instruction& combination, uint32_t word) {
  require_whole_warp(e);
  for (int lanes = 1; lanes < kLanes; lanes *= 2)
    word = ptx::updated(combination, word, e.machine.shuffle(e.site, word, e.thread.lane() ^ lanes), 0);
  return word;
}

Step decode_reduction(Name& name) {
  ptx::Instruction combination;
  combination.operation = name.take("add min max and or xor");
  combination.modifiers = name.has("NaN") ? uint32_t{ptx::kKeepNaN} : 0;
  combination.type = name.take_type().value_or(ptx::Type{});
  return [combination](const Execution& e) { e.at(0) = reduce_warp(e, combination, e.word(1)); };
}

Step decode_vote(Name& name) {
  const std::string_view mode = name.take("all any ballot");
  name.ignore("pred b32");
  ptx::Instruction combination;
  combination.operation = "or";
  return [mode, combination](const Execution& e) {
    const uint32_t votes = reduce_warp(e, combination, e.holds(1) ? 1U << e.thread.lane() : 0);
    e.at(0) = mode == "ballot" ? votes : static_cast<uint32_t>(mode == "all" ? votes == ~0U : votes != 0);
  };
}

Step decode_match(Name& name) {
  return [is_long = name.take("b32 b64") == "b64"](const Execution& e) {
    require_whole_warp(e);
    const uint64_t key = is_long ? e.at(1) : e.word(1);
    uint32_t peers = 0;
    for (int lane = 0; lane < kLanes; ++lane) {
      const uint64_t high = e.machine.shuffle(e.site, key >> 32, lane);
      if ((high << 32 | e.machine.shuffle(e.site, key, lane)) == key) peers |= 1U << lane;
    }
    e.at(0) = peers;
  };
}

Step decode_barrier(Name& name) {
  name.ignore("cta aligned");
  if (name.begins("warp.sync"))
    return [](const Execution& e) {
      require_whole_warp(e);
      e.machine.sync_warp(e.site);
    };
  // The threads meet at the wait, which is no earlier than they must.
  if (name.begins("cluster.arrive")) {
    name.ignore("release");
    return [releases = !name.has("relaxed")](const Execution& e) {
      if (releases) e.machine.release_to_cluster();
    };
  }
  if (name.begins("cluster.wait")) {
    name.ignore("acquire");
    return [](const Execution& e) { e.machine.sync_cluster(e.site); };
  }
  if (name.begins("arrive"))
    return [](const Execution& e) { e.machine.arrive_threads(e.site, e.word(0), e.word(1)); };
  if (!name.begins("sync")) return {};
  return [](const Execution& e) {
    e.machine.sync_threads(e.site, e.word(0), e.operands() > 1 ? e.word(1) : e.thread.block->threads.size());
  };
}

Step decode_mbarrier(Name& name) {
  name.ignore("shared shared::cta shared::cluster b64 cta cluster release acquire");
  if (name.begins("init"))
    return [](const Execution& e) { e.machine.barrier_init(e.site, e.short_address(0), e.word(1)); };
  if (name.begins("inval"))
    return [](const Execution& e) { e.machine.barrier_invalidate(e.site, e.short_address(0)); };
  // It may wait for as long as it likes, so here it always succeeds.
  if (name.begins("try_wait.parity"))
    return [](const Execution& e) {
      e.machine.barrier_wait(e.site, e.short_address(1), e.word(2));
      e.at(0) = 1;
    };
  if (!name.begins("arrive")) return {};
  return [expects = name.has("expect_tx")](const Execution& e) {
    const uint32_t arrivals = !expects && e.operands() > 2 ? e.word(2) : 1;
    for (uint32_t i = 0; i < arrivals; ++i)
      e.machine.barrier_arrive_anywhere(e.site, e.short_address(1), expects ? e.word(2) : 0);
  };
}

Step decode_fence(Name& name) {
  if (name.begins("mbarrier_init.release.cluster"))
    return [](const Execution& e) { e.machine.fence_barrier_init(); };
  if (name.begins("proxy.async") && !name.has("global")) {
    name.ignore("shared::cta shared::cluster");
    return [](const Execution& e) { e.machine.fence_for_async(); };
  }
  if (name.begins("proxy.tensormap::generic.release.gpu"))
    return [](const Execution& e) { e.machine.release_tensor_maps(); };
  if (name.begins("proxy.tensormap::generic.acquire.gpu"))
    return [](const Execution& e) {
      e.machine.acquire_tensor_map(e.site, e.machine.tensor_map_at(e.address(0)));
    };
  name.ignore("sc acq_rel acquire release cta cluster gpu sys");
  return [](const Execution& /*e*/) {};  // Global memory is sequentially consistent here.
}

// A register of 128 bits only ever holds an answer, whose halves each fit 32.
Step decode_launch_control(Name& name) {
  if (name.begins("try_cancel.async.shared::cta.mbarrier::complete_tx::bytes.b128"))
    return [](const Execution& e) { e.machine.try_cancel(e.site, e.short_address(0), e.short_address(1)); };
  if (name.begins("query_cancel.is_canceled.pred.b128"))
    return [](const Execution& e) { e.at(0) = e.at(1) >> 32; };
  if (!name.begins("query_cancel.get_first_ctaid::x.b32.b128")) return {};
  return [](const Execution& e) {
    e.require(e.at(1) >> 32 != 0, "reads the block of a refusal");
    e.at(0) = e.word(1);
  };
}

}  // namespace

Step decode_synchronization(Name& name) {
  if (name.begins("clusterlaunchcontrol")) return decode_launch_control(name);
  if (name.begins("mov.b128"))
    return [](const Execution& e) {
      e.require(e.count(1) == 2 && (e.at(1, 0) | e.at(1, 1)) >> 32 == 0,
                "moves something other than an answer of try_cancel");
      e.at(0) = e.at(1, 0) | e.at(1, 1) << 32;
    };
  if (name.begins("bar") || name.begins("barrier")) return decode_barrier(name);
  if (name.begins("mbarrier")) return decode_mbarrier(name);
  if (name.begins("fence")) return decode_fence(name);
  if (name.begins("shfl.sync")) return decode_shuffle(name);
  if (name.begins("redux.sync")) return decode_reduction(name);
  if (name.begins("vote.sync")) return decode_vote(name);
  if (name.begins("match.any.sync")) return decode_match(name);
  if (name.begins("elect.sync"))
    return [](const Execution& e) {
      require_whole_warp(e);
      e.at(0, 1) = e.machine.elect_one(e.site) ? 1 : 0;
      e.at(0) = 0;
    };
  if (name.begins("setmaxnreg.inc.sync.aligned.u32"))
    return [](const Execution& e) { e.machine.grow_registers(e.site, static_cast<int>(e.word(0))); };
  if (name.begins("setmaxnreg.dec.sync.aligned.u32"))
    return [](const Execution& e) { e.machine.shrink_registers(e.site, static_cast<int>(e.word(0))); };
  return {};
}

}  // namespace tilewright::sim
