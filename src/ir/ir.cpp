#include "ir/ir.h"

#include <array>
#include <atomic>
#include <bit>

namespace tilewright {
namespace {

constexpr std::array kOps = {
#define TW_OP(id, name, traits, operands, results, regions) OpInfo{name, traits, operands, results, regions},
#include "ir/ops.def"
#undef TW_OP
};

template <class T>
const T& attribute(const Op& op, std::string_view key) {
  const auto found = op.attributes.find(key);
  const T* value = found == op.attributes.end() ? nullptr : std::get_if<T>(&found->second);
  if (value == nullptr) throw InternalError(cat("'", op.name(), "' lacks a valid attribute '", key, "'"));
  return *value;
}

Value* append(std::vector<std::unique_ptr<Value>>& values, Type type) {
  Value* value = values.emplace_back(std::make_unique<Value>()).get();
  value->type = std::move(type);
  value->index = static_cast<int>(values.size()) - 1;
  return value;
}

void remove(std::vector<std::unique_ptr<Value>>& values, size_t index) {
  values.erase(values.begin() + static_cast<std::ptrdiff_t>(index));
  for (size_t i = index; i < values.size(); ++i) values[i]->index = static_cast<int>(i);
}

}  // namespace

const OpInfo& info_of(Opcode opcode) { return kOps[static_cast<size_t>(opcode)]; }

std::optional<Opcode> opcode_named(std::string_view name) {
  for (size_t i = 0; i < kOps.size(); ++i)
    if (kOps[i].name == name) return static_cast<Opcode>(i);
  return std::nullopt;
}

Block* Value::home() const { return op != nullptr ? op->parent : block; }

Values Op::result_values() const {
  Values values;
  for (const auto& value : results) values.push_back(value.get());
  return values;
}

Op* Op::enclosing() const { return parent->parent; }

bool Op::is_inside(const Op& ancestor) const {
  for (const Op* op = enclosing(); op != nullptr; op = op->enclosing())
    if (op == &ancestor) return true;
  return false;
}

int64_t Op::integer(std::string_view key) const { return attribute<int64_t>(*this, key); }
double Op::real(std::string_view key) const { return attribute<double>(*this, key); }
const std::string& Op::text(std::string_view key) const { return attribute<std::string>(*this, key); }
const std::vector<int64_t>& Op::integers(std::string_view key) const {
  return attribute<std::vector<int64_t>>(*this, key);
}
bool Op::flag(std::string_view key) const { return attributes.contains(key) && integer(key) != 0; }

Value* Op::add_result(Type type) {
  Value* value = append(results, std::move(type));
  value->op = this;
  return value;
}

void Op::remove_result(size_t index) { remove(results, index); }

Block& Op::add_region() {
  Block& block = *regions.emplace_back(std::make_unique<Block>());
  block.parent = this;
  return block;
}

// NOLINTNEXTLINE(readability-make-member-function-const): it destroys *this.
void Op::erase() { parent->ops.erase(position); }

void Op::move_before(Op& other) {
  other.parent->ops.splice(other.position, parent->ops, position);
  parent = other.parent;
}

Value* Block::add_argument(Type type, std::string name) {
  Value* value = append(arguments, std::move(type));
  value->block = this;
  value->name = std::move(name);
  return value;
}

void Block::remove_argument(size_t index) { remove(arguments, index); }

void walk(const Block& block, const std::function<void(Op&)>& visit) {
  for (const auto& op : block.ops) {
    visit(*op);
    for (const auto& region : op->regions) walk(*region, visit);
  }
}

std::vector<Op*> all_ops(const Block& block) {
  std::vector<Op*> ops;
  walk(block, [&](Op& op) { ops.push_back(&op); });
  return ops;
}

OpId fresh_op_id() {
  static std::atomic<uint64_t> next;
  return OpId{next.fetch_add(1, std::memory_order_relaxed)};
}

OpTable::OpTable(const Block& block) {
  walk(block, [&](Op& op) { ops_.emplace(op.id, &op); });
}

Op& OpTable::operator[](OpId id) const {
  const auto found = ops_.find(id);
  internal_check(found != ops_.end(), "an op that was named by id is gone");
  return *found->second;
}

Value* mapped(const ValueMap& map, Value* value) {
  const auto found = map.find(value);
  return found == map.end() ? value : found->second;
}

void replace_uses(const Block& block, const ValueMap& replacements) {
  walk(block, [&](Op& op) {
    for (Value*& operand : op.operands) operand = mapped(replacements, operand);
  });
}

bool defined_inside(const Value& value, const Op& op) {
  const Op* owner = value.home()->parent;
  return owner != nullptr && (owner == &op || owner->is_inside(op));
}

std::optional<int64_t> constant_integer(const Value& value) {
  if (value.is(Opcode::Splat)) return constant_integer(*value.op->operands[0]);
  if (value.is(Opcode::Constant) && value.type.is_integer()) return value.op->integer("value");
  return std::nullopt;
}

bool is_zero(const Value& value) {
  if (value.is(Opcode::Splat)) return is_zero(*value.op->operands[0]);
  if (value.is(Opcode::Constant) && value.type.is_float())
    return std::bit_cast<uint64_t>(value.op->real("value")) == 0;
  return constant_integer(value) == 0;
}

bool is_division(const Op& op) {
  using enum Opcode;
  return op.opcode == DivS || op.opcode == DivU || op.opcode == RemS || op.opcode == RemU;
}

bool can_speculate(const Op& op) {
  // Asm that the user calls pure may still load, and only a memory operand has brackets.
  if (op.opcode == Opcode::InlineAsm) return op.text("code").find('[') == std::string::npos;
  return !op.has(kReads | kWrites | kOrders | kEffect | kTerminator) && op.regions.empty();
}

}  // namespace tilewright
