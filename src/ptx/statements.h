// statements.h: reads operands, instructions and labels, which inline PTX and whole kernels have in common.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "ptx/program.h"
#include "support/scanner.h"

namespace tilewright::ptx {

std::string without_block_comments(std::string code);

class StatementParser {
 public:
  StatementParser(const StatementParser&) = delete;
  StatementParser& operator=(const StatementParser&) = delete;

 protected:
  /// The code may call the first `operands` registers `$0`, `$1` and so on.
  StatementParser(std::string_view code, const std::string& file, int operands);
  virtual ~StatementParser() = default;

  /// Reads the operands of the instruction called `name`, and gives it.
  virtual Instruction instruction(std::string_view name);
  /// The register behind a name that nothing has declared.
  virtual int special_register(const std::string& name);

  /// Reads a brace, a declaration of registers, a label or an instruction.
  void statement();
  void open_scope() { scopes_.emplace_back(); }
  void close_scope();
  size_t depth() const { return scopes_.size(); }
  void declare(const std::string& name, int index) { scopes_.back().registers[name] = index; }
  /// Reads a label, as the target of the instruction that will be added next.
  void jump_to_label();

  int new_register(uint64_t value = 0);
  int one_register(const Type& type);
  Operand operand(const Type& type);
  /// An integer, with the operators of C that bind at least as tightly as `level`.
  uint64_t expression(size_t level = 0);
  uint64_t immediate(const Type& type);

  Scanner in_;
  Program program_;

 private:
  struct Scope {
    std::map<std::string, int> registers;
    std::map<std::string_view, size_t> labels;
    std::map<size_t, std::string_view> jumps;  ///< The label of each branch that has no target yet.
  };

  uint64_t term();
  void declaration();

  int operands_;
  std::vector<Scope> scopes_{1};
  std::map<uint64_t, int> constants_;
};

}  // namespace tilewright::ptx
