#include "triton/reader.h"

#include <algorithm>
#include <charconv>

#include "triton/windows.h"

namespace tilewright::ttir {
namespace {

using Kind = generic::Type::Kind;

/// A Python name as ASCII letters, digits and underscores.
std::string plain_name(std::string name) {
  for (char& c : name)
    if (std::isalnum(static_cast<unsigned char>(c)) == 0) c = '_';
  return name;
}

Location location_of(const Reader& reader, const generic::Op& op) {
  return op.origin == 0 ? Location{reader.file, op.line} : reader.module.origins[op.origin].location;
}

/// tl.multiple_of. Where the result is an older value under a new name, the promise may not hold for that.
void keep_divisors(const Source& source, const Values& results) {
  const generic::Attribute* hint = source.op.attributes.find("tt.divisibility");
  if (hint == nullptr || results.size() != 1) return;
  Op* op = results[0]->op;
  if (op == nullptr || op->results.size() != 1 || source.reader.lines.contains(op)) return;
  const size_t axes = std::max(results[0]->type.rank(), 1);
  const std::vector<int64_t> divisors = hint->kind == generic::Attribute::Kind::List
                                            ? source.integers("tt.divisibility")
                                            : std::vector(axes, source.integer(*hint));
  if (divisors.size() == axes && std::ranges::min(divisors) > 0) op->attributes["divisors"] = divisors;
}

}  // namespace

Source::Source(Reader& reader, Scope& scope, const generic::Op& op, Block& block)
    : reader(reader), scope(scope), op(op), block(block), builder(block, location_of(reader, op)) {}

void Source::fail(const std::string& message) const {
  throw UserError({reader.file, op.line}, cat("'", op.name, "': ", message));
}

Location Source::user_location() const {
  return builder.location.known() ? builder.location : Location{reader.file, op.line};
}

void Source::unsupported(const std::string& what) const {
  throw Unsupported(user_location(), what + " is not supported");
}

const generic::Type& Source::operand_type(size_t index) const {
  require(index < operand_count(), "has too few operands");
  return op.operand_types[index];
}

const Values& Source::parts(size_t index) const {
  const generic::Type& declared = operand_type(index);
  const auto found = scope.find(op.operands[index]);
  if (found == scope.end()) fail(cat("%", op.operands[index], " is not defined"));
  if (*found->second.type != declared)
    fail(cat("%", op.operands[index], " is ", found->second.type->spelling, ", not ", declared.spelling));
  return found->second.parts;
}

Value* Source::operand(size_t index) const {
  require(operand_type(index).kind == Kind::Tile, "needs a scalar or a tensor");
  return parts(index)[0];
}

Values Source::operands(size_t first, size_t count) const {
  Values all;
  for (size_t i = first; i < operand_count() && i - first < count; ++i)
    for (Value* part : parts(i)) all.push_back(part);
  return all;
}

const Type& Source::result_type(Kind kind) const {
  require(op.result_types.size() == 1, "needs one result");
  part_types(op.result_types[0]);
  require(op.result_types[0].kind == kind, "has the wrong kind of result");
  return op.result_types[0].tile;
}

std::vector<Type> Source::result_types() const {
  std::vector<Type> all;
  for (const generic::Type& type : op.result_types)
    for (Type& part : part_types(type)) all.push_back(std::move(part));
  return all;
}

std::vector<Type> Source::part_types(const generic::Type& type) const {
  if (type.kind == Kind::Unknown) unsupported(cat("the type ", type.spelling));
  return type.kind == Kind::Tile ? std::vector{type.tile} : Window::part_types(type);
}

const generic::Attribute& Source::attribute(std::string_view key) const {
  const generic::Attribute* found = op.attributes.find(key);
  if (found == nullptr) fail(cat("needs the attribute '", key, "'"));
  return *found;
}

int64_t Source::integer(const generic::Attribute& number) const {
  const bool negative = number.text.starts_with('-');
  const bool hex = number.text.starts_with("0x");
  const char* first = number.text.data() + (hex ? 2 : static_cast<int>(negative));
  const char* last = number.text.data() + number.text.size();
  uint64_t magnitude = 0;
  const auto [end, error] = std::from_chars(first, last, magnitude, hex ? 16 : 10);
  if (number.kind != generic::Attribute::Kind::Number || error != std::errc() || end != last)
    fail(cat("expected an integer, but found '", number.text, "'"));
  return static_cast<int64_t>(negative ? -magnitude : magnitude);
}

std::vector<int64_t> Source::integers(std::string_view key) const {
  const generic::Attribute& list = attribute(key);
  if (list.kind != generic::Attribute::Kind::List) fail(cat("'", key, "' must be an array"));
  std::vector<int64_t> numbers;
  for (const generic::Attribute& item : list.items) numbers.push_back(integer(item));
  return numbers;
}

const std::string& Source::text(std::string_view key) const {
  const generic::Attribute& string = attribute(key);
  if (string.kind != generic::Attribute::Kind::String) fail(cat("'", key, "' must be a string"));
  return string.text;
}

std::string Source::choice(std::string_view key, int first, std::initializer_list<const char*> names) const {
  const uint64_t index = static_cast<uint64_t>(integer(key)) - first;
  if (index >= names.size()) fail(cat("'", key, "' is out of range"));
  return std::data(names)[index];
}

void Source::bind(const std::string& name, const generic::Type& type, generic::OriginId origin,
                  std::span<Value* const>& parts) const {
  Binding binding{&type, {}};
  for (const Type& wanted : part_types(type)) {
    require(!parts.empty(), "gives too few values");
    Value* part = parts.front();
    if (part->type != wanted)
      fail(cat("%", name, " is ", type.spelling, ", but is given ", part->type.str()));
    // A constant may be shared by many variables, and a part may be an ordinary value too.
    const bool nameable = part->op == nullptr || (type.kind == Kind::Tile && !part->is(Opcode::Constant));
    if (nameable && part->name.empty()) part->name = plain_name(reader.module.origins[origin].name);
    binding.parts.push_back(part);
    parts = parts.subspan(1);
  }
  scope.insert_or_assign(name, std::move(binding));
}

void Source::bind_results(const Values& parts) const {
  std::span<Value* const> rest = parts;
  for (size_t i = 0; i < op.results.size(); ++i) bind(op.results[i], op.result_types[i], op.origin, rest);
  require(rest.empty(), "gives too many values");
}

void Source::bind_arguments(const generic::Block& target, const Values& parts) const {
  std::span<Value* const> rest = parts;
  for (const generic::Argument& argument : target.arguments)
    bind(std::string(argument.name), argument.type, argument.origin, rest);
  require(rest.empty(), "gives too many values");
}

void read_op(Source& source) {
  source.check(kOpLimit, std::max(++source.reader.ops_read, source.reader.lines.size()));
  std::optional<Values> results = read_arithmetic(source);
  if (!results) results = read_memory(source);
  if (!results) results = read_control_flow(source);
  if (!results) source.unsupported(cat("the op '", source.op.name, "'"));
  source.bind_results(*results);
  keep_divisors(source, *results);

  const OpList& ops = source.block.ops;
  for (auto op = ops.rbegin(); op != ops.rend(); ++op)
    if (!source.reader.lines.emplace(op->get(), source.op.line).second) break;
}

}  // namespace tilewright::ttir
