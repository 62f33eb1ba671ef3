#include "launch/exported_kernel.h"

#include <algorithm>

#include "launch/shared_library.h"

namespace tilewright {
namespace {

struct Refusal : std::runtime_error {
  Refusal(tilewright_status status, const std::string& why) : runtime_error(why), status(status) {}
  tilewright_status status;
};

thread_local std::string last_message;

tilewright_status status_of(const auto& step) {
  const auto failed = [](tilewright_status status, const std::exception& error) {
    last_message = error.what();
    return status;
  };
  try {
    step();
    return TILEWRIGHT_SUCCESS;
  } catch (const Refusal& refusal) {
    return failed(refusal.status, refusal);
  } catch (const UserError& error) {
    return failed(TILEWRIGHT_DRIVER_ERROR, error);
  } catch (const std::exception& error) {
    return failed(TILEWRIGHT_INTERNAL_ERROR, error);
  }
}

const Driver& started_driver() {
  static const Driver* const driver = [] {
    if (dlopen(kDriverLibrary, RTLD_LAZY) == nullptr)
      throw UserError(cat("the NVIDIA driver was not found: ", dlerror()));
    Driver::installed().check(Driver::installed().start(0), "starting the driver");
    return &Driver::installed();
  }();
  return *driver;
}

void check_architecture(const Driver& driver, CUdevice device, int sm) {
  int major = 0, minor = 0;
  const char* const action = "asking for the GPU's architecture";
  driver.check(driver.device_attribute(&major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, device), action);
  driver.check(driver.device_attribute(&minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, device), action);
  if (10 * major + minor != sm)
    throw Refusal(TILEWRIGHT_WRONG_GPU,
                  cat("the kernel was compiled for sm_", sm, ", but GPU ", device, " is sm_", major, minor));
}

CUfunction load_function(const Driver& driver, const ExportedVariant& variant) {
  CUmodule module = nullptr;
  CUfunction function = nullptr;
  driver.check(driver.load_module(&module, variant.cubin), "loading a cubin");
  driver.check(driver.find_function(&function, module, variant.plan.entry.c_str()), "finding the kernel");
  driver.check(driver.set_function_attribute(function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                                             variant.plan.shared_bytes),
               "asking for shared memory");
  return function;
}

/// Empty, which fails every guard that reads it, for memory that the driver did not allocate.
Storage allocation_around(const Driver& driver, uint64_t address) {
  CUdeviceptr begin = 0;
  size_t bytes = 0;
  const bool is_known =
      driver.pointer_attribute(&begin, CU_POINTER_ATTRIBUTE_RANGE_START_ADDR, address) == CUDA_SUCCESS &&
      driver.pointer_attribute(&bytes, CU_POINTER_ATTRIBUTE_RANGE_SIZE, address) == CUDA_SUCCESS;
  return is_known && address - begin < bytes ? Storage{begin, begin + bytes} : Storage{};
}

}  // namespace

ExportedKernel::ExportedKernel(int sm, std::vector<Specialization> specializations)
    : sm_(sm), specializations_(std::move(specializations)) {}

const char* ExportedKernel::last_error() { return last_message.c_str(); }

const ExportedKernel::Functions& ExportedKernel::in_this_context(const Driver& driver) {
  const uint64_t context = driver.id_of(driver.ensure_context(0));
  const std::scoped_lock lock(mutex_);
  Functions& functions = contexts_[context];
  if (functions.contains(&specializations_.back().variants.back())) return functions;

  CUdevice device = 0;
  driver.check(driver.context_device(&device), "finding the context's GPU");
  check_architecture(driver, device, sm_);
  for (const Specialization& specialization : specializations_)
    for (const ExportedVariant& variant : specialization.variants)
      if (!functions.contains(&variant))  // An earlier call may have failed on the way.
        functions.try_emplace(&variant, driver, load_function(driver, variant), device, variant.plan,
                              LaunchAttributes{});
  return functions;
}

tilewright_status ExportedKernel::load() {
  return status_of([&] { in_this_context(started_driver()); });
}

Launch ExportedKernel::checked(const Driver& driver, const Grid& grid, std::span<const uint64_t> arguments,
                               const tilewright_storage* storages) const {
  const std::vector<std::string>& types = specializations_[0].variants[0].plan.parameters;
  Launch launch;
  launch.grid = grid;
  launch.arguments.resize(arguments.size());
  for (size_t i = 0; i < arguments.size(); ++i) {
    Argument& argument = launch.arguments[i];
    argument.bits = arguments[i];
    if (types[i] != "ptr") continue;
    const auto bad = [&](const char* why) {
      return Refusal(TILEWRIGHT_BAD_POINTER, cat("argument ", i, why));
    };
    if (argument.bits == 0) throw bad(" is a null pointer");
    const std::optional<uint64_t> mapped = driver.device_address(argument.bits);
    if (!mapped) throw bad(" points to memory that this GPU cannot reach");
    if (storages != nullptr) {
      const tilewright_storage& given = *storages++;
      const uint64_t offset = argument.bits - given.begin;
      if (offset > given.bytes) throw bad(" points outside the storage that was given for it");
      argument.storage = {*mapped - offset, *mapped - offset + given.bytes};
    }
    argument.bits = *mapped;
  }
  return launch;
}

const Specialization& ExportedKernel::specialization_for(const Launch& launch) const {
  const auto divides = [](int64_t divisor, const Argument& argument) { return argument.bits % divisor == 0; };
  return *std::ranges::find_if(specializations_, [&](const Specialization& each) {
    return std::ranges::equal(each.divisors, launch.arguments, divides);
  });
}

tilewright_status ExportedKernel::launch(CUstream stream, const Grid& grid,
                                         std::span<const uint64_t> arguments,
                                         const tilewright_storage* storages) {
  return status_of([&] {
    if (std::ranges::min(grid) < 0 || std::ranges::max(grid) > INT32_MAX)
      throw Refusal(TILEWRIGHT_BAD_GRID,
                    cat("there is no grid of ", grid[0], " x ", grid[1], " x ", grid[2]));
    if (std::ranges::min(grid) == 0) return;
    const Driver& driver = started_driver();
    const Functions& functions = in_this_context(driver);
    ReadyLaunch ready;
    ready.launch = checked(driver, grid, arguments, storages);

    const std::vector<ExportedVariant>& variants = specialization_for(ready.launch).variants;
    const ExportedVariant* variant = nullptr;
    const auto find = [&](const std::string& key, Launch& launch) {
      const auto found = std::ranges::find(variants, key, &ExportedVariant::key);
      internal_check(found != variants.end(), "the variant without ", key, " was not exported");
      variant = &*found;
      if (storages == nullptr)
        for (const size_t i : arguments_needing_storage(variant->plan))
          launch.arguments[i].storage = allocation_around(driver, launch.arguments[i].bits);
      return &variant->plan;
    };
    select_variant(find, true, ready);
    apply_plan(variant->plan, ready);
    const GpuFunction& function = functions.at(variant);
    function.prepare(ready.actual(), ready.tensor_maps, ready.on_gpu);
    function.start(ready.on_gpu, stream);
  });
}

}  // namespace tilewright
