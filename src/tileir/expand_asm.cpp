// expand_asm.cpp: inline PTX that only computes, as ops on whole tiles. Each register becomes a vector with
// an element for each pack.
#include <algorithm>
#include <charconv>
#include <span>

#include "ir/floats.h"
#include "ptx/parse_inline.h"
#include "tileir/expand.h"

namespace tilewright::tileir {
namespace {

using ptx::Mnemonic;

struct Forms {
  Mnemonic mnemonic;
  std::optional<Opcode> for_unsigned;
  std::optional<Opcode> for_signed;
  std::optional<Opcode> for_floats;
};

constexpr Forms kForms[] = {
    {Mnemonic::Add, Opcode::Add, Opcode::Add, Opcode::FAdd},
    {Mnemonic::Sub, Opcode::Sub, Opcode::Sub, Opcode::FSub},
    {Mnemonic::Mul, {}, {}, Opcode::FMul},
    {Mnemonic::Div, Opcode::DivU, Opcode::DivS, Opcode::FDivPrecise},
    {Mnemonic::Rem, Opcode::RemU, Opcode::RemS},
    {Mnemonic::Min, Opcode::MinU, Opcode::MinS, Opcode::FMin},
    {Mnemonic::Max, Opcode::MaxU, Opcode::MaxS, Opcode::FMax},
    {Mnemonic::Abs, {}, Opcode::Abs, Opcode::FAbs},
    {Mnemonic::And, Opcode::And},
    {Mnemonic::Or, Opcode::Or},
    {Mnemonic::Xor, Opcode::Xor},
    {Mnemonic::Neg, {}, {}, Opcode::FNeg},
    {Mnemonic::Fma, {}, {}, Opcode::Fma},
    {Mnemonic::Mad, {}, {}, Opcode::Fma},
    {Mnemonic::Sqrt, {}, {}, Opcode::SqrtPrecise},
    {Mnemonic::Rsqrt, {}, {}, Opcode::Rsqrt},
    {Mnemonic::Ex2, {}, {}, Opcode::Exp2},
    {Mnemonic::Lg2, {}, {}, Opcode::Log2},
    {Mnemonic::Sin, {}, {}, Opcode::Sin},
    {Mnemonic::Cos, {}, {}, Opcode::Cos},
};

Scalar scalar_of(const ptx::Type& type) {
  if (!type.is_float()) return type.bits == 1 ? Scalar::I1 : integer_of_width(type.bits);
  if (type.bits >= 32) return type.bits == 32 ? Scalar::F32 : Scalar::F64;
  if (type.bits == 16) return type.format->exponent_bits == kF16.exponent_bits ? Scalar::F16 : Scalar::BF16;
  return type.format->has_infinity ? Scalar::F8E5M2 : Scalar::F8E4M3;
}

class AsmExpander {
 public:
  AsmExpander(Builder& builder, const Op& op)
      : builder_(builder),
        op_(op),
        pack_(static_cast<int>(op.integer("pack"))),
        shape_{op.result()->type.elements() / pack_} {}

  Values run() {
    if (op_.result()->type.elements() % pack_ != 0) refuse("its tiles are smaller than a pack");
    int count = 0;
    for (const Value* result : op_.result_values()) count += pack_ / per_register(result->type);
    const int outputs = count;
    for (const Value* operand : op_.operands) count += pack_ / per_register(operand->type);
    const ptx::Program program = parse(count);
    if (!program.specials.empty()) refuse("it reads a special register");
    for (const uint64_t first : program.registers)
      registers_.push_back(builder_.integer(Type::of(Scalar::I64, shape_), static_cast<int64_t>(first)));
    read_inputs(outputs);
    for (const ptx::Instruction& instruction : program.instructions) execute(instruction);

    Values results;
    int next = 0;
    for (const Value* result : op_.result_values()) {
      std::vector<Term> elements;
      while (std::ssize(elements) < pack_)
        split(word(next++), 8 * result->type.element_bytes(), per_register(result->type), elements);
      const Term all = interleave(elements).reshape(result->type.shape);
      results.push_back(result->type.is_integer() ? all.to(result->type.scalar)
                                                  : all.from_bits(result->type));
    }
    return results;
  }

 private:
  [[noreturn]] void refuse(const std::string& why) const {
    throw Unsupported(op_.location, "the tileir backend cannot compile this inline PTX, because " + why);
  }

  [[noreturn]] void refuse(const ptx::Instruction& instruction) const {
    refuse(cat("it has the instruction '", instruction.name, "'"));
  }

  ptx::Program parse(int operands) const {
    try {
      return ptx::parse_inline(op_.text("code"), operands, {});
    } catch (const Unsupported& refusal) {
      refuse(cat("even ", refusal.what()));
    }
  }

  // ---- Registers, which hold 64 bits each ----

  int per_register(const Type& type) const { return std::clamp(4 / type.element_bytes(), 1, pack_); }
  size_t slot(int index) const { return ties_.contains(index) ? ties_.at(index) : index; }
  Term word(int index) const { return {builder_, registers_.at(slot(index))}; }
  static Term widened(Term value) { return value.bits().to(Scalar::I64, false); }

  static Term narrowed(Term word, Scalar scalar) {
    return is_float(scalar) ? word.to(integer_of_width(bits_of(scalar))).cast(Opcode::Bitcast, scalar)
                            : word.to(scalar);
  }

  static void split(Term word, int bits, int count, std::vector<Term>& parts) {
    for (int64_t i = 0; i < count; ++i) parts.push_back((word >> i * bits).to(integer_of_width(bits)));
  }

  static Term merged(std::span<const Term> parts) {
    Term word = widened(parts[0]);
    for (int64_t i = 1; i < std::ssize(parts); ++i)
      word = word | widened(parts[i]) << i * 8 * parts[i].type().element_bytes();
    return word;
  }

  void read_inputs(int next) {
    std::vector<std::string> constraints;
    std::istringstream list(op_.text("constraints"));
    for (std::string each; std::getline(list >> std::ws, each, ',');) constraints.push_back(each);
    for (Value* operand : op_.operands) {
      const std::vector<Term> elements = deinterleave(Term(builder_, operand).flat(), pack_);
      for (int first = 0, count = per_register(operand->type); first < pack_; first += count, ++next) {
        if (next >= std::ssize(constraints)) refuse("it has too few constraints");
        int tied = next;
        std::from_chars(constraints[next].data(), constraints[next].data() + constraints[next].size(), tied);
        if (tied < 0 || tied > next) refuse("a constraint names no output");
        if (tied < next) ties_[next] = tied;
        registers_[tied] = merged(std::span(elements).subspan(first, count));
      }
    }
  }

  /// `bits` is the width of the whole operand, which may be a vector of registers.
  Term read(const ptx::Operand& operand, int bits) const {
    if (operand.registers.size() == 1) return word(operand.registers[0]) ^ (operand.negated ? 1 : 0);
    std::vector<Term> parts;
    parts.reserve(operand.registers.size());
    for (const int index : operand.registers)
      parts.push_back(word(index).to(integer_of_width(bits / static_cast<int>(operand.registers.size()))));
    return merged(parts);
  }

  void write(const ptx::Instruction& instruction, Term value) {
    const std::vector<int>& targets = instruction.operands[0].registers;
    const auto count = static_cast<int>(targets.size());
    if (count > 1 && instruction.mnemonic != Mnemonic::Mov) refuse("an instruction has two results");
    std::vector<Term> parts;
    split(value, count == 1 ? 64 : instruction.type.bits / count, count, parts);
    for (int i = 0; i < count; ++i) {
      const Term next = widened(parts[i]);
      registers_[slot(targets[i])] =
          instruction.guard.registers.empty()
              ? next
              : read(instruction.guard, 1).to(Scalar::I1).choose(next, word(targets[i]));
    }
  }

  // ---- Instructions ----

  void execute(const ptx::Instruction& instruction) {
    // Among these is griddepcontrol, which has nothing to do because our launches never overlap.
    if (instruction.mnemonic == Mnemonic::Nop) return;
    if (instruction.mnemonic >= Mnemonic::Ld) refuse("it branches or touches memory");
    const ptx::Type& type = instruction.type;
    const bool is_cvt = instruction.mnemonic == Mnemonic::Cvt;
    const uint32_t known = ptx::kFlush | ptx::kLeft | ptx::kClamp |
                           (is_cvt && type.bits == 8 ? ptx::kFinite : 0U) |
                           (type.bits < 64 ? ptx::kHigh : 0U);
    if (instruction.has(~known) || type.format == &ptx::kTF32) refuse(instruction);
    std::vector<Term> words;
    for (size_t i = 1; i < instruction.operands.size(); ++i)
      words.push_back(read(instruction.operands[i], type.bits));
    std::vector<Term> lanes;
    for (int64_t lane = 0; lane < type.lanes; ++lane) {
      // A conversion of two numbers into one register puts the first in the upper half.
      std::vector<Term> inputs = is_cvt && words.size() == 2 ? std::vector{words[1 - lane]} : words;
      for (Term& input : inputs)
        input = input >> (instruction.source.lanes > 1 ? lane * instruction.source.bits : 0);
      lanes.push_back(compute(instruction, inputs));
    }
    write(instruction, merged(lanes));
  }

  Term compute(const ptx::Instruction& instruction, const std::vector<Term>& words) const {
    std::vector<Term> in;
    in.reserve(words.size());
    for (const Term& word : words) in.push_back(narrowed(word, scalar_of(instruction.source)));
    const Term a = in[0];
    for (const Forms& forms : kForms) {
      const std::optional<Opcode> opcode = a.type().is_float()            ? forms.for_floats
                                           : instruction.type.is_signed() ? forms.for_signed
                                                                          : forms.for_unsigned;
      if (forms.mnemonic != instruction.mnemonic || !opcode) continue;
      if (info_of(*opcode).operands != std::ssize(in)) refuse("an instruction has too many operands");
      return a.with(builder_.value(*opcode, {in.begin(), in.end()}, a.type()));
    }
    // All 64 bits are kept, which serves `.wide` and `.hi` too.
    const auto product = [&] {
      const bool is_signed = instruction.type.is_signed();
      return a.to(Scalar::I64, is_signed) * in[1].to(Scalar::I64, is_signed) >>
             (instruction.has(ptx::kHigh) ? instruction.type.bits : 0);
    };
    switch (instruction.mnemonic) {
      case Mnemonic::Mul: return product();
      case Mnemonic::Mad: return product() + words[2];
      case Mnemonic::Dp: return dot_product(instruction, words);
      case Mnemonic::Popc: return call_on_bits("popc", a, Scalar::I32);
      case Mnemonic::Clz: return call_on_bits("clz", a, Scalar::I32);
      case Mnemonic::Brev: return call_on_bits("brev", a, a.type().scalar);
      case Mnemonic::Bfe:
      case Mnemonic::Bfi: return bit_field(instruction, words);
      case Mnemonic::Mov: return a;
      case Mnemonic::Not: return a ^ -1;
      case Mnemonic::Neg: return a.integer(0) - a;
      case Mnemonic::Rcp: return a.real(1) / a;
      case Mnemonic::Tanh: return call_libdevice("tanh", {a.to(Scalar::F32)}).to(a.type().scalar);
      case Mnemonic::Selp: return words[2].to(Scalar::I1).choose(a, in[1]);
      case Mnemonic::Setp: return compare(instruction, in);
      case Mnemonic::Cvt: return convert(instruction, a);
      default: return move_bits(instruction, in, words);
    }
  }

  Term call_on_bits(const char* function, Term a, Scalar result) const {
    const std::string symbol = cat("__nv_", function, a.type().scalar == Scalar::I64 ? "ll" : "");
    return a.with(builder_.value(Opcode::Extern, {a}, a.type().with_scalar(result), {{"symbol", symbol}}));
  }

  /// Part `index` of a word whose parts have `bits` bits, as an i64 with the signedness of `type`.
  static Term part_of(const ptx::Type& type, Term word, int bits, int64_t index) {
    return (word >> bits * index).to(integer_of_width(bits)).to(Scalar::I64, type.is_signed());
  }

  static Term dot_product(const ptx::Instruction& instruction, const std::vector<Term>& words) {
    const int first = instruction.parts == 2 && instruction.has(ptx::kHigh) ? 2 : 0;
    Term sum = words[2];
    for (int i = 0; i < instruction.parts; ++i)
      sum = sum + part_of(instruction.type, words[0], 32 / instruction.parts, i) *
                      part_of(instruction.source, words[1], 8, first + i);
    return sum;
  }

  /// Of 32 bits, so that no shift of a word reaches its width.
  Term bit_field(const ptx::Instruction& instruction, const std::vector<Term>& words) const {
    if (instruction.type.bits != 32) refuse(instruction);
    const size_t first = instruction.mnemonic == Mnemonic::Bfe ? 1 : 2;
    const auto clamped = [](Term count) { return (count & 0xff).apply(Opcode::MinU, count.integer(32)); };
    const Term start = clamped(words[first]);
    const Term ones = (start.integer(1) << clamped(words[first + 1])) - 1;
    if (instruction.mnemonic == Mnemonic::Bfi)
      return words[1] ^ ((words[1] ^ words[0] << start) & ones << start);
    const Term field = part_of(instruction.type, words[0], 32, 0).apply(Opcode::ShrS, start) & ones;
    const Term sign = (ones + 1) >> 1;
    return instruction.type.is_signed() ? (field ^ sign) - sign : field;
  }

  Term compare(const ptx::Instruction& instruction, const std::vector<Term>& in) const {
    if (in.size() > 2) refuse("a comparison takes a predicate");
    const bool is_unsigned = instruction.type.kind == ptx::Type::Kind::Unsigned;
    const Term a = in[0];
    const Term b = in[1];
    const std::array outcomes{is_unsigned ? a.compare("ult", b) : a < b, a == b,
                              is_unsigned ? a.compare("ugt", b) : a > b, (a != a) | (b != b)};
    Term holds = outcomes[0].integer(0);
    for (size_t i = 0; i < outcomes.size(); ++i)
      if ((instruction.outcomes >> i & 1) != 0) holds = holds | outcomes[i];
    return holds;
  }

  Term convert(const ptx::Instruction& instruction, Term a) const {
    const Scalar to = scalar_of(instruction.type);
    const bool is_signed = instruction.source.is_signed();
    if (a.type().is_float() && !is_float(to)) refuse("it converts a float to an integer");
    if (a.type().is_integer() && is_float(to)) return a.cast(is_signed ? Opcode::SToF : Opcode::UToF, to);
    return is_float(to) ? a.to(to) : a.to(to, is_signed).to(Scalar::I64, instruction.type.is_signed());
  }

  Term move_bits(const ptx::Instruction& instruction, const std::vector<Term>& in,
                 const std::vector<Term>& words) const {
    const Term a = in[0];
    const int bits = instruction.type.bits;
    if (instruction.mnemonic == Mnemonic::Shl || instruction.mnemonic == Mnemonic::Shr) {
      const Term wanted = words[1] & UINT32_MAX;
      const Term distance = wanted.apply(Opcode::MinU, wanted.integer(bits - 1)).to(a.type().scalar);
      if (instruction.type.is_signed() && instruction.mnemonic == Mnemonic::Shr)
        return a.apply(Opcode::ShrS, distance);
      return (wanted < bits)
          .choose(instruction.mnemonic == Mnemonic::Shl ? a << distance : a >> distance, a.integer(0));
    }
    if (instruction.mnemonic == Mnemonic::Shf) {
      const Term wanted = words[2] & UINT32_MAX;
      const Term distance =
          instruction.has(ptx::kClamp) ? wanted.apply(Opcode::MinU, wanted.integer(32)) : wanted & 31;
      const Term pair = merged(std::span(in).first(2));
      return (instruction.has(ptx::kLeft) ? pair << distance >> 32 : pair >> distance).to(Scalar::I32);
    }
    if ((instruction.mnemonic != Mnemonic::Lop3 && instruction.mnemonic != Mnemonic::Prmt) ||
        !instruction.operation.empty())
      refuse(instruction);
    Term result = a.integer(0);
    for (int64_t row = 0; instruction.mnemonic == Mnemonic::Lop3 && row < 8; ++row) {
      const auto side = [&](int index) { return (row & 4 >> index) != 0 ? in[index] : in[index] ^ -1; };
      result = result | (side(0) & side(1) & side(2) & (a.integer(0) - (in[3] >> row & 1)));
    }
    for (int64_t place = 0; instruction.mnemonic == Mnemonic::Prmt && place < 4; ++place) {
      const Term selector = words[2] >> 4 * place;
      const Term byte = (merged(std::span(in).first(2)) >> ((selector & 7) << 3) & 0xff);
      result = result | ((selector & 8) != 0).choose((byte >> 7) * 0xff, byte).to(Scalar::I32) << 8 * place;
    }
    return result;
  }

  Builder& builder_;
  const Op& op_;
  int pack_;
  Shape shape_;
  Values registers_;
  std::map<int, int> ties_;  ///< The inputs that are one register with an output.
};

}  // namespace

std::optional<Values> expand_asm(Builder& builder, Op& op) {
  if (op.opcode != Opcode::InlineAsm && op.opcode != Opcode::VolatileAsm) return std::nullopt;
  return AsmExpander(builder, op).run();
}

}  // namespace tilewright::tileir
