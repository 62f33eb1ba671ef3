// clock.h: vector clocks, which say what happens before what within a cluster.
//
// An actor is anything whose accesses finish in order: a thread, one thread's cp.asyncs, one thread's bulk
// stores, one warp's wgmmas, or the bulk loads that signal one mbarrier. Each counts its own time and stamps
// its accesses with it. A thread's clock holds the latest time of each actor that the thread is ordered
// after. Barriers pass clocks on, and a wait adds the time that it waited for. So an access races with an
// earlier one exactly if its clock lacks that one's stamp, in whichever order the two happened to run.
//
// TMA and wgmma work in the async proxy. They see an ordinary write only if a proxy fence lies on the way
// from it to them, in the writer, the reader or a thread in between. So a clock holds a second time for
// each actor. A fence copies the first times to the second, and both travel together.
#pragma once

#include <algorithm>
#include <cstdint>
#include <limits>
#include <vector>

namespace tilewright::sim {

struct Stamp {
  /// The time of a bulk load that has not landed, which no clock reaches.
  static constexpr int32_t kNever = std::numeric_limits<int32_t>::max();

  int32_t actor = -1;
  int32_t time = 0;
};

class Clock {
 public:
  bool is_after(Stamp stamp) const { return has(stamp) && times_[stamp.actor].seen >= stamp.time; }
  bool is_fenced_after(Stamp stamp) const { return has(stamp) && times_[stamp.actor].fenced >= stamp.time; }

  void add(Stamp stamp) {
    if (!has(stamp)) times_.resize(stamp.actor + 1);
    times_[stamp.actor].seen = std::max(times_[stamp.actor].seen, stamp.time);
  }

  void join(const Clock& other) {
    if (times_.size() < other.times_.size()) times_.resize(other.times_.size());
    for (size_t i = 0; i < other.times_.size(); ++i) {
      times_[i].seen = std::max(times_[i].seen, other.times_[i].seen);
      times_[i].fenced = std::max(times_[i].fenced, other.times_[i].fenced);
    }
  }

  /// Keeps only what `other` has too.
  void meet(const Clock& other) {
    times_.resize(std::min(times_.size(), other.times_.size()));
    for (size_t i = 0; i < times_.size(); ++i) {
      times_[i].seen = std::min(times_[i].seen, other.times_[i].seen);
      times_[i].fenced = std::min(times_[i].fenced, other.times_[i].fenced);
    }
  }

  void fence() {
    for (Times& times : times_) times.fenced = times.seen;
  }

  void clear() { times_.clear(); }

 private:
  struct Times {
    int32_t seen = 0;
    int32_t fenced = 0;
  };

  bool has(Stamp stamp) const { return static_cast<size_t>(stamp.actor) < times_.size(); }

  std::vector<Times> times_;
};

}  // namespace tilewright::sim
