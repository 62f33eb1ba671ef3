// liveness.h: which variables matter where control flow joins.
#pragma once

#include <set>

#include "translate/syntax.h"

namespace tilewright::translate {

using Names = std::set<std::string>;

/// How often `node` assigns to each variable.
void count_assignments(const Node& node, std::map<std::string, int>& counts);
void add_reads(const Node& node, Names& names);

/// For each `if` and each loop in `body`: the variables that it assigns and that may be read afterwards,
/// which for a loop includes its next iteration.
std::map<const Node*, Names> joined_variables(const Node& body);

}  // namespace tilewright::translate
