// ir.h: kernels, blocks, ops and values.
//
// The IR is in SSA form with nested regions. A kernel owns its body, a block its arguments and ops,
// and an op its results and regions. Values keep no list of uses; analysis/uses.h computes one.
#pragma once

#include <functional>
#include <list>
#include <map>
#include <memory>
#include <unordered_map>
#include <variant>

#include "ir/type.h"
#include "support/error.h"

namespace tilewright {

enum class Opcode : uint8_t {
#define TW_OP(id, ...) id,
#include "ir/ops.def"
#undef TW_OP
};

/// What an op does itself, leaving aside the ops in its regions.
enum Traits : uint8_t {
  kPure = 0,
  kElementwise = 1,  ///< Pure, and each element of the result depends on that element of the operands.
  kReads = 2,        ///< Reads global memory.
  kWrites = 4,       ///< Writes global memory.
  kOrders = 8,       ///< No memory access may move across it.
  kEffect = 16,      ///< Has some other effect.
  kTerminator = 32,
};

constexpr int kAny = -1;

struct OpInfo {
  std::string_view name;
  unsigned traits;
  int operands, results, regions;
};

const OpInfo& info_of(Opcode opcode);
std::optional<Opcode> opcode_named(std::string_view name);

struct Op;
struct Block;

struct Value {
  Type type;
  Op* op = nullptr;        ///< The op whose result it is, or
  Block* block = nullptr;  ///< the block whose argument it is.
  int index = 0;           ///< Among those results or arguments.
  std::string name;        ///< The user's name for it, if any. It need not be unique.

  bool is(Opcode opcode) const;
  /// The block in which it is defined.
  Block* home() const;
};

using Values = std::vector<Value*>;
using Attribute = std::variant<int64_t, double, std::string, std::vector<int64_t>>;
using Attributes = std::map<std::string, Attribute, std::less<>>;
using OpList = std::list<std::unique_ptr<Op>>;

/// Names an op for as long as it exists. No later op gets the same one.
enum class OpId : uint64_t {};
OpId fresh_op_id();

struct Op {
  Opcode opcode{};
  OpId id = fresh_op_id();
  Values operands;
  std::vector<std::unique_ptr<Value>> results;
  std::vector<std::unique_ptr<Block>> regions;
  Attributes attributes;
  Location location;
  Block* parent = nullptr;
  OpList::iterator position;  ///< In `parent->ops`.

  std::string_view name() const { return info_of(opcode).name; }
  bool has(unsigned traits) const { return (info_of(opcode).traits & traits) != 0; }
  Value* result(size_t index = 0) const { return results[index].get(); }
  Values result_values() const;
  Block& region(size_t index = 0) const { return *regions[index]; }
  /// The op whose region holds this one, or null in the kernel's body.
  Op* enclosing() const;
  bool is_inside(const Op& ancestor) const;

  /// A missing attribute, or one of another kind, is an InternalError.
  int64_t integer(std::string_view key) const;
  double real(std::string_view key) const;
  const std::string& text(std::string_view key) const;
  const std::vector<int64_t>& integers(std::string_view key) const;
  /// True for an integer attribute that is present and not zero.
  bool flag(std::string_view key) const;

  Value* add_result(Type type);
  void remove_result(size_t index);
  Block& add_region();
  /// Destroys the op. Nothing may use its results afterwards.
  void erase();
  void move_before(Op& other);
};

struct Block {
  std::vector<std::unique_ptr<Value>> arguments;
  OpList ops;
  Op* parent = nullptr;

  Value* argument(size_t index) const { return arguments[index].get(); }
  Value* add_argument(Type type, std::string name = "");
  void remove_argument(size_t index);
  Op& terminator() const { return *ops.back(); }
};

/// One program of a grid. The body's arguments are its parameters, all scalars; it ends in an empty yield.
struct Kernel {
  std::string name;
  Location location;
  std::unique_ptr<Block> body = std::make_unique<Block>();
  /// For each parameter, a power of two that divides it (a pointer: its address in bytes).
  std::vector<int64_t> divisors;
};

/// Visits every op in program order, each before those in its regions. `visit` may insert ops before
/// the one it is given, but not erase any.
void walk(const Block& block, const std::function<void(Op&)>& visit);
/// The ops that `walk` would visit, for passes that change the IR as they go.
std::vector<Op*> all_ops(const Block& block);

/// Finds ops by id. A snapshot: it does not follow later changes to the IR.
class OpTable {
 public:
  explicit OpTable(const Block& block);
  /// An op that is not in the block is an InternalError.
  Op& operator[](OpId id) const;

 private:
  std::unordered_map<OpId, Op*> ops_;
};

using ValueMap = std::unordered_map<const Value*, Value*>;

/// `map[value]`, or `value` where it has no entry.
Value* mapped(const ValueMap& map, Value* value);
/// Rewrites the operands of every op in `block`, at any depth.
void replace_uses(const Block& block, const ValueMap& replacements);
/// Whether `value` is defined in a region of `op`, at any depth.
bool defined_inside(const Value& value, const Op& op);
/// The integer that every element of `value` equals, if it is a constant or a splat of one.
std::optional<int64_t> constant_integer(const Value& value);
/// Whether `value` is a constant, or a splat of one, with no bit set.
bool is_zero(const Value& value);

/// An integer quotient or remainder.
bool is_division(const Op& op);
/// Whether `op` gives a defined result for any operands and touches no memory, once `make_total` is applied.
/// Only such an op may run where the source would not have run it.
bool can_speculate(const Op& op);
/// Has a division that was undefined for some operands give any value for them.
inline void make_total(Op& op) { op.attributes.erase("partial"); }

inline bool Value::is(Opcode opcode) const { return op != nullptr && op->opcode == opcode; }

}  // namespace tilewright
