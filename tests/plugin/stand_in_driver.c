// A libcuda.so.1 that runs nothing and prints each launch. It has the calls that we and Triton make.
//
// A context is a number: 1 and 2 are those of devices 0 and 1, and any other is a further one on device 0.
// Stream 9 is being captured. With STAND_IN_QUIET set, nothing is printed. STAND_IN_FAILS names a call that
// fails, and STAND_IN_MAJOR gives another architecture than 9.
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cuda.h"

static _Thread_local CUcontext current;
static CUcontext owners[4096];  // Of each function.
static uintptr_t loaded;
static int quiet;

void stand_in_reuse_handles(void) { loaded = 0; }

__attribute__((constructor)) static void start(void) { quiet = getenv("STAND_IN_QUIET") != NULL; }

#define NEEDS_CONTEXT \
  if (!current) return CUDA_ERROR_INVALID_CONTEXT
#define MAY_FAIL \
  if (getenv("STAND_IN_FAILS") && !strcmp(getenv("STAND_IN_FAILS"), __func__)) return CUDA_ERROR_UNKNOWN
#define GIVE(out, value) return *(out) = (value), CUDA_SUCCESS

CUresult cuInit(unsigned flags) {
  MAY_FAIL;
  return CUDA_SUCCESS;
}
CUresult cuGetErrorString(CUresult error, const char** text) { GIVE(text, "an error"); }
CUresult cuDriverGetVersion(int* version) { GIVE(version, 13000); }
CUresult cuDeviceGet(CUdevice* device, int ordinal) { GIVE(device, ordinal); }
CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device) {
  GIVE(context, (CUcontext)(intptr_t)(device + 1));
}
CUresult cuCtxGetCurrent(CUcontext* context) { GIVE(context, current); }
CUresult cuCtxSetCurrent(CUcontext context) { GIVE(&current, context); }
CUresult cuCtxGetDevice(CUdevice* device) { GIVE(device, (intptr_t)current == 2); }
CUresult cuCtxGetId(CUcontext context, unsigned long long* id) {
  NEEDS_CONTEXT;
  GIVE(id, (uintptr_t)current);
}
CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus* status) {
  GIVE(status, (intptr_t)stream == 9);
}
CUresult cuStreamGetId(CUstream stream, unsigned long long* id) { GIVE(id, (uintptr_t)stream); }
CUresult cuStreamGetCaptureInfo_v3(CUstream stream, CUstreamCaptureStatus* status, cuuint64_t* id,
                                   CUgraph* graph, const CUgraphNode** nodes, const CUgraphEdgeData** edges,
                                   size_t* count) {
  return cuStreamIsCapturing(stream, status);
}
CUresult cuUserObjectCreate(CUuserObject* object, void* data, CUhostFn destroy, unsigned count,
                            unsigned flags) {
  GIVE(object, (CUuserObject)data);
}
CUresult cuGraphRetainUserObject(CUgraph graph, CUuserObject object, unsigned count, unsigned flags) {
  return CUDA_SUCCESS;
}
CUresult cuModuleUnload(CUmodule module) { return CUDA_SUCCESS; }
CUresult cuCtxGetLimit(size_t* value, CUlimit limit) { GIVE(value, 0); }
CUresult cuCtxSetLimit(CUlimit limit, size_t value) { return CUDA_SUCCESS; }
CUresult cuModuleLoadData(CUmodule* module, const void* image) {
  MAY_FAIL;
  GIVE(module, (CUmodule)1);
}
CUresult cuModuleGetFunction(CUfunction* function, CUmodule module, const char* name) {
  owners[++loaded] = current;
  GIVE(function, (CUfunction)loaded);
}
CUresult cuFuncSetAttribute(CUfunction function, CUfunction_attribute which, int value) {
  return CUDA_SUCCESS;
}
CUresult cuFuncSetCacheConfig(CUfunction function, CUfunc_cache config) { return CUDA_SUCCESS; }
CUresult cuFuncGetAttribute(int* value, CUfunction_attribute which, CUfunction function) {
  GIVE(value, which == CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK ? 1024 : 0);
}
CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute which, CUdevice device) {
  if (which == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)
    GIVE(value, getenv("STAND_IN_MAJOR") ? atoi(getenv("STAND_IN_MAJOR")) : 9);
  if (which == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR) GIVE(value, 0);
  GIVE(value, which == CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT ? 132 : 232448);
}
CUresult cuOccupancyMaxActiveBlocksPerMultiprocessor(int* count, CUfunction function, int threads,
                                                     size_t shared) {
  GIVE(count, 1);
}
CUresult cuOccupancyMaxActiveClusters(int* count, CUfunction function, const CUlaunchConfig* config) {
  GIVE(count, 66);
}

// Odd addresses play the part of host memory. Each MiB is an allocation.
CUresult cuPointerGetAttribute(void* out, CUpointer_attribute which, CUdeviceptr address) {
  NEEDS_CONTEXT;
  if (address % 2) return CUDA_ERROR_INVALID_VALUE;
  if (which == CU_POINTER_ATTRIBUTE_RANGE_SIZE) GIVE((size_t*)out, 1 << 20);
  GIVE((CUdeviceptr*)out, which == CU_POINTER_ATTRIBUTE_RANGE_START_ADDR ? address >> 20 << 20 : address);
}

CUresult cuTensorMapEncodeTiled(CUtensorMap* map, CUtensorMapDataType type, cuuint32_t rank, void* address,
                                const cuuint64_t* extents, const cuuint64_t* strides, const cuuint32_t* box,
                                const cuuint32_t* steps, CUtensorMapInterleave interleave,
                                CUtensorMapSwizzle swizzle, CUtensorMapL2promotion promotion,
                                CUtensorMapFloatOOBfill fill) {
  NEEDS_CONTEXT;
  MAY_FAIL;
  return (uintptr_t)address % 16 || (rank > 1 && strides[0] % 16) ? CUDA_ERROR_INVALID_VALUE : CUDA_SUCCESS;
}

CUresult cuLaunchKernelEx(const CUlaunchConfig* config, CUfunction function, void** parameters,
                          void** extra) {
  NEEDS_CONTEXT;
  MAY_FAIL;
  if (owners[(uintptr_t)function] != current) return CUDA_ERROR_INVALID_HANDLE;
  if (quiet) return CUDA_SUCCESS;
  printf("function=%d,stream=%d\n", (int)(uintptr_t)function, (int)(uintptr_t)config->hStream);
  fflush(stdout);
  return CUDA_SUCCESS;
}
