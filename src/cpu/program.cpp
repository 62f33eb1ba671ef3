// program.cpp: gives every value a buffer, and every op its step.
//
// A buffer is reused as soon as its last reader is done, the most recently freed first. That keeps a
// program's memory small, and mostly in the cache.
#include "cpu/program.h"

#include <algorithm>
#include <atomic>

#include "cpu/foreign.h"
#include "cpu/lower.h"
#include "cpu/memory.h"
#include "ir/builder.h"
#include "ir/floats.h"

namespace tilewright::cpu {
namespace {

using Steps = std::vector<Step>;
using Definitions = std::vector<std::unique_ptr<Value>>;

void run(const Steps& steps, Worker& worker) {
  for (const Step& step : steps) step(worker);
}

size_t size_of(const Type& type) {
  return type.kind == Type::Kind::View ? kViewBytes : type.elements() * type.element_bytes();
}

/// Whether the loop looks at memory in a way that lets it see another program's progress.
bool may_wait(const Op& loop) {
  bool polls = false;
  for (const auto& region : loop.regions)
    walk(*region, [&](Op& op) { polls |= (op.has(kOrders) && op.has(kReads)) || op.flag("volatile"); });
  return polls;
}

/// Buffers, each with a count of the values and ops that hold it.
class Pool {
 public:
  Offset take(size_t bytes) {
    bytes = std::max(bytes, kAlignment);
    std::vector<Offset>& spare = spare_[bytes];
    if (spare.empty()) spare.push_back(std::exchange(end_, end_ + bytes));
    const Offset offset = spare.back();
    spare.pop_back();
    held_[offset] = {bytes, 1};
    return offset;
  }
  Offset share(Offset offset) {
    ++held_.at(offset).holders;
    return offset;
  }
  void release(Offset offset) {
    Held& held = held_.at(offset);
    if (--held.holders == 0) spare_[held.bytes].push_back(offset);
  }
  size_t bytes() const { return end_; }

 private:
  struct Held {
    size_t bytes;
    int holders;
  };

  std::unordered_map<Offset, Held> held_;
  std::unordered_map<size_t, std::vector<Offset>> spare_;
  size_t end_ = 0;
};

class Planner {
 public:
  explicit Planner(Program& program) : program_(program), provenances_(program.kernel) {}

  void plan_kernel() {
    const Block& body = *program_.kernel.body;
    // A use inside a region counts as a use by the op that is in the value's own block.
    walk(body, [&](Op& op) {
      for (const auto& result : op.results) last_use_[result.get()] = &op;
      for (const Value* operand : op.operands) {
        const Op* user = &op;
        while (user->parent != operand->home()) user = user->enclosing();
        last_use_[operand] = user;
      }
    });
    for (const auto& [value, user] : last_use_)
      if (value->op != nullptr) dying_[user].push_back(value);

    const std::vector<Offset> parameters = take(body.arguments);
    program_.steps.emplace_back([parameters](Worker& worker) {
      for (size_t i = 0; i < parameters.size(); ++i)
        *worker.at<uint64_t>(parameters[i]) = worker.launch.arguments[i].bits;
    });
    plan(body, {}, program_.steps);
    program_.memory_bytes = pool_.bytes();
  }

 private:
  // ---- Buffers ----

  /// Results are released after their last use. The arguments of a block are for its op to release.
  std::vector<Offset> take(const Definitions& values) {
    std::vector<Offset> offsets;
    for (const auto& value : values)
      offsets.push_back(buffers_[value.get()] = pool_.take(size_of(value->type)));
    return offsets;
  }

  void release(const std::vector<Offset>& offsets) {
    for (const Offset offset : offsets) pool_.release(offset);
  }

  /// Gives `results` the last of `offsets`.
  void share(const Definitions& results, const std::vector<Offset>& offsets) {
    for (size_t i = 0; i < results.size(); ++i)
      buffers_[results[i].get()] = pool_.share(offsets[offsets.size() - results.size() + i]);
  }

  /// Copies the last of `values` to `targets`, as if all at once.
  void copy(const Values& values, const std::vector<Offset>& targets, Steps& steps) {
    struct Move {
      Offset to, from;
      size_t bytes;
    };
    std::vector<Move> moves;
    std::vector<Offset> temporaries;
    for (size_t i = 0; i < targets.size(); ++i) {
      const Value* value = values[values.size() - targets.size() + i];
      Move move = {targets[i], buffers_.at(value), size_of(value->type)};
      if (move.from == move.to) continue;
      if (std::find(targets.begin(), targets.end(), move.from) != targets.end()) {
        temporaries.push_back(pool_.take(move.bytes));
        moves.insert(moves.begin(),
                     {temporaries.back(), std::exchange(move.from, temporaries.back()), move.bytes});
      }
      moves.push_back(move);
    }
    release(temporaries);
    if (moves.empty()) return;
    steps.emplace_back([moves](Worker& worker) {
      for (const Move& move : moves) std::memcpy(worker.at(move.to), worker.at(move.from), move.bytes);
    });
  }

  // ---- Blocks and control flow ----

  /// The block's terminator copies its operands to `targets`.
  void plan(const Block& block, const std::vector<Offset>& targets, Steps& steps) {
    for (const auto& op : block.ops) {
      if (op->has(kTerminator))
        copy(op->operands, targets, steps);
      else
        plan(*op, steps);
      for (const Value* value : dying_[op.get()]) pool_.release(buffers_.at(value));
    }
  }

  Steps steps_of(const Block& block, const std::vector<Offset>& targets) {
    Steps steps;
    plan(block, targets, steps);
    return steps;
  }

  void plan_if(const Op& op, Steps& steps) {
    const std::vector<Offset> results = take(op.results);
    steps.emplace_back([condition = buffers_.at(op.operands[0]), if_true = steps_of(op.region(0), results),
                        if_false = steps_of(op.region(1), results)](Worker& worker) {
      run(*worker.at<uint8_t>(condition) != 0 ? if_true : if_false, worker);
    });
  }

  void plan_for(const Op& op, Steps& steps) {
    const std::vector<Offset> arguments = take(op.region().arguments);
    const std::vector<Offset> carried(arguments.begin() + 1, arguments.end());
    copy(op.operands, carried, steps);
    const Scalar scalar = op.operands[0]->type.scalar;
    steps.emplace_back([scalar, in = offsets_of(op.operands), index = arguments[0],
                        body = steps_of(op.region(), carried)](Worker& worker) {
      const auto bound = [&](int which) { return wrap_to(scalar, *worker.at<int64_t>(in[which])); };
      const int64_t upper = bound(1);
      const uint64_t step = bound(2);
      for (int64_t i = bound(0); i < upper; i = wrap_to(scalar, static_cast<int64_t>(i + step))) {
        *worker.at<int64_t>(index) = i;
        run(body, worker);
        worker.tick();
      }
    });
    share(op.results, carried);
    release(arguments);
  }

  void plan_while(const Op& op, Steps& steps) {
    const std::vector<Offset> carried = take(op.region(0).arguments);
    std::vector<Offset> handed = take(op.region(1).arguments);
    handed.insert(handed.begin(), pool_.take(1));
    copy(op.operands, carried, steps);
    steps.emplace_back([waits = may_wait(op), go_on = handed[0], test = steps_of(op.region(0), handed),
                        body = steps_of(op.region(1), carried)](Worker& worker) {
      for (run(test, worker); *worker.at<uint8_t>(go_on) != 0; run(test, worker)) {
        run(body, worker);
        waits ? worker.wait() : worker.tick();
      }
      if (waits) worker.stop_waiting();
    });
    share(op.results, handed);
    release(carried);
    release(handed);
  }

  // ---- Single ops ----

  std::vector<Offset> offsets_of(const Values& values) const {
    std::vector<Offset> offsets;
    for (const Value* value : values) offsets.push_back(buffers_.at(value));
    return offsets;
  }

  void plan(const Op& op, Steps& steps) {
    switch (op.opcode) {
      case Opcode::If: return plan_if(op, steps);
      case Opcode::For: return plan_for(op, steps);
      case Opcode::While: return plan_while(op, steps);
      case Opcode::Reshape:
      case Opcode::Bitcast: return share(op.results, offsets_of(op.operands));
      default: break;
    }
    for (const auto& result : op.results) program_.elements += result->type.elements();
    steps.push_back(step_of(op, {offsets_of(op.operands), take(op.results)}));
  }

  static Step constant_step(const Op& op, Offset out) {
    const Type& type = op.result()->type;
    const uint64_t bits = type.is_float() ? encode_float(type.scalar, op.real("value")) : op.integer("value");
    return [=](Worker& worker) { *worker.at<uint64_t>(out) = bits; };
  }

  static Step grid_step(const Op& op, Offset out) {
    return [out, is_id = op.opcode == Opcode::ProgramId, axis = op.integer("axis")](Worker& worker) {
      *worker.at<int64_t>(out) = is_id ? worker.id[axis] : worker.launch.grid[axis];
    };
  }

  static Step view_step(const Op& op, const Buffers& buffers) {
    if (buffers.in.size() * sizeof(uint64_t) > kViewBytes)
      throw Unsupported(op.location, "the view has too many axes");
    return [buffers](Worker& worker) {
      for (size_t i = 0; i < buffers.in.size(); ++i)
        worker.at<uint64_t>(buffers.out[0])[i] = *worker.at<uint64_t>(buffers.in[i]);
    };
  }

  Step step_of(const Op& op, const Buffers& buffers) const {
    using enum Opcode;
    switch (op.opcode) {
      case Constant: return constant_step(op, buffers.out[0]);
      case ProgramId:
      case NumPrograms: return grid_step(op, buffers.out[0]);
      // clang-format off
      case Iota: case Splat: case Broadcast: case Transpose: case Join: case Split: case Gather: case Histogram:
        return shape_step(op, buffers);
      case Load: case Store: case AtomicRmw: case AtomicCas: case AtomicLoad: case AtomicStore:
      case LoadView: case StoreView:
        return memory_step(op, buffers, program_.accesses[&op] = provenances_.of(*op.operands[0]));
      // clang-format on
      case MakeView: return view_step(op, buffers);
      case Dot: return dot_step(op, buffers);
      case Extern: return extern_step(op, buffers);
      case InlineAsm:
      case VolatileAsm: return asm_step(op, buffers);
      case PrefetchTile:
      case GridWait:
      case GridSignal:
      case Prefetch: return [](Worker&) {};
      case Barrier: return [](Worker&) { std::atomic_thread_fence(std::memory_order_seq_cst); };
      case Assert: return assert_step(op, buffers);
      case Print:
        return [print = print_step(op, buffers)](Worker& worker) {
          if (worker.prints) print(worker);
        };
      default: break;
    }
    if (op.has(kElementwise)) return elementwise_step(op, buffers);
    throw Unsupported(op.location,
                      cat("the CPU executor cannot run scheduled code, such as '", op.name(), "'"));
  }

  Program& program_;
  Provenances provenances_;
  Pool pool_;
  std::unordered_map<const Value*, Offset> buffers_;
  std::unordered_map<const Value*, const Op*> last_use_;
  std::unordered_map<const Op*, std::vector<const Value*>>
      dying_;  ///< The results that each op is last to use.
};

}  // namespace

Program make_program(const Kernel& kernel) {
  Program program{lower(kernel)};
  Planner(program).plan_kernel();
  return program;
}

}  // namespace tilewright::cpu
