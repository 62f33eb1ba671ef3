// scratch_folder.h: a private temporary folder that removes itself.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>

namespace tilewright::sim {

class ScratchFolder {
 public:
  ScratchFolder();
  ~ScratchFolder();
  ScratchFolder(const ScratchFolder&) = delete;
  ScratchFolder& operator=(const ScratchFolder&) = delete;

  const std::filesystem::path& path() const { return path_; }
  /// Gives the file's full path.
  std::string write(const std::string& name, std::string_view contents) const;
  std::string read(const std::string& name) const;

 private:
  std::filesystem::path path_;
};

}  // namespace tilewright::sim
