#include "cpu/races.h"

#include <algorithm>
#include <mutex>
#include <unordered_set>

#include "cpu/footprint.h"

namespace tilewright::cpu {
namespace {

using enum Footprint::Touch;
using Order = Observation::Order;
using OpSet = std::unordered_set<const Op*>;

Footprint::Touch touch_of(const Op& access) {
  return !access.has(kWrites) ? kRead : access.has(kOrders) ? kUpdate : kWrite;
}

std::byte byte_at(uint64_t address) { return *reinterpret_cast<const std::byte*>(address); }

bool may_share_storage(const Provenance& a, const Provenance& b, const Launch& launch) {
  if (a.from_integer || b.from_integer) return true;
  for (const Value* first : a.parameters)
    for (const Value* second : b.parameters) {
      const Storage &x = launch.arguments[first->index].storage, &y = launch.arguments[second->index].storage;
      if (x.end == 0 || y.end == 0 || (x.begin < y.end && y.begin < x.end)) return true;
    }
  return false;
}

/// Every write, and the loads that may read what one writes.
OpSet accesses_that_may_race(const Program& program, const Launch& launch) {
  OpSet found;
  for (const auto& [write, written] : program.accesses)
    for (const auto& [other, touched] : program.accesses)
      if (write->has(kWrites) && (other == write || may_share_storage(written, touched, launch)))
        found.insert(other);
  return found;
}

/// An observer made of functions, which are given the footprint of the program so far.
class Tracker final : public Observer {
 public:
  using See = std::function<void(const Worker&, const Op&, std::span<const Run>, Footprint&)>;
  using End = std::function<void(const Worker&, const Footprint&)>;

  Tracker(const OpSet& watched, const See& see, const End& end) : watched_(watched), see_(see), end_(end) {}

  bool watches(const Op& access) const override { return watched_.contains(&access); }
  void see(const Worker& worker, const Op& access, std::span<const Run> runs) override {
    see_(worker, access, runs, own_);
  }
  void end_program(const Worker& worker) override {
    if (end_) end_(worker, own_);
    own_.clear();
  }

 private:
  const OpSet& watched_;
  const See& see_;
  const End& end_;
  Footprint own_;
};

/// Runs a launch again and again, from the memory that it first found.
class Replayer {
 public:
  Replayer(const Program& program, const Launch& launch, OpSet watched, bool is_dry)
      : program_(program), launch_(launch), watched_(std::move(watched)), is_dry_(is_dry) {}
  ~Replayer() {
    if (is_dry_) original_.restore();
  }
  Replayer(const Replayer&) = delete;
  Replayer& operator=(const Replayer&) = delete;

  void run(Order order, const Tracker::See& see, const Tracker::End& end = nullptr) {
    original_.restore();
    const Tracker::See save_and_see = [&](const Worker& worker, const Op& access, std::span<const Run> runs,
                                          Footprint& own) {
      if (access.has(kWrites)) {
        const std::lock_guard lock(mutex_);
        for (const Run run : runs) original_.save(kWrite, run);
      }
      see(worker, access, runs, own);
    };
    const bool prints = !std::exchange(has_run_, true) && !is_dry_;
    run_program(program_, launch_,
                {[&] { return std::make_unique<Tracker>(watched_, save_and_see, end); }, order, prints});
  }

  const Footprint& original() const { return original_; }

 private:
  const Program& program_;
  const Launch& launch_;
  OpSet watched_;
  bool is_dry_;
  bool has_run_ = false;
  std::mutex mutex_;
  Footprint original_;
};

/// A byte that `program` met after another had written it, when the programs ran in `order`.
struct Race {
  enum class Kind : uint8_t { StoreAndStore, StoreAndAtomic, LoadAndStore };  // The worst is last.

  Kind kind;
  Order order;
  int64_t program;
  uint64_t address;
};

class RaceFinder {
 public:
  RaceFinder(const Program& program, const Launch& launch, bool is_dry)
      : program_(program),
        launch_(launch),
        is_dry_(is_dry),
        replayer_(program, launch, accesses_that_may_race(program, launch), is_dry) {}

  std::optional<std::string> run() {
    try {
      find_overlaps();
    } catch (const KernelFault&) {
      if (!is_dry_) throw;
      return std::nullopt;  // Whoever really runs the launch reports it.
    }
    if (!shares_reads_ && !shares_writes_) return std::nullopt;
    try {
      if (shares_reads_) run_each_alone();
      run_in(Order::Backward);
      run_in(Order::Forward);
    } catch (const KernelFault& fault) {
      throw KernelFault(
          cat(fault.what(), ". That happens only if its programs run in another order, so they race"));
    }
    if (!worst_) return std::nullopt;
    const std::string text = describe(*worst_);
    if (worst_->kind != Race::Kind::StoreAndStore) throw KernelFault(text);
    return text;
  }

 private:
  struct Stored {
    uint64_t address;
    std::vector<std::byte> bytes;
  };

  void find_overlaps() {
    std::mutex mutex;
    Footprint finished;
    replayer_.run(
        Order::Any,
        [](const Worker&, const Op& access, std::span<const Run> runs, Footprint& own) {
          for (const Run run : runs) own.add(touch_of(access), run);
        },
        [&](const Worker&, const Footprint& own) {
          const std::lock_guard lock(mutex);
          shares_reads_ = shares_reads_ || own.overlaps(kRead, finished, kWrite | kUpdate) ||
                          own.overlaps(kWrite | kUpdate, finished, kRead);
          shares_writes_ = shares_writes_ || own.overlaps(kWrite, finished, kWrite | kUpdate) ||
                           own.overlaps(kUpdate, finished, kWrite);
          finished.add(own);
        });
  }

  static void save_writes(const Worker& /*worker*/, const Op& access, std::span<const Run> runs,
                          Footprint& own) {
    if (access.has(kWrites))
      for (const Run run : runs) own.save(touch_of(access), run);
  }

  void run_each_alone() {
    replayer_.run(Order::Forward, save_writes, [&](const Worker& worker, const Footprint& own) {
      own.for_each(kWrite, [&](Run run) {
        const auto* first = reinterpret_cast<const std::byte*>(run.address);
        stored_alone_[worker.number].push_back({run.address, {first, first + run.bytes}});
      });
      own.restore();
    });
  }

  /// Whether the program that has just ended left what it leaves when it runs alone.
  bool stores_as_if_alone(int64_t program, const Footprint& own) {
    Footprint alone;
    bool is_same = true;
    for (const Stored& stored : stored_alone_[program]) {
      alone.add(kWrite, {stored.address, stored.bytes.size()});
      is_same &=
          std::memcmp(stored.bytes.data(), reinterpret_cast<void*>(stored.address), stored.bytes.size()) == 0;
    }
    return is_same && !changed_byte(own, kWrite, [&](uint64_t at) { return !alone.has(kWrite, at); });
  }

  /// The first byte with that touch that the program has changed, and for which `test` holds.
  static std::optional<uint64_t> changed_byte(const Footprint& own, unsigned touch,
                                              const std::function<bool(uint64_t)>& test) {
    std::optional<uint64_t> first;
    own.for_each(touch, [&](Run run) {
      for (uint64_t at = run.address; at < run.address + run.bytes && at < first.value_or(UINT64_MAX); ++at)
        if (own.saved(at) != byte_at(at) && test(at)) first = at;
    });
    return first;
  }

  void run_in(Order order) {
    Footprint earlier;
    std::optional<uint64_t> foreign;  // The first byte that this program loaded and an earlier one changed.
    const auto see = [&](const Worker& worker, const Op& access, std::span<const Run> runs, Footprint& own) {
      save_writes(worker, access, runs, own);
      if (access.has(kWrites) || !shares_reads_) return;
      for (const Run run : runs)
        for (uint64_t at = run.address; !foreign && at < run.address + run.bytes; ++at)
          if (earlier.has(kWrite | kUpdate, at) && !own.has(kWrite, at) &&
              replayer_.original().saved(at) != byte_at(at))
            foreign = at;
    };
    replayer_.run(order, see, [&](const Worker& worker, const Footprint& own) {
      const auto note = [&](Race::Kind kind, std::optional<uint64_t> address) {
        if (address && (!worst_ || std::pair(kind, order == Order::Forward) >
                                       std::pair(worst_->kind, worst_->order == Order::Forward)))
          worst_ = {kind, order, worker.number, *address};
      };
      const auto changed_after = [&](unsigned touch, unsigned theirs) {
        return own.overlaps(touch, earlier, theirs)
                   ? changed_byte(own, touch, [&](uint64_t at) { return earlier.has(theirs, at); })
                   : std::nullopt;
      };
      if (foreign && !stores_as_if_alone(worker.number, own)) note(Race::Kind::LoadAndStore, foreign);
      note(Race::Kind::StoreAndAtomic, changed_after(kWrite, kUpdate));
      note(Race::Kind::StoreAndStore, changed_after(kWrite, kWrite));
      foreign.reset();
      earlier.add(own);
    });
  }

  struct Witness {
    const Op* op = nullptr;
    Grid id{};

    std::string program() const { return cat("program (", id[0], ", ", id[1], ", ", id[2], ")"); }
    const char* action() const {
      return touch_of(*op) == kRead ? "loads" : touch_of(*op) == kWrite ? "stores" : "updates";
    }
  };

  /// Runs the programs once more, to see which ops touch the byte.
  std::string describe(const Race& race) {
    Witness first, second;
    const auto later = race.kind == Race::Kind::LoadAndStore ? kRead : kWrite;
    const unsigned earlier = race.kind == Race::Kind::LoadAndStore     ? kWrite | kUpdate
                             : race.kind == Race::Kind::StoreAndAtomic ? kUpdate
                                                                       : kWrite;
    replayer_.run(
        race.order, [&](const Worker& worker, const Op& access, std::span<const Run> runs, Footprint&) {
          if (second.op != nullptr ||
              std::ranges::none_of(runs, [&](Run run) { return race.address - run.address < run.bytes; }))
            return;
          if (worker.number == race.program && touch_of(access) == later) second = {&access, worker.id};
          if (worker.number != race.program && (touch_of(access) & earlier) != 0)
            first = {&access, worker.id};
        });
    internal_check(first.op != nullptr && second.op != nullptr, "a race did not happen again");
    const Location& other = first.op->location;
    return cat(
        second.op->location.prefix(), "race between programs: ", second.program(), " ", second.action(), " ",
        describe_element(program_.accesses.at(second.op), launch_, race.address), ", which ", first.program(),
        " ", first.action(), other.known() ? cat(" at ", other.file, ":", other.line) : "",
        race.kind == Race::Kind::StoreAndStore
            ? " with another value. Which of the two stays is up to the GPU"
            : ". Programs run in no order, so the result depends on timing. Use an atomic, or a second "
              "launch");
  }

  const Program& program_;
  const Launch& launch_;
  bool is_dry_;
  Replayer replayer_;
  bool shares_reads_ = false, shares_writes_ = false;
  std::unordered_map<int64_t, std::vector<Stored>> stored_alone_;  ///< By program.
  std::optional<Race> worst_;
};

}  // namespace

std::optional<std::string> run_checking_races(const Program& program, const Launch& launch, bool is_dry) {
  return RaceFinder(program, launch, is_dry).run();
}

bool may_synchronize(const Program& program, const Launch& launch) {
  const OpSet racing = accesses_that_may_race(program, launch);
  return std::ranges::any_of(all_ops(*program.kernel.body), [&](const Op* op) {
    const auto is_atomic_result = [](const Value* value) {
      return value->op != nullptr && value->op->has(kOrders);
    };
    if (op->opcode == Opcode::VolatileAsm || op->opcode == Opcode::AtomicStore || op->flag("volatile") ||
        std::ranges::any_of(op->operands, is_atomic_result))
      return true;
    // A plain load may be polled too, though no GPU need ever show it a change.
    const Op* loop = op->enclosing();
    while (loop != nullptr && loop->opcode != Opcode::While) loop = loop->enclosing();
    return loop != nullptr && !op->has(kWrites) && racing.contains(op);
  });
}

void run_dry(const Program& program, const Launch& launch,
             const std::function<void(const Worker&, const Op&, std::span<const Run>)>& see) {
  OpSet all;
  for (const auto& access : program.accesses) all.insert(access.first);
  Replayer(program, launch, std::move(all), true)
      .run(Order::Any, [&](const Worker& worker, const Op& access, std::span<const Run> runs, Footprint&) {
        see(worker, access, runs);
      });
}

}  // namespace tilewright::cpu
