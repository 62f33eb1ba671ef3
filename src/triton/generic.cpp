#include "triton/generic.h"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "support/scanner.h"

namespace tilewright::generic {
namespace {

/// A `loc(...)` as it is written. It may name an alias that is defined further down.
struct RawLocation {
  enum class Kind : uint8_t { Place, Alias, Name, CallSite, Fused };

  Kind kind = Kind::Place;
  std::string text;  ///< The alias or the name.
  Location place;    ///< For an alias, its own place in the text.
  std::vector<OriginId> parts;
};

/// Users may have a folder called triton too, so this goes by the parts of the package that hold kernels.
bool is_inside_triton(std::string_view path) {
  return path.find("/triton/language/") != std::string_view::npos ||
         path.find("/triton/tools/") != std::string_view::npos;
}

std::optional<Scalar> element_named(std::string_view name) {
  if (name == "f8E4M3FN") return Scalar::F8E4M3;
  if (name == "f8E5M2") return Scalar::F8E5M2;
  return scalar_named(name.starts_with("si") || name.starts_with("ui") ? name.substr(1) : name);
}

class Parser {
 public:
  Parser(std::string_view text, const std::string& file) : in_(text, file) {}

  Module module() {
    Module module;
    std::unordered_set<std::string_view> defined;
    while (!in_.at_end()) {
      if (in_.accept("#"))
        alias();
      else
        module.ops.push_back(op(defined));
    }
    origins_.resize(locations_.size());
    // In the order of their definitions, aliases need no recursion. Triton adds a level for each assignment.
    for (const OriginId id : defined_aliases_) resolve(id);
    for (OriginId id = 0; id < locations_.size(); ++id) module.origins.push_back(resolve(id));
    return module;
  }

 private:
  // ---- Locations ----

  void alias() {
    const std::string name(in_.word("an alias"));
    in_.expect("=");
    if (in_.rest().starts_with("loc("))
      defined_aliases_.push_back(aliases_[name] = optional_location());
    else
      attribute();
  }

  OriginId optional_location() {
    if (!in_.accept("loc(")) return 0;
    const OriginId id = location();
    in_.expect(")");
    return id;
  }

  OriginId location() {
    const Scanner::Nested nested(in_);
    RawLocation raw;
    if (in_.accept("#")) {
      raw = {RawLocation::Kind::Alias, "", in_.here(), {}};
      raw.text = in_.word("an alias");
    } else if (in_.accept("callsite(")) {
      raw = {RawLocation::Kind::CallSite, "", {}, {location()}};
      in_.expect("at");
      raw.parts.push_back(location());
      in_.expect(")");
    } else if (in_.accept_word("fused")) {
      raw.kind = RawLocation::Kind::Fused;
      skip_brackets();
      in_.expect("[");
      in_.list_until("]", [&] { raw.parts.push_back(location()); });
    } else if (!in_.accept_word("unknown")) {
      raw = place_or_name();
    }
    locations_.push_back(std::move(raw));
    return locations_.size() - 1;
  }

  RawLocation place_or_name() {
    if (in_.peek() != '"') in_.expected("a location");
    RawLocation raw;
    raw.text = in_.quoted();
    if (in_.accept(":")) {
      raw.place = {raw.text, in_.integer<int>(), in_.accept(":") ? in_.integer<int>() : 0};
      // A range goes on with `to line:column`, where the line may be left out.
      if (in_.accept("to"))
        while (in_.accept(":") || in_.at_digit()) in_.integer();
      return raw;
    }
    raw.kind = RawLocation::Kind::Name;
    raw.parts = {0};
    if (in_.accept("(")) {
      raw.parts = {location()};
      in_.expect(")");
    }
    return raw;
  }

  const Origin& resolve(OriginId id) {
    std::optional<Origin>& known = origins_[id];
    if (known) return *known;
    const Scanner::Nested nested(in_);
    return known.emplace(origin_of(locations_[id]));
  }

  Origin origin_of(const RawLocation& raw) {
    switch (raw.kind) {
      case RawLocation::Kind::Place: return {raw.place, ""};
      case RawLocation::Kind::Name: return {resolve(raw.parts[0]).location, raw.text};
      case RawLocation::Kind::Alias:
        if (!aliases_.contains(raw.text)) throw UserError(raw.place, cat("#", raw.text, " is not defined"));
        return resolve(aliases_[raw.text]);
      case RawLocation::Kind::CallSite:
      case RawLocation::Kind::Fused: break;
    }
    // The innermost frame that is the user's. An expression that is returned takes the caller's name for it.
    Origin origin;
    for (const OriginId part : raw.parts) {
      const Origin& frame = resolve(part);
      if (!frame.location.known() || is_inside_triton(frame.location.file)) continue;
      if (!origin.location.known()) origin.location = frame.location;
      if (origin.name.empty()) origin.name = frame.name;
    }
    return origin;
  }

  // ---- Types ----

  /// Skips `<...>`, if it comes next.
  void skip_brackets() {
    if (in_.accept("<")) skip_past_bracket();
  }

  void skip_past_bracket() {
    for (int open = 1; open > 0;) {
      if (in_.at_end()) in_.expected("'>'");
      if (in_.peek() == '"') {
        in_.quoted();
      } else if (!in_.accept("->")) {
        const char c = in_.take(1)[0];
        open += static_cast<int>(c == '<') - static_cast<int>(c == '>');
      }
    }
  }

  /// Extents and an element: `16x16xf32`.
  Type shaped() {
    Shape shape;
    int64_t elements = 1;
    while (in_.at_digit()) {
      const int64_t extent = in_.integer();
      if (extent == 0 || (extent & (extent - 1)) != 0)
        in_.fail(cat("the extent ", extent, " is not a power of two"));
      if (extent > kElementLimit.most / elements) in_.refuse(kElementLimit);
      if (std::ssize(shape) == kAxisLimit.most) in_.refuse(kAxisLimit);
      elements *= extent;
      shape.push_back(extent);
      in_.expect("x");
    }
    Type parsed = type();
    if (shape.empty()) return parsed;
    if (parsed.kind != Type::Kind::Tile || !parsed.tile.is_scalar()) parsed.kind = Type::Kind::Unknown;
    parsed.tile.shape = std::move(shape);
    return parsed;
  }

  Type unspelled_type() {
    Type parsed;
    if (in_.accept("tensor<")) {
      parsed = shaped();
      // An encoding belongs to Triton's later, GPU-specific IR.
      if (in_.peek() == ',') parsed.kind = Type::Kind::Unknown;
    } else if (in_.accept("!tt.ptr<")) {
      parsed = type();
      if (parsed.kind != Type::Kind::Tile || (parsed.tile.is_tensor() && parsed.tile.pointer))
        parsed.kind = Type::Kind::Unknown;
      else if (parsed.tile.is_tensor())
        parsed.kind = Type::Kind::BlockPointer;
      else
        parsed.tile = tilewright::Type::pointer_to(parsed.tile.pointer ? Scalar::I64 : parsed.tile.scalar);
    } else if (in_.accept("!tt.tensordesc<")) {
      parsed = shaped();
      const bool holds_numbers =
          parsed.kind == Type::Kind::Tile && parsed.tile.is_tensor() && !parsed.tile.pointer;
      parsed.kind = holds_numbers ? Type::Kind::Descriptor : Type::Kind::Unknown;
    } else {
      in_.accept("!");
      const std::string_view name = in_.word("a type");
      const auto scalar = element_named(name);
      skip_brackets();
      return scalar ? Type{Type::Kind::Tile, tilewright::Type::of(*scalar), name.starts_with("ui")}
                    : Type{Type::Kind::Unknown};
    }
    if (in_.accept(","))
      skip_past_bracket();
    else
      in_.expect(">");
    return parsed;
  }

  Type type() {
    const Scanner::Nested nested(in_);
    const std::string_view start = in_.rest();
    Type parsed = unspelled_type();
    const std::string_view spelling = start.substr(0, start.size() - in_.rest().size());
    parsed.spelling = spelling.substr(0, spelling.find_last_not_of(" \t\r\n") + 1);
    return parsed;
  }

  void function_type(std::vector<Type>& inputs, std::vector<Type>& outputs) {
    in_.expect("(");
    in_.list_until(")", [&] { inputs.push_back(type()); });
    in_.expect("->");
    if (in_.accept("("))
      in_.list_until(")", [&] { outputs.push_back(type()); });
    else
      outputs.push_back(type());
  }

  // ---- Attributes ----

  /// Adds the entries that follow a `{` to `dictionary`.
  void entries(Attribute& dictionary, std::string_view close = "}") {
    dictionary.kind = Attribute::Kind::Dictionary;
    in_.list_until(close, [&] {
      std::string key(in_.peek() == '"' ? in_.quoted() : in_.word("an attribute's name"));
      dictionary.items.push_back(in_.accept("=") ? attribute() : Attribute{});
      dictionary.items.back().key = std::move(key);
    });
  }

  Attribute list(std::string_view close) {
    Attribute list{Attribute::Kind::List};
    in_.list_until(close, [&] { list.items.push_back(attribute()); });
    return list;
  }

  Attribute untyped_attribute() {
    using enum Attribute::Kind;
    if (in_.peek() == '"') return {String, "", in_.quoted()};
    if (in_.accept("@"))
      return {String, "", in_.peek() == '"' ? in_.quoted() : std::string(in_.word("a symbol", "-"))};
    if (in_.at_digit() || in_.peek() == '-') return {Number, "", std::string(in_.word("a number", "+-"))};
    if (in_.accept_word("true")) return {Number, "", "1"};
    if (in_.accept_word("false")) return {Number, "", "0"};
    if (in_.accept("[")) return list("]");
    if (in_.accept("array<")) {
      type();
      in_.accept(":");
      return list(">");
    }
    Attribute parsed{Other};
    if (in_.accept("{")) {
      entries(parsed);
    } else if (in_.accept("#tt.cache_policy<")) {
      entries(parsed, ">");
    } else if (in_.accept("dense<")) {
      parsed = attribute();
      in_.expect(">");
    } else if (in_.peek() == '(') {
      std::vector<Type> ignored;
      function_type(ignored, ignored);
    } else if (optional_location() == 0) {
      parsed.text = in_.word("an attribute", "#!");
      skip_brackets();
    }
    return parsed;
  }

  Attribute attribute() {
    const Scanner::Nested nested(in_);
    Attribute parsed = untyped_attribute();
    if (in_.accept(":")) type();
    return parsed;
  }

  // ---- Ops ----

  std::string_view sigil_name(std::string_view sigil) {
    in_.expect(sigil);
    return in_.word("a name", "-");
  }

  std::string_view definition(std::unordered_set<std::string_view>& defined) {
    const std::string_view name = sigil_name("%");
    if (!defined.insert(name).second) in_.fail(cat("%", name, " is already defined"));
    return name;
  }

  static std::string numbered(std::string_view name, int index) {
    return index == 0 ? std::string(name) : cat(name, "#", index);
  }

  void block_header(Block& block, std::unordered_set<std::string_view>& defined) {
    block.label = sigil_name("^");
    if (in_.accept("(")) {
      in_.list_until(")", [&] {
        const std::string_view name = definition(defined);
        in_.expect(":");
        block.arguments.push_back({name, type(), optional_location()});
      });
    }
    in_.expect(":");
  }

  Region region() {
    const Scanner::Nested nested(in_);
    std::unordered_set<std::string_view> defined;
    Region blocks;
    in_.expect("{");
    while (!in_.accept("}")) {
      if (in_.peek() == '^' || blocks.empty()) blocks.emplace_back();
      if (in_.peek() == '^')
        block_header(blocks.back(), defined);
      else
        blocks.back().ops.push_back(op(defined));
    }
    return blocks;
  }

  Op op(std::unordered_set<std::string_view>& defined) {
    const Location start = in_.here();
    Op op;
    op.line = start.line;
    kOpLimit.check(++ops_, start);
    if (in_.peek() == '%') {
      in_.list_until("=", [&] {
        const std::string_view name = definition(defined);
        const int count = in_.accept(":") ? in_.integer<uint16_t>() : 1;
        // Each result has a type further on.
        if (op.results.size() + count > in_.rest().size()) in_.fail("there are more results than types");
        for (int i = 0; i < count; ++i) op.results.push_back(numbered(name, i));
      });
    }
    if (in_.peek() != '"') in_.expected("an op in MLIR's generic form");
    op.name = in_.quoted();
    in_.expect("(");
    in_.list_until(")", [&] {
      const std::string_view name = sigil_name("%");
      op.operands.push_back(numbered(name, in_.accept("#") ? in_.integer<int>() : 0));
    });
    if (in_.accept("[")) in_.list_until("]", [&] { op.successors.push_back(sigil_name("^")); });
    if (in_.accept("<{")) {
      entries(op.attributes);
      in_.expect(">");
    }
    if (in_.accept("(")) in_.list_until(")", [&] { op.regions.push_back(region()); });
    if (in_.accept("{")) entries(op.attributes);
    in_.expect(":");
    function_type(op.operand_types, op.result_types);
    op.origin = optional_location();
    if (op.operands.size() != op.operand_types.size() || op.results.size() != op.result_types.size())
      throw UserError(start, cat("'", op.name, "' needs one type for each operand and result"));
    return op;
  }

  Scanner in_;
  size_t ops_ = 0;
  std::vector<RawLocation> locations_{1};
  std::vector<std::optional<Origin>> origins_;  ///< For each of `locations_`, once it is resolved.
  std::unordered_map<std::string, OriginId> aliases_;
  std::vector<OriginId> defined_aliases_;
};

}  // namespace

const Attribute* Attribute::find(std::string_view name) const {
  const auto found =
      std::find_if(items.begin(), items.end(), [&](const Attribute& item) { return item.key == name; });
  return found == items.end() ? nullptr : &*found;
}

Module parse(std::string_view text, const std::string& file) { return Parser(text, file).module(); }

}  // namespace tilewright::generic
