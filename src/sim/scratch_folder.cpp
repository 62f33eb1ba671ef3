#include "sim/scratch_folder.h"

#include <cstdlib>
#include <fstream>

#include "support/error.h"

namespace tilewright::sim {

ScratchFolder::ScratchFolder() {
  std::error_code error;
  std::string name = std::filesystem::temp_directory_path(error) / "tilewright-XXXXXX";
  if (error || mkdtemp(name.data()) == nullptr)
    throw UserError(
        "the simulator cannot make a temporary folder: set TMPDIR to a folder that you can write to");
  path_ = name;
}

ScratchFolder::~ScratchFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

std::string ScratchFolder::write(const std::string& name, std::string_view contents) const {
  const std::filesystem::path path = path_ / name;
  std::filesystem::create_directories(path.parent_path());
  if (!(std::ofstream(path, std::ios::binary) << contents << std::flush))
    throw UserError(
        cat("the simulator cannot write ", path.string(), ": set TMPDIR to a folder with free space"));
  return path;
}

std::string ScratchFolder::read(const std::string& name) const {
  return cat(std::ifstream(path_ / name, std::ios::binary).rdbuf());
}

}  // namespace tilewright::sim
