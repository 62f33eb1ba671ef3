// ptx_steps.h: decodes the PTX instructions that reach beyond a thread's registers.
#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "ptx/interpreter.h"
#include "sim/machine.h"

namespace tilewright::sim {

/// The parts of an instruction's name. A decoder takes those that it models, and any other refuses it.
class Name {
 public:
  explicit Name(std::string_view name);

  /// Takes the leading parts, if they are `start`, such as "cp.async".
  bool begins(std::string_view start);
  /// Takes the first part that is among `words`, and gives it. Gives "" if there is none.
  std::string_view take(std::string_view words);
  bool has(std::string_view words) { return !take(words).empty(); }
  void ignore(std::string_view words);
  void ignore_cache_hints();
  /// Takes the first part that begins with `prefix`, and gives the rest of it.
  std::string_view take_after(std::string_view prefix);
  std::optional<ptx::Type> take_type();
  bool is_used_up() const { return parts_.empty(); }

 private:
  std::vector<std::string_view> parts_;
};

/// One thread at one instruction. Operands are numbered from 0.
struct Execution {
  Machine& machine;
  Thread& thread;
  ptx::Interpreter& interpreter;
  const ptx::Instruction& instruction;
  Site site;

  size_t operands() const { return instruction.operands.size(); }
  size_t count(size_t operand) const { return find(operand).registers.size(); }
  uint64_t& at(size_t operand, size_t element = 0) const;
  uint32_t word(size_t operand, size_t element = 0) const { return at(operand, element); }
  bool holds(size_t operand) const { return interpreter.holds(find(operand)); }
  uint64_t address(size_t operand) const { return at(operand) + find(operand).offset; }
  /// For shared and tensor memory. A generic address of shared memory has that in its low bits.
  uint32_t short_address(size_t operand) const { return address(operand); }

  /// These move all of a vector of 32-bit registers, which must be as long as `words`.
  template <class Word>
  void read(size_t operand, std::span<Word> words) const {
    require(count(operand) == words.size(), "has a vector of the wrong length");
    for (size_t i = 0; i < words.size(); ++i) words[i] = std::bit_cast<Word>(word(operand, i));
  }
  template <class Word>
  void write(size_t operand, std::span<Word> words) const {
    require(count(operand) == words.size(), "has a vector of the wrong length");
    for (size_t i = 0; i < words.size(); ++i) at(operand, i) = std::bit_cast<uint32_t>(words[i]);
  }

  /// A parameter or a local variable.
  std::byte* private_memory(uint64_t address, size_t bytes) const;
  void require(bool holds, const char* fault) const {
    if (!holds) fail(fault);
  }
  [[noreturn]] void fail(const char* fault) const;

 private:
  const ptx::Operand& find(size_t operand) const {
    require(operand < operands(), "has too few operands");
    return instruction.operands[operand];
  }
};

/// Like any primitive, it must own nothing on the heap while it waits.
using Step = std::function<void(const Execution&)>;

// Each gives no step for a name that is not one of its own.
Step decode_call(Name& name);
Step decode_memory(Name& name);
Step decode_synchronization(Name& name);
Step decode_matrices(Name& name);
Step decode_tensor_cores(Name& name);

}  // namespace tilewright::sim
