// driver.h: the calls that we make to the CUDA driver.
#pragma once

#include <cuda.h>

#include <cstdint>
#include <optional>

namespace tilewright {

inline constexpr const char* kDriverLibrary = "libcuda.so.1";

/// A table rather than direct calls, so that tests can stand in for a GPU.
struct Driver {
  decltype(&cuGetErrorString) error_string = nullptr;
  decltype(&cuDriverGetVersion) version = nullptr;
  decltype(&cuDeviceGet) device = nullptr;
  decltype(&cuDeviceGetAttribute) device_attribute = nullptr;
  decltype(&cuDevicePrimaryCtxRetain) retain_primary_context = nullptr;
  decltype(&cuCtxGetCurrent) current_context = nullptr;
  decltype(&cuCtxSetCurrent) set_current_context = nullptr;
  decltype(&cuCtxGetId) context_id = nullptr;
  decltype(&cuCtxGetDevice) context_device = nullptr;
  decltype(&cuPointerGetAttribute) pointer_attribute = nullptr;
  decltype(&cuOccupancyMaxActiveBlocksPerMultiprocessor) blocks_per_sm = nullptr;
  decltype(&cuOccupancyMaxActiveClusters) resident_clusters = nullptr;
  decltype(&cuTensorMapEncodeTiled) encode_tensor_map = nullptr;
  decltype(&cuStreamIsCapturing) capture_status = nullptr;
  /// Spelt out, because the cuda.h of CUDA 12 means an older version by that name.
  CUresult (*capture_info)(CUstream, CUstreamCaptureStatus*, cuuint64_t*, CUgraph*, const CUgraphNode**,
                           const CUgraphEdgeData**, size_t*) = nullptr;
  decltype(&cuStreamGetId) stream_id = nullptr;
  decltype(&cuUserObjectCreate) create_user_object = nullptr;
  decltype(&cuGraphRetainUserObject) retain_user_object = nullptr;
  decltype(&cuLaunchKernelEx) launch = nullptr;
  decltype(&cuInit) start = nullptr;  ///< Under Python, torch and Triton make these four calls.
  decltype(&cuModuleLoadData) load_module = nullptr;
  decltype(&cuModuleGetFunction) find_function = nullptr;
  decltype(&cuFuncSetAttribute) set_function_attribute = nullptr;

  /// The installed driver. A missing or old one is a UserError that names the fix.
  static const Driver& installed();

  /// A failure is a UserError, since it is most often left over from an earlier kernel's fault.
  void check(CUresult result, const char* action) const;
  const char* describe(CUresult result) const;

  /// A thread that has made no CUDA call has no context. This gives it that of GPU `ordinal`.
  CUcontext ensure_context(int ordinal) const;

  /// Unlike its handle, a context's id is never used again once it is destroyed.
  uint64_t id_of(CUcontext context) const;

  /// Whether a launch on `stream` would only add a node to a graph.
  bool is_capturing(CUstream stream) const;

  /// Where kernels see `address`, or nothing if they cannot reach it.
  std::optional<uint64_t> device_address(uint64_t address) const;
};

}  // namespace tilewright
