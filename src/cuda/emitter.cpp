#include "cuda/emitter.h"

#include <algorithm>

namespace tilewright {
namespace {

/// Stands for the register's index in an expression that has no variable. No name of a variable holds it.
constexpr const char* kAnyRegister = "$";
constexpr size_t kLongestInlined = 64;

/// Whether its expression already has the type, and so the wraparound, that a variable would give it.
bool keeps_its_type(const Value& value) {
  using enum Opcode;
  if (value.op == nullptr) return false;
  const bool is_wide = value.type.is_integer() && bits_of(value.type.scalar) >= 32;
  return value.is(AddPtr) ||
         (is_wide && std::ranges::count(std::array{Add, Sub, Mul, And, Or, Xor}, value.op->opcode) > 0);
}

}  // namespace

std::string c_type(const Type& type) {
  std::string number(name_of(type.scalar));
  if (type.scalar == Scalar::I1)
    number = type.pointer ? "u8" : "bool";
  else if (!is_float(type.scalar))
    number[0] = 'u';
  return type.pointer ? number + "*" : number;
}

Emitter::Emitter(const Kernel& kernel, const Layouts& layouts, const SharedMemory& memory, int warps,
                 bool line_info)
    : out(line_info),
      layouts(layouts),
      memory(memory),
      alignment(kernel),
      steps(kernel, alignment),
      uses(*kernel.body),
      live(live_code(*kernel.body,
                     [](const Value& value) {
                       return value.type.kind == Type::Kind::View && !value.op->flag("built");
                     })),
      scratch_halves(deal_scratch_halves(kernel, layouts, live)),
      warps(warps) {}

void Emitter::sync() {
  const int64_t id =
      role == nullptr ? 0 : kFirstRoleBarrier + role->integer("first_warp") / kLeastWarpsInRole;
  out.line("sync_threads<", id, ", ", warps * kWarpSize, ">();");
}

std::string Emitter::scratch(int offset) const { return cat("scratch + ", offset); }

std::string Emitter::fresh_name(const Value& value) {
  return names.fresh(value.name, role == nullptr ? 0 : 1 + static_cast<int>(role->integer("first_warp")));
}

std::string Emitter::declare(const Value& value) {
  std::string variable = fresh_name(value);
  out.line(c_type(value.type), " ", variable, value.type.is_tensor() ? cat("[", registers(value), "]") : "",
           ";");
  bind(value, variable);
  return variable;
}

bool Emitter::is_used_at_once(const Value& value) const {
  const std::vector<Use>& all = uses.of(&value);
  const auto is_live = [&](const Use& use) { return live.contains(*use.op); };
  if (std::ranges::count_if(all, is_live) != 1) return false;
  const Op& user = *std::ranges::find_if(all, is_live)->op;
  if (user.parent != value.op->parent ||
      (!value.name.empty() && user.location.line != value.op->location.line))
    return false;
  if (user.opcode == Opcode::Splat || user.opcode == Opcode::Reshape || user.opcode == Opcode::Broadcast)
    return is_used_at_once(*user.result());
  return (user.has(kElementwise) && user.opcode != Opcode::Select && !user.result()->type.is_float()) ||
         user.opcode == Opcode::CopyView || (user.opcode == Opcode::Load && user.result()->type.is_scalar());
}

void Emitter::define(const Value& value, const std::function<std::string(const std::string&)>& expression) {
  if (keeps_its_type(value) && is_used_at_once(value)) {
    if (const std::string text = expression(value.type.is_tensor() ? kAnyRegister : "0");
        text.size() <= kLongestInlined) {
      bindings_[&value] = {value.type.is_tensor() ? Binding::Kind::Expression : Binding::Kind::Uniform,
                           "(" + text + ")"};
      return;
    }
  }
  const std::string variable = fresh_name(value);
  const std::string type = c_type(value.type);
  if (!value.type.is_tensor())
    out.line(type, " ", variable, " = ", expression("0"), ";");
  else if (registers(value) == 1)
    out.line(type, " ", variable, "[1]; ", variable, "[0] = ", expression("0"), ";");
  else
    out.line(type, " ", variable, "[", registers(value), "]; TW_EACH(i, ", registers(value), ") ", variable,
             "[i] = ", expression("i"), ";");
  bind(value, variable);
}

void Emitter::bind(const Value& value, std::string text) {
  bindings_[&value] = {Binding::Kind::Storage, std::move(text)};
}
void Emitter::bind_uniform(const Value& value, std::string text) {
  bindings_[&value] = {Binding::Kind::Uniform, std::move(text)};
}

void Emitter::bind_alias(const Value& value, const Value& source, const BitMap& registers) {
  Binding inner = bindings_.at(&source);
  if (inner.kind == Binding::Kind::Uniform || !source.type.is_tensor() || !value.type.is_tensor())
    bind_uniform(value, element(source, "0"));
  else if (inner.kind == Binding::Kind::Alias)
    bindings_[&value] = {Binding::Kind::Alias, "", inner.source, registers.then(inner.registers)};
  else
    bindings_[&value] = {Binding::Kind::Alias, "", &source, registers};
}

const std::string& Emitter::name(const Value& value) const { return bindings_.at(&value).text; }

std::string Emitter::element(const Value& value, const std::string& index) const {
  const Binding& binding = bindings_.at(&value);
  if (binding.kind == Binding::Kind::Alias)
    return element(*binding.source, mapping(binding.registers, index));
  if (binding.kind == Binding::Kind::Expression) {
    std::string text = binding.text;
    const std::string replacement = grouped(index);
    for (size_t at = 0; (at = text.find(kAnyRegister, at)) != std::string::npos; at += replacement.size())
      text.replace(at, std::string_view(kAnyRegister).size(), replacement);
    return text;
  }
  return binding.kind == Binding::Kind::Storage && value.type.is_tensor() ? cat(binding.text, "[", index, "]")
                                                                          : binding.text;
}

const std::string* Emitter::storage(const Value& value) const {
  const Binding& binding = bindings_.at(&value);
  return binding.kind == Binding::Kind::Storage ? &binding.text : nullptr;
}

std::string Emitter::array(const Value& value) {
  if (const std::string* stored = storage(value); stored != nullptr && value.type.is_tensor()) return *stored;
  std::string copy = fresh_name(value);
  out.line(c_type(value.type), " ", copy, "[", registers(value), "]; TW_EACH(i, ", registers(value), ") ",
           copy, "[i] = ", element(value, "i"), ";");
  return copy;
}

LinearLayout Emitter::layout(const Value& value) const {
  if (value.type.is_tensor()) return layouts.at(&value);
  return coalesced_layout({1}, 0, 1, warps);
}

std::string Emitter::position(const LinearLayout& layout, const BitMap& map, const std::string& index) {
  return mapping(layout.threads().then(map), "thread", layout.registers.then(map), index);
}

std::string Emitter::if_owner(const LinearLayout& layout, const std::string& condition) {
  const uint32_t copies = layout.threads().free_bits();
  if (copies == 0) return condition;
  return cat("(thread & ", copies, ") == 0", condition == "true" ? "" : " && " + condition);
}

}  // namespace tilewright
