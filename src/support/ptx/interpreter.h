// interpreter.h: runs inline PTX for one thread. It and its neighbours are headers that need no library.
//
//   const Program program = Parser::parse("add.s32 $0, $1, 1;", 2, where);
//   Interpreter thread(program, host);
//   thread.operand(1) = 41;
//   thread.run();  // operand(0) is 42
#pragma once

#include <atomic>
#include <span>

#include "support/ptx/packed.h"

namespace tilewright::ptx {

/// The machine around a thread.
class Host {
 public:
  /// Where those bytes of global memory are. It throws if they may not be touched, or are misaligned.
  virtual void* global(uint64_t address, int bytes, bool writes) = 0;
  virtual uint64_t special(Special special, int axis) = 0;
  /// Called on each backward branch, since the code may be waiting for another thread.
  virtual void loop() = 0;

 protected:
  ~Host() = default;
};

class Interpreter {
 public:
  Interpreter(const Program& program, Host& host)
      : program_(program), host_(host), registers_(program.registers) {}

  /// `$index`. Only the bits that an instruction's type covers mean anything.
  uint64_t& operand(size_t index) { return registers_[index]; }

  /// May be called again, with other operands.
  void run() {
    for (const SpecialRegister& special : program_.specials)
      registers_[special.index] = host_.special(special.special, special.axis);
    for (size_t next = 0; next < program_.instructions.size();) {
      const Instruction& instruction = program_.instructions[next++];
      if (!instruction.guard.registers.empty() && !holds(instruction.guard)) continue;
      if (instruction.mnemonic != Mnemonic::Bra) {
        execute(instruction);
        continue;
      }
      if (instruction.target < next) host_.loop();
      next = instruction.target;
    }
  }

 private:
  uint64_t& at(const Operand& operand, size_t element = 0) { return registers_[operand.registers[element]]; }
  bool holds(const Operand& predicate) { return ((at(predicate) & 1) != 0) != predicate.negated; }
  static int width_of(const Type& type) { return type.bits * type.lanes; }

  /// `{a, b}` stands for one value, with `a` in its low bits.
  void move(const Instruction& instruction) {
    const Operand& to = instruction.operands[0];
    const Operand& from = instruction.operands[1];
    const size_t width = width_of(instruction.type);
    uint64_t whole = 0;
    for (size_t i = 0, part = width / from.registers.size(); i < from.registers.size(); ++i)
      whole |= low_bits(at(from, i), part) << i * part;
    for (size_t i = 0, part = width / to.registers.size(); i < to.registers.size(); ++i)
      at(to, i) = low_bits(whole >> i * part, part);
  }

  static uint64_t by_lanes(const Instruction& instruction, Inputs in) {
    const Type& type = instruction.type;
    const auto operation = type.is_float() ? float_operation : integer_operation;
    const uint64_t low = operation(instruction, in);
    if (type.lanes == 1) return low;
    for (uint64_t& bits : in) bits >>= type.bits;
    return low_bits(low, type.bits) | operation(instruction, in) << type.bits;
  }

  /// A pair is made of a pair, or of two operands with the high lane first.
  static uint64_t convert(const Instruction& instruction, const Inputs& in) {
    if (instruction.type.lanes == 1) return conversion(instruction, in[0]);
    const bool from_pair = instruction.source.lanes == 2;
    return conversion(instruction, from_pair ? in[0] : in[1]) |
           conversion(instruction, from_pair ? in[0] >> instruction.source.bits : in[0])
               << instruction.type.bits;
  }

  /// The two answers of a setp or a set. The second is the high lane's, or else the opposite of the first.
  std::array<bool, 2> answers(const Instruction& instruction, const Inputs& in) {
    const Type& type = instruction.source;
    const auto in_lane = [&](int shift) {
      return holds_for(instruction, comparison(instruction, in[0] >> shift, in[1] >> shift));
    };
    std::array<bool, 2> both{in_lane(0), type.lanes == 2 ? in_lane(type.bits) : !in_lane(0)};
    const std::string& operation = instruction.operation;
    const bool other = !operation.empty() && holds(instruction.operands[3]);
    for (bool& answer : both) {
      if (operation == "and") answer &= other;
      if (operation == "or") answer |= other;
      if (operation == "xor") answer ^= other;
    }
    return both;
  }

  void set_predicates(const Instruction& instruction, const Inputs& in) {
    const std::array<bool, 2> both = answers(instruction, in);
    const Operand& out = instruction.operands[0];
    for (size_t i = 0; i < out.registers.size(); ++i) at(out, i) = both[i == 0 ? 0 : 1] ? 1 : 0;
  }

  /// True is 1 as a float, and all ones as an integer.
  uint64_t answers_as_numbers(const Instruction& instruction, const Inputs& in) {
    const std::array<bool, 2> both = answers(instruction, in);
    const uint64_t yes = instruction.type.is_float() ? float_result(instruction, 1) : ~uint64_t{0};
    if (instruction.source.lanes == 1) return both[0] ? yes : 0;
    return (both[0] ? low_bits(yes, 16) : 0) | (both[1] ? yes << 16 : 0);
  }

  // ---- Memory. Every access is a sequentially consistent atomic. ----

  template <class Action>
  uint64_t access(const Instruction& instruction, uint64_t address, const Action& action) {
    const int bytes = (width_of(instruction.type) + 7) / 8;
    void* place = host_.global(address, bytes, instruction.mnemonic != Mnemonic::Ld);
    switch (bytes) {
      case 1: return action(std::atomic_ref(*static_cast<uint8_t*>(place)));
      case 2: return action(std::atomic_ref(*static_cast<uint16_t*>(place)));
      case 4: return action(std::atomic_ref(*static_cast<uint32_t*>(place)));
      default: return action(std::atomic_ref(*static_cast<uint64_t*>(place)));
    }
  }

  static uint64_t updated(const Instruction& instruction, uint64_t old, uint64_t value,
                          uint64_t replacement) {
    const std::string& operation = instruction.operation;
    const uint64_t narrow = low_bits(value, width_of(instruction.type));
    if (operation == "exch") return value;
    if (operation == "cas") return old == narrow ? replacement : old;
    if (operation == "inc") return old >= narrow ? 0 : old + 1;
    if (operation == "dec") return old == 0 || old > narrow ? narrow : old - 1;
    if (operation == "and") return old & value;
    if (operation == "or") return old | value;
    if (operation == "xor") return old ^ value;
    Instruction arithmetic = {Mnemonic::Add, instruction.type};
    if (operation != "add") arithmetic.mnemonic = operation == "min" ? Mnemonic::Min : Mnemonic::Max;
    return by_lanes(arithmetic, {old, value});
  }

  void touch_memory(const Instruction& instruction) {
    const bool gives = instruction.mnemonic == Mnemonic::Ld || instruction.mnemonic == Mnemonic::Atom;
    const std::span<const Operand> sources = std::span(instruction.operands).subspan(gives ? 1 : 0);
    const Operand& data = instruction.mnemonic == Mnemonic::Ld ? instruction.operands[0] : sources[1];
    uint64_t address = at(sources[0]) + sources[0].offset;
    for (size_t i = 0; i < data.registers.size(); ++i, address += width_of(instruction.type) / 8) {
      const uint64_t old = access(instruction, address, [&](auto target) -> uint64_t {
        if (instruction.mnemonic == Mnemonic::Ld) return target.load();
        if (instruction.mnemonic == Mnemonic::St) return target.exchange(at(data, i));
        auto seen = target.load();
        while (!target.compare_exchange_weak(seen,
                                             updated(instruction, seen, at(data, i), at(sources.back())))) {
        }
        return seen;
      });
      if (gives && i < instruction.operands[0].registers.size())
        at(instruction.operands[0], i) =
            instruction.type.is_signed() ? integer_of(instruction.type, old) : old;
    }
  }

  void execute(const Instruction& instruction) {
    const std::vector<Operand>& operands = instruction.operands;
    Inputs in{};
    for (size_t i = 1; i < operands.size() && i <= in.size(); ++i) in[i - 1] = at(operands[i]);
    switch (instruction.mnemonic) {
      case Mnemonic::Nop: return;
      case Mnemonic::Fence: return std::atomic_thread_fence(std::memory_order_seq_cst);
      case Mnemonic::Ld:
      case Mnemonic::St:
      case Mnemonic::Atom:
      case Mnemonic::Red: return touch_memory(instruction);
      case Mnemonic::Mov: return move(instruction);
      case Mnemonic::Setp: return set_predicates(instruction, in);
      case Mnemonic::Selp: at(operands[0]) = holds(operands[3]) ? in[0] : in[1]; return;
      case Mnemonic::Slct:
        at(operands[0]) = std::is_gteq(comparison(instruction, in[2], 0)) ? in[0] : in[1];
        return;
      case Mnemonic::Set: at(operands[0]) = answers_as_numbers(instruction, in); return;
      case Mnemonic::Dp: at(operands[0]) = dot_product(instruction, in); return;
      case Mnemonic::Pack: at(operands[0]) = saturated_pair(instruction, in); return;
      case Mnemonic::Cvt: at(operands[0]) = convert(instruction, in); return;
      default: break;
    }
    if (instruction.parts > 1)
      at(operands[0]) = video_operation(instruction, in);
    else if (instruction.has(kCarryIn | kCarryOut))
      at(operands[0]) = carrying_operation(instruction, in, carry_);
    else
      at(operands[0]) = by_lanes(instruction, in);
  }

  const Program& program_;
  Host& host_;
  std::vector<uint64_t> registers_;
  bool carry_ = false;
};

}  // namespace tilewright::ptx
