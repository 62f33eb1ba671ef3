// Checks what we ask of the driver, against a stand-in that records it.
#include "launch/gpu_function.h"

#include <gtest/gtest.h>

#include <cstring>
#include <map>
#include <set>
#include <utility>

#include "device/types.h"
#include "support/error.h"

namespace tilewright {
namespace {

struct Recording {
  CUcontext context = nullptr;
  int clusters_that_fit = 60;
  int occupancy_queries = 0;
  int launches = 0;
  CUresult launch_result = CUDA_SUCCESS;
  CUlaunchConfig config{};
  std::map<CUlaunchAttributeID, CUlaunchAttributeValue> attributes;
  size_t parameter_count = 0;
  std::vector<int32_t> parameters;  ///< The first four bytes of each.
  bool capturing = false;
};

Recording seen;
/// The user objects that graphs hold, with their destructors.
std::vector<std::pair<void*, CUhostFn>> held_by_graphs;

CUresult record_launch(const CUlaunchConfig* config, CUfunction /*function*/, void** parameters,
                       void** /*extra*/) {
  ++seen.launches;
  seen.config = *config;
  for (const CUlaunchAttribute& attribute : std::span(config->attrs, config->numAttrs))
    seen.attributes[attribute.id] = attribute.value;
  for (void* parameter : std::span(parameters, seen.parameter_count))
    std::memcpy(&seen.parameters.emplace_back(), parameter, sizeof(int32_t));
  return seen.launch_result;
}

/// Leaves the inner extent in the map, so that a test can tell which map went where.
CUresult encode(CUtensorMap* map, CUtensorMapDataType type, cuuint32_t /*rank*/, void* address,
                const cuuint64_t* extents, const cuuint64_t* /*strides*/, const cuuint32_t* /*box*/,
                const cuuint32_t* /*steps*/, CUtensorMapInterleave /*interleave*/, CUtensorMapSwizzle swizzle,
                CUtensorMapL2promotion promotion, CUtensorMapFloatOOBfill /*fill*/) {
  EXPECT_EQ(reinterpret_cast<uintptr_t>(map) % 64, 0U);
  EXPECT_EQ(type, CU_TENSOR_MAP_DATA_TYPE_UINT16);
  EXPECT_EQ(swizzle, CU_TENSOR_MAP_SWIZZLE_128B);
  EXPECT_EQ(promotion, CU_TENSOR_MAP_L2_PROMOTION_L2_128B);
  map->opaque[0] = extents[0];
  return reinterpret_cast<uintptr_t>(address) % 16 == 0 ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

template <class T>
CUresult give(T* out, T value) {
  *out = value;
  return CUDA_SUCCESS;
}

Driver stand_in() {
  Driver driver;
  driver.error_string = [](CUresult, const char** text) { return give<const char*>(text, "it went wrong"); };
  driver.device = [](CUdevice* device, int ordinal) { return give(device, ordinal); };
  driver.device_attribute = [](int* sms, CUdevice_attribute, CUdevice) { return give(sms, 132); };
  driver.retain_primary_context = [](CUcontext* context, CUdevice device) {
    return give(context, reinterpret_cast<CUcontext>(uintptr_t{100} + device));
  };
  driver.current_context = [](CUcontext* context) { return give(context, seen.context); };
  driver.set_current_context = [](CUcontext context) { return give(&seen.context, context); };
  driver.blocks_per_sm = [](int* blocks, CUfunction, int, size_t) {
    ++seen.occupancy_queries;
    return give(blocks, 2);
  };
  driver.resident_clusters = [](int* clusters, CUfunction, const CUlaunchConfig* config) {
    EXPECT_EQ(config->gridDimX % config->attrs[0].value.clusterDim.x, 0U);
    return give(clusters, seen.clusters_that_fit);
  };
  driver.capture_status = [](CUstream, CUstreamCaptureStatus* status) {
    return give(status, seen.capturing ? CU_STREAM_CAPTURE_STATUS_ACTIVE : CU_STREAM_CAPTURE_STATUS_NONE);
  };
  driver.capture_info = [](auto...) { return CUDA_SUCCESS; };
  driver.stream_id = [](CUstream stream, unsigned long long* id) {
    return give<unsigned long long>(id, reinterpret_cast<uintptr_t>(stream));
  };
  driver.create_user_object = [](CUuserObject*, void* data, CUhostFn destroy, unsigned, unsigned) {
    held_by_graphs.emplace_back(data, destroy);
    return CUDA_SUCCESS;
  };
  driver.retain_user_object = [](auto...) { return CUDA_SUCCESS; };
  driver.encode_tensor_map = encode;
  driver.launch = record_launch;
  return driver;
}

void launch_with(const GpuFunction& function, const Launch& launch, std::span<const TensorMapFields> maps,
                 CUstream stream) {
  GpuLaunch prepared;
  function.prepare(launch, maps, prepared);
  function.start(prepared, stream);
}

void destroy_graphs() {
  for (const auto& [data, destroy] : std::exchange(held_by_graphs, {})) destroy(data);
}

class Launching : public testing::Test {
 protected:
  Launching() { seen = {}; }
  ~Launching() override { destroy_graphs(); }

  GpuFunction load(LaunchAttributes attributes = {}) const { return {driver, nullptr, 1, plan, attributes}; }

  static Grid blocks_for(const GpuFunction& function, Grid programs) {
    launch_with(function, Launch{programs}, {}, nullptr);
    return {seen.config.gridDimX, seen.config.gridDimY, seen.config.gridDimZ};
  }

  /// That of a launch with more programs than blocks, by a new GpuFunction for the same loaded kernel.
  int32_t counter_on(uintptr_t stream) {
    plan.persistent = true;
    seen.parameter_count = 4;
    launch_with(load(), Launch{{1000, 1, 1}}, {}, reinterpret_cast<CUstream>(stream));
    return seen.parameters.back();
  }

  Driver driver = stand_in();
  LaunchPlan plan{"k", {}, 384, 200000};
};

TEST_F(Launching, AnOrdinaryKernelGetsTheUsersGrid) {
  EXPECT_EQ(blocks_for(load(), {500, 3, 2}), (Grid{500, 3, 2}));
  EXPECT_EQ(seen.config.blockDimX, 384U);
  EXPECT_EQ(seen.config.sharedMemBytes, 200000U);
  EXPECT_TRUE(seen.attributes.empty());
}

TEST_F(Launching, AnEmptyGridIsSkipped) {
  launch_with(load(), Launch{{4, 0, 1}}, {}, nullptr);
  EXPECT_EQ(seen.launches, 0);
}

TEST_F(Launching, APersistentGridIsWhatFitsAtOnce) {
  plan.persistent = true;
  const GpuFunction function = load();
  EXPECT_EQ(blocks_for(function, {5, 3, 2}), (Grid{30, 1, 1}));
  EXPECT_EQ(blocks_for(function, {INT32_MAX, INT32_MAX, INT32_MAX}), (Grid{264, 1, 1}));
  EXPECT_EQ(seen.occupancy_queries, 1);
}

TEST_F(Launching, AFewRoundsAreEvenedOut) {
  plan.persistent = true;
  EXPECT_EQ(blocks_for(load(), {265, 1, 1}), (Grid{264, 1, 1}));
  plan.even_rounds = true;
  EXPECT_EQ(blocks_for(load(), {264, 1, 1}), (Grid{264, 1, 1}));
  EXPECT_EQ(blocks_for(load(), {265, 1, 1}), (Grid{133, 1, 1}));
  EXPECT_EQ(blocks_for(load(), {10, 10, 8}), (Grid{200, 1, 1}));
  EXPECT_EQ(blocks_for(load(), {4 * 264 + 1, 1, 1}), (Grid{264, 1, 1}));
  plan.cluster = 2;
  EXPECT_EQ(blocks_for(load(), {122, 1, 1}), (Grid{62, 1, 1}));
  EXPECT_EQ(blocks_for(load(), {358, 1, 1}), (Grid{120, 1, 1}));
}

TEST_F(Launching, ReservedSmsGetNoBlocks) {
  plan.persistent = true;
  const Launch launch{{5000, 1, 1}};
  GpuLaunch prepared;
  load().prepare(launch, {}, prepared);
  for (const auto& [reserved, blocks] : {std::pair{8, 248U}, {0, 264U}, {500, 2U}}) {
    load().start(prepared, nullptr, reserved);
    EXPECT_EQ(seen.config.gridDimX, blocks);
  }
}

TEST_F(Launching, LaunchesThatMayOverlapHaveDifferentCounters) {
  const int32_t first = counter_on(1);
  EXPECT_EQ(counter_on(1), first);
  std::set counters{first, counter_on(2)};
  seen.capturing = true;
  counters.insert({counter_on(1), counter_on(1)});
  EXPECT_EQ(counters.size(), 4U);
}

TEST_F(Launching, WithoutAFreeCounterEachProgramGetsABlock) {
  seen.capturing = true;
  for (uint32_t i = 0; i <= tw::kProgramCounters; ++i) counter_on(1);
  EXPECT_EQ(seen.config.gridDimX, 1000U);
  destroy_graphs();
  counter_on(1);
  EXPECT_EQ(seen.config.gridDimX, 264U);
}

TEST_F(Launching, ClustersAreWhole) {
  plan.persistent = true;
  plan.cluster = 2;
  EXPECT_EQ(blocks_for(load(), {1000, 1, 1}), (Grid{120, 1, 1}));
  EXPECT_EQ(blocks_for(load(), {3, 1, 1}), (Grid{4, 1, 1}));
  EXPECT_EQ(seen.attributes.at(CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION).clusterDim.x, 2U);
  seen.clusters_that_fit = 0;
  EXPECT_THROW(load(), OutOfResources);
}

TEST_F(Launching, ArgumentsComeBeforeMapsAndThenTheGrid) {
  plan.persistent = true;
  seen.parameter_count = 7;
  const std::vector<TensorMapFields> maps{{16, 2, 1, {71}, {}, {64}, 128}, {32, 2, 1, {72}, {}, {64}, 128}};
  launch_with(load(), Launch{{5, 3, 2}, {{11}, {static_cast<uint64_t>(-12)}}}, maps, nullptr);
  EXPECT_EQ(seen.parameters, (std::vector<int32_t>{11, -12, 71, 72, 5, 3, 2}));
}

TEST_F(Launching, PassesLaunchAttributes) {
  launch_with(load({true, true}), Launch{}, {}, nullptr);
  EXPECT_EQ(seen.attributes.at(CU_LAUNCH_ATTRIBUTE_COOPERATIVE).cooperative, 1);
  EXPECT_EQ(seen.attributes.count(CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION), 1U);
}

TEST_F(Launching, AThreadWithoutAContextGetsItsGpus) {
  driver.ensure_context(1);
  driver.ensure_context(0);
  EXPECT_EQ(reinterpret_cast<uintptr_t>(seen.context), 101U);
}

TEST_F(Launching, FailuresAreReported) {
  const std::vector<TensorMapFields> misaligned{{8, 2, 1, {64}, {}, {64}, 128}};
  EXPECT_THROW(launch_with(load(), Launch{}, misaligned, nullptr), InternalError);
  seen.launch_result = CUDA_ERROR_LAUNCH_FAILED;
  EXPECT_THROW(launch_with(load(), Launch{}, {}, nullptr), UserError);
}

}  // namespace
}  // namespace tilewright
