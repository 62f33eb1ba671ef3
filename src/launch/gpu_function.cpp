#include "launch/gpu_function.h"

#include <algorithm>

#include "support/error.h"

namespace tilewright {
namespace {

/// Bit 85 of a tensor map. The notes to driver 595.71.05 say that on Blackwell it causes faults where less
/// than 128 KB are allocated. Our extents may reach far beyond the allocation, so no driver could set it
/// rightly.
constexpr uint64_t kLargeTensorBit = uint64_t{1} << 21;

int64_t divide_up(int64_t a, int64_t b) { return (a + b - 1) / b; }

// Copies only move bits, so the type's size is all that matters.
CUtensorMapDataType data_type_of(int element_bytes) {
  switch (element_bytes) {
    case 1: return CU_TENSOR_MAP_DATA_TYPE_UINT8;
    case 2: return CU_TENSOR_MAP_DATA_TYPE_UINT16;
    case 4: return CU_TENSOR_MAP_DATA_TYPE_UINT32;
    case 8: return CU_TENSOR_MAP_DATA_TYPE_UINT64;
    default: throw InternalError(cat("a tensor map cannot have elements of ", element_bytes, " bytes"));
  }
}

CUtensorMapSwizzle swizzle_of(int bytes) {
  switch (bytes) {
    case 0: return CU_TENSOR_MAP_SWIZZLE_NONE;
    case 32: return CU_TENSOR_MAP_SWIZZLE_32B;
    case 64: return CU_TENSOR_MAP_SWIZZLE_64B;
    case 128: return CU_TENSOR_MAP_SWIZZLE_128B;
    default: throw InternalError(cat("a tensor map cannot have a swizzle of ", bytes, " bytes"));
  }
}

std::string describe(const TensorMapFields& fields) {
  std::string text = cat("address ", fields.address, ", swizzle ", fields.swizzle_bytes);
  for (int axis = 0; axis < fields.rank; ++axis)
    text += cat(", (extent ", fields.extents[axis], ", stride ",
                axis == 0 ? fields.element_bytes : fields.strides[axis - 1], ", box ", fields.box[axis], ")");
  return text;
}

void encode(const Driver& driver, const TensorMapFields& fields, CUtensorMap& map) {
  static constexpr std::array<cuuint32_t, 5> kEveryElement{1, 1, 1, 1, 1};
  const CUresult result = driver.encode_tensor_map(
      &map, data_type_of(fields.element_bytes), fields.rank, reinterpret_cast<void*>(fields.address),
      fields.extents.data(), fields.strides.data(), fields.box.data(), kEveryElement.data(),
      CU_TENSOR_MAP_INTERLEAVE_NONE, swizzle_of(fields.swizzle_bytes), CU_TENSOR_MAP_L2_PROMOTION_L2_128B,
      CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
  if (result == CUDA_ERROR_INVALID_VALUE)
    throw InternalError(cat("the guards hold, yet the driver refused a tensor map: ", describe(fields)));
  driver.check(result, "encoding a tensor map");
}

}  // namespace

GpuFunction::GpuFunction(const Driver& driver, CUfunction function, int ordinal, const LaunchPlan& plan,
                         LaunchAttributes attributes)
    : driver_(&driver),
      function_(function),
      threads_(plan.threads),
      shared_bytes_(plan.shared_bytes),
      cluster_(plan.cluster),
      even_rounds_(plan.even_rounds),
      takes_over_(plan.takes_over),
      attributes_(attributes) {
  if (!plan.persistent && plan.tensor_maps.empty()) return;
  driver.ensure_context(ordinal);
  CUdevice device = 0;
  driver.check(driver.device(&device, ordinal), "finding the GPU");
  int major = 0;
  driver.check(driver.device_attribute(&major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, device),
               "asking for the GPU's architecture");
  is_blackwell_ = major >= 10 && major <= 12;
  if (!plan.persistent) return;
  driver.check(driver.device_attribute(&sms_, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, device),
               "counting SMs");
  counters_ = &ProgramCounters::of(function);
  resident_clusters_ = count_resident_clusters();
  if (resident_clusters_ == 0) throw OutOfResources("resident blocks", plan.cluster, 0);
}

CUlaunchConfig GpuFunction::configure(AttributeList& list, LaunchAttributes attributes) const {
  CUlaunchConfig config{};
  config.gridDimX = cluster_;
  config.gridDimY = config.gridDimZ = 1;
  config.blockDimX = threads_;
  config.blockDimY = config.blockDimZ = 1;
  config.sharedMemBytes = shared_bytes_;
  config.attrs = list.data();
  const auto add = [&](CUlaunchAttributeID id) -> CUlaunchAttributeValue& {
    list[config.numAttrs].id = id;
    return list[config.numAttrs++].value;
  };
  if (cluster_ > 1) add(CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION).clusterDim = {cluster_, 1, 1};
  if (attributes.cooperative) add(CU_LAUNCH_ATTRIBUTE_COOPERATIVE).cooperative = 1;
  if (attributes.dependent)
    add(CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION).programmaticStreamSerializationAllowed = 1;
  return config;
}

int GpuFunction::count_resident_clusters() const {
  int count = 0;
  if (cluster_ > 1) {
    // A cluster cannot span two groups of SMs, so this may be less than the SM count suggests.
    AttributeList list{};
    const CUlaunchConfig config = configure(list, {});
    driver_->check(driver_->resident_clusters(&count, function_, &config), "counting resident clusters");
    return count;
  }
  driver_->check(driver_->blocks_per_sm(&count, function_, static_cast<int>(threads_), shared_bytes_),
                 "counting resident blocks");
  return count * sms_;
}

int64_t GpuFunction::persistent_blocks(int64_t programs, int reserved_sms) const {
  if (takes_over_ && reserved_sms <= 0) return divide_up(programs, cluster_) * cluster_;
  const int64_t free_sms = std::clamp(sms_ - reserved_sms, 1, sms_);
  const int64_t resident = std::max<int64_t>(resident_clusters_ * free_sms / sms_, 1) * cluster_;
  const int64_t rounds = divide_up(programs, resident);
  const bool even = rounds <= (even_rounds_ ? kMostEvenRounds : 1);
  return even ? divide_up(programs, rounds * cluster_) * cluster_ : resident;
}

void GpuFunction::prepare(const Launch& launch, std::span<const TensorMapFields> tensor_maps,
                          GpuLaunch& prepared) const {
  auto& [grid, encoded, parameters] = prepared;
  grid = launch.grid;
  if (std::ranges::min(grid) <= 0) return;

  // The driver copies as many bytes as each parameter has, and the low bytes come first.
  parameters.clear();
  parameters.reserve(launch.arguments.size() + tensor_maps.size() + grid.size());
  for (const Argument& argument : launch.arguments)
    parameters.push_back(const_cast<uint64_t*>(&argument.bits));
  encoded.resize(tensor_maps.size());
  for (size_t i = 0; i < tensor_maps.size(); ++i) {
    encode(*driver_, tensor_maps[i], encoded[i]);
    if (is_blackwell_) encoded[i].opaque[1] &= ~kLargeTensorBit;
    parameters.push_back(&encoded[i]);
  }
  if (is_persistent())
    for (const int64_t& size : launch.grid) parameters.push_back(const_cast<int64_t*>(&size));
}

bool GpuFunction::start(const GpuLaunch& prepared, CUstream stream, int reserved_sms) const {
  const Grid& grid = prepared.programs;
  if (std::ranges::min(grid) <= 0) return true;
  if (!is_persistent()) {
    launch(grid, prepared.parameters.data(), stream);
    return true;
  }
  // Clamping before the last factor keeps the product inside int64.
  const int64_t programs = std::min<int64_t>(grid[0] * grid[1], INT32_MAX) * grid[2];
  const int64_t blocks = persistent_blocks(programs, reserved_sms);
  // With a block for each program, nothing is drawn.
  const std::optional<uint32_t> taken = blocks < programs ? counters_->take(*driver_, stream) : 0;
  uint32_t counter = taken.value_or(0);
  thread_local std::vector<void*> parameters;
  parameters = prepared.parameters;
  parameters.push_back(&counter);
  launch({taken ? blocks : divide_up(programs, cluster_) * cluster_, 1, 1}, parameters.data(), stream);
  return taken.has_value();
}

void GpuFunction::launch(const Grid& blocks, void* const* parameters, CUstream stream) const {
  AttributeList list{};
  CUlaunchConfig config = configure(list, attributes_);
  config.gridDimX = static_cast<unsigned>(blocks[0]);
  config.gridDimY = static_cast<unsigned>(blocks[1]);
  config.gridDimZ = static_cast<unsigned>(blocks[2]);
  config.hStream = stream;
  driver_->check(driver_->launch(&config, function_, const_cast<void**>(parameters), nullptr),
                 "launching a kernel");
}

}  // namespace tilewright
