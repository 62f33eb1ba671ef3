#include "report/advice.h"

#include <algorithm>
#include <cmath>

#include "analysis/effects.h"
#include "analysis/slice.h"
#include "ir/builder.h"
#include "passes/simplify.h"
#include "report/edits.h"
#include "schedule/decisions.h"

namespace tilewright {
namespace {

/// A smaller gain is within the model's error. The first leaves out the cost of a launch, so that a kernel
/// gets its advice at the small sizes of a test too.
constexpr double kLeastGain = 1.25, kLeastGainWithLaunch = 1.05;
/// Of two edits that gain alike to within this, the smaller is advised.
constexpr double kAlike = 1.1;
/// What a launch costs straight after another, as that which zeroes or combines partial sums.
constexpr double kShareOfFurtherLaunch = 0.4;
constexpr double kLeastWaste = 2;
constexpr int kMostUpdatesCombined = 1024;
/// Triton tells the compiler whether an argument is a multiple of this.
constexpr int64_t kSpecializedMultiple = 16;
constexpr size_t kMostUnalignedValues = 6;
constexpr double kLeastTripsOfPart = 2, kEnoughProgramsOfSm = 4, kMostProgramsOfSm = 16;

std::string listed(const std::vector<std::string>& items) {
  std::string text;
  for (size_t i = 0; i < items.size(); ++i)
    text += cat(i == 0 ? "" : i + 1 == items.size() ? " and " : ", ", items[i]);
  return text;
}

std::string quoted_name(const Value& parameter) {
  return parameter.name.empty() ? cat("argument ", parameter.index) : cat("`", parameter.name, "`");
}

Slice tile_addresses(const Kernel& kernel) {
  Slice addresses;
  walk(*kernel.body, [&](const Op& op) {
    if ((op.opcode == Opcode::Load || op.opcode == Opcode::Store) && op.operands[0]->type.is_tensor())
      addresses.add(*op.operands[0]);
  });
  return addresses;
}

class Adviser {
 public:
  Adviser(const Kernel& kernel, const NativeOptions& options, const Launch& launch, const LaunchData& data,
          const PlanLaunch& plan)
      : kernel_(kernel),
        options_(options),
        launch_(launch),
        data_(data),
        plan_(plan),
        planned_(plan(kernel, options, launch)),
        census_(take_census(planned_.tiled, planned_.launch, data.read)),
        verdict_{forecast(planned_, census_, programs_in(planned_.launch), data)} {}

  Verdict judge(bool advises) {
    if (!advises || !gains(launch_microseconds())) return verdict_;
    const Census written = take_census(kernel_, launch_, data_.read);
    for (const Op* op : all_ops(*kernel_.body))
      if (is_loop(*op)) skip_idle_iterations(*op, written.loops.at(op));
    use_more_programs();
    align_arguments();
    hint_at_alignment();
    remove_strides();
    spread_atomics();
    try_edit(round_dots_to_tf32, "precision",
             "This dot's precision keeps it from the tensor cores' full rate. Pass input_precision=\"tf32\", "
             "which keeps 10 bits of each operand's mantissa.");
    try_edit(keep_operands_narrow, "operand_type",
             "An operand of this dot is widened from 16 bits to float32. Give the dot 16-bit operands: it "
             "still accumulates in float32.");
    use_f32();
    try_edit(relax_atomics, "atomics",
             "This atomic orders all memory around it, which is Triton's default. Pass sem=\"relaxed\", "
             "unless another program takes it as a signal.");
    free_the_planner();
    std::ranges::stable_sort(verdict_.advice, std::greater{}, &Advice::gain);
    return verdict_;
  }

 private:
  /// Infinite if the edited kernel does not compile.
  double time_of(const Kernel& kernel, const NativeOptions& options, const Launch& launch,
                 const LaunchData& data) const {
    try {
      const PlannedLaunch planned = plan_(kernel, options, launch);
      const Census census = take_census(planned.tiled, planned.launch, data.read);
      return forecast(planned, census, programs_in(planned.launch), data).microseconds;
    } catch (const UserError&) {
      return INFINITY;
    }
  }

  bool gains(double time) const {
    const double now = verdict_.forecast.microseconds, fixed = launch_microseconds();
    return now >= kLeastGainWithLaunch * time && now - fixed >= kLeastGain * (time - fixed);
  }

  void advise(const Location& where, const char* kind, std::string text, double time) {
    if (gains(time))
      verdict_.advice.push_back({where, kind, std::move(text), verdict_.forecast.microseconds / time});
  }

  void try_edit(const std::function<const Op*(Kernel&)>& edit, const char* kind, std::string text,
                const LaunchData* data = nullptr) {
    Kernel edited = clone(kernel_);
    const Op* changed = edit(edited);
    if (changed == nullptr) return;
    const Location where = changed->location;
    simplify(edited);
    advise(where, kind, std::move(text), time_of(edited, options_, launch_, data != nullptr ? *data : data_));
  }

  /// `own` is the census of `loop` as written. Re-tiling may have made several loops of it.
  void skip_idle_iterations(const Op& loop, const LoopCensus& own) {
    if (own.is_guess || !(own.idles_first || own.idles_last)) return;
    const double idle = std::min(own.idle_trips / own.trips, 1.0);
    Census shorter = census_;
    for (const auto& [copy, tiled] : census_.loops)
      if (copy->location == loop.location && is_innermost_loop(*copy) && tiled.trips > 0)
        shorter.scale_loop(
            *copy, 1 - (tiled.idle_trips > 0 ? std::min(tiled.idle_trips / tiled.trips, idle) : idle));
    // Idle iterations that mask their accesses moved nothing.
    if (own.idle_mask->opcode != Opcode::Select) shorter.accesses = census_.accesses;
    const char* remedy = !own.idles_first  ? "End the loop where the mask ends, as at a causal diagonal."
                         : !own.idles_last ? "Start the loop where the mask starts."
                                           : "Start and end the loop where the mask does.";
    advise(loop.location, "loop_bounds",
           cat("In ", std::lround(100 * idle), "% of this loop's iterations the mask on line ",
               own.idle_mask->location.line, " keeps nothing. ", remedy),
           forecast(planned_, shorter, verdict_.forecast.programs, data_).microseconds);
  }

  /// The outermost loop that runs longest.
  static const Op* longest_loop(const Kernel& kernel, const Census& census) {
    const Op* longest = nullptr;
    for (const Op* op : all_ops(*kernel.body))
      if (is_loop(*op) && !in_loop(*op) &&
          (longest == nullptr || census.loops.at(op).trips > census.loops.at(longest).trips))
        longest = op;
    return longest;
  }

  void use_more_programs() {
    const double programs = programs_in(launch_);
    if (programs >= kEnoughProgramsOfSm * kPricedSms || longest_loop(planned_.tiled, census_) == nullptr)
      return;
    // With enough programs, they would not be split.
    NativeOptions unsplit = options_;
    unsplit.split = false;
    const PlannedLaunch planned = plan_(kernel_, unsplit, launch_);
    const Census census = take_census(planned.tiled, planned.launch, data_.read);
    const Op* longest = longest_loop(planned.tiled, census);
    if (longest == nullptr || census.loops.at(longest).is_guess) return;
    const std::vector<Op*> written = all_ops(*kernel_.body);
    const auto loop = std::ranges::find_if(
        written, [&](const Op* op) { return is_loop(*op) && op->location == longest->location; });
    if (loop == written.end() || !can_share_out(**loop)) return;

    std::map<int, double> times;  // By the number of parts.
    for (int parts = 2; parts * kLeastTripsOfPart <= census.loops.at(longest).trips &&
                        parts * programs <= kMostProgramsOfSm * kPricedSms;
         parts *= 2) {
      Census part = census;
      // A later pass over the same row is shared out with it.
      for (const Op* op : all_ops(*planned.tiled.body))
        if (is_loop(*op) && !in_loop(*op) && census.loops.at(op).trips >= parts)
          part.scale_loop(*op, 1.0 / parts);
      times[parts] = forecast(planned, part, parts * programs_in(planned.launch), data_).microseconds;
    }
    if (times.empty()) return;
    const auto time = &decltype(times)::value_type::second;
    const double best = std::ranges::min_element(times, {}, time)->second;
    const auto enough = std::ranges::find_if(
        times, [&](double t) { return t <= kAlike * best; }, time);
    const bool sums = std::ranges::any_of((*loop)->results, [](const auto& r) { return r->type.is_float(); });
    advise(longest->location, "programs",
           cat("The grid has ", programs, programs == 1 ? " program" : " programs", " for ", kPricedSms,
               " SMs. Share this loop among ", enough->first, " times as many, in whole steps",
               sums ? ", and combine their partial results with atomics or in a second launch." : "."),
           enough->second + (sums ? kShareOfFurtherLaunch * launch_microseconds() : 0));
  }

  /// The parameters that the addresses of tiles follow from and that are not known to be aligned, by value.
  std::map<uint64_t, std::vector<const Value*>> unaligned_arguments() const {
    const Slice addresses = tile_addresses(kernel_);
    std::map<uint64_t, std::vector<const Value*>> found;
    for (const auto& parameter : kernel_.body->arguments) {
      const uint64_t bits = launch_.arguments[parameter->index].bits;
      // Padding a small number would change the work too much.
      if (!parameter->type.is_float() && addresses.contains(*parameter) && bits % kSpecializedMultiple != 0 &&
          static_cast<int64_t>(bits) > 2 * kSpecializedMultiple && found.size() < kMostUnalignedValues)
        found[bits].push_back(parameter.get());
    }
    return found;
  }

  double time_if_aligned(const std::map<uint64_t, std::vector<const Value*>>& arguments,
                         int64_t multiple) const {
    Kernel kernel = clone(kernel_);
    Launch launch = launch_;
    for (const auto& [bits, parameters] : arguments)
      for (const Value* parameter : parameters) {
        const uint64_t unit = parameter->type.pointer ? kSpecializedMultiple : multiple;
        uint64_t& value = launch.arguments[parameter->index].bits = (bits + unit - 1) / unit * unit;
        if (value % kSpecializedMultiple == 0) kernel.divisors[parameter->index] = kSpecializedMultiple;
      }
    return time_of(kernel, options_, launch, data_);
  }

  void align_arguments() {
    auto arguments = unaligned_arguments();
    if (arguments.empty()) return;
    const double best = time_if_aligned(arguments, kSpecializedMultiple);
    if (!gains(best)) return;
    double time = best;
    for (const auto& [bits, parameters] : decltype(arguments)(arguments)) {
      auto fewer = arguments;
      fewer.erase(bits);
      if (fewer.empty()) continue;
      if (const double without = time_if_aligned(fewer, kSpecializedMultiple); without <= kAlike * best)
        time = without, arguments = std::move(fewer);
    }
    int64_t multiple = kSpecializedMultiple;
    if (const double less = time_if_aligned(arguments, multiple / 2); less <= kAlike * best)
      time = less, multiple /= 2;

    std::vector<std::string> sizes, tensors;
    for (const auto& [bits, parameters] : arguments)
      for (const Value* parameter : parameters) {
        if (parameter->type.pointer)
          tensors.push_back(quoted_name(*parameter));
        else
          sizes.push_back(cat(quoted_name(*parameter), " from ", bits));
      }
    std::string text = "Rows that do not start on 16 bytes move in small pieces.";
    if (!sizes.empty()) text += cat(" Pad ", listed(sizes), " to a multiple of ", multiple, ".");
    if (!tensors.empty())
      text += cat(" Start ", listed(tensors), " on a multiple of 16 bytes, as a new tensor does.");
    advise(first_access_through(*arguments.begin()->second[0]), "alignment", text, time);
  }

  Location first_access_through(const Value& parameter) const {
    for (const Op* op : all_ops(*kernel_.body)) {
      if (op->opcode != Opcode::Load && op->opcode != Opcode::Store) continue;
      Slice address;
      address.add(*op->operands[0]);
      if (op->operands[0]->type.is_tensor() && address.contains(parameter)) return op->location;
    }
    return kernel_.location;
  }

  /// Triton knows what divides an argument, but not a quotient or a loaded offset.
  void hint_at_alignment() {
    Kernel edited = clone(kernel_);
    const Slice addresses = tile_addresses(edited);
    const Census census = take_census(edited, launch_, data_.read);
    std::vector<Location> places;
    std::vector<std::string> lines;
    for (Op* op : all_ops(*edited.body)) {
      const auto bits = census.set_bits.find(op);
      if (bits == census.set_bits.end() || bits->second == 0 || bits->second % kSpecializedMultiple != 0 ||
          !addresses.contains(*op) || op->attributes.contains("divisors"))
        continue;
      op->attributes["divisors"] = std::vector{kSpecializedMultiple};
      places.push_back(op->location);
      if (std::ranges::count(lines, cat(op->location.line)) == 0) lines.push_back(cat(op->location.line));
    }
    if (places.empty()) return;
    advise(places[0], "hint",
           cat("Addresses follow from a quotient or a loaded number, on line", lines.size() > 1 ? "s " : " ",
               listed(lines),
               ", that the compiler cannot know to be aligned. If it is always a multiple of 16, as in this "
               "launch, "
               "say so with tl.multiple_of."),
           time_of(edited, options_, launch_, data_));
  }

  /// Advises the largest step after which they still are the bound, since the rest of the kernel changes too.
  void spread_atomics() {
    if (verdict_.forecast.bound != "atomics") return;
    std::vector<const Op*> updates;
    for (const Op* op : all_ops(*planned_.tiled.body))
      if (op->opcode == Opcode::AtomicRmw && census_.accesses.contains(op)) updates.push_back(op);
    if (updates.empty()) return;
    const auto combined = [&](int factor) {
      Census fewer = census_;
      for (const Op* op : updates) fewer.accesses.at(op).bytes /= factor, fewer.runs.at(op) /= factor;
      return forecast(planned_, fewer, verdict_.forecast.programs, data_);
    };
    int factor = 2;
    while (factor < kMostUpdatesCombined && combined(2 * factor).bound == "atomics") factor *= 2;
    const Op* busiest =
        std::ranges::max(updates, {}, [&](const Op* op) { return census_.accesses.at(op).bytes; });
    advise(busiest->location, "contention",
           cat("These atomics queue up for the same addresses. Let each combine ", factor,
               " times as many elements first, or more, in a larger tile or a loop."),
           combined(factor).microseconds);
  }

  void remove_strides() {
    const Effects effects(planned_.tiled);
    std::vector<const Op*> strided;
    for (const Op* op : effects.accesses()) {
      const auto found = census_.accesses.find(op);
      if (found == census_.accesses.end() || is_atomic(*op) || found->second.waste < kLeastWaste) continue;
      const Value& pointers = *op->operands[0];
      const auto is_gather = [](const Op& source) {
        return source.has(kReads) && source.result()->type.is_tensor();
      };
      const Effects::Bases& bases = effects.bases_of(*op);
      if (found->second.step > bytes_of(pointers.type.scalar) && !is_computed_from(pointers, is_gather) &&
          bases && bases->size() == 1)
        strided.push_back(op);
    }
    if (strided.empty()) return;
    std::ranges::stable_sort(strided, std::greater{}, [&](const Op* op) {
      return census_.accesses.at(op).bytes * census_.accesses.at(op).waste;
    });
    std::vector<Location> places;
    std::vector<std::string> names;
    for (const Op* op : strided) {
      places.push_back(op->location);
      const std::string name = quoted_name(*kernel_.body->argument(*effects.bases_of(*op)->begin()));
      if (std::ranges::count(names, name) == 0) names.push_back(name);
    }
    Kernel edited = clone(kernel_);
    if (make_contiguous(edited, places) == nullptr) return;
    simplify(edited);
    const AccessCensus& worst = census_.accesses.at(strided[0]);
    advise(places[0], "stride",
           cat("This ", strided[0]->name(), " is strided: its neighbours are ", worst.step,
               " bytes apart, so it moves ", std::lround(worst.waste),
               " times the bytes that it needs. Lay out ", listed(names),
               " so that a tile is contiguous, or let tiles run along the contiguous axis."),
           time_of(edited, options_, launch_, data_));
  }

  void use_f32() {
    LaunchData halved = data_;
    for (const auto& parameter : kernel_.body->arguments)
      if (parameter->type.scalar == Scalar::F64 && parameter->index < std::ssize(halved.spans))
        halved.spans[parameter->index] /= 2;
    try_edit(compute_in_f32, "float64",
             "The kernel computes in float64 from here on. Use float32, if its precision will do.", &halved);
  }

  void free_the_planner() {
    NativeOptions freed = options_;
    std::vector<std::string> forbidden;
    for (const Technique& technique : kTechniques)
      if (freed.*technique.option == false)
        (freed.*technique.option).reset(), forbidden.push_back(cat("tw_", technique.name, "=False"));
    if (!forbidden.empty())
      advise(kernel_.location, "options", cat("Leave out ", listed(forbidden), "."),
             time_of(kernel_, freed, launch_, data_));
  }

  const Kernel& kernel_;
  const NativeOptions& options_;
  const Launch& launch_;
  const LaunchData& data_;
  const PlanLaunch& plan_;
  PlannedLaunch planned_;
  Census census_;
  Verdict verdict_;
};

}  // namespace

Verdict judge_launch(const Kernel& kernel, const NativeOptions& options, const Launch& launch,
                     const LaunchData& data, const PlanLaunch& plan, bool advises) {
  return Adviser(kernel, options, launch, data, plan).judge(advises);
}

}  // namespace tilewright
