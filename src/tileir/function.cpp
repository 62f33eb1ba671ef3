#include "tileir/function.h"

#include <algorithm>
#include <iomanip>

#include "tileir/layout.h"

namespace tilewright::tileir {
namespace {

struct ElementInfo {
  Element element;
  std::string_view name;
  int bits;
  Scalar holder;
};

// The formats that our IR has come first.
constexpr ElementInfo kElements[] = {
    {Element::I1, "i1", 1, Scalar::I1},
    {Element::I8, "i8", 8, Scalar::I8},
    {Element::I16, "i16", 16, Scalar::I16},
    {Element::I32, "i32", 32, Scalar::I32},
    {Element::I64, "i64", 64, Scalar::I64},
    {Element::F8E4M3, "f8E4M3FN", 8, Scalar::F8E4M3},
    {Element::F8E5M2, "f8E5M2", 8, Scalar::F8E5M2},
    {Element::F16, "f16", 16, Scalar::F16},
    {Element::BF16, "bf16", 16, Scalar::BF16},
    {Element::F32, "f32", 32, Scalar::F32},
    {Element::F64, "f64", 64, Scalar::F64},
    {Element::TF32, "tf32", 32, Scalar::F32},
    {Element::E8M0, "f8E8M0FNU", 8, Scalar::I8},
    {Element::E5M3, "f8E5M3FNU", 8, Scalar::I8},
    {Element::E2M1, "f4E2M1FN", 4, Scalar::I8},
    {Element::I4, "i4", 4, Scalar::I8},
};

const ElementInfo& info_of(Element element) {
  return *std::ranges::find(kElements, element, &ElementInfo::element);
}

std::string joined(const Shape& numbers, const char* separator) {
  std::string text;
  for (const int64_t number : numbers)
    text += (text.empty() ? "" : separator) + (number == kDynamic ? "?" : std::to_string(number));
  return text;
}

std::string describe(const TileType& type) {
  if (type.kind == TileType::Kind::Token) return "token";
  const std::string_view element = info_of(type.element).name;
  std::string tile = cat(joined(type.shape, "x"), type.shape.empty() ? "" : "x",
                         type.pointer ? cat("ptr<", element, ">") : std::string(element));
  if (type.kind == TileType::Kind::Tile) return tile;
  return cat("view<", tile, ", extents ", joined(type.extents, " "), ", strides ", joined(type.strides, " "),
             type.steps.empty() ? "" : ", steps ", joined(type.steps, " "), ">");
}

void describe(std::ostream& out, const Hints& hints) {
  for (const auto& [key, value] : hints) out << ' ' << key << '=' << value;
}

void describe_fields(std::ostream& out, const Instruction& instruction) {
  for (const Id id : instruction.operands) out << " %" << id;
  for (const auto* list : {&instruction.indices, &instruction.strides})
    for (const Id id : *list) out << " [%" << id << ']';
  const std::vector<Field>& layout = *layout_of(static_cast<uint64_t>(instruction.code));
  const bool flags_mark_fields =
      std::ranges::any_of(layout, [](const Field& field) { return field.flag >= 0; });
  if (instruction.flags != 0 && !flags_mark_fields) out << " flags=" << instruction.flags;
  for (const Field& field : layout) {
    if (!is_present(field, instruction)) continue;
    if (field.kind == Field::Kind::Extra) out << ' ' << field.name << "=%" << instruction.*field.extra;
    if (field.kind == Field::Kind::Byte && instruction.*field.byte != 0)
      out << ' ' << field.name << '=' << int{instruction.*field.byte};
    if (field.kind == Field::Kind::Axis) out << " axis=" << instruction.axis;
  }
  if (instruction.code == Code::Constant) {
    out << " 0x" << std::hex << std::setfill('0');
    for (size_t i = instruction.text.size(); i-- > 0;) out << std::setw(2) << (instruction.text[i] & 0xff);
    out << std::dec;
  }
  if (instruction.claim.divisor > 1) out << " div_by=" << instruction.claim.divisor;
  if (instruction.claim.least) out << " least=" << *instruction.claim.least;
  if (instruction.claim.greatest) out << " greatest=" << *instruction.claim.greatest;
  describe(out, instruction.hints);
}

void describe(std::ostream& out, const Function& function, const Region& region, const std::string& indent) {
  out << " (";
  for (const Id id : region.arguments)
    out << (id == region.arguments[0] ? "%" : ", %") << id << ": " << describe(function.types[id]);
  out << ") {\n";
  for (const Instruction& instruction : region.instructions) {
    out << indent << "  ";
    for (const Id id : instruction.results)
      out << '%' << id << (id == instruction.results.back() ? " = " : ", ");
    describe_fields(out << name_of(instruction.code), instruction);
    for (const Id id : instruction.results)
      out << (id == instruction.results[0] ? " : " : ", ") << describe(function.types[id]);
    for (const Region& inner : instruction.regions) describe(out, function, inner, indent + "  ");
    out << '\n';
  }
  out << indent << '}';
}

}  // namespace

TileType TileType::of(const Type& type) {
  return {Kind::Tile, std::ranges::find(kElements, type.scalar, &ElementInfo::holder)->element, type.pointer,
          type.shape};
}

int bits_of(Element element) { return info_of(element).bits; }
Scalar holder_of(Element element) { return info_of(element).holder; }

std::vector<Id> Instruction::inputs() const {
  std::vector<Id> all = operands;
  all.insert(all.end(), indices.begin(), indices.end());
  all.insert(all.end(), strides.begin(), strides.end());
  for (const Id id : {mask, fill, token})
    if (id != kNone) all.push_back(id);
  return all;
}

std::string_view name_of(Code code) {
  switch (code) {
#define TW_TILE_OP(id, number, name, layout) \
  case Code::id:                             \
    return name;
#include "tileir/ops.def"
#undef TW_TILE_OP
  }
  return "";
}

void walk(const Region& region, const std::function<void(const Instruction&)>& visit) {
  for (const Instruction& instruction : region.instructions) {
    visit(instruction);
    for (const Region& inner : instruction.regions) walk(inner, visit);
  }
}

bool may_jump(const Instruction& instruction) {
  if (instruction.code != Code::If) return instruction.jumps();
  return std::ranges::any_of(instruction.regions, [](const Region& region) {
    return std::ranges::any_of(region.instructions, may_jump);
  });
}

std::string describe(const Function& function) {
  std::ostringstream out;
  describe(out << "entry @" << function.name, function.hints);
  describe(out, function, function.body, "");
  return out.str() + '\n';
}

}  // namespace tilewright::tileir
