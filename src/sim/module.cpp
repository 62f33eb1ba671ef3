// module.cpp: loads a kernel's library, and turns a launch into a job for the machine, as the driver would.

#include <dlfcn.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>

#include "sim/machine.h"
#include "sim/ptx_kernel.h"
#include "sim/scratch_folder.h"
#include "sim/simulate.h"
#include "sim/tensor_map.h"

namespace tilewright::sim {
namespace {

// The limits of an H100.
constexpr int kRegistersPerSm = 65536;
constexpr int kThreadsPerSm = 2048;
constexpr int kSharedBytesPerSm = 228 * 1024;
constexpr int kReservedSharedBytes = 1024;
constexpr int kMostThreads = 1024;
constexpr int kMostRegisters = 256;
constexpr int kLargestCluster = 8;
constexpr Grid kLargestGrid{0x7FFFFFFF, 65535, 65535};

template <class... Parts>
void require(bool holds, const LaunchPlan& plan, const Parts&... what) {
  if (!holds) throw KernelFault(cat("cannot launch ", plan.entry, ": ", what...));
}

void check_block(const LaunchPlan& plan, const tw::sim::Entry& entry) {
  if (plan.threads > kMostThreads) throw OutOfResources("threads", plan.threads, kMostThreads);
  if (plan.shared_bytes > kSharedBytesPerSm - kReservedSharedBytes)
    throw OutOfResources("shared memory", plan.shared_bytes, kSharedBytesPerSm - kReservedSharedBytes);
  require(plan.threads > 0 && plan.threads % kLanes == 0, plan, plan.threads, " threads are not whole warps");
  require(plan.threads <= entry.max_threads, plan, "it declares at most ", entry.max_threads,
          " threads, not ", plan.threads);
  require(plan.cluster == entry.cluster, plan, "it declares clusters of ", entry.cluster, ", not ",
          plan.cluster);
  require(plan.cluster >= 1 && plan.cluster <= kLargestCluster, plan, "a cluster has 1 to 8 blocks");
}

/// Only ptxas knows how few registers a kernel needs, so this counts on no more blocks than it declares.
int64_t resident_clusters(const LaunchPlan& plan, const tw::sim::Entry& entry, int sms) {
  const int blocks = std::min({std::max(entry.blocks_per_sm, 1), kThreadsPerSm / plan.threads,
                               kSharedBytesPerSm / (plan.shared_bytes + kReservedSharedBytes)});
  return std::max<int64_t>(int64_t{sms} * blocks / plan.cluster, 1);
}

/// What ptxas gives each thread of a kernel that changes its register count.
int starting_registers(const tw::sim::Entry& entry) {
  return std::min(kRegistersPerSm / (entry.max_threads * std::max(entry.blocks_per_sm, 1)) / 8 * 8,
                  kMostRegisters);
}

/// Tensor maps may stand anywhere among the parameters, and the other arguments fill the rest in order.
std::vector<const void*> in_order(const LaunchPlan& plan, const tw::sim::Entry& entry,
                                  const std::vector<const void*>& scalars,
                                  const std::vector<tw::TensorMap>& maps) {
  require(entry.parameters == std::ssize(scalars) + std::ssize(maps), plan, "it has ", entry.parameters,
          " parameters, but the plan passes ", scalars.size() + maps.size());
  std::vector<const void*> all;
  auto scalar = scalars.begin();
  auto map = maps.begin();
  for (int i = 0; i < entry.parameters; ++i) {
    const bool is_map = entry.parameter_bytes[i] > 8;
    require(is_map ? map != maps.end() && entry.parameter_bytes[i] == sizeof *map : scalar != scalars.end(),
            plan, "the plan passes ", is_map ? "no" : "a", " tensor map as parameter ", i);
    all.push_back(is_map ? &*map++ : *scalar++);
  }
  return all;
}

}  // namespace

struct Module::Library {
  std::unique_ptr<void, int (*)(void*)> handle{nullptr, dlclose};
  std::unique_ptr<const PtxKernel> ptx;
  const tw::sim::Entry* entry = nullptr;
};

Module::Module(const std::string& code) : library_(std::make_unique<Library>()) {
  if (!code.starts_with("\177ELF")) {
    library_->ptx = std::make_unique<const PtxKernel>(code);
    library_->entry = &library_->ptx->entry();
    return;
  }
  const ScratchFolder folder;
  library_->handle.reset(dlopen(folder.write("kernel.so", code).c_str(), RTLD_NOW | RTLD_LOCAL));
  if (!library_->handle)
    throw UserError(
        cat("the simulator cannot load a kernel: ", dlerror(), ". TMPDIR must allow executable files"));
  library_->entry = static_cast<const tw::sim::Entry*>(dlsym(library_->handle.get(), "tw_sim_entry"));
  if (library_->entry == nullptr) throw UserError("the library was not built for the simulator");
}

Module::~Module() = default;

void Module::run(const LaunchPlan& plan, const Launch& launch,
                 const std::vector<TensorMapFields>& tensor_maps, const Settings& settings) const {
  tw::sim::Entry entry = *library_->entry;
  if (entry.max_threads == 0) entry.max_threads = plan.threads;
  if (settings.sms < 1) throw UserError(cat("the simulator needs at least one SM, not ", settings.sms));
  check_block(plan, entry);
  const size_t arguments = plan.parameters.size() + plan.added_arguments.size();
  require(launch.arguments.size() == arguments, plan, "it takes ", arguments, " arguments, not ",
          launch.arguments.size());
  for (int axis = 0; axis < 3; ++axis)
    require(launch.grid[axis] >= 0 && launch.grid[axis] <= kLargestGrid[plan.persistent ? 0 : axis], plan,
            "the grid has ", launch.grid[axis], " blocks along axis ", axis);
  const int64_t programs = launch.grid[0] * launch.grid[1] * launch.grid[2];
  if (programs == 0) return;

  Job job{&entry, {}, tensor_maps, launch.grid, plan.threads, plan.shared_bytes, starting_registers(entry)};
  const int64_t clusters = (programs + plan.cluster - 1) / plan.cluster;
  job.resident_clusters = std::min(resident_clusters(plan, entry, settings.sms), clusters);
  job.poll = launch.poll;
  job.waivers = settings.waivers;
  // Under an odd seed the card is shared: one more cluster is launched than can start at once.
  const auto late = static_cast<int64_t>(settings.seed % 2);
  job.may_refuse = late != 0;
  // Under every fourth, some SMs are to stay free, which takes the counter.
  const bool launches_all = plan.takes_over && settings.seed % 4 != 2;
  if (plan.persistent)
    job.grid = {(launches_all ? clusters : std::min(job.resident_clusters + late, clusters)) * plan.cluster,
                1, 1};
  require(job.grid[0] % plan.cluster == 0, plan, job.grid[0], " blocks along x are not whole clusters");

  // The kernel reads the low bytes of each integer.
  for (const Argument& argument : launch.arguments) job.arguments.push_back(&argument.bits);
  std::vector<tw::TensorMap> handles(tensor_maps.size());
  for (int i = 0; i < std::ssize(handles); ++i) {
    check_tensor_map(tensor_maps[i], i);
    handles[i] = tensor_map_handle(i);
  }
  const uint32_t counter = 0;
  if (plan.persistent) {
    for (const int64_t& size : launch.grid) job.arguments.push_back(&size);
    job.arguments.push_back(&counter);
  }
  job.arguments = in_order(plan, entry, job.arguments, handles);

  GlobalMemory global(plan, launch);
  std::vector<Page> globals;
  if ((job.ptx = library_->ptx.get()) != nullptr) {
    const ptx::Kernel& code = job.ptx->code();
    globals.resize(code.globals.size() / sizeof(Page) + 1);
    std::ranges::copy(code.globals, reinterpret_cast<std::byte*>(globals.data()));
    job.globals = reinterpret_cast<uint64_t>(globals.data());
    global.allow({job.globals, job.globals + code.globals.size()});
    if (code.max_registers > 0) job.registers = std::min(job.registers, code.max_registers);
  }
  Machine(std::move(job), std::move(global), settings.seed).run();
  std::fflush(stdout);
}

}  // namespace tilewright::sim
