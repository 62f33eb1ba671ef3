#include "lower/expand_loops.h"

#include <utility>

#include "analysis/uses.h"
#include "lower/channel_ops.h"
#include "lower/place_waits.h"
#include "passes/remove_dead_code.h"

namespace tilewright {
namespace {

class Expander {
 public:
  Expander(Op& loop, const LoopSchedule& schedule, const OpTable& ops)
      : loop_(loop), body_(loop.region()), peeled_(schedule.stages - 1) {
    for (const Slot& slot : schedule.slots) {
      order_.push_back(&ops[slot.op]);
      stages_[order_.back()] = slot.stage;
    }
    for (size_t i = 0; i < loop.results.size(); ++i) carry(result_of(i));
    for (const Op* op : order_)
      for (Value* input : inputs_of(*op)) carry({input, stages_.at(op)});
  }

  void run() {
    Builder outside = Builder::before(loop_);
    const Values initial(loop_.operands.begin() + kLoopBounds, loop_.operands.end());
    Values indices{loop_.operands[0]};
    Value* runs = outside.compare("slt", indices[0], loop_.operands[1]);
    for (int step = 1; step < peeled_; ++step) {
      indices.push_back(outside.binary(Opcode::Add, indices.back(), loop_.operands[2]));
      runs = outside.binary(Opcode::And, runs, outside.compare("slt", indices.back(), loop_.operands[1]));
    }
    Op& branch =
        outside.create(Opcode::If, {runs}, types_of(initial),
                       {{"site", loop_.integer("site")}, {"test", "runs"}, {"peeled", int64_t{peeled_}}});
    Builder builder(branch.add_region(), loop_.location);
    builder.create(Opcode::Yield, drain(builder, steady(builder, fill(builder, indices), indices.back())));

    Builder otherwise(branch.add_region(), loop_.location);
    ValueMap unchanged;
    otherwise.create(Opcode::Yield,
                     peeled_ == 1 ? initial : otherwise.clone(loop_, unchanged).result_values());

    ValueMap replacements;
    for (const auto& result : loop_.results)
      (replacements[result.get()] = branch.result(result->index))->name = result->name;
    replace_uses(*loop_.parent, replacements);
    loop_.erase();
  }

 private:
  /// A value of the body, in the iteration that many before the step's newest.
  using Version = std::pair<Value*, int>;
  using Known = std::map<Version, Value*>;

  bool is_carried(const Value* value) const { return value->block == &body_ && value->index > 0; }
  Value* next_of(const Value* carried) const { return body_.terminator().operands[carried->index - 1]; }
  int stage_of(const Value* value) const { return stages_.contains(value->op) ? stages_.at(value->op) : 0; }
  Version result_of(size_t index) const {
    return {body_.argument(index + 1), stage_of(body_.terminator().operands[index])};
  }

  Values inputs_of(const Op& op) const {
    Values inputs = op.operands;
    for (const auto& region : op.regions)
      walk(*region, [&](const Op& inner) { std::ranges::copy(inner.operands, std::back_inserter(inputs)); });
    std::erase_if(inputs, [&](const Value* value) { return value->home() != &body_; });
    return inputs;
  }

  /// Gives a register to `version` and to each younger one, unless the step that needs it also computes it.
  void carry(Version version) {
    const auto [value, age] = version;
    const int youngest = is_carried(value) ? stage_of(next_of(value)) : stage_of(value) + 1;
    if (value->home() != &body_ || age < youngest || std::ranges::count(registers_, version) > 0) return;
    registers_.push_back(version);
    carry(in_step_before(version));
  }

  /// What the step before calls it.
  Version in_step_before(Version version) const {
    const auto [value, age] = version;
    return is_carried(value) ? Version{next_of(value), age} : Version{value, age - 1};
  }

  /// Null for an iteration that does not exist.
  Value* find(const Known& known, Version version) const {
    const auto [value, age] = version;
    if (value->home() != &body_) return value;
    if (const auto found = known.find(version); found != known.end()) return found->second;
    const bool is_from_this_step = is_carried(value) && age + 1 == stage_of(next_of(value));
    return is_from_this_step ? find(known, {next_of(value), age + 1}) : nullptr;
  }

  /// Runs the stages from `first` to `last`, and gives the registers for the next step.
  Known step(Builder& builder, Known known, int first, int last) const {
    const auto run = [&](const Op& op) {
      const int stage = stages_.at(&op);
      if (stage < first || stage > last) return;
      ValueMap map;
      for (Value* input : inputs_of(op))
        internal_check((map[input] = find(known, {input, stage})) != nullptr,
                       "the schedule uses a value too early");
      const Op& copy = builder.clone(op, map);
      for (const auto& result : op.results) known[{result.get(), stage}] = copy.result(result->index);
    };
    // With a single stage there is nothing to overlap, and the source's order needs the fewest registers.
    if (first == last)
      for (auto op = body_.ops.begin(); op != std::prev(body_.ops.end()); ++op) run(**op);
    else
      for (const Op* op : order_) run(*op);
    Known next;
    for (const Version& version : registers_)
      if (Value* value = find(known, in_step_before(version))) next[version] = value;
    return next;
  }

  /// In the step of that number, the first iteration is as old.
  void add_initial_values(Known& known, int step) const {
    for (size_t i = 0; i < loop_.results.size(); ++i)
      known[{body_.argument(i + 1), step}] = loop_.operands[kLoopBounds + i];
  }

  Known fill(Builder& builder, const Values& indices) const {
    Known known;
    for (int number = 0; number < peeled_; ++number) {
      add_initial_values(known, number);
      known[{body_.argument(0), 0}] = indices[number];
      known = step(builder, known, 0, number);
    }
    add_initial_values(known, peeled_);
    return known;
  }

  Known steady(Builder& builder, const Known& entering, Value* last_index) const {
    Values state;
    for (const Version& version : registers_) state.push_back(entering.at(version));
    Values operands{builder.binary(Opcode::Add, last_index, loop_.operands[2]), loop_.operands[1],
                    loop_.operands[2]};
    operands.insert(operands.end(), state.begin(), state.end());
    Op& loop = builder.create(Opcode::For, operands, types_of(state), loop_.attributes);
    loop.id = loop_.id;
    loop.attributes["peeled"] = int64_t{peeled_};

    Block& block = loop.add_region();
    Known known{
        {{body_.argument(0), 0}, block.add_argument(body_.argument(0)->type, body_.argument(0)->name)}};
    for (const Version& version : registers_)
      known[version] = block.add_argument(version.first->type, version.first->name);
    Builder inside(block, loop_.location);
    known = step(inside, known, 0, peeled_);
    for (size_t i = 0; i < registers_.size(); ++i)
      state[i] = std::exchange(known.at(registers_[i]), loop.result(i));
    inside.create(Opcode::Yield, state);
    return known;
  }

  /// Finishes the last iterations, and gives the loop's results.
  Values drain(Builder& builder, Known known) const {
    Values results(loop_.results.size());
    for (int finished = 0; finished <= peeled_; ++finished) {
      if (finished > 0) known = step(builder, known, finished, peeled_);
      for (size_t i = 0; i < results.size(); ++i)
        if (result_of(i).second == finished) results[i] = known.at(result_of(i));
    }
    return results;
  }

  Op& loop_;
  const Block& body_;
  const int peeled_;  ///< The steps before the first full one, and after the last.
  std::vector<const Op*> order_;
  std::unordered_map<const Op*, int> stages_;
  std::vector<Version> registers_;
};

}  // namespace

void expand_loops(Kernel& kernel, const Schedule& schedule) {
  const OpTable ops(*kernel.body);
  bool expanded = false;
  for (const LoopSchedule& each : schedule.loops) {
    Op& loop = ops[each.loop];
    expanded |= each.stages > 1;
    if (each.stages > 1)
      Expander(loop, each, ops).run();
    else
      for (const Slot& slot : each.slots) ops[slot.op].move_before(loop.regions.back()->terminator());
  }
  if (expanded) remove_dead_code(kernel);

  const OpTable steady(*kernel.body);
  for (const LoopSchedule& each : schedule.loops) place_waits(steady[each.loop], each.overlap);
}

}  // namespace tilewright
