#include "runtime/ptxas_report.h"

#include <sstream>
#include <string_view>

namespace tilewright {
namespace {

/// The number that stands just before `words` in `line`, or 0.
int number_before(const std::string& line, std::string_view words) {
  const size_t end = line.find(words);
  if (end == std::string::npos || end == 0) return 0;
  const size_t begin = line.find_last_not_of("0123456789", end - 1) + 1;
  return begin < end ? std::stoi(line.substr(begin, end - begin)) : 0;
}

bool is_remark(const std::string& line) {
  if (!line.starts_with("ptxas")) return false;
  // Advice comes as "info", like the statistics, but with a code such as (C7510).
  return line.find("warning") < line.find(" : ") || line.find(": (C") != std::string::npos ||
         line.find("Potential Performance Loss") != std::string::npos;
}

}  // namespace

PtxasReport parse_ptxas_log(const std::string& log) {
  PtxasReport report;
  std::istringstream lines(log);
  for (std::string line; std::getline(lines, line);) {
    if (is_remark(line)) {
      const size_t colon = line.find(": ");
      report.remarks.push_back(colon == std::string::npos ? line : line.substr(colon + 2));
    } else if (line.find(": Used ") != std::string::npos) {
      report.registers = number_before(line, " registers");
    } else {
      report.stack_bytes += number_before(line, " bytes stack frame");
      report.spill_store_bytes += number_before(line, " bytes spill stores");
      report.spill_load_bytes += number_before(line, " bytes spill loads");
    }
  }
  return report;
}

}  // namespace tilewright
