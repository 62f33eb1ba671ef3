#include "ir/verify_attributes.h"

#include <algorithm>

namespace tilewright {
namespace {

/// A bit for each alternative of Attribute.
enum AttributeKinds : uint8_t { kInteger = 1, kReal = 2, kText = 4, kIntegers = 8 };

struct Declaration {
  unsigned kinds;
  std::vector<Opcode> ops;
};

const std::unordered_map<std::string_view, Declaration>& declarations() {
  using enum Opcode;
  static const std::unordered_map<std::string_view, Declaration> table{
#define TW_ATTRIBUTE(name, kinds, ...) {name, {kinds, {__VA_ARGS__}}},
#include "ir/attributes.def"
#undef TW_ATTRIBUTE
  };
  return table;
}

}  // namespace

std::optional<std::string> verify_attributes(const Op& op) {
  for (const auto& [name, value] : op.attributes) {
    const auto found = declarations().find(name);
    if (found == declarations().end() ||
        !(found->second.ops.empty() || std::ranges::count(found->second.ops, op.opcode) > 0))
      return cat("takes no attribute '", name, "'");
    if ((found->second.kinds >> value.index() & 1) == 0)
      return cat("has the wrong kind of value for '", name, "'");
  }
  return std::nullopt;
}

}  // namespace tilewright
