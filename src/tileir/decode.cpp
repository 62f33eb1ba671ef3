// decode.cpp: bytecode to a Function. It checks the encoding; `lift` checks the meaning.
#include <algorithm>
#include <bit>

#include "tileir/cursor.h"
#include "tileir/layout.h"

namespace tilewright::tileir {
namespace {

constexpr int kNewestMinor = 4;

class Decoder {
 public:
  Function run(Cursor file) {
    file.check(kFileLimit, file.left());
    read_header(file);
    std::map<Section, Cursor> sections = read_sections(file);
    const auto table = [&](Section section, int width) {
      return sections.contains(section) ? sections.at(section).table(width) : std::vector<Cursor>{};
    };
    strings_ = table(Section::Strings, 4);
    types_ = table(Section::Types, 4);
    constants_ = table(Section::Constants, 8);
    if (sections.contains(Section::Debug)) read_debug_section(sections.at(Section::Debug));
    file.require(sections.contains(Section::Functions), "the file holds no kernel");
    read_function(sections.at(Section::Functions));
    return std::move(function_);
  }

 private:
  // ---- The file ----

  void read_header(Cursor& file) {
    file.require(file.bytes(kMagic.size()) == kMagic, "this is not Tile IR bytecode");
    Cursor version = file.part(4);
    const int major = version.byte();
    minor_ = version.byte();
    if (major != kMajorVersion || minor_ < 1 || minor_ > kNewestMinor)
      file.fail(cat("the bytecode has version ", major, ".", minor_, ", but only 13.1 to 13.", kNewestMinor,
                    " can be read. Export it with bytecode_version=\"13.3\""));
  }

  static std::map<Section, Cursor> read_sections(Cursor& file) {
    std::map<Section, Cursor> sections;
    while (const uint8_t id = file.byte()) {
      const auto section = static_cast<Section>(id & ~kAlignedSection);
      file.require(!sections.contains(section), "a section is repeated");
      const uint64_t length = file.varint();
      if ((id & kAlignedSection) != 0) {
        const uint64_t alignment = file.varint();
        file.require(std::has_single_bit(alignment), "an alignment is not a power of two");
        file.align(alignment);
      }
      sections.emplace(section, file.part(length));
    }
    file.require(file.left() == 0, "data follows the end of the bytecode");
    return sections;
  }

  std::string string(Cursor& in) const {
    Cursor item = in.pick(strings_, "string");
    return std::string(item.bytes(item.left()));
  }

  // ---- Source lines ----

  void read_debug_section(Cursor& in) {
    const size_t functions = in.count();
    in.align(4);
    in.bytes(4 * functions);
    places_.resize(in.count());
    in.align(8);
    for (int64_t& place : places_) place = in.fixed(8);
    debug_ = in.table(4);
  }

  /// Debug attributes are numbered from 1.
  Location location(uint64_t id, int depth = 0) const {
    if (id == 0 || id > debug_.size() || depth > kNestingLimit.most) return {};
    Cursor in = debug_[id - 1];
    const auto tag = static_cast<DebugTag>(in.byte());
    if (tag == DebugTag::Call) return location(in.varint(), depth + 1);
    if (tag != DebugTag::Place) return {};
    in.varint();
    return {string(in), static_cast<int>(in.varint() & INT32_MAX), static_cast<int>(in.varint() & INT32_MAX)};
  }

  Location next_location() {
    return next_place_ < places_.size() ? location(places_[next_place_++]) : Location{};
  }

  // ---- Types ----

  static Element element(Cursor in) {
    const uint64_t tag = in.varint();
    const auto is = [&](Element known) { return tag == static_cast<uint64_t>(known); };
    in.require(
        tag < kPointerTag || is(Element::E8M0) || is(Element::E2M1) || is(Element::I4) || is(Element::E5M3),
        "this is not the type of a number");
    return static_cast<Element>(tag);
  }

  static Shape tile_shape(Cursor& in, int width) {
    Shape shape = in.list(width);
    in.check(kAxisLimit, shape.size());
    uint64_t elements = 1;
    for (const int64_t extent : shape) {
      in.require(extent > 0 && std::has_single_bit(static_cast<uint64_t>(extent)),
                 "an extent is not a power of two");
      in.check(kElementLimit, extent);
      in.check(kElementLimit, elements *= extent);
    }
    return shape;
  }

  void read_tile(Cursor& in, TileType& type) const {
    Cursor inner = in.pick(types_, "type");
    type.pointer = Cursor(inner).varint() == kPointerTag;
    if (type.pointer) {
      inner.varint();
      if (minor_ >= 4) inner.varint();
      inner = inner.pick(types_, "type");
    }
    type.element = element(inner);
    type.shape = tile_shape(in, 8);
  }

  void read_tensor(Cursor& in, TileType& type) const {
    if (minor_ >= 4) in.varint();
    type.element = element(in.pick(types_, "type"));
    type.extents = in.list(8);
    in.check(kAxisLimit, type.extents.size());
    type.strides = in.list(8);
    in.require(type.extents.size() == type.strides.size(), "a tensor needs a stride for each extent");
  }

  void read_view(Cursor& in, TileType& type) const {
    bool pads = minor_ >= 3 && (in.varint() & 1) != 0;
    type.steps = type.shape = tile_shape(in, 4);
    if (type.kind == TileType::Kind::Strided) type.steps = in.list(4);
    Cursor tensor = in.pick(types_, "type");
    tensor.require(tensor.varint() == static_cast<uint64_t>(TileType::Kind::Tensor), "a view needs a tensor");
    read_tensor(tensor, type);

    Shape in_order;
    while (in_order.size() < type.extents.size()) in_order.push_back(std::ssize(in_order));
    const bool sparse = type.kind == TileType::Kind::Sparse;
    if (sparse) type.sparse_axis = static_cast<int64_t>(in.varint());
    type.axes = sparse ? in_order : in.list(4);
    in.require(type.shape.size() == in_order.size() && type.steps.size() == in_order.size() &&
                   std::ranges::is_permutation(type.axes, in_order) &&
                   std::ranges::all_of(type.steps, [](int64_t step) { return step > 0; }),
               "a view's tiles do not match the axes of its tensor");
    if (minor_ < 3) pads = in.varint() != 0;
    if (!pads) return;
    type.padding = static_cast<Padding>(in.byte());
    in.require(type.padding <= Padding::NegativeInfinity, "this is no kind of padding");
  }

  TileType type(Cursor& from) const {
    using enum TileType::Kind;
    Cursor in = from.pick(types_, "type");
    TileType type{static_cast<TileType::Kind>(in.byte())};
    if (type.kind == Tile)
      read_tile(in, type);
    else if (type.kind == Tensor)
      read_tensor(in, type);
    else if (type.kind == Partition || type.kind == Strided || type.kind == Sparse)
      read_view(in, type);
    else
      from.require(type.kind == Token, "no value can have this type");
    return type;
  }

  // ---- Attributes ----

  Number number(Cursor& in) const {
    const auto tag = static_cast<AttributeTag>(in.byte());
    if (tag == AttributeTag::Bool) return {Element::I1, in.byte()};
    in.require(tag == AttributeTag::Integer || tag == AttributeTag::Float, "this attribute is not a number");
    const Element kind = element(in.pick(types_, "type"));
    if (tag == AttributeTag::Integer) return {kind, in.varint()};
    return {kind, bits_of(kind) <= 8 ? in.byte() : static_cast<uint64_t>(in.zigzag())};
  }

  /// A claim about only some elements is dropped.
  static Claim claim(Cursor& in) {
    const auto tag = static_cast<AttributeTag>(in.byte());
    if (tag == AttributeTag::SameElements) return in.list(8), Claim{};
    in.require(tag == AttributeTag::DivBy || tag == AttributeTag::Bounded,
               "this attribute is not an assumption");
    const uint64_t divisor = tag == AttributeTag::DivBy ? in.varint() : 1;
    in.require(std::has_single_bit(divisor) && divisor <= INT64_MAX, "a divisor is not a power of two");
    const uint8_t present = in.byte();
    Claim bounds;
    if ((present & 1) != 0) bounds.least = in.zigzag();
    if ((present & 2) != 0) bounds.greatest = in.zigzag();
    if (tag == AttributeTag::Bounded) return bounds;
    return {present == 0 ? static_cast<int64_t>(divisor) : 1};
  }

  /// Merges those of all GPUs.
  Hints hints(Cursor& in) const {
    Hints all;
    for (size_t gpus = in.count(); gpus > 0; --gpus) {
      string(in);
      in.require(static_cast<AttributeTag>(in.byte()) == AttributeTag::Dictionary,
                 "hints must be a dictionary");
      for (size_t count = in.count(); count > 0; --count) {
        const std::string key = string(in);
        all[key] = static_cast<int64_t>(number(in).bits);
      }
    }
    return all;
  }

  // ---- Code ----

  void read_function(Cursor& in) {
    const size_t count = in.count();
    if (count != 1)
      in.fail(cat("the file holds ", count, " functions. Export one kernel with one signature"));
    function_.name = string(in);
    Cursor signature = in.pick(types_, "type");
    signature.require(signature.varint() == kFunctionTag, "this is not the type of a function");
    read_arguments(signature, function_.body);
    const uint8_t flags = in.byte();
    in.require((flags & kEntryFlag) != 0, "the function is not a kernel");
    if (in.varint() == 0) places_.clear();
    function_.location = next_location();
    if ((flags & kHintsFlag) != 0) {
      in.require(static_cast<AttributeTag>(in.byte()) == AttributeTag::Hints, "this attribute is not a hint");
      function_.hints = hints(in);
    }
    Cursor body = in.part(in.varint());
    while (body.left() > 0) function_.body.instructions.push_back(instruction(body, 0));
    check_end(body, function_.body);
  }

  void read_arguments(Cursor& in, Region& region) {
    region.arguments.resize(in.count());
    for (Id& id : region.arguments) visible_.push_back(id = function_.add_value(type(in)));
  }

  static void check_end(const Cursor& in, const Region& region) {
    const auto end = std::ranges::find_if(region.instructions, &Instruction::ends_region);
    in.require(region.instructions.end() - end == 1, "a region must have one terminator, at its end");
  }

  Region region(Cursor& in, int depth) {
    Region region;
    in.check(kNestingLimit, depth + 1);
    const size_t blocks = in.count();
    if (blocks == 0) return region;  // A missing `else`.
    in.require(blocks == 1, "a region has several blocks");
    const size_t outer = visible_.size();
    read_arguments(in, region);
    for (size_t count = in.count(); count > 0; --count)
      region.instructions.push_back(instruction(in, depth + 1));
    check_end(in, region);
    visible_.resize(outer);
    return region;
  }

  void read_values(Cursor& in, size_t count, std::vector<Id>& list) const {
    for (; count > 0; --count) list.push_back(in.pick(visible_, "value"));
  }

  void read_field(Cursor& in, const Field& field, Instruction& op, int depth) {
    using Kind = Field::Kind;
    switch (field.kind) {
      case Kind::Type:
      case Kind::Types:
        for (size_t count = field.kind == Kind::Type ? 1 : in.count(); count > 0; --count)
          op.results.push_back(function_.add_value(type(in)));
        break;
      case Kind::Flags: op.flags = in.varint(); break;
      case Kind::Byte:
        if ((op.*field.byte = in.byte()) > field.greatest) in.fail(cat("'", field.name, "' is out of range"));
        break;
      case Kind::Axis: op.axis = in.varint(); break;
      case Kind::Text: op.text = string(in); break;
      case Kind::Constant: {
        Cursor data = in.pick(constants_, "constant");
        op.text = data.bytes(data.varint());
        break;
      }
      case Kind::Permutation: op.permutation = in.list(4); break;
      case Kind::Identities:
        for (size_t count = in.count(); count > 0; --count) op.identities.push_back(number(in));
        break;
      case Kind::Claim: op.claim = claim(in); break;
      case Kind::Hints: op.hints = hints(in); break;
      case Kind::Inbounds: in.list(1); break;
      case Kind::Value: read_values(in, 1, op.operands); break;
      case Kind::Values: read_values(in, in.count(), op.operands); break;
      case Kind::Indices: read_values(in, in.count(), op.indices); break;
      case Kind::Strides: read_values(in, in.count(), op.strides); break;
      case Kind::Extra: op.*field.extra = in.pick(visible_, "value"); break;
      case Kind::Regions:
        for (size_t count = in.count(); count > 0; --count) op.regions.push_back(region(in, depth));
        in.require(op.regions.size() == (op.code == Code::If ? 2 : 1),
                   "the op has the wrong number of regions");
        break;
    }
  }

  Instruction instruction(Cursor& in, int depth) {
    Instruction op;
    op.offset = in.offset();
    op.location = next_location();
    const uint64_t opcode = in.varint();
    in.check(kOpLimit, ++instructions_);
    const std::vector<Field>* layout = layout_of(opcode);
    if (layout == nullptr) in.fail(cat("there is no opcode ", opcode));
    op.code = static_cast<Code>(opcode);
    for (const Field& field : *layout)
      if (minor_ >= field.since && (field.flag < 0 || (op.flags >> field.flag & 1) != 0))
        read_field(in, field, op, depth);
    visible_.insert(visible_.end(), op.results.begin(), op.results.end());
    return op;
  }

  int minor_ = 0;
  size_t instructions_ = 0;
  std::vector<Cursor> strings_;
  std::vector<Cursor> types_;
  std::vector<Cursor> constants_;
  std::vector<Cursor> debug_;
  Shape places_;  ///< A debug attribute for the function, then one for each op.
  size_t next_place_ = 0;
  std::vector<Id> visible_;  ///< By their numbers in the file, which are reused after a region ends.
  Function function_;
};

}  // namespace

Function decode(std::string_view bytes, const std::string& file) {
  return Decoder().run(Cursor(bytes, file));
}

}  // namespace tilewright::tileir
