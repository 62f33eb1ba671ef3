// lowering.h: an interpreter of Julia whose run-time values are IR values.
//
// Constants fold, branches on them vanish and calls are inlined, as under cuTile.jl's own type inference.
#pragma once

#include <set>

#include "ir/builder.h"
#include "julia/front_end.h"
#include "julia/objects.h"

namespace tilewright::julia {

/// Thrown when a guessed argument proves to be of another kind. Validation starts again.
struct BetterGuess {
  int parameter;
  ArgumentType type;
};

/// A step makes or copies one object.
constexpr Limit kStepLimit{1'000'000, "the kernel takes too long to unfold", "steps"};
/// Calls, blocks and expressions all count.
constexpr Limit kUnfoldedNestingLimit{600, "this is nested too deeply once its calls are inlined", "levels"};

struct Arguments {
  std::string name;  ///< Of the function.
  Objects positional;
  Variables keywords;

  /// Removes a keyword, so that one which nothing takes is noticed. `nothing` counts as absent.
  std::optional<Object> take(const std::string& keyword);
};

/// Which of an argument's properties are guesses that its use may overturn.
struct Doubts {
  bool kind = false;
  bool rank = false;
  bool type = false;
  bool value = false;
};

class Lowering {
 public:
  /// `doubts` is empty unless the arguments are guessed.
  Lowering(const Program& program, std::vector<ArgumentType> arguments, std::vector<Doubts> doubts = {});
  Lowered run(const Node& kernel);

  // ---- The handlers in library.cpp's table ----
  Object grid(Arguments&in), arange(Arguments&in), filled(Arguments&in), make_tile(Arguments&in),
      reshape(Arguments&in), broadcast_to(Arguments&in), permute(Arguments&in), dropdims(Arguments&in),
      extract(Arguments&in), insert(Arguments&in), concatenate(Arguments&in), repeat(Arguments&in),
      reinterpret(Arguments&in);
  Object reduction(Arguments&in), find_extreme(Arguments&in), muladd(Arguments&in),
      muladd_scaled(Arguments&in);
  Object load(Arguments&in), store(Arguments&in), gather(Arguments&in), scatter(Arguments&in),
      atomic(Arguments&in), atomic_store(Arguments&in), view(Arguments&in), eachtile(Arguments&in),
      num_tiles(Arguments&in);
  Object inquire(Arguments&in), convert_call(Arguments&in), limit(Arguments&in), map(Arguments&in),
      ntuple(Arguments&in), on_tuple(Arguments&in), range(Arguments&in), identical(Arguments&in),
      no_effect(Arguments&in), divmod(Arguments&in);

 private:
  /// The statements after the current one, out to the end of the function or of the loop's body.
  struct Rest {
    const Node& block;
    size_t index;
    const Rest* outer;
  };
  struct Frame {
    Variables variables;
    std::set<std::string> locals;  ///< Every name that the function assigns anywhere.
    int loops = 0;
  };
  /// Gives `slot` another value until the end of the scope.
  template <class T>
  class Scoped {
   public:
    Scoped(T& slot, T value) : slot_(slot), saved_(std::move(value)) { std::swap(slot_, saved_); }
    ~Scoped() { std::swap(slot_, saved_); }

   private:
    T& slot_;
    T saved_;
  };
  using Work = std::function<void()>;

  // ---- lowering.cpp: parameters, calls and diagnostics ----
  [[noreturn]] void fail(std::string rule, std::string message, std::string fix) const;
  void report(Diagnostic diagnostic);
  /// These end the whole check at a limit. The level lasts as long as the result.
  void spend(size_t steps);
  void spend_on(const Object& object);
  void spend_on(const Variables& variables);
  Scoped<size_t> descend();
  void warn(std::string rule, std::string message, std::string fix);
  Object parameter_object(const Node& parameter, int index, Block& body);
  Object constant_object(const Node* annotation, int index);
  bool matches(const Object& object, const Node& annotation, const Node& function, Variables& bound);
  bool bind(const Node& function, Arguments in, Variables& bound);
  Object invoke(const Node& function, Variables bound);
  Object call(const Object& callee, Arguments in);
  Object call(const std::string& name, Objects positional, Variables keywords = {});
  /// These overturn a guess if they can, and otherwise fail or do nothing.
  Object need_array(const Object& object, int rank = 0);
  bool is_untyped(const Object& object) const;
  void need_type(const Object& object, std::string_view type);

  // ---- control_flow.cpp ----
  void run_block(const Node& block, size_t index = 0, const Rest* outer = nullptr);
  void attempt(const Node& statement, const Work& work);
  Object value_of_block(const Node& block);
  void assign(const Node& target, const Object& value);
  Object condition(const Node& node);
  void branch(const Object& condition, const Work& if_true, const Work& if_false);
  void loop(const Node& node);
  bool try_loop(const Node& node, const Object& range, std::vector<std::string>& carried);

  // ---- expressions.cpp ----
  Object evaluate(const Node& node);
  Object value_of(const Node& node);
  Object literal(const std::string& text);
  Object lookup(const std::string& name);
  Object field(const Object& object, const std::string& name);
  Object subscript(const Object& object, Objects indices);
  Arguments arguments_of(const Node& node, bool fused = false);
  Object macro(const Node& node);
  Object broadcast(const Object& callee, Objects operands);
  Object map_elements(const Object& callee, const Objects& tiles, const Shape& shape);

  // ---- library.cpp ----
  std::optional<Object> library_name(const std::string& name);
  Object call_library(const Object& callee, Arguments in);
  [[noreturn]] void unknown_name(const std::string& name);
  /// Takes the argument at `position`, or else the keyword.
  Object argument(Arguments& in, size_t position, const std::string& keyword = "");
  Object need(const Object& object, Kind kind, const std::string& what);
  int64_t constant(const Object& object, const std::string& what);
  bool flag(Arguments& in, const std::string& keyword, bool otherwise = false);
  int axis(const Object& object, int rank);
  Shape extents(const Objects& arguments, size_t first = 0);
  void check_size(const Shape& shape) const;
  std::vector<int> permutation(const Object& order, int rank);

  // ---- numbers.cpp ----
  static bool is_scalar_function(const std::string& name);
  Object on_tiles(const std::string& name, const Objects& operands);
  Object scalar(const std::string& name, Objects operands);
  Object derived(const std::string& name, const Objects& operands);
  Object primitive(const std::string& name, const Objects& operands);
  Object convert(const Object& number, const NumberType* type, bool toward_zero = false);
  /// As `convert`, and between signed and unsigned integers too. It also takes a tile.
  Object cast(const Object& number, const NumberType* type, bool toward_zero = false);
  /// The IR value of a number, a tile or a pointer, splatted if it is a scalar and `lanes` is not empty.
  Value* ir(const Object& object, const Shape& lanes = {});

  // ---- tiles.cpp ----
  Object as_tile(const Object& object);
  Object as_number(const Object& tile);
  Object reshaped(const Object& tile, const Shape& shape);
  Object expanded(const Object& tile, const Shape& shape);
  Object permuted(const Object& tile, const std::vector<int>& order);
  /// 0, 1, 2, ... along `axis` of a tile of that shape.
  Object positions(const Shape& shape, int axis);
  Shape common_shape(const Objects& tiles);
  Object joined(const Objects& tiles, int axis);
  Object zeros(const NumberType* type, const Shape& shape);

  // ---- reductions.cpp ----
  Objects combine(Opcode opcode, const Objects& tiles, int axis, bool reverse,
                  const std::function<Objects(const Objects&)>& combiner);
  Object product(const Object& a, const Object& b);
  Object dot(Object a, Object b, Object accumulator);

  // ---- memory.cpp ----
  struct Access;
  void check_index(const Object& index, bool is_checked);
  void note_tensor_view(const Object& array);
  Value* pointer_to_offset(const Object& array, const Shape& lanes = {});
  Access window(const Object& array, Objects starts, const Shape& shape, const std::vector<int>& order);
  Access tile_access(Arguments& in, const Object& target, const Shape* stored);
  Access addressed(Arguments& in, const Object& values, bool is_atomic);
  Object padding(const NumberType* type, const std::string& mode, const Shape& shape);

  const Program& program_;
  std::vector<Doubts> doubts_;
  Lowered result_;
  Block unattached_;
  Builder builder_{unattached_};
  Frame frame_;
  Variables globals_;
  const Node* kernel_ = nullptr;
  const Node* at_ = nullptr;
  /// A number for each side of a run-time branch that is open, outermost first.
  std::vector<size_t> branches_;
  /// For each computed size or stride, the branches that were open when an access first used it.
  std::map<const Value*, std::vector<size_t>> first_used_in_;
  std::string rounding_;
  bool flushes_ = false;
  std::map<const Node*, Node> rewritten_;  ///< What `@.`, `&&` and `||` stand for. Closures point into these.
  size_t steps_ = 0;
  size_t depth_ = 0;
  int call_depth_ = 0;
  bool failed_ = false;
  /// Whether a shape has shown that the real constants are related, as in N = F0 * F1. Guessed ones are not.
  bool constants_are_related_ = false;
  bool warned_of_shapes_ = false;
};

/// Adds the names that `node` assigns, leaving out those of the functions in it.
void add_assigned(const Node& node, std::set<std::string>& names);

}  // namespace tilewright::julia
