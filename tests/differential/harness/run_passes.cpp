// run_passes.cpp: takes the TTIR on standard input through every pass, for sanitize_passes.py.
// Its arguments are the fuzzer's options, as NAME=NUMBER.

#include <iostream>
#include <iterator>
#include <map>

#include "compile.h"
#include "compile_tile.h"
#include "ir/builder.h"
#include "schedule/decisions.h"
#include "triton/read_ttir.h"

namespace tilewright {
namespace {

NativeOptions options_from(const std::vector<std::string>& words) {
  std::map<std::string, int> given{{"sm", NativeOptions().sm}};
  for (const std::string& word : words)
    given[word.substr(0, word.find('='))] = std::stoi(word.substr(word.find('=') + 1));
  NativeOptions options;
  options.sm = given["sm"];
  options.num_warps = given.at("num_warps");
  options.num_stages = given.at("num_stages");
  options.frugal = given["frugal"] != 0;
  for (const Technique& technique : kTechniques)
    if (const auto choice = given.find(cat("tw_", technique.name)); choice != given.end())
      options.*technique.option = choice->second != 0;
  return options;
}

/// A technique that cannot be forced is left to the planner.
LaunchPlan compile(const Kernel& kernel, NativeOptions& options) {
  for (;;) {
    try {
      const NativeProgram program = compile_native(kernel, options);
      program.report();
      return program.launch;
    } catch (const OutOfResources&) {
      return {};
    } catch (const UserError& error) {
      const auto* unmet = std::ranges::find_if(kTechniques, [&](const Technique& technique) {
        return std::string_view(error.what()).find(cat("tw_", technique.name, "=True")) !=
               std::string_view::npos;
      });
      if (unmet == kTechniques.end()) throw;
      (options.*unmet->option).reset();
    }
  }
}

LaunchPlan compile(const Kernel& kernel, const TileOptions& options) {
  try {
    return compile_tile(clone(kernel), options).launch;
  } catch (const Unsupported&) {
    return {};
  }
}

/// The first variant, and the one that makes none of its assumptions.
template <class Options>
void compile_variants(const Kernel& kernel, Options options) {
  for (const Guard& guard : compile(kernel, options).guards) options.denied.insert(guard.assumption);
  if (!options.denied.empty()) compile(kernel, options);
}

}  // namespace
}  // namespace tilewright

int main(int count, char** words) {
  using namespace tilewright;
  try {
    const std::string ttir(std::istreambuf_iterator<char>(std::cin), {});
    const Kernel kernel = prepare(read_ttir(ttir, "<TTIR>"));
    compile_variants(kernel, options_from({words + 1, words + count}));
    compile_variants(kernel, TileOptions());
  } catch (const std::exception& error) {
    std::cerr << "SUMMARY: " << error.what() << "\n";
    return 1;
  }
}
