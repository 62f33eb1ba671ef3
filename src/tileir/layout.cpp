#include "tileir/layout.h"

#include <algorithm>

namespace tilewright::tileir {
namespace {

Field field_named(const std::string& word) {
  using enum Field::Kind;
  static const std::vector<Field> kFields = {
      {"type", Type},
      {"types", Types},
      {"flags", Flags},
      {"rounding", Byte, &Instruction::rounding, kNearestAway},
      {"signed", Byte, &Instruction::is_signed, 1},
      {"rhs_signed", Byte, &Instruction::rhs_signed, 1},
      {"overflow", Byte, &Instruction::overflow, 3},
      {"predicate", Byte, &Instruction::predicate, 5},
      {"ordered", Byte, &Instruction::ordered, 1},
      {"order", Byte, &Instruction::order, kAcquireRelease},
      {"scope", Byte, &Instruction::scope, kSystem},
      {"mode", Byte, &Instruction::mode, 9},
      {"reverse", Byte, &Instruction::reverse, 1},
      {"axis", Axis},
      {"text", Text},
      {"constant", Constant},
      {"permutation", Permutation},
      {"identities", Identities},
      {"claim", Claim},
      {"hints", Hints},
      {"inbounds", Inbounds},
      {"value", Value},
      {"values", Values},
      {"indices", Indices},
      {"strides", Strides},
      {"mask", Extra, nullptr, 0, &Instruction::mask},
      {"fill", Extra, nullptr, 0, &Instruction::fill},
      {"token", Extra, nullptr, 0, &Instruction::token},
      {"regions", Regions},
  };
  const size_t mark = word.find_first_of("@?");
  const auto found = std::ranges::find(kFields, word.substr(0, mark), &Field::name);
  internal_check(found != kFields.end(), "a layout has the unknown word ", word);
  Field field = *found;
  if (mark != std::string::npos) (word[mark] == '@' ? field.since : field.flag) = word.back() - '0';
  return field;
}

std::map<uint64_t, std::vector<Field>> parse_layouts() {
  constexpr std::pair<int, const char*> kLayouts[] = {
#define TW_TILE_OP(id, number, name, layout) {number, layout},
#include "tileir/ops.def"
#undef TW_TILE_OP
  };
  std::map<uint64_t, std::vector<Field>> layouts;
  for (const auto& [opcode, layout] : kLayouts) {
    std::istringstream words(layout);
    for (std::string word; words >> word;) layouts[opcode].push_back(field_named(word));
  }
  return layouts;
}

}  // namespace

const std::vector<Field>* layout_of(uint64_t opcode) {
  static const auto kLayouts = parse_layouts();
  const auto found = kLayouts.find(opcode);
  return found == kLayouts.end() ? nullptr : &found->second;
}

bool is_present(const Field& field, const Instruction& instruction) {
  if (field.flag < 0) return true;
  if (field.kind == Field::Kind::Extra) return instruction.*field.extra != kNone;
  return field.kind == Field::Kind::Hints ? !instruction.hints.empty() : instruction.order != kWeak;
}

}  // namespace tilewright::tileir
