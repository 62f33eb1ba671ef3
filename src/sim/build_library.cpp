// build_library.cpp: compiles a kernel's text for the host.

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <csignal>
#include <cstdlib>
#include <cstring>
#include <future>
#include <iterator>
#include <sstream>

#include "sim/fiber.h"
#include "sim/scratch_folder.h"
#include "sim/simulate.h"
#include "support/error.h"

namespace tilewright::sim {
namespace {

constexpr size_t kMostLogBytes = 4000;

void write_headers(const ScratchFolder& folder) {
  folder.write("device/types.h",
#include "embedded/device/types.h.inc"
  );
  folder.write("support/minifloat.h",
#include "embedded/support/minifloat.h.inc"
  );
  folder.write("support/libdevice.h",
#include "embedded/support/libdevice.h.inc"
  );
  folder.write("sim/kernel/hardware.h",
#include "embedded/sim/kernel/hardware.h.inc"
  );
  folder.write("sim/kernel/loops.h",
#include "embedded/sim/kernel/loops.h.inc"
  );
  folder.write("sim/kernel/numbers.h",
#include "embedded/sim/kernel/numbers.h.inc"
  );
  folder.write("sim/kernel/primitives.h",
#include "embedded/sim/kernel/primitives.h.inc"
  );
  folder.write("sim/kernel/tensor_hardware.h",
#include "embedded/sim/kernel/tensor_hardware.h.inc"
  );
  folder.write("sim/kernel/tensor_primitives.h",
#include "embedded/sim/kernel/tensor_primitives.h.inc"
  );
}

/// $CXX may hold several words, as in "ccache g++".
std::vector<std::string> compiler_command() {
  const char* variable = std::getenv("CXX");
  std::istringstream text(variable != nullptr ? variable : "");
  std::vector<std::string> words(std::istream_iterator<std::string>(text), {});
  if (words.empty()) words.emplace_back("c++");
  return words;
}

/// Gives its status. If `poll` throws, the child's whole group is ended.
int wait_for(pid_t child, const std::function<void()>& poll) {
  std::future<int> ended = std::async(std::launch::async | std::launch::deferred, [child] {
    int status = 0;
    while (waitpid(child, &status, 0) < 0 && errno == EINTR) continue;
    return status;
  });
  try {
    while (poll && ended.wait_for(std::chrono::milliseconds(100)) == std::future_status::timeout) poll();
  } catch (...) {
    kill(-child, SIGTERM);
    throw;
  }
  return ended.get();
}

/// Says whether the command succeeded. Its output goes to the file `log`.
bool run_compiler(std::vector<std::string> command, const std::string& log,
                  const std::function<void()>& poll) {
  std::vector<char*> words;
  words.reserve(command.size() + 1);
  for (std::string& word : command) words.push_back(word.data());
  words.push_back(nullptr);

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, log.c_str(), O_WRONLY | O_CREAT, 0600);
  posix_spawn_file_actions_adddup2(&actions, STDOUT_FILENO, STDERR_FILENO);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);  // One that holds what it starts, too.
  pid_t child = 0;
  const int error = posix_spawnp(&child, words[0], &actions, &attributes, words.data(), environ);
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0)
    throw UserError(cat("the simulator needs a C++20 compiler, and cannot run '", command[0],
                        "': ", std::strerror(error), ". Install one (apt install g++), or set CXX to yours"));

  const int status = wait_for(child, poll);
  return WIFEXITED(status) && WEXITSTATUS(status) == 0;
}

}  // namespace

std::string build_library(const std::string& cuda, const std::string& entry,
                          const std::function<void()>& poll) {
  const ScratchFolder folder;
  write_headers(folder);
  const bool calls_libdevice = cuda.find("\nTW_EXTERN(") != std::string::npos;
  const std::string source = folder.write(
      "kernel.cpp", cat(calls_libdevice ? "#include \"support/libdevice.h\"\n" : "",
                        "#include \"sim/kernel/primitives.h\"\n#include \"sim/kernel/loops.h\"\n",
                        "#line 1 \"", entry, ".cu\"\n", cuda, "\nTW_SIM_ENTRY(", entry, ")\n"));

  std::vector<std::string> command = compiler_command();
  // The time goes into the primitives, so more optimization would only slow the build.
  if (std::ranges::none_of(command, [](const std::string& word) { return word.starts_with("-O"); }))
    command.emplace_back("-O1");
  command.insert(command.end(), {"-std=c++20", "-pipe", "-shared", "-fPIC", "-fvisibility=hidden", "-fwrapv",
                                 "-ffp-contract=off", "-fno-strict-aliasing", "-fno-math-errno", "-fno-rtti",
                                 "-Wno-narrowing", "-DTILEWRIGHT_SIM",
                                 cat("-Werror=frame-larger-than=", Fiber::kStackBytes * 3 / 4)});
  command.insert(command.end(), {"-I", folder.path(), source, "-o", folder.path() / "kernel.so"});
  if (!run_compiler(command, folder.path() / "log", poll))
    throw UserError(cat("'", command[0], "' cannot compile ", entry, " for the simulator:\n",
                        folder.read("log").substr(0, kMostLogBytes)));
  return folder.read("kernel.so");
}

}  // namespace tilewright::sim
