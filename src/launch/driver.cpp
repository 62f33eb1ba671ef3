#include "launch/driver.h"

#include "launch/shared_library.h"

namespace tilewright {
namespace {

Driver open_driver() {
  void* library = dlopen(kDriverLibrary, RTLD_LAZY | RTLD_LOCAL);
  if (library == nullptr)
    throw UserError(cat("the NVIDIA driver was not found (", dlerror(),
                        "). Install it, or run without a GPU by setting TILEWRIGHT=cpu or TILEWRIGHT=sim"));
  Driver driver;
  const auto find = [&](const char* name, auto& function) {
    find_symbol(library, name, function, "update the NVIDIA driver to one for CUDA 12.3 or later");
  };
  find("cuGetErrorString", driver.error_string);
  find("cuDriverGetVersion", driver.version);
  find("cuDeviceGet", driver.device);
  find("cuDeviceGetAttribute", driver.device_attribute);
  find("cuDevicePrimaryCtxRetain", driver.retain_primary_context);
  find("cuCtxGetCurrent", driver.current_context);
  find("cuCtxSetCurrent", driver.set_current_context);
  find("cuCtxGetId", driver.context_id);
  find("cuCtxGetDevice", driver.context_device);
  find("cuPointerGetAttribute", driver.pointer_attribute);
  find("cuOccupancyMaxActiveBlocksPerMultiprocessor", driver.blocks_per_sm);
  find("cuOccupancyMaxActiveClusters", driver.resident_clusters);
  find("cuTensorMapEncodeTiled", driver.encode_tensor_map);
  find("cuStreamIsCapturing", driver.capture_status);
  find("cuStreamGetCaptureInfo_v3", driver.capture_info);
  find("cuStreamGetId", driver.stream_id);
  find("cuUserObjectCreate", driver.create_user_object);
  find("cuGraphRetainUserObject", driver.retain_user_object);
  find("cuLaunchKernelEx", driver.launch);
  find("cuInit", driver.start);
  find("cuModuleLoadData", driver.load_module);
  find("cuModuleGetFunction", driver.find_function);
  find("cuFuncSetAttribute", driver.set_function_attribute);
  return driver;
}

}  // namespace

const Driver& Driver::installed() {
  static const Driver driver = open_driver();
  return driver;
}

const char* Driver::describe(CUresult result) const {
  const char* text = nullptr;
  return error_string(result, &text) == CUDA_SUCCESS ? text : "unknown error";
}

void Driver::check(CUresult result, const char* action) const {
  if (result != CUDA_SUCCESS)
    throw UserError(cat("CUDA error ", static_cast<int>(result), " while ", action, ": ", describe(result)));
}

CUcontext Driver::ensure_context(int ordinal) const {
  CUcontext context = nullptr;
  check(current_context(&context), "finding the context");
  if (context != nullptr) return context;
  CUdevice handle = 0;
  check(device(&handle, ordinal), "finding the GPU");
  check(retain_primary_context(&context, handle), "opening the GPU's context");
  check(set_current_context(context), "entering the GPU's context");
  return context;
}

uint64_t Driver::id_of(CUcontext context) const {
  unsigned long long id = 0;
  check(context_id(context, &id), "identifying the context");
  return id;
}

bool Driver::is_capturing(CUstream stream) const {
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  // Whatever fails here also fails the launch, which says so.
  return capture_status(stream, &status) == CUDA_SUCCESS && status != CU_STREAM_CAPTURE_STATUS_NONE;
}

std::optional<uint64_t> Driver::device_address(uint64_t address) const {
  CUdeviceptr mapped = 0;
  const CUresult result = pointer_attribute(&mapped, CU_POINTER_ATTRIBUTE_DEVICE_POINTER, address);
  if (result == CUDA_ERROR_INVALID_VALUE) return std::nullopt;
  check(result, "checking a pointer");
  return mapped;
}

}  // namespace tilewright
