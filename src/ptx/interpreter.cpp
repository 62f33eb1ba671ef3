#include "ptx/interpreter.h"

#include <atomic>
#include <cstring>
#include <span>

#include "ptx/packed.h"
#include "support/error.h"

namespace tilewright::ptx {
namespace {

/// Every access is a sequentially consistent atomic.
template <class Action>
uint64_t access(Host& host, const Instruction& instruction, uint64_t address, const Action& action) {
  const int bytes = (instruction.type.width() + 7) / 8;
  void* place = host.global(address, bytes, instruction.mnemonic != Mnemonic::Ld);
  switch (bytes) {
    case 1: return action(std::atomic_ref(*static_cast<uint8_t*>(place)));
    case 2: return action(std::atomic_ref(*static_cast<uint16_t*>(place)));
    case 4: return action(std::atomic_ref(*static_cast<uint32_t*>(place)));
    default: return action(std::atomic_ref(*static_cast<uint64_t*>(place)));
  }
}

}  // namespace

void Interpreter::run() {
  read_specials();
  for (size_t next = program_.start; next < program_.instructions.size();) {
    const size_t index = next++;
    const Instruction& instruction = program_.instructions[index];
    if (!instruction.guard.registers.empty() && !holds(instruction.guard)) continue;
    if (instruction.mnemonic == Mnemonic::Machine)
      host_.execute(index);
    else if (instruction.mnemonic >= Mnemonic::Bra)
      next = go_on_from(index);
    else
      execute(instruction);
  }
}

void Interpreter::read_specials() {
  for (const SpecialRegister& special : program_.specials)
    registers_[special.index] = host_.special(special.special, special.axis);
}

std::byte* Interpreter::private_memory(uint64_t address, size_t bytes) {
  const size_t offset = static_cast<uint32_t>(address);  // Code may keep such an address in 32 bits.
  return offset < private_.size() && bytes <= private_.size() - offset ? &private_[offset] : nullptr;
}

void Interpreter::pass(uint64_t to, uint64_t from, size_t bytes) {
  std::byte* const target = private_memory(to, bytes);
  const std::byte* const source = private_memory(from, bytes);
  if (target == nullptr || source == nullptr)
    throw Unsupported("a PTX call that passes other than parameters");
  std::memcpy(target, source, bytes);
}

size_t Interpreter::go_on_from(size_t index) {
  const Instruction& instruction = program_.instructions[index];
  if (instruction.mnemonic == Mnemonic::Call) {
    // A function has one set of registers and variables.
    for (const size_t call : calls_)
      if (program_.instructions[call].target == instruction.target) throw Unsupported("PTX that recurses");
    const Function& callee = program_.functions[instruction.target];
    for (size_t i = 0; i < callee.parameters.size(); ++i)
      pass(callee.parameters[i].address, at(instruction.operands[1], i), callee.parameters[i].bytes);
    calls_.push_back(index);
    return callee.start;
  }
  if (instruction.mnemonic == Mnemonic::Ret && !calls_.empty()) {
    const size_t caller = calls_.back();
    calls_.pop_back();
    const Instruction& call = program_.instructions[caller];
    for (const Variable& result : program_.functions[call.target].results)
      pass(at(call.operands[0]), result.address, result.bytes);
    return caller + 1;
  }
  if (instruction.mnemonic == Mnemonic::Ret || instruction.mnemonic == Mnemonic::Exit) return SIZE_MAX;
  // A table of targets is a run of branches, behind one that skips them.
  if (instruction.mnemonic == Mnemonic::Brx) {
    const size_t entry = instruction.target + 1 + static_cast<uint32_t>(at(instruction.operands[0]));
    if (entry >= program_.instructions[instruction.target].target)
      throw KernelFault(cat("'", instruction.name, "' is given an index beyond its targets"));
    return go_to(program_.instructions[entry].target, index);
  }
  return go_to(instruction.target, index);
}

size_t Interpreter::go_to(size_t target, size_t from) {
  if (target <= from) {
    host_.loop();
    if (program_.reads_time) read_specials();
  }
  return target;
}

/// `{a, b}` stands for one value, with `a` in its low bits.
void Interpreter::move(const Instruction& instruction) {
  const Operand& to = instruction.operands[0];
  const Operand& from = instruction.operands[1];
  const size_t width = instruction.type.width();
  uint64_t whole = 0;
  for (size_t i = 0, part = width / from.registers.size(); i < from.registers.size(); ++i)
    whole |= low_bits(at(from, i), part) << i * part;
  for (size_t i = 0, part = width / to.registers.size(); i < to.registers.size(); ++i)
    at(to, i) = low_bits(whole >> i * part, part);
}

/// The two answers of a setp or a set. The second is the high lane's, or else the opposite of the first.
std::array<bool, 2> Interpreter::answers(const Instruction& instruction, const Inputs& in) {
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

void Interpreter::set_predicates(const Instruction& instruction, const Inputs& in) {
  const std::array<bool, 2> both = answers(instruction, in);
  const Operand& out = instruction.operands[0];
  for (size_t i = 0; i < out.registers.size(); ++i) at(out, i) = both[i == 0 ? 0 : 1] ? 1 : 0;
}

/// True is 1 as a float, and all ones as an integer.
uint64_t Interpreter::answers_as_numbers(const Instruction& instruction, const Inputs& in) {
  const std::array<bool, 2> both = answers(instruction, in);
  const uint64_t yes = instruction.type.is_float() ? float_result(instruction, 1) : ~uint64_t{0};
  if (instruction.source.lanes == 1) return both[0] ? yes : 0;
  return (both[0] ? low_bits(yes, 16) : 0) | (both[1] ? yes << 16 : 0);
}

void Interpreter::touch_memory(const Instruction& instruction) {
  const bool gives = instruction.mnemonic == Mnemonic::Ld || instruction.mnemonic == Mnemonic::Atom;
  const std::span<const Operand> sources = std::span(instruction.operands).subspan(gives ? 1 : 0);
  const Operand& data = instruction.mnemonic == Mnemonic::Ld ? instruction.operands[0] : sources[1];
  uint64_t address = at(sources[0]) + sources[0].offset;
  for (size_t i = 0; i < data.registers.size(); ++i, address += instruction.type.width() / 8) {
    const uint64_t old = access(host_, instruction, address, [&](auto target) -> uint64_t {
      if (instruction.mnemonic == Mnemonic::Ld) return target.load();
      if (instruction.mnemonic == Mnemonic::St) return target.exchange(at(data, i));
      auto seen = target.load();
      while (
          !target.compare_exchange_weak(seen, updated(instruction, seen, at(data, i), at(sources.back())))) {
      }
      return seen;
    });
    if (gives && i < instruction.operands[0].registers.size())
      at(instruction.operands[0], i) = instruction.type.is_signed() ? integer_of(instruction.type, old) : old;
  }
}

void Interpreter::execute(const Instruction& instruction) {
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
    case Mnemonic::Min:
    case Mnemonic::Max:
      if (operands.size() > 3) in = {by_lanes(instruction, in), in[2]};
      break;
    default: break;
  }
  if (instruction.parts > 1)
    at(operands[0]) = video_operation(instruction, in);
  else if (instruction.has(kCarryIn | kCarryOut))
    at(operands[0]) = carrying_operation(instruction, in, carry_);
  else
    at(operands[0]) = by_lanes(instruction, in);
}

}  // namespace tilewright::ptx
