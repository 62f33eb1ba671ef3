// emitter.h: the state that the parts of the CUDA emitter share.
//
// A scalar is a variable that every thread computes. A tensor is an array of the thread's registers, and
// an op on it is an unrolled loop. Splats, ranges and changes of shape take no code: they change how an
// element is spelt. Integers are unsigned in the text, so that C++ wraps them as Triton does.
#pragma once

#include "analysis/alignment.h"
#include "analysis/slice.h"
#include "analysis/steps.h"
#include "analysis/uses.h"
#include "assign/allocate_shared.h"
#include "assign/scratch.h"
#include "cuda/source_writer.h"
#include "cuda/tidy.h"

namespace tilewright {

/// Named barriers. 0 is the whole block's, two are for the groups that take turns, and each role has one.
constexpr int kFirstTurnBarrier = 1;
constexpr int kFirstRoleBarrier = 3;
constexpr int kLeastWarpsInRole = 2;

/// The C++ type of one element.
std::string c_type(const Type& type);

class Emitter {
 public:
  Emitter(const Kernel& kernel, const Layouts& layouts, const SharedMemory& memory, int warps,
          bool line_info);

  SourceWriter out;
  Names names;
  const Layouts& layouts;
  const SharedMemory& memory;
  const Alignment alignment;
  const Steps steps;
  const Uses uses;
  /// Without what only the host needs, in order to make tensor maps.
  const Slice live;
  const ScratchHalves scratch_halves;
  /// The tensor map of each op that uses TMA.
  std::unordered_map<const Op*, std::string> tensor_maps;
  /// The copies whose maps the kernel writes, each with the parameter that it starts from.
  std::vector<std::pair<const Op*, std::string>> built_maps;
  /// Definitions that must precede the kernel.
  std::vector<std::string> declarations;
  bool persistent = false;
  bool shares_dots =
      false;  ///< With the other block of a pair. The text then has `leads`, which is true in the first.
  bool has_warpgroup_dots = false;
  bool flushes = true;  ///< See NativeOptions::flush.
  /// What ptxas may give a thread before any trade. Each instruction must fit in that.
  int register_limit = 255;
  int sm = 90;

  // ---- The role being written. Its code sees `thread` and `warp`, counted from its own first. ----
  const Op* role = nullptr;
  int warps;
  void sync();
  /// The start of a statement that only one of the role's threads runs.
  std::string once() const { return role->flag("one_thread") ? "" : "if (warp == 0 && elect_one()) "; }
  /// The address `offset` bytes into the role's scratch area.
  std::string scratch(int offset = 0) const;

  // ---- Values ----
  std::string fresh_name(const Value& value);
  /// Declares storage for `value`, without a first value, and gives its name.
  std::string declare(const Value& value);
  /// Defines each element of `value` as `expression(register index)`. A short step in a statement's index
  /// arithmetic gets no variable, and is spelt out in the one op that uses it.
  void define(const Value& value, const std::function<std::string(const std::string&)>& expression);
  /// From now on `value` is spelt `text`: an expression for a scalar or splat, an array for a tensor.
  void bind(const Value& value, std::string text);
  void bind_uniform(const Value& value, std::string text);
  /// `value` is `source`, whose register for each of its own is given by `registers`.
  void bind_alias(const Value& value, const Value& source, const BitMap& registers);

  /// A scalar, or the address of a shared tile, or the name of a channel or queue.
  const std::string& name(const Value& value) const;
  std::string element(const Value& value, const std::string& index) const;
  /// The name of an array with the registers of `value` in order, copying them into one if need be.
  std::string array(const Value& value);
  /// The variable or array that holds exactly `value`, if there is one.
  const std::string* storage(const Value& value) const;

  // ---- Layouts. A scalar has one register, and every thread a copy. ----
  LinearLayout layout(const Value& value) const;
  int registers(const Value& value) const { return layout(value).register_count(); }
  /// `map` of the number of the element that this thread holds in register `index`.
  static std::string position(const LinearLayout& layout, const BitMap& map, const std::string& index);
  /// True in just one of the threads that hold the same elements, and then only if `condition` is.
  static std::string if_owner(const LinearLayout& layout, const std::string& condition = "true");
  /// The last argument of a load or a store, with its comma. One that always happens has none.
  static std::string live_argument(const std::string& live) { return live == "true" ? "" : ", " + live; }

 private:
  struct Binding {
    enum class Kind : uint8_t { Storage, Uniform, Alias, Expression };
    Kind kind = Kind::Storage;
    std::string text;
    const Value* source = nullptr;
    BitMap registers;
  };

  bool is_used_at_once(const Value& value) const;

  std::unordered_map<const Value*, Binding> bindings_;
};

/// All but the terminator.
void emit_block(Emitter& e, const Block& block);

// One function for each kind of op, or for a family of them.
void emit_constant(Emitter& e, const Op& op);
void emit_elementwise(Emitter& e, const Op& op);
void emit_asm(Emitter& e, const Op& op);
void emit_shape_op(Emitter& e, const Op& op);
void emit_conversion(Emitter& e, const Op& op);
void emit_gather(Emitter& e, const Op& op);
void emit_histogram(Emitter& e, const Op& op);
void emit_reduce(Emitter& e, const Op& op);
void emit_scan(Emitter& e, const Op& op);
void emit_access(Emitter& e, const Op& op);
/// Leaves any old values in the array `results`. `neighbours` registers share an aligned vector and a mask.
void emit_atomic(Emitter& e, const Op& op, const std::string& results, int neighbours);
void emit_prefetch_tile(Emitter& e, const Op& op);
void emit_barrier(Emitter& e, const Op& op);
void emit_assert(Emitter& e, const Op& op);
void emit_print(Emitter& e, const Op& op);
void emit_control_flow(Emitter& e, const Op& op);
void emit_dot(Emitter& e, const Op& op);
void emit_dot_wait(Emitter& e, const Op& op);
void emit_to_shared(Emitter& e, const Op& op);
void emit_from_shared(Emitter& e, const Op& op);
void emit_write(Emitter& e, const Op& op);
void emit_copy(Emitter& e, const Op& op);
void emit_local_ring_op(Emitter& e, const Op& op);
void emit_turn(Emitter& e, const Op& op);
void emit_channel_op(Emitter& e, const Op& op);
void emit_tile_store(Emitter& e, const Op& op);

/// Writes all of `tile` to shared memory, element n at `base + offsets(n)`.
void store_to_shared(Emitter& e, const Value& tile, const std::string& base, const BitMap& offsets);
/// Element n is at `base + offsets(n)`.
struct SharedTile {
  Type element;
  std::string base;
  BitMap offsets;
};
SharedTile shared_tile(const Emitter& e, const Value& tile);
/// Declares `array` and reads this thread's elements into it. With `step_bits`, it reads only those registers
/// whose index has the expression `step` in that many high bits.
void load_from_shared(Emitter& e, const std::string& array, const SharedTile& tile,
                      const LinearLayout& layout, int step_bits = 0, const std::string& step = "");
/// Row-major, without padding.
BitMap dense_offsets(const Type& type);

// What the kernel's frame needs from channels and tile stores.
/// Whether the threads' `copy` is a cp.async.
bool is_asynchronous(const Emitter& e, const Op& copy);
/// Binds the results of an acquire or get to the tiles of the slot that `cursor` is at.
void bind_tiles(Emitter& e, const Op& op, const std::string& cursor);
void declare_channel(Emitter& e, const Op& channel);
void initialize_channel(Emitter& e, const Op& channel);
void enter_role(Emitter& e, const Op& role);
void leave_role(Emitter& e, const Op& role);
/// The box of a copy_view, store_view or defer_store, for the view's first two axes.
std::array<int, 2> box_of(const Op& op);

}  // namespace tilewright
