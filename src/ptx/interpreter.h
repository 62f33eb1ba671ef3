// interpreter.h: runs PTX for one thread.
//
//   const Program program = parse_inline("add.s32 $0, $1, 1;", 2, where);
//   Interpreter thread(program, host);
//   thread.operand(1) = 41;
//   thread.run();  // operand(0) is 42
#pragma once

#include <cstddef>

#include "ptx/arithmetic.h"

namespace tilewright::ptx {

/// The machine around a thread.
class Host {
 public:
  /// Where those bytes of global memory are. It throws if they may not be touched, or are misaligned.
  virtual void* global(uint64_t address, int bytes, bool writes) = 0;
  virtual uint64_t special(Special special, int axis) = 0;
  /// Called on each backward branch, since the code may be waiting for another thread.
  virtual void loop() = 0;
  /// Runs the program's `index`th instruction, which is the machine's. Only whole kernels have such.
  virtual void execute(size_t /*index*/) {}

 protected:
  ~Host() = default;
};

class Interpreter {
 public:
  Interpreter(const Program& program, Host& host)
      : program_(program), host_(host), registers_(program.registers), private_(program.private_bytes) {}

  /// `$index`. Only the bits that an instruction's type covers mean anything.
  uint64_t& operand(size_t index) { return registers_[index]; }
  bool holds(const Operand& predicate) { return ((at(predicate) & 1) != 0) != predicate.negated; }
  /// The thread's parameters and local variables. Null if those bytes are not all among them.
  std::byte* private_memory(uint64_t address, size_t bytes);

  /// May be called again, with other operands.
  void run();

 private:
  uint64_t& at(const Operand& operand, size_t element = 0) { return registers_[operand.registers[element]]; }
  void read_specials();
  /// Gives the instruction that follows the branch, call or return at `index`.
  size_t go_on_from(size_t index);
  size_t go_to(size_t target, size_t from);
  void pass(uint64_t to, uint64_t from, size_t bytes);
  void execute(const Instruction& instruction);
  void move(const Instruction& instruction);
  std::array<bool, 2> answers(const Instruction& instruction, const Inputs& in);
  void set_predicates(const Instruction& instruction, const Inputs& in);
  uint64_t answers_as_numbers(const Instruction& instruction, const Inputs& in);
  void touch_memory(const Instruction& instruction);

  const Program& program_;
  Host& host_;
  std::vector<uint64_t> registers_;
  std::vector<std::byte> private_;
  std::vector<size_t> calls_;  ///< Those that have not returned.
  bool carry_ = false;
};

}  // namespace tilewright::ptx
