#include "passes/batch_loads.h"

#include <algorithm>

#include "analysis/uses.h"
#include "ir/builder.h"
#include "passes/predicate_loads.h"

namespace tilewright {
namespace {

Value* next_of(const Op& loop, const Value& carried) {
  return loop.region().terminator().operands[carried.index - 1];
}

/// One iteration of the old loop, in the new one.
struct Iteration {
  Value* runs;
  ValueMap values;
};

class Batcher {
 public:
  Batcher(Op& loop, const EarlyWork& early, Batching batching, std::optional<int64_t> trips)
      : loop_(loop),
        early_(early),
        batching_(batching),
        trips_(trips),
        lower_(loop.operands[0]),
        upper_(loop.operands[1]),
        step_(loop.operands[2]) {}

  void run() {
    Builder before = Builder::before(loop_);
    Value* runs = before.compare("slt", lower_, upper_);
    for (const auto& op : loop_.region().ops)
      if (is_early(*op) && !early_.varying.contains(op->result())) copy(before, *op, runs, fixed_);

    // The new loop carries the old one's values, then a second set of the counters, then the loaded tiles.
    Values initial(loop_.operands.begin() + kLoopBounds, loop_.operands.end());
    Iteration first{runs, fixed_};
    first.values[early_.counters[0]] = lower_;
    for (const Value* counter : carried_counters())
      initial.push_back(first.values[counter] = initial[counter->index - 1]);
    if (batching_.ahead) {
      std::vector<Iteration> batch = batch_from(before, first);
      fetch(before, batch);
      append_tiles(batch, initial);
    }
    Op& loop = make_loop(before, runs, initial);
    fill(loop);

    ValueMap results;
    for (const auto& result : loop_.results) results[result.get()] = loop.result(result->index);
    replace_uses(*loop_.parent, results);
    loop_.erase();
  }

 private:
  bool is_early(const Op& op) const { return !op.results.empty() && early_.waits.contains(op.result()); }
  Values carried_counters() const { return {early_.counters.begin() + 1, early_.counters.end()}; }

  static void copy(Builder& builder, const Op& op, Value* runs, ValueMap& values) {
    Op& copy = builder.clone(op, values);
    make_total(copy);
    if (op.opcode == Opcode::Load) load_only_if(copy, runs);
  }

  /// The batch's iterations, and the one after them.
  std::vector<Iteration> batch_from(Builder& builder, const Iteration& first) const {
    std::vector<Iteration> batch{first};
    while (std::ssize(batch) <= batching_.iterations) {
      Iteration& last = batch.back();
      // The distance to the bound is exact without a sign, where the next index could overflow.
      Value* index = last.values.at(early_.counters[0]);
      Value* goes_on = builder.compare("ugt", builder.binary(Opcode::Sub, upper_, index), step_);
      const bool is_whole =
          trips_ && *trips_ % batching_.iterations == 0 && std::ssize(batch) < batching_.iterations;
      Iteration next{is_whole ? last.runs : builder.binary(Opcode::And, last.runs, goes_on), fixed_};
      next.values[early_.counters[0]] = builder.binary(Opcode::Add, index, step_);
      for (const Value* counter : carried_counters()) {
        fetch_value(builder, next_of(loop_, *counter), last);
        next.values[counter] = mapped(last.values, next_of(loop_, *counter));
      }
      batch.push_back(std::move(next));
    }
    return batch;
  }

  /// A load that needs another's result comes after the whole batch of those.
  void fetch(Builder& builder, std::vector<Iteration>& batch) const {
    int most = 0;
    for (const Op* load : early_.loads) most = std::max(most, early_.waits.at(load->result()));
    for (int waits = 1; waits <= most; ++waits)
      for (int64_t i = 0; i < batching_.iterations; ++i)
        for (const Op* load : early_.loads)
          if (early_.waits.at(load->result()) == waits) fetch_value(builder, load->result(), batch[i]);
  }

  void fetch_value(Builder& builder, const Value* value, Iteration& iteration) const {
    if (!early_.varying.contains(value) || iteration.values.contains(value)) return;
    for (const Value* operand : value->op->operands) fetch_value(builder, operand, iteration);
    copy(builder, *value->op, iteration.runs, iteration.values);
  }

  void append_tiles(const std::vector<Iteration>& batch, Values& values) const {
    for (int64_t i = 0; i < batching_.iterations; ++i)
      for (const Op* load : early_.loads) values.push_back(batch[i].values.at(load->result()));
  }

  /// It counts batches, since a longer step could take the index past its type.
  Op& make_loop(Builder& builder, Value* runs, const Values& initial) const {
    const Type& type = lower_->type;
    const int64_t size = batching_.iterations;
    Values operands{lower_, upper_, step_};
    Attributes attributes{{"batched", size}};
    if (trips_) {
      const int64_t batches = (*trips_ + size - 1) / size;
      attributes["trips"] = static_cast<double>(batches);
      if (size > 1) operands[1] = builder.integer(type, batches);
    } else if (size > 1) {
      Value* one = builder.integer(type, 1);
      Value* last = builder.binary(Opcode::Sub, builder.binary(Opcode::Sub, upper_, lower_), one);
      last = builder.binary(Opcode::DivU, builder.binary(Opcode::DivU, last, step_),
                            builder.integer(type, size));
      operands[1] = builder.value(Opcode::Select,
                                  {runs, builder.binary(Opcode::Add, last, one), builder.zero(type)}, type);
    }
    if (size > 1) operands = {builder.zero(type), operands[1], builder.integer(type, 1)};
    Op& loop = builder.create(Opcode::For, operands, {}, attributes);
    loop.add_region().add_argument(type, size > 1 ? "batch" : early_.counters[0]->name);
    for (Value* value : initial) {
      const size_t index = loop.results.size();
      const std::string& name =
          index < loop_.results.size() ? loop_.region().argument(index + 1)->name : value->name;
      loop.operands.push_back(value);
      loop.region().add_argument(value->type, name);
      loop.add_result(value->type)->name = name;
    }
    return loop;
  }

  void fill(Op& loop) const {
    Block& body = loop.region();
    Builder builder(body, loop_.location);
    size_t arguments = 0;
    const auto next_argument = [&] { return body.argument(arguments++); };
    Value* index = next_argument();
    if (batching_.iterations > 1) {
      Value* stride = builder.binary(Opcode::Mul, step_, builder.integer(index->type, batching_.iterations));
      index = builder.binary(Opcode::Add, lower_, builder.binary(Opcode::Mul, index, stride));
    }
    Values carried;
    while (carried.size() < loop_.results.size()) carried.push_back(next_argument());
    Iteration first{builder.integer(Type::of(Scalar::I1), 1), fixed_};
    first.values[early_.counters[0]] = index;
    for (const Value* counter : carried_counters()) first.values[counter] = next_argument();

    std::vector<Iteration> batch = batch_from(builder, first);
    Values more;
    for (const Value* counter : carried_counters()) more.push_back(batch.back().values.at(counter));
    if (batching_.ahead) {
      for (int64_t i = 0; i < batching_.iterations; ++i)
        for (const Op* load : early_.loads) batch[i].values[load->result()] = next_argument();
      std::vector<Iteration> later = batch_from(builder, batch.back());
      fetch(builder, later);
      append_tiles(later, more);
    } else {
      fetch(builder, batch);
    }
    for (int64_t i = 0; i < batching_.iterations; ++i)
      carried = finish_if_it_runs(builder, batch[i], carried);
    carried.insert(carried.end(), more.begin(), more.end());
    builder.create(Opcode::Yield, carried);
  }

  Values finish_if_it_runs(Builder& builder, Iteration& iteration, const Values& carried) const {
    if (constant_integer(*iteration.runs) == 1) return finish(builder, iteration, carried);
    Op& branch = builder.create(Opcode::If, {iteration.runs});
    Builder arm(branch.add_region(), builder.location);
    arm.create(Opcode::Yield, finish(arm, iteration, carried));
    Builder(branch.add_region(), builder.location).create(Opcode::Yield, carried);
    for (const Value* value : carried) branch.add_result(value->type);
    return branch.result_values();
  }

  /// Copies what is left of the body, and gives the values that it carries on.
  Values finish(Builder& builder, Iteration& iteration, Values carried) const {
    const Block& body = loop_.region();
    for (size_t i = 0; i < carried.size(); ++i)
      iteration.values.try_emplace(body.argument(i + 1), carried[i]);
    for (const auto& op : body.ops)
      if (!op->has(kTerminator) && !(is_early(*op) && iteration.values.contains(op->result())))
        builder.clone(*op, iteration.values);
    for (size_t i = 0; i < carried.size(); ++i)
      carried[i] = mapped(iteration.values, body.terminator().operands[i]);
    return carried;
  }

  Op& loop_;
  const EarlyWork& early_;
  Batching batching_;
  std::optional<int64_t> trips_;
  Value* lower_;
  Value* upper_;
  Value* step_;
  ValueMap fixed_;  ///< The early values that all iterations share, as computed before the loop.
};

}  // namespace

// Every carried value is taken for a counter, until its next value turns out to need more than counters.
EarlyWork::EarlyWork(const Op& loop, const std::function<bool(const Op&)>& may_move) {
  for (const auto& argument : loop.region().arguments) counters.push_back(argument.get());
  const auto is_early = [&](const Value* value) {
    return waits.contains(value) || !defined_inside(*value, loop);
  };
  const auto waits_of = [&](const Value* value) { return waits.contains(value) ? waits.at(value) : 0; };
  const auto is_no_counter = [&](const Value* argument) {
    if (argument->index == 0) return false;
    const Value* next = next_of(loop, *argument);
    return argument->type.is_float() || !is_early(next) || waits_of(next) > 0;
  };
  do {
    loads.clear();
    fixed_loads.clear();
    waits.clear();
    varying = {counters.begin(), counters.end()};
    for (const Value* counter : counters) waits[counter] = 0;
    for (const auto& op : loop.region().ops) {
      const bool is_load = op->opcode == Opcode::Load;
      if (op->results.size() != 1 || !std::ranges::all_of(op->operands, is_early) ||
          !(is_load ? may_move(*op) : can_speculate(*op)))
        continue;
      int most = 0;
      for (const Value* operand : op->operands) {
        most = std::max(most, waits_of(operand));
        if (varying.contains(operand)) varying.insert(op->result());
      }
      const bool varies = varying.contains(op->result());
      waits[op->result()] = most + (is_load && varies ? 1 : 0);
      if (is_load) (varies ? loads : fixed_loads).push_back(op.get());
    }
  } while (std::erase_if(counters, is_no_counter) > 0);
}

void batch_loads(Op& loop, const EarlyWork& early, Batching batching, std::optional<int64_t> trips) {
  Batcher(loop, early, batching, trips).run();
}

}  // namespace tilewright
