#include "runtime/nvrtc.h"

#include <link.h>
#include <nvrtc.h>

#include <filesystem>

#include "launch/shared_library.h"
#include "runtime/line_table.h"

namespace tilewright {

struct Nvrtc::Functions {
  decltype(&nvrtcVersion) version = nullptr;
  decltype(&nvrtcGetErrorString) error_string = nullptr;
  decltype(&nvrtcCreateProgram) create = nullptr;
  decltype(&nvrtcDestroyProgram) destroy = nullptr;
  decltype(&nvrtcCompileProgram) compile = nullptr;

  /// Each product of a compilation is fetched by a pair of calls.
  struct Product {
    decltype(&nvrtcGetPTXSize) size = nullptr;
    decltype(&nvrtcGetPTX) fetch = nullptr;
  };
  Product log, ptx, cubin;

  void check(nvrtcResult result) const {
    if (result != NVRTC_SUCCESS) throw InternalError(cat("NVRTC failed: ", error_string(result)));
  }

  std::string bytes_of(nvrtcProgram program, const Product& product) const {
    size_t size = 0;
    check(product.size(program, &size));
    std::string bytes(size, '\0');
    check(product.fetch(program, bytes.data()));
    return bytes;
  }

  std::string text_of(nvrtcProgram program, const Product& product) const {
    std::string text = bytes_of(program, product);
    while (text.ends_with('\0')) text.pop_back();
    return text;
  }
};

namespace {

constexpr const char* kInstall = "install NVRTC with `pip install \"nvidia-cuda-nvrtc>=13,<14\"`";
constexpr std::pair kOldest{12, 4};  // The first with --minimal.

/// Also of a library that was opened by its bare name.
std::string path_of(void* library) {
  const link_map* map = nullptr;
  internal_check(dlinfo(library, RTLD_DI_LINKMAP, static_cast<void*>(&map)) == 0, "NVRTC has no path");
  return map->l_name;
}

/// NVRTC opens its builtins by name, which in a wheel works only if they are loaded already.
void preload_builtins(const std::filesystem::path& nvrtc) {
  std::error_code no_such_folder;
  for (const auto& file : std::filesystem::directory_iterator(nvrtc.parent_path(), no_such_folder))
    if (file.path().filename().string().starts_with("libnvrtc-builtins.so."))
      dlopen(file.path().c_str(), RTLD_LAZY | RTLD_LOCAL);
}

std::vector<std::string> flags_for(const AssemblyOptions& options, std::pair<int, int> version) {
  std::vector<std::string> flags{
      cat("--gpu-architecture=sm_", options.sm, options.sm >= 90 ? "a" : ""),
      "--std=c++20",
      "--minimal",
      "--device-as-default-execution-space",
      "--diag-suppress=177,186,550",  // Unused variables, and unsigned ones below 0.
      "--ptxas-options=-v",
      "--fmad=false"};  // The IR has decided what is fused.
  // NVRTC's own cache would start the driver, which compile workers must not do, and skip ptxas's report.
  if (version >= std::pair{12, 9}) flags.emplace_back("--no-cache");
  if (options.line_info) flags.emplace_back("--generate-line-info");
  if (options.max_registers > 0) flags.push_back(cat("--maxrregcount=", options.max_registers));
  for (const std::string& option : options.ptxas_options) flags.push_back("--ptxas-options=" + option);
  return flags;
}

void check_registers(const PtxasReport& report, const AssemblyOptions& options, const std::string& file) {
  internal_check(report.registers > 0, "ptxas reported no register count for ", file);
  const int needed = std::max(report.registers, options.entry_registers);
  if (options.max_registers > 0 && needed > options.max_registers)
    throw Unsupported(cat("maxnreg=", options.max_registers, " cannot be honoured: ", file, " needs ", needed,
                          " registers a thread"));
  internal_check(report.registers >= options.entry_registers, "ptxas gave ", file, " ", report.registers,
                 " registers a thread, but its roles trade ", options.entry_registers, " and would hang");
}

}  // namespace

Nvrtc::Nvrtc(const std::vector<std::string>& candidates) {
  void* library = nullptr;
  std::string failures;
  for (const std::string& candidate : candidates) {
    library = dlopen(candidate.c_str(), RTLD_LAZY | RTLD_LOCAL);
    if (library != nullptr) break;
    failures += cat("\n  ", dlerror());
  }
  if (library == nullptr) throw UserError(cat("NVRTC was not found: ", kInstall, failures));
  path_ = path_of(library);
  preload_builtins(path_);

  auto api = std::make_shared<Functions>();
  const auto find = [&](const char* name, auto& function) { find_symbol(library, name, function, kInstall); };
  find("nvrtcVersion", api->version);
  find("nvrtcGetErrorString", api->error_string);
  find("nvrtcCreateProgram", api->create);
  find("nvrtcDestroyProgram", api->destroy);
  find("nvrtcCompileProgram", api->compile);
  find("nvrtcGetProgramLogSize", api->log.size);
  find("nvrtcGetProgramLog", api->log.fetch);
  find("nvrtcGetPTXSize", api->ptx.size);
  find("nvrtcGetPTX", api->ptx.fetch);
  find("nvrtcGetCUBINSize", api->cubin.size);
  find("nvrtcGetCUBIN", api->cubin.fetch);
  api_ = std::move(api);
  if (const auto [major, minor] = version(); version() < kOldest)
    throw UserError(cat(path_, " is NVRTC ", major, ".", minor, ", which is too old: ", kInstall));
}

std::pair<int, int> Nvrtc::version() const {
  std::pair<int, int> version;
  api_->check(api_->version(&version.first, &version.second));
  return version;
}

Assembly Nvrtc::assemble(const std::string& cuda, const std::string& file,
                         const AssemblyOptions& options) const {
  nvrtcProgram program = nullptr;
  // NVRTC would put the working folder before a bare name, and so into the cubin.
  api_->check(api_->create(&program, cuda.c_str(), ("/tilewright/" + file).c_str(), 0, nullptr, nullptr));
  const std::unique_ptr<nvrtcProgram, decltype(api_->destroy)> owner(&program, api_->destroy);

  const std::vector<std::string> flags = flags_for(options, version());
  std::vector<const char*> pointers;
  pointers.reserve(flags.size());
  for (const std::string& flag : flags) pointers.push_back(flag.c_str());
  const nvrtcResult result = api_->compile(program, static_cast<int>(pointers.size()), pointers.data());
  const std::string log = api_->text_of(program, api_->log);
  if (result == NVRTC_ERROR_OUT_OF_MEMORY) throw UserError(cat("NVRTC ran out of memory compiling ", file));
  if (result == NVRTC_ERROR_BUILTIN_OPERATION_FAILURE)
    throw UserError(cat(path_, " lacks its libnvrtc-builtins: ", kInstall, "\n", log));
  if (result == NVRTC_ERROR_INVALID_OPTION) throw UserError(cat("NVRTC refused an option: ", log));
  if (result != NVRTC_SUCCESS && !options.ptxas_options.empty() && log.find("ptxas") != std::string::npos)
    throw UserError(cat("ptxas failed with these ptx_options: ", log));
  if (result != NVRTC_SUCCESS && options.max_registers > 0 && log.find("ptxas fatal") != std::string::npos)
    throw Unsupported(
        cat("maxnreg=", options.max_registers, " cannot be honoured: ", log.substr(log.find("ptxas fatal"))));
  internal_check(result == NVRTC_SUCCESS, "NVRTC could not compile ", file, ":\n", log);

  Assembly assembly{api_->text_of(program, api_->ptx), api_->bytes_of(program, api_->cubin),
                    parse_ptxas_log(log)};
  check_registers(assembly.report, options, file);
  // Cubins for later GPUs hold the code and its lines twice, in a form that we cannot check.
  if (options.line_info && options.sm < 100) credit_outermost_calls(assembly.cubin);
  return assembly;
}

}  // namespace tilewright
