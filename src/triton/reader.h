// reader.h: the state that the translation of Triton's ops shares, and one op's view of it.
//
// A value of Triton's becomes one value of ours, except that a block pointer or a descriptor becomes several
// scalars, its "parts". Control flow carries parts like any other values, so only windows.cpp looks inside.
#pragma once

#include <span>

#include "ir/builder.h"
#include "support/limits.h"
#include "triton/generic.h"

namespace tilewright::ttir {

struct Binding {
  const generic::Type* type;
  Values parts;
};

using Scope = std::unordered_map<std::string, Binding>;

struct Reader {
  const generic::Module& module;
  const std::string& file;
  std::unordered_map<std::string, const generic::Op*> functions;
  std::unordered_map<const Op*, int> lines;  ///< Of the text that each of our ops came from.
  int depth = 0;                             ///< Of nested regions and calls.
  size_t ops_read = 0;                       ///< A function's count each time that it is inlined.
};

/// One of Triton's ops, while it is being translated. Whatever is missing or ill-typed is a UserError.
class Source {
 public:
  /// Our ops go to the end of `block`.
  Source(Reader& reader, Scope& scope, const generic::Op& op, Block& block);

  [[noreturn]] void fail(const std::string& message) const;
  [[noreturn]] void unsupported(const std::string& what) const;
  void check(const Limit& limit, size_t amount) const { limit.check(amount, user_location()); }
  void require(bool holds, const char* message) const {
    if (!holds) fail(message);
  }

  size_t operand_count() const { return op.operands.size(); }
  const generic::Type& operand_type(size_t index) const;
  const Values& parts(size_t index) const;
  /// An operand that is a tile.
  Value* operand(size_t index) const;
  /// The parts of the operands from `first` on; at most `count` of them.
  Values operands(size_t first = 0, size_t count = SIZE_MAX) const;

  /// The type of the only result, which must be of that kind.
  const Type& result_type(generic::Type::Kind kind = generic::Type::Kind::Tile) const;
  /// The types of the parts of all results.
  std::vector<Type> result_types() const;
  std::vector<Type> part_types(const generic::Type& type) const;

  bool has(std::string_view key) const { return op.attributes.find(key) != nullptr; }
  const generic::Attribute& attribute(std::string_view key) const;
  int64_t integer(const generic::Attribute& number) const;
  int64_t integer(std::string_view key) const { return integer(attribute(key)); }
  int64_t integer_or(std::string_view key, int64_t otherwise) const {
    return has(key) ? integer(key) : otherwise;
  }
  std::vector<int64_t> integers(std::string_view key) const;
  const std::string& text(std::string_view key) const;
  /// The name of an enumerator, where `names` lists them from the value `first` on.
  std::string choice(std::string_view key, int first, std::initializer_list<const char*> names) const;

  /// Hands `parts` out to the results, or to the arguments of a block, checking their types.
  void bind_results(const Values& parts) const;
  void bind_arguments(const generic::Block& block, const Values& parts) const;

  Reader& reader;
  Scope& scope;
  const generic::Op& op;
  Block& block;
  Builder builder;

 private:
  Location user_location() const;
  void bind(const std::string& name, const generic::Type& type, generic::OriginId origin,
            std::span<Value* const>& parts) const;
};

/// Translates one op that is not a terminator.
void read_op(Source& source);

// Each of these gives the parts of the op's results, or nothing if the op is not one of its own.
std::optional<Values> read_arithmetic(Source& source);
std::optional<Values> read_memory(Source& source);
std::optional<Values> read_control_flow(Source& source);

/// Appends a region of `owner` to `block`, with `arguments` for those of its first block. Gives the operands
/// of the terminator through which control leaves it, which must be called `exit`.
Values read_region(const Source& owner, const generic::Region& region, const Values& arguments,
                   std::string_view exit, Block& block);

/// The value of an arith.constant.
Value* read_constant(Source& source);
/// tt.dot_scaled, as conversions, multiplications and a plain dot.
Value* read_scaled_dot(Source& source);
/// tt.map_elementwise, as ops on whole tiles.
Values read_elementwise_map(Source& source);

}  // namespace tilewright::ttir
