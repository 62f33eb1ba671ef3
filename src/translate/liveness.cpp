#include "translate/liveness.h"

namespace tilewright::translate {
namespace {

Names targets_of(const Node& target) {
  Names names;
  add_reads(target, names);
  return names;
}

class Liveness {
 public:
  std::map<const Node*, Names> joined;

  /// What is live before `node`, given what is live after it. `at_jump` is for `break` and `continue`.
  Names before(const Node& node, Names live, const Names& at_jump) {
    switch (node.kind) {
      case Syntax::Block:
        for (size_t i = node.children.size(); i-- > 0;) live = before(node[i], std::move(live), at_jump);
        return live;
      case Syntax::Assign:
        for (const std::string& name : targets_of(node[0])) live.erase(name);
        add_reads(node[1], live);
        return live;
      case Syntax::If: {
        record(node, live);
        Names otherwise = before(node[2], live, at_jump);
        live = before(node[1], std::move(live), at_jump);
        live.merge(otherwise);
        add_reads(node[0], live);
        return live;
      }
      case Syntax::For:
      case Syntax::While: return before_loop(node, std::move(live));
      case Syntax::Jump: return at_jump;
      case Syntax::Return: live.clear(); [[fallthrough]];
      default: add_reads(node, live); return live;
    }
  }

 private:
  Names before_loop(const Node& loop, Names live) {
    const bool counted = loop.kind == Syntax::For;
    if (!counted) add_reads(loop[0], live);
    // The first walk finds what an iteration reads, and the second records joins that know of it.
    for (int walk = 0; walk < 2; ++walk) {
      Names entry = before(loop.children.back(), live, live);
      if (counted) entry.erase(loop[0].text);
      live.merge(entry);
    }
    record(loop, live);
    if (counted) add_reads(loop[1], live);
    return live;
  }

  void record(const Node& node, const Names& live) {
    std::map<std::string, int> assigned;
    count_assignments(node, assigned);
    Names& names = joined[&node];
    for (const auto& [name, count] : assigned)
      if (live.contains(name)) names.insert(name);
  }
};

}  // namespace

void count_assignments(const Node& node, std::map<std::string, int>& counts) {
  if (node.kind == Syntax::Assign || node.kind == Syntax::For)
    for (const std::string& name : targets_of(node[0])) ++counts[name];
  if (node.kind < Syntax::If) return;
  for (const Node& child : node.children) count_assignments(child, counts);
}

void add_reads(const Node& node, Names& names) {
  if (node.kind == Syntax::Local) names.insert(node.text);
  for (size_t i = node.kind == Syntax::Assign || node.kind == Syntax::For ? 1 : 0; i < node.children.size();
       ++i)
    add_reads(node[i], names);
}

std::map<const Node*, Names> joined_variables(const Node& body) {
  Liveness liveness;
  liveness.before(body, {}, {});
  return std::move(liveness.joined);
}

}  // namespace tilewright::translate
