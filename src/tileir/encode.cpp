// encode.cpp: a Function to bytecode.
#include <algorithm>

#include "tileir/bytecode.h"
#include "tileir/layout.h"

namespace tilewright::tileir {
namespace {

struct Bytes {
  std::string data;

  template <class Tag>
  Bytes& byte(Tag tag) {
    data.push_back(static_cast<char>(tag));
    return *this;
  }
  Bytes& varint(uint64_t number) {
    for (; number >= 0x80; number >>= 7) byte(number | 0x80);
    return byte(number);
  }
  Bytes& zigzag(int64_t number) { return varint(static_cast<uint64_t>(number) << 1 ^ (number >> 63)); }
  Bytes& fixed(uint64_t number, int width) {
    for (int i = 0; i < width; ++i) byte(number >> 8 * i);
    return *this;
  }
  Bytes& list(const Shape& numbers, int width) {
    varint(numbers.size());
    for (const int64_t number : numbers) fixed(number, width);
    return *this;
  }
  Bytes& append(std::string_view more) {
    data += more;
    return *this;
  }
  Bytes& align(size_t alignment) { return append(std::string(-data.size() % alignment, kFiller)); }
  void section(Section id, size_t alignment, const Bytes& body) {
    byte(static_cast<uint8_t>(id) | kAlignedSection).varint(body.data.size()).varint(alignment);
    align(alignment).append(body.data);
  }
};

/// Numbers its items in the order in which they first come.
class Table {
 public:
  uint64_t operator[](const Bytes& item) {
    const auto [entry, fresh] = numbers_.try_emplace(item.data, starts_.size());
    if (fresh) {
      starts_.push_back(items_.size());
      items_ += item.data;
    }
    return entry->second;
  }

  Bytes written(int width, Bytes out = {}) const {
    out.varint(starts_.size()).align(width);
    for (const size_t start : starts_) out.fixed(start, width);
    return out.append(items_);
  }

 private:
  std::map<std::string, uint64_t> numbers_;
  std::vector<size_t> starts_;
  std::string items_;
};

class Encoder {
 public:
  Encoder(const Function& function, int minor, int sm)
      : function_(function), minor_(minor), gpu_(cat("sm_", sm)), numbers_(function.types.size()) {}

  std::string run() {
    Bytes file;
    file.append(kMagic).byte(kMajorVersion).byte(minor_).fixed(0, 2);
    file.section(Section::Functions, 8, function_section());
    file.section(Section::Constants, 8, constants_.written(8));
    file.section(Section::Debug, 8, debug_section());
    file.section(Section::Types, 4, types_.written(4));
    file.section(Section::Strings, 4, strings_.written(4));
    return file.byte(Section::End).data;
  }

 private:
  uint64_t string(const std::string& text) { return strings_[{text}]; }

  // ---- Source lines. Only a file's name is written, so that a kernel's bytes are the same in any folder.
  // ----

  uint64_t file_name(const Location& where) { return string(where.file.substr(where.file.rfind('/') + 1)); }
  uint64_t debug(const Bytes& attribute) { return debug_[attribute] + 1; }

  void describe_function() {
    const Location& where = function_.location;
    const uint64_t name = string(function_.name);
    const uint64_t file = debug(Bytes().byte(DebugTag::File).varint(file_name(where)).varint(string("")));
    const uint64_t unit = debug(Bytes().byte(DebugTag::Unit).varint(file));
    Bytes subprogram;
    subprogram.byte(DebugTag::Subprogram).varint(file).varint(where.line).varint(name).varint(name);
    scope_ = debug(subprogram.varint(unit).varint(where.line));
  }

  void add_place(const Location& given) {
    if (!function_.location.known()) return places_.push_back(0);
    const Location& where = given.known() ? given : function_.location;
    Bytes place;
    place.byte(DebugTag::Place)
        .varint(scope_)
        .varint(file_name(where))
        .varint(where.line)
        .varint(where.column);
    places_.push_back(debug(place));
  }

  Bytes debug_section() const {
    Bytes out;
    out.varint(1).align(4).fixed(0, 4).varint(places_.size()).align(8);
    for (const uint64_t place : places_) out.fixed(place, 8);
    return debug_.written(4, out);
  }

  // ---- Types and attributes ----

  uint64_t element(Element kind) { return types_[Bytes().varint(static_cast<uint64_t>(kind))]; }

  uint64_t tensor(const TileType& type) {
    Bytes out;
    out.byte(TileType::Kind::Tensor).varint(element(type.element));
    return types_[out.list(type.extents, 8).list(type.strides, 8)];
  }

  uint64_t type_of(Id id) {
    const TileType& type = function_.types[id];
    if (type.kind == TileType::Kind::Tensor) return tensor(type);
    Bytes out;
    out.byte(type.kind);
    if (type.kind == TileType::Kind::Tile) {
      const uint64_t inner = element(type.element);
      out.varint(type.pointer ? types_[Bytes().byte(kPointerTag).varint(inner)] : inner).list(type.shape, 8);
    } else if (type.kind != TileType::Kind::Token) {
      if (minor_ >= 3) out.byte(type.padding.has_value());
      out.list(type.shape, 4);
      if (type.kind == TileType::Kind::Strided) out.list(type.steps, 4);
      out.varint(tensor(type)).list(type.axes, 4);
      if (minor_ < 3) out.byte(type.padding.has_value());
      if (type.padding) out.byte(*type.padding);
    }
    return types_[out];
  }

  void write_types(Bytes& out, const std::vector<Id>& ids) {
    out.varint(ids.size());
    for (const Id id : ids) out.varint(type_of(id));
  }

  void write_number(Bytes& out, const Number& number) {
    const bool is_real = is_float(holder_of(number.element));
    out.byte(is_real ? AttributeTag::Float : AttributeTag::Integer).varint(element(number.element));
    if (!is_real)
      out.varint(number.bits);
    else if (bits_of(number.element) <= 8)
      out.byte(number.bits);
    else
      out.zigzag(static_cast<int64_t>(number.bits));
  }

  static void write_claim(Bytes& out, const Claim& claim) {
    if (claim.divisor > 1) {
      out.byte(AttributeTag::DivBy).varint(claim.divisor).byte(0);
      return;
    }
    out.byte(AttributeTag::Bounded).byte((claim.least ? 1 : 0) | (claim.greatest ? 2 : 0));
    if (claim.least) out.zigzag(*claim.least);
    if (claim.greatest) out.zigzag(*claim.greatest);
  }

  void write_hints(Bytes& out, const Hints& hints) {
    out.varint(1).varint(string(gpu_)).byte(AttributeTag::Dictionary).varint(hints.size());
    for (const auto& [key, value] : hints) {
      out.varint(string(key));
      if (key == "allow_tma")
        out.byte(AttributeTag::Bool).byte(value);
      else
        write_number(out, {Element::I32, static_cast<uint64_t>(value)});
    }
  }

  // ---- Code ----

  Bytes function_section() {
    describe_function();
    add_place(function_.location);
    Bytes signature;
    write_types(signature.byte(kFunctionTag), function_.body.arguments);
    Bytes out;
    out.varint(1).varint(string(function_.name)).varint(types_[signature.varint(0)]);
    out.byte(function_.hints.empty() ? kEntryFlag : kEntryFlag | kHintsFlag).varint(1);
    if (!function_.hints.empty()) write_hints(out.byte(AttributeTag::Hints), function_.hints);
    Bytes body;
    write_code(body, function_.body);
    return out.varint(body.data.size()).append(body.data);
  }

  void write_code(Bytes& out, const Region& region) {
    const uint64_t outer = next_number_;
    for (const Id id : region.arguments) numbers_[id] = next_number_++;
    for (const Instruction& op : region.instructions) {
      write_instruction(out, op);
      for (const Id id : op.results) numbers_[id] = next_number_++;
    }
    next_number_ = outer;
  }

  void write_values(Bytes& out, const std::vector<Id>& ids) const {
    out.varint(ids.size());
    for (const Id id : ids) out.varint(numbers_[id]);
  }

  void write_instruction(Bytes& out, const Instruction& op) {
    using Kind = Field::Kind;
    const std::vector<Field>& layout = *layout_of(static_cast<uint64_t>(op.code));
    uint64_t flags = op.flags;
    for (const Field& field : layout)
      if (field.flag >= 0 && is_present(field, op)) flags |= uint64_t{1} << field.flag;
    add_place(op.location);
    out.varint(static_cast<uint64_t>(op.code));
    size_t results = 0;
    size_t operands = 0;
    for (const Field& field : layout) {
      if (minor_ < field.since || !is_present(field, op)) continue;
      switch (field.kind) {
        case Kind::Type: out.varint(type_of(op.results.at(results++))); break;
        case Kind::Types: write_types(out, op.results); break;
        case Kind::Flags: out.varint(flags); break;
        case Kind::Byte: out.byte(op.*field.byte); break;
        case Kind::Axis: out.varint(op.axis); break;
        case Kind::Text: out.varint(string(op.text)); break;
        case Kind::Constant: out.varint(constants_[Bytes().varint(op.text.size()).append(op.text)]); break;
        case Kind::Permutation: out.list(op.permutation, 4); break;
        case Kind::Identities:
          out.varint(op.identities.size());
          for (const Number& identity : op.identities) write_number(out, identity);
          break;
        case Kind::Claim: write_claim(out, op.claim); break;
        case Kind::Hints: write_hints(out, op.hints); break;
        case Kind::Inbounds: throw InternalError("bytecode 13.4 cannot be written");
        case Kind::Value: out.varint(numbers_[op.operands.at(operands++)]); break;
        case Kind::Values: write_values(out, op.operands); break;
        case Kind::Indices: write_values(out, op.indices); break;
        case Kind::Strides: write_values(out, op.strides); break;
        case Kind::Extra: out.varint(numbers_[op.*field.extra]); break;
        case Kind::Regions:
          out.varint(op.regions.size());
          for (const Region& region : op.regions) {
            write_types(out.varint(1), region.arguments);
            write_code(out.varint(region.instructions.size()), region);
          }
          break;
      }
    }
  }

  const Function& function_;
  int minor_;
  std::string gpu_;
  Table strings_;
  Table types_;
  Table constants_;
  Table debug_;
  uint64_t scope_ = 0;
  std::vector<uint64_t> places_;
  std::vector<uint64_t> numbers_;  ///< Of each value in the file.
  uint64_t next_number_ = 0;
};

}  // namespace

std::string encode(const Function& function, int minor, int sm) { return Encoder(function, minor, sm).run(); }

}  // namespace tilewright::tileir
