// front_end.h: checks cuTile.jl kernels, and lowers them to tile IR.
//
// It follows the rules of Julia and of cuTile.jl 1.0 as their source states them. It shares nothing with
// src/translate, so that it can judge that folder's output.
#pragma once

#include <set>
#include <span>

#include "ir/ir.h"
#include "julia/syntax.h"

namespace tilewright::julia {

struct Rule {
  std::string_view name;
  std::string_view summary;
};

std::span<const Rule> all_rules();

struct Diagnostic {
  int line = 0;
  int column = 0;
  std::string rule;
  std::string message;
  std::string fix;
  bool is_error = true;
};

/// What a kernel is launched with, for one parameter.
struct ArgumentType {
  enum class Kind : uint8_t { Scalar, Constant, Array, Arrays };

  Kind kind = Kind::Scalar;
  std::string type;  ///< Julia's name for a number, or for an array's elements.
  int rank = 0;
  int count = 0;  ///< Of the tuple, for Arrays or for a guessed tuple of constants.
  int64_t integer = 0;
  double real = 0;
  /// A constant that is no plain number: "Val" around it, "Type" for `type` itself, or "Nothing".
  std::string form;
};

struct Lowered {
  /// Absent after an error. An array is a pointer, its sizes and its strides, in Julia's order of axes.
  std::optional<Kernel> kernel;
  std::vector<Diagnostic> diagnostics;
  int progress = 0;                     ///< How many statements came before the first error.
  std::vector<ArgumentType> arguments;  ///< With numbers converted to their parameters' declared types.
  std::map<int, Shape> largest_tiles;   ///< By parameter: the most that one access spans on each axis.
  std::string unsupported;              ///< Why the executor could not run it, though it is valid.
};

struct KernelSite {
  const Node* function = nullptr;
  std::string name;  ///< The function's, with `#2`, `#3` and so on if the file defines it again.
  std::vector<const Node*> passed;  ///< The arguments of its first launch.
  /// For each parameter, whether every launch in the file marks it ct.Constant. Empty with no launch.
  std::vector<bool> marked_constant;
};

/// A parsed file.
class Program {
 public:
  /// A syntax error is a UserError.
  Program(std::string_view text, std::string file_name);
  Program(const Program&) = delete;

  /// The functions that are launched, or that use cuTile's operations and are called by no other.
  const std::vector<KernelSite>& kernels() const { return kernels_; }
  const KernelSite& kernel_named(const std::string& name) const;

  Lowered lower(const KernelSite& kernel, const std::vector<ArgumentType>& arguments) const;
  /// Checks a kernel for arguments that its annotations and its use of them suggest, except those in `given`.
  /// Constants get distinct powers of two, so that shapes which agree only for square tiles are found.
  std::vector<Diagnostic> validate(const KernelSite& kernel,
                                   const std::map<std::string, ArgumentType>& given) const;

  /// Whether host code gives `name` a meaning: by an import, a struct, or a scope around `kernel`.
  bool is_host_name(const std::string& name, const Node& kernel) const;

  std::string file;
  std::multimap<std::string, const Node*> functions;
  std::multimap<std::string, const Node*> constants;
  /// What each imported name stands for: `ct` for cuTile itself, or `ct.load`.
  std::map<std::string, std::string> imports;

 private:
  void collect(const Node& node, bool in_function = false);
  void find_kernels();

  Node root_;
  std::set<std::string> foreign_names_;
  std::multimap<std::string, const Node*> inner_functions_;
  std::vector<KernelSite> kernels_;
};

/// The definitions of `name`, with those that a kernel on `line` sees first: the last before it, and so on.
std::vector<const Node*> nearest_first(const std::multimap<std::string, const Node*>& definitions,
                                       const std::string& name, int line);

/// The name of a parameter of a function, and its annotation or null.
const std::string& parameter_name(const Node& parameter);
const Node* annotation_of(const Node& parameter);

}  // namespace tilewright::julia
