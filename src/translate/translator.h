// translator.h: the state of a translation, shared by the files of this folder.
#pragma once

#include <functional>

#include "translate/layout.h"
#include "translate/liveness.h"
#include "translate/terms.h"

namespace tilewright::translate {

/// Thrown for what has no sound translation. It ends one kernel's, not the file's.
struct Refusal {
  Note note;
};

/// The top-level Julia definitions made so far.
struct Output {
  std::map<std::string, std::string> names;  ///< By the key of a definition.
  std::map<std::string, Term> constants;     ///< Likewise.
  std::string constant_lines;
  /// By key: a helper's text after its name. It has several if its callers' types need different text.
  std::map<std::string, std::vector<std::string>> variants;
  std::map<std::string, std::string> support;  ///< Functions that cuTile.jl lacks, by name.
  std::string functions;
};

/// What is known of a function before any types are.
struct Outline {
  std::map<std::string, int> assignments;  ///< A parameter counts as one.
  std::map<const Node*, Names> joined;
  Names reads;
  /// The assignments and loops whose variable has proved to be more than an index.
  std::set<const Node*> counted_from_zero;
};

/// One pass over one kernel. Passes repeat until they learn nothing more about its parameters.
struct Pass {
  const Module& module;
  std::map<std::string, Outline>& outlines;
  KernelTranslation& kernel;
  Output output;
  bool learned = false;
  std::optional<Note> unsettled;  ///< A refusal that stands only if the pass learns nothing.
  int next_unknown = 1000;
  std::vector<std::string> calls;  ///< The definitions being translated, to refuse recursion.
};

/// The arguments of a call to an operation, by name.
struct Call {
  std::string name;   ///< In Python.
  std::string julia;  ///< The function or operator that the table gives.
  std::map<std::string, Term> arguments;

  /// Removes an argument, so that one which no handler understands is noticed. `None` counts as absent.
  std::optional<Term> take(const std::string& parameter);
};

/// Translates one function, for one list of argument types.
class Translator {
 public:
  Translator(Pass& pass, const std::string& key);

  // ---- statements.cpp ----
  /// Translates the body, and gives what it returns.
  Term function(const std::vector<Term>& arguments, bool is_kernel);
  /// The Julia names of the parameters, and the text between the signature and `end`.
  std::vector<std::string> parameter_names() const;
  std::string body_text() const;

  // ---- expressions.cpp ----
  Term expression(const Node& node);
  /// An expression that is evaluated only sometimes, so that nothing may be hoisted out of it.
  Term guarded(const std::function<Term()>& translate);

  // ---- The handlers in operations.cpp's table ----
  Term binary_call(Call&call), math(Call&call), unary_call(Call&call), where(Call&call), divmod(Call&call),
      astype(Call&call), bitcast(Call&call), python_number(Call&call);
  Term grid(Call&call), arange(Call&call), full(Call&call), reshape(Call&call), permute(Call&call),
      transpose(Call&call), expand_dims(Call&call), item(Call&call), extract(Call&call),
      concatenate(Call&call), reduce(Call&call), scan(Call&call), mma(Call&call), matmul(Call&call),
      length(Call&call), plain(Call&call), assertion(Call&call);
  Term num_tiles(Call&call), load(Call&call), store(Call&call), gather(Call&call), scatter(Call&call),
      atomic(Call&call), slice(Call&call), slice_object(Call&call), indexed_view(Call&call);

  [[noreturn]] void refuse(const std::string& reason) const;

 private:
  struct Line {
    int depth = 0;
    std::string code;
    std::string comment;
    std::string defines;  ///< The variable that it sets to a constant, if it does.
    Term constant;
  };
  using Variables = std::map<std::string, Term>;

  // ---- statements.cpp ----
  void emit(std::string code);
  void statement(const Node& node);
  /// Gives false if the block always ends in a jump.
  bool block(const Node& node);
  void assignment(const Node& node);
  void bind(const Node& target, const Term& value);
  void define(const std::string& name, const Term& value);
  void branch(const Node& node);
  void loop(const Node& node);
  std::string range(const Node& node, bool from_one);
  /// Defines a variable that holds 1 more than Python's `value`, and gives Python's value as text. An index
  /// drops the subtraction from that text, so any line that still has it needs the variable to count from 0.
  std::string define_from_one(const std::string& name, const Term& value);
  void count_from_zero_if_used(const Node& definition, const std::string& text, size_t first_line);
  void leave(const Node& node);
  /// Gives a variable that holds a constant a dtype: that of `like`, or else the default.
  void give_dtype(const std::string& name, const Term* like = nullptr);
  Term with_dtype(const Term& value, const Term* like = nullptr);
  Term either(const Term& a, const Term& b);
  void refuse_if_array(const Term& chosen_at_run_time) const;
  /// `value` as a name, which a statement before the current one defines as `role` if need be.
  Term named(const Term& value, const std::string& role);
  std::string julia_name(const std::string& name) const;
  void note(const std::string& text);

  // ---- expressions.cpp ----
  Term variable(const std::string& name);
  Term global(const std::string& key);
  Term external(const std::string& path);
  Term attribute(const Node& node);
  Term subscript(const Node& node);
  Term choice(const Node& node);
  Term condition(const Node& node);
  Term logical(const Node& node, bool as_condition);
  Term call(const Node& node);
  Term call_helper(const Node& node);
  Term truth(const Term& value);

  // ---- operations.cpp ----
  Term call_operation(const std::string& name, const Node& node, std::optional<Term> receiver);
  Term need(Call& call, const std::string& parameter);
  /// `key=value` for each of these arguments that was given.
  std::vector<std::string> keywords(Call& call, std::initializer_list<const char*> parameters);
  bool flag(Call& call, const std::string& parameter);
  /// Defines a function that cuTile.jl lacks, once, and gives its name.
  std::string support(const std::string& name, int rank = 0);

  // ---- inference.cpp: what the kernel's use of its parameters shows ----
  Term number(Term value);
  Term tile(Term value);
  Term array(Term value, int rank = kUnknownRank, Role role = Role::Array);
  Term integer(Term value);
  void assume_float(Term& value);
  void suggest_dtype(const Term& value, std::string_view dtype);
  void for_sources(const Term& value, const std::function<void(Parameter&)>& update);

  // ---- arithmetic.cpp ----
  Term binary(const std::string& function, Term a, Term b);
  Term compare_objects(const std::string& function, const Term& a, const Term& b);
  Term unary(const std::string& function, Term value);
  /// With `exactly`, an integer that meets a float is written as a float.
  void fit_constant(Term& constant, Term& other, bool exactly);
  void fit_operands(const std::string& function, Term& a, Term& b);
  Term convert(Term value, const Term& type);
  Term convert(Term value, std::string_view dtype);
  /// cuTile Python rounds a float constant to float32, whatever type it then takes.
  Term as_single(const Term& value);
  /// Whether a value or a type has floats of 8 bits or fewer, or is likely to at a launch.
  bool has_small_floats(const Term& value);
  Term is_nonzero(const Term& value);
  Term type_of(Term& value);
  Term in_float_mode(Call& call, std::vector<Term> operands,
                     const std::function<Term(const std::vector<Term>&)>& compute);

  // ---- tiles.cpp ----
  std::vector<Term> shape_of(const Term& shape);
  Term tile_of(const Term& like, std::string text, const std::vector<Term>& shape);
  int64_t known_integer(const Term& value, const std::string& what);
  /// Julia's number for axis `axis` of `value`.
  std::string dimension(Term& value, int64_t axis);
  std::string permutation(const Term& axes);
  Term extent(Term& value, int axis);
  Term with_new_axes(Term value, const std::vector<bool>& is_new);
  Term as_tile(const Term& value);

  // ---- memory.cpp ----
  /// `index + amount`, for use as an index or as a bound of indices. A scalar may come out 64 bits wide.
  Term shifted(const Term& index, int amount);
  Term one_based(const Term& index) { return shifted(index, 1); }
  std::vector<Term> indices_of(const Term& index);
  std::string tile_index(const std::vector<Term>& indices);
  std::vector<std::string> access_options(Call& call, int rank);
  struct Addresses;
  Addresses addresses(Call& call, bool as_vector);
  std::string fitted(Addresses& at, const Term& value, bool exactly);
  /// `value`, in a form that cuTile.jl converts to the array's type as Python does.
  Term stored_in(Term array, const Term& value);
  /// A slice or a list's member, made safe to use in any branch.
  Term anchored(const Term& array);

  Pass& pass_;
  const Definition& definition_;
  Outline& outline_;
  Variables variables_;
  Names renamed_;
  std::map<const Node*, std::string> counted_from_one_;
  Names temporaries_;  ///< Of the current statement.
  std::vector<Line> lines_;
  std::vector<Term> returned_;
  std::vector<const Node*> loops_;
  int line_ = 0;
  int depth_ = 1;
  int run_time_branches_ = 0;
  bool is_kernel_ = false;
  bool jumped_ = false;
  bool returns_at_run_time_ = false;
  bool typed_returns_ = false;
  bool has_effects_ = false;
  bool statement_has_effects_ = false;
};

/// The Julia name of a top-level definition.
const std::string& global_name(Pass& pass, const std::string& key);
/// `function signature`, after the comments and the docstring of `definition`.
std::string heading(const Definition& definition, const std::string& signature);

}  // namespace tilewright::translate
