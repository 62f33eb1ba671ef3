#include "runtime/launcher_source.h"

#include <map>
#include <set>

#include "support/error.h"

namespace tilewright {
namespace {

constexpr const char* kStatusHeader = "launch/status.h";

const std::map<std::string, const char*>& launch_files() {
  static const std::map<std::string, const char*> files{
#include "embedded/launch_files.inc"
  };
  return files;
}

/// Appends a file, with those that it includes in place.
void paste(const std::string& file, std::set<std::string>& pasted, std::string& text) {
  if (!pasted.insert(file).second) return;
  internal_check(launch_files().contains(file), "src/launch includes ", file, ", which is not embedded");
  constexpr std::string_view kInclude = "#include \"";
  std::istringstream lines(launch_files().at(file));
  for (std::string line; std::getline(lines, line);) {
    if (line.starts_with(kInclude))
      paste(line.substr(kInclude.size(), line.rfind('"') - kInclude.size()), pasted, text);
    else if (line != "#pragma once" && line.find("/* NOLINT") == std::string::npos)
      text.append(line).append("\n");
  }
}

}  // namespace

std::string launcher_source() {
  std::set<std::string> pasted{kStatusHeader};
  std::string text;
  for (const auto& [file, contents] : launch_files())
    if (file.ends_with(".cpp")) paste(file, pasted, text);
  return text;
}

std::string launcher_statuses() {
  std::set<std::string> pasted;
  std::string text;
  paste(kStatusHeader, pasted, text);
  return text;
}

}  // namespace tilewright
