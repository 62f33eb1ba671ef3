// cubin.cpp: a cubin's contents as data that JSON can hold.
#include "runtime/cubin.h"

#include <nanobind/stl/string.h>

#include "bindings/bindings.h"

namespace tilewright::python {
namespace {

nb::dict accesses_to_python(const AccessBytes& bytes) {
  nb::dict entry;
  entry["store_bytes"] = bytes.stores;
  entry["load_bytes"] = bytes.loads;
  return entry;
}

nb::dict cubin_to_python(const Cubin& cubin) {
  nb::list kernels;
  for (const CubinKernel& kernel : cubin.kernels) {
    nb::dict entry;
    entry["name"] = nb::bytes(kernel.name.data(), kernel.name.size()).attr("decode")("utf-8", "replace");
    entry["registers"] = kernel.registers;
    entry["static_shared_bytes"] = kernel.static_shared_bytes;
    entry["frame_bytes"] = kernel.frame_bytes;
    entry["local_spills"] = accesses_to_python(kernel.local_spills);
    entry["shared_spills"] = accesses_to_python(kernel.shared_spills);
    entry["local_arrays"] = accesses_to_python(kernel.local_arrays);
    entry["local_unknown"] = accesses_to_python(kernel.local_unknown);
    nb::list parameters;
    for (const int bytes : kernel.parameter_bytes) parameters.append(bytes);
    entry["parameter_bytes"] = parameters;
    entry["max_threads"] = kernel.max_threads;
    kernels.append(entry);
  }
  nb::dict result;
  result["target"] = "sm_" + std::to_string(cubin.sm);
  result["execution_model"] = cubin.is_tile ? "tile" : "simt";
  result["kernels"] = kernels;
  return result;
}

}  // namespace

void bind_cubin(nb::module_& module) {
  module.def("read_cubin", [](const nb::bytes& bytes, const std::string& file) {
    return cubin_to_python(read_cubin({bytes.c_str(), bytes.size()}, file));
  });
}

}  // namespace tilewright::python
