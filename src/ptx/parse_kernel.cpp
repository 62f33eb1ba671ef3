#include "ptx/parse_kernel.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <utility>

#include "ptx/names.h"
#include "ptx/statements.h"

namespace tilewright::ptx {
namespace {

constexpr size_t kMostVariableBytes = 64 << 20;
constexpr size_t kLargestAlignment = 1024;

class KernelParser final : StatementParser {
 public:
  KernelParser(std::string_view text, const std::string& file) : StatementParser(text, file, 0) {
    kernel_.files[0] = file;
  }

  Kernel kernel() {
    while (!in_.at_end()) directive(in_.word("a directive"));
    if (!has_entry_) in_.fail("there is no kernel");
    close_scope();
    for (size_t i = 0; i < program_.instructions.size(); ++i) {
      Instruction& call = program_.instructions[i];
      if (call.mnemonic == Mnemonic::Call && !is_defined_[call.target]) call.mnemonic = Mnemonic::Machine;
      kernel_.files.try_emplace(kernel_.lines[i].file, kernel_.files[0]);
    }
    kernel_.program = std::move(program_);
    return std::move(kernel_);
  }

 private:
  struct Declared {
    std::string name;
    Type type;
    size_t bytes = 0;
    size_t alignment = 1;
  };

  // ---- The module ----

  void directive(std::string_view name) {
    if (is_one_of(name, ".visible .extern .weak .common")) return;
    if (is_one_of(name, ".version .target .address_size")) {
      do in_.word("a value");
      while (in_.accept(","));
    } else if (name == ".file") {
      const int number = in_.integer<int>();
      kernel_.files[number] = in_.quoted();
      while (in_.accept(",")) in_.integer();
    } else if (name == ".section") {
      while (!in_.accept("}"))
        if (in_.take(1).empty()) in_.expected("'}'");
    } else if (name == ".pragma") {
      in_.list_until(";", [&] { in_.quoted(); });
    } else if (name == ".entry" || name == ".func") {
      function(name == ".entry");
    } else if (name == ".global" || name == ".const") {
      global_variable();
    } else if (name == ".shared") {
      const Declared memory = declared();
      if (memory.bytes != 0) refuse("shared memory of a fixed size");
      declare(memory.name, symbol(Symbol::Kind::SharedMemory));
      in_.expect(";");
    } else {
      refuse(cat("the directive '", name, "'"));
    }
  }

  [[noreturn]] void refuse(const std::string& what) {
    throw Unsupported(in_.here(), cat("the simulator cannot run PTX with ", what));
  }

  int symbol(Symbol::Kind kind, size_t offset = 0) {
    return kernel_.symbols.emplace_back(Symbol{new_register(), kind, offset}).index;
  }

  /// Reads what follows a state space, such as `.align 8 .b8 name[16]`.
  Declared declared() {
    Declared variable;
    while (in_.peek() == '.') {
      const std::string_view word = in_.word("a type").substr(1);
      if (word == "align") variable.alignment = in_.integer<size_t>();
      if (const auto type = type_named(word)) variable.type = *type;
    }
    variable.name = in_.word("a name", "%");
    variable.bytes = variable.type.width() / 8;
    variable.alignment = std::max(variable.alignment, variable.bytes);
    while (in_.accept("[")) {
      variable.bytes *= in_.at_digit() ? in_.integer<uint32_t>() : 0;
      if (variable.bytes > kMostVariableBytes) in_.fail("the variable is too large");
      in_.expect("]");
    }
    if (!std::has_single_bit(variable.alignment) || variable.alignment > kLargestAlignment)
      in_.fail("the alignment is no power of two up to 1024");
    return variable;
  }

  /// Gives its offset in a memory that has `used` bytes so far, and adds it to those.
  size_t place(const Declared& variable, size_t& used) {
    const size_t offset = (used + variable.alignment - 1) / variable.alignment * variable.alignment;
    used = offset + variable.bytes;
    if (used > kMostVariableBytes) in_.fail("the variables are too large");
    return offset;
  }

  void global_variable() {
    const Declared variable = declared();
    size_t end = kernel_.globals.size();
    size_t next = place(variable, end);
    kernel_.globals.resize(end);
    declare(variable.name, symbol(Symbol::Kind::Globals, next));
    const auto element = [&] {
      const uint64_t bits = variable.type.is_float() ? immediate(variable.type) : expression();
      const size_t bytes = variable.type.width() / 8;
      if (next + bytes > end) in_.fail("the variable has too many values");
      std::memcpy(&kernel_.globals[std::exchange(next, next + bytes)], &bits, bytes);
    };
    if (in_.accept("=")) in_.accept("{") ? in_.list_until("}", element) : element();
    in_.expect(";");
  }

  Variable private_variable() {
    const Declared variable = declared();
    const uint64_t address = kPrivateWindow + place(variable, program_.private_bytes);
    declare(variable.name, new_register(address));
    return {address, variable.bytes};
  }

  // ---- Functions ----

  std::vector<Variable> parameters() {
    std::vector<Variable> all;
    if (in_.accept("("))
      in_.list_until(")", [&] {
        in_.expect(".param");
        all.push_back(private_variable());
      });
    return all;
  }

  int product_of_list() {
    uint16_t product = 1;
    do product *= in_.integer<uint16_t>();
    while (in_.accept(","));
    return product;
  }

  void launch_directive(std::string_view name) {
    if (name == ".maxntid" || name == ".reqntid")
      kernel_.max_threads = product_of_list();
    else if (name == ".minnctapersm")
      kernel_.blocks_per_sm = product_of_list();
    else if (name == ".maxnreg")
      kernel_.max_registers = product_of_list();
    else if (name == ".reqnctapercluster")
      kernel_.cluster = product_of_list();
    else if (!is_one_of(name, ".explicitcluster .noreturn"))
      refuse(cat("the directive '", name, "'"));
  }

  void function(bool is_entry) {
    open_scope();
    Function function;
    function.results = parameters();
    const auto [named, is_new] = functions_.try_emplace(in_.word("a name"), functions_.size());
    function.parameters = parameters();
    function.start = program_.instructions.size();
    while (in_.peek() == '.') launch_directive(in_.word("a directive"));
    if (is_entry) {
      if (std::exchange(has_entry_, true)) refuse("more than one kernel");
      kernel_.parameters = function.parameters;
      program_.start = function.start;
    }
    program_.functions.resize(functions_.size());
    is_defined_.resize(functions_.size());
    const Function& earlier = program_.functions[named->second];
    if (!is_new && (earlier.parameters.size() != function.parameters.size() ||
                    earlier.results.size() != function.results.size()))
      in_.fail(cat("'", named->first, "' differs from its declaration"));
    program_.functions[named->second] = std::move(function);
    is_defined_[named->second] = !in_.accept(";");
    if (is_defined_[named->second]) body();
    close_scope();
  }

  void body() {
    const size_t outside = depth();
    in_.expect("{");
    open_scope();
    source_line_ = {};
    while (depth() > outside) {
      const int line = in_.here().line;
      if (in_.accept_word(".loc")) {
        location();
      } else if (in_.accept_word(".pragma")) {
        directive(".pragma");
      } else if (in_.accept_word(".local") || in_.accept_word(".param")) {
        private_variable();
      } else if (in_.accept_word(".branchtargets")) {
        branch_targets();
      } else {
        statement();
        if (depth() == outside) program_.instructions.push_back({Mnemonic::Ret});
      }
      kernel_.lines.resize(program_.instructions.size(),
                           source_line_.line != 0 ? source_line_ : SourceLine{0, line});
    }
  }

  /// `.loc 1 23 5, function_name NAME, inlined_at 2 32 1`. An earlier one has described the second place.
  void location() {
    const auto position = [&] {
      return std::array{in_.integer<int>(), in_.integer<int>(), in_.integer<int>()};
    };
    const std::array<int, 3> own = position();
    SourceLine outermost{own[0], own[1]};
    if (in_.accept(",")) {
      in_.expect("function_name");
      in_.word("a label", "+");
      in_.expect(",");
      in_.expect("inlined_at");
      const std::array<int, 3> call = position();
      outermost = outermost_.try_emplace(call, SourceLine{call[0], call[1]}).first->second;
    }
    outermost_[own] = outermost;
    if (outermost.line != 0) source_line_ = outermost;
  }

  /// The table becomes a branch for each target, behind one that skips them all.
  void branch_targets() {
    const size_t skip = program_.instructions.size();
    program_.instructions.push_back({Mnemonic::Bra});
    in_.list_until(";", [&] {
      jump_to_label();
      program_.instructions.push_back({Mnemonic::Bra});
    });
    program_.instructions[skip].target = program_.instructions.size();
  }

  // ---- Instructions ----

  Operand passed() {
    Operand list;
    if (in_.accept("(")) in_.list_until(")", [&] { list.registers.push_back(one_register({})); });
    return list;
  }

  Instruction call() {
    Instruction call{Mnemonic::Call};
    call.operands.push_back(passed());
    in_.accept(",");
    const auto callee = functions_.find(in_.word("a function", "%"));
    if (callee == functions_.end()) refuse("a call through a pointer");
    in_.accept(",");
    call.operands.push_back(passed());
    call.name = cat("call.", callee->first);
    call.target = callee->second;
    const Function& function = program_.functions[call.target];
    if (call.operands[0].registers.size() != function.results.size() ||
        call.operands[1].registers.size() != function.parameters.size())
      in_.fail(cat("the call does not match '", callee->first, "'"));
    return call;
  }

  Instruction instruction(std::string_view name) override {
    const std::string_view head = name.substr(0, name.find('.'));
    if (head == "call") return call();
    if (!is_one_of(head, "ld st atom red fence cvta") && instruction_named(name))
      return StatementParser::instruction(name);
    Instruction parsed{head == "ret" ? Mnemonic::Ret : head == "exit" ? Mnemonic::Exit : Mnemonic::Machine};
    parsed.name = name;
    if (head == "brx") {
      parsed.mnemonic = Mnemonic::Brx;
      parsed.operands = {operand({})};
      in_.expect(",");
      jump_to_label();
    }
    in_.list_until(";", [&] { parsed.operands.push_back(operand({})); });
    return parsed;
  }

  int special_register(const std::string& name) override {
    using enum Symbol::Kind;
    if (is_one_of(name, "%cluster_ctarank %cluster_ctaid.x")) return symbol(RankInCluster);
    if (is_one_of(name, "%cluster_nctarank %cluster_nctaid.x")) return symbol(BlocksInCluster);
    if (name == "%clusterid.x") return symbol(Cluster);
    if (name == "%nclusterid.x") return symbol(Clusters);
    try {
      return StatementParser::special_register(name);
    } catch (const Unsupported&) {
      refuse(cat("'", name, "'"));
    }
  }

  Kernel kernel_;
  bool has_entry_ = false;
  std::map<std::string_view, size_t> functions_;
  std::vector<bool> is_defined_;
  SourceLine source_line_;
  std::map<std::array<int, 3>, SourceLine> outermost_;  ///< By file, line and column.
};

}  // namespace

Kernel parse_kernel(const std::string& text, const std::string& file) {
  return KernelParser(text, file).kernel();
}

}  // namespace tilewright::ptx
