// expand.cpp: narrow floats, atomics, dots, prints and divisions.
#include "tileir/expand.h"

#include <algorithm>

#include "analysis/uses.h"
#include "ir/split_dot.h"

namespace tilewright::tileir {
namespace {

bool is_fp8(const Type& type) { return type.is_float() && bits_of(type.scalar) == 8; }

// ---- Conversions and fp8, which Tile IR can only move, convert and multiply as matrices ----

Term round_toward_zero(Term x, Scalar to) {
  const Term nearest = x.to(to);
  const Term went_outward = nearest.to(x.type().scalar).apply(Opcode::FAbs) > x.apply(Opcode::FAbs);
  const Term bits = nearest.bits();
  return (bits - went_outward.to(bits.type().scalar, false)).from_bits(nearest.type());
}

std::optional<Values> expand_narrow(Builder& builder, Op& op) {
  if (!op.has(kElementwise) || op.operands.empty()) return std::nullopt;
  const Term x(builder, op.operands[0]);
  const Type& type = op.result()->type;
  if (op.opcode == Opcode::FCast) {
    if (x.type() == type || op.flag("toward_zero"))
      return Values{bits_of(type.scalar) < bits_of(x.type().scalar) ? round_toward_zero(x, type.scalar)
                                                                    : x.to(type.scalar)};
    return std::nullopt;
  }
  if ((op.opcode == Opcode::FToS || op.opcode == Opcode::FToU) && bits_of(type.scalar) < 32) {
    const Op& wide = builder.create(op.opcode, op.operands, {type.with_scalar(Scalar::I32)});
    return Values{builder.resize(saturate_to_short(builder, wide), type.scalar)};
  }
  if (op.opcode == Opcode::Bitcast || op.opcode == Opcode::Select || !(is_fp8(x.type()) || is_fp8(type)))
    return std::nullopt;
  if (op.opcode == Opcode::FAbs) return Values{(x.bits() & 0x7f).from_bits(type)};
  if (op.opcode == Opcode::FNeg) return Values{(x.bits() ^ 0x80).from_bits(type)};
  Values operands;
  for (Value* operand : op.operands)
    operands.push_back(is_fp8(operand->type) ? x.with(operand).to(Scalar::F32) : operand);
  const Type wide = is_fp8(type) ? type.with_scalar(Scalar::F32) : type;
  return Values{x.with(builder.value(op.opcode, operands, wide, op.attributes)).to(type.scalar)};
}

// ---- Dots ----

std::optional<Values> expand_dot(Builder& builder, Op& op) {
  if (op.opcode != Opcode::Dot) return std::nullopt;
  const Term a(builder, op.operands[0]);
  const Term b(builder, op.operands[1]);
  if (Value* result = split_dot(builder, op)) return Values{result};
  if (a.type().is_integer() && a.type().scalar != Scalar::I8)
    throw Unsupported(op.location,
                      "the tileir backend multiplies matrices of integers only if they have 8 bits");
  if (a.type().scalar != b.type().scalar)
    op.operands = {a.to(Scalar::F16), b.to(Scalar::F16), op.operands[2]};
  return std::nullopt;
}

// ---- Atomic updates. Tile IR has them for 32 and 64 bits, and adds 16-bit floats. ----

Term updated(const Op& op, Term old) {
  static const std::map<std::string, std::pair<Opcode, Opcode>> kCombiners = {
      {"and", {Opcode::And, Opcode::And}},    {"or", {Opcode::Or, Opcode::Or}},
      {"xor", {Opcode::Xor, Opcode::Xor}},    {"add", {Opcode::Add, Opcode::Add}},
      {"fadd", {Opcode::FAdd, Opcode::FAdd}}, {"max", {Opcode::MaxS, Opcode::FMax}},
      {"min", {Opcode::MinS, Opcode::FMin}},  {"umax", {Opcode::MaxU, Opcode::MaxU}},
      {"umin", {Opcode::MinU, Opcode::MinU}}};
  const Term value = old.with(op.operands[1]);
  if (op.opcode == Opcode::AtomicCas) return (old.bits() == value.bits()).choose(op.operands[2], old);
  if (op.text("kind") == "xchg") return value;
  const auto [for_integers, for_floats] = kCombiners.at(op.text("kind"));
  return old.apply(old.type().is_float() ? for_floats : for_integers, value);
}

/// Swaps the word around each element until none is left to do.
Term swap_until_done(Builder& builder, const Op& op) {
  const Type& type = op.result()->type;
  const Scalar word = type.element_bytes() == 8 ? Scalar::I64 : Scalar::I32;
  const Term address = Term(builder, op.operands[0]).bits();
  const Term words = (address & ~3).from_bits(Type::pointer_to(word));
  const Term shift = ((address & 3) << 3).to(word);
  const Term none = address.with(builder.zero(type));
  const Scalar element = none.bits().type().scalar;
  Value* wanted =
      op.opcode == Opcode::AtomicCas ? builder.integer(type.with_scalar(Scalar::I1), 1) : op.operands[2];

  // It carries the lanes still to do, a guess of each word, and the old elements.
  const std::vector<Type> carried{wanted->type, shift.type(), type};
  Op& loop = builder.create(Opcode::While, {wanted, shift.integer(0), none}, carried);
  for (int region = 0; region < 2; ++region) {
    Block& block = loop.add_region();
    for (const Type& each : carried) block.add_argument(each);
  }
  const Block& head = loop.region(0);
  Builder testing(loop.region(0), op.location);
  testing.create(Opcode::Condition, {Term(testing, head.argument(0)).any(), head.argument(0),
                                     head.argument(1), head.argument(2)});

  Builder inside(loop.region(1), op.location);
  const Term pending(inside, loop.region(1).argument(0));
  const Term guess = pending.with(loop.region(1).argument(1));
  const Term old = (guess >> shift).to(element).from_bits(type);
  const Term change = (old.bits() ^ updated(op, old).bits()).to(word, false) << shift;
  const Attributes attributes{{"order", op.text("order")}, {"scope", op.text("scope")}};
  Value* seen = swap_where(pending, words, guess, guess ^ change, attributes);
  inside.create(Opcode::Yield, {pending & (guess != guess.with(seen)), seen,
                                pending.choose(old, loop.region(1).argument(2))});
  return address.with(loop.result(2));
}

std::optional<Values> expand_atomic(Builder& builder, Op& op, int sm) {
  if (op.opcode != Opcode::AtomicRmw && op.opcode != Opcode::AtomicCas) return std::nullopt;
  const Type& type = op.result()->type;
  const std::string kind = op.opcode == Opcode::AtomicCas ? "xchg" : op.text("kind");
  const bool is_wide = type.element_bytes() >= 4;
  const bool exists = kind == "fadd"
                          ? is_wide || type.scalar == Scalar::F16 || (type.scalar == Scalar::BF16 && sm >= 90)
                          : is_wide && (type.is_integer() || kind == "xchg");
  return exists ? std::nullopt : std::optional(Values{swap_until_done(builder, op)});
}

// ---- Prints ----

std::optional<Values> expand_print(Builder& builder, Op& op) {
  if (op.opcode != Opcode::Print || op.flag("printf")) return std::nullopt;
  std::string format = "pid (%d, %d, %d)";
  for (const char letter : op.text("prefix")) format.append(letter == '%' ? 2 : 1, letter);
  Values values;
  for (int64_t axis = 0; axis < 3; ++axis)
    values.push_back(builder.value(Opcode::ProgramId, {}, Type::of(Scalar::I32), {{"axis", axis}}));
  for (size_t i = 0; i < op.operands.size(); ++i) {
    const Term value(builder, op.operands[i]);
    const bool hex = op.flag("hex") || value.type().pointer;
    const bool is_signed = !hex && op.integers("signed")[i] != 0;
    format += i > 0 ? ", " : "";
    if (value.type().is_float() && !hex) {
      format += "%f";
      values.push_back(value.type().scalar == Scalar::F64 ? value : value.to(Scalar::F32));
    } else {
      format += hex ? cat("0x%0", 2 * value.type().element_bytes(), "llx") : is_signed ? "%lld" : "%llu";
      values.push_back(value.bits().to(Scalar::I64, is_signed));
    }
  }
  builder.create(Opcode::Print, values, {},
                 {{"prefix", format + "\n"}, {"printf", int64_t{1}}, {"signed", Shape(values.size())}});
  return Values{};
}

/// In Tile IR, a lane that shifts by the width or more makes the whole program undefined.
void clamp_shifts(Kernel& kernel) {
  for (Op* op : all_ops(*kernel.body)) {
    if (op->opcode != Opcode::Shl && op->opcode != Opcode::ShrU && op->opcode != Opcode::ShrS) continue;
    const int last = bits_of(op->result()->type.scalar) - 1;
    const int64_t known = constant_integer(*op->operands[1]).value_or(-1);
    if (known >= 0 && known <= last) continue;
    Builder builder = Builder::before(*op);
    const Term x(builder, op->operands[0]);
    const Term distance(builder, op->operands[1]);
    if (op->opcode != Opcode::ShrS)
      op->operands[0] = distance.compare("ule", distance.integer(last)).choose(x, x.integer(0));
    op->operands[1] = distance.apply(Opcode::MinU, distance.integer(last));
  }
}

/// So does one that divides by zero, as lanes that a mask turns off often do.
void avoid_undefined_divisions(Kernel& kernel) {
  for (Op* op : all_ops(*kernel.body)) {
    const bool is_signed = op->opcode == Opcode::DivS || op->opcode == Opcode::RemS;
    if (!is_division(*op) || op->flag("partial")) continue;
    if (const int64_t known = constant_integer(*op->operands[1]).value_or(0); known != 0 && known != -1)
      continue;
    Builder builder = Builder::before(*op);
    const Term dividend(builder, op->operands[0]);
    const Term divisor(builder, op->operands[1]);
    Term undefined = divisor == 0;
    if (is_signed) {
      const Term least = dividend.integer(INT64_MIN >> (64 - bits_of(dividend.type().scalar)));
      undefined = undefined | ((dividend == least) & (divisor == -1));
    }
    op->operands[1] = undefined.choose(divisor.integer(1), divisor);
  }
}

}  // namespace

void expand(Kernel& kernel, const TileOptions& options) {
  const auto expansion_of = [&](Op& op) {
    Builder builder = Builder::before(op);
    for (const auto part :
         {expand_narrow, expand_math, expand_asm, expand_whole_tiles, expand_dot, expand_print})
      if (std::optional<Values> results = part(builder, op)) return results;
    return expand_atomic(builder, op, options.sm);
  };
  ValueMap replacements;
  OpList replaced;  // They stay alive, so that no new value takes the address of a key.
  // What an op becomes may need expanding in turn.
  const std::function<void(Block&)> expand_block = [&](Block& block) {
    for (auto next = block.ops.begin(); next != block.ops.end();) {
      Op& op = **next;
      const auto before = next == block.ops.begin() ? block.ops.end() : std::prev(next);
      for (Value*& operand : op.operands)
        while (replacements.contains(operand)) operand = replacements.at(operand);
      for (const auto& region : op.regions) expand_block(*region);
      const std::optional<Values> results = expansion_of(op);
      if (!results) {
        ++next;
        continue;
      }
      for (size_t i = 0; i < op.results.size(); ++i) replacements[op.result(i)] = results->at(i);
      replaced.splice(replaced.end(), block.ops, next);
      next = before == block.ops.end() ? block.ops.begin() : std::next(before);
    }
  };
  expand_block(*kernel.body);
  clamp_shifts(kernel);
  avoid_undefined_divisions(kernel);
}

}  // namespace tilewright::tileir
