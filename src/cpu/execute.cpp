// execute.cpp: hands the programs of a grid to threads.
//
// Each thread takes the next program that has not started, so a program that waits for an earlier one never
// waits in vain. A program may also wait for a later one, as in a barrier across the grid. When every thread
// is stalled like that, one more is started.
#include "cpu/execute.h"

#include <sched.h>

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <mutex>
#include <thread>

#include "cpu/program.h"
#include "cpu/races.h"
#include "cpu/tensor_views.h"

namespace tilewright::cpu {
namespace {

using Clock = std::chrono::steady_clock;
using namespace std::chrono_literals;

/// A launch stays on one thread until it is clear that starting others will pay: it computes this many
/// elements even without its loops, or has run for this long.
constexpr double kElementsForThreads = 1e6;
constexpr auto kTimeForThreads = 200us;
constexpr auto kPollInterval = 100ms;
/// A loop that has changed nothing for this many trips is stalled, and sleeps between them.
constexpr int64_t kPollsUntilStalled = 256;
constexpr auto kNap = 50us;
/// More programs than a GPU holds at once.
constexpr size_t kMaxThreads = 4096;
constexpr int64_t kNoFailure = INT64_MAX;

/// Unwinds a program after another has failed.
struct Stopped {};

size_t usable_cores() {
  cpu_set_t cores;
  if (sched_getaffinity(0, sizeof cores, &cores) == 0) return CPU_COUNT(&cores);
  return std::max(1U, std::thread::hardware_concurrency());
}

}  // namespace

/// The threads of one launch. The launching thread is one of them.
class Crew {
 public:
  Crew(const Program& program, const Launch& launch, const Observation& observation)
      : program_(program),
        launch_(launch),
        observation_(observation),
        programs_(launch.grid[0] * launch.grid[1] * launch.grid[2]) {}

  void run() {
    if (static_cast<double>(program_.elements) * static_cast<double>(programs_) >= kElementsForThreads)
      use_all_cores();
    work(true);
    for (std::unique_lock lock(mutex_);
         !idle_.wait_for(lock, kPollInterval, [&] { return working_ == 0; });) {
      lock.unlock();
      poll();
      lock.lock();
    }
    for (std::thread& thread : threads_) thread.join();
    if (failure_) std::rethrow_exception(failure_);
  }

  void tick(Worker& worker) {
    // Earlier programs go on, so that the failure that is reported does not depend on timing.
    const int64_t failed = failed_program_.load(std::memory_order_relaxed);
    if (failed < worker.number || (failed != kNoFailure && worker.stalled)) throw Stopped{};
    if (!worker.is_launcher || (++worker.ticks % 8 != 0 && worker.ticks > 8)) return;
    const auto waited = Clock::now() - last_poll_;
    if (waited > kTimeForThreads) use_all_cores();
    if (waited > kPollInterval) poll();
  }

  void stall(Worker& worker) {
    {
      const std::lock_guard lock(mutex_);
      if (!std::exchange(worker.stalled, true)) ++stalled_;
      if (stalled_ == working_ && next_ < programs_) add_thread();
    }
    std::this_thread::sleep_for(kNap);
  }

  void resume(Worker& worker) {
    const std::lock_guard lock(mutex_);
    worker.stalled = false;
    --stalled_;
  }

 private:
  void work(bool is_launcher) {
    Worker worker{*this, launch_};
    worker.is_launcher = is_launcher;
    try {
      const auto release = [](std::byte* memory) { operator delete (memory, std::align_val_t{kAlignment}); };
      const std::unique_ptr<std::byte, decltype(release)> memory(
          static_cast<std::byte*>(operator new (program_.memory_bytes, std::align_val_t{kAlignment})));
      worker.memory = memory.get();
      const Grid& grid = launch_.grid;
      const auto observer = observation_.make_observer ? observation_.make_observer() : nullptr;
      worker.observer = observer.get();
      worker.prints = observation_.prints;
      while ((worker.number = next_++) < programs_) {
        if (observation_.order == Observation::Order::Backward) worker.number = programs_ - 1 - worker.number;
        worker.id = {worker.number % grid[0], worker.number / grid[0] % grid[1],
                     worker.number / grid[0] / grid[1]};
        tick(worker);
        for (const Step& step : program_.steps) step(worker);
        if (observer) observer->end_program(worker);
      }
    } catch (const Stopped&) {
      worker.stop_waiting();
    } catch (...) {
      worker.stop_waiting();
      fail(worker.number);
    }
    const std::lock_guard lock(mutex_);
    if (--working_ == 0) idle_.notify_one();
  }

  /// Keeps the current exception, unless an earlier program has failed too.
  void fail(int64_t program) {
    const std::lock_guard lock(mutex_);
    if (program >= failed_program_) return;
    failed_program_ = program;
    failure_ = std::current_exception();
  }

  void poll() {
    last_poll_ = Clock::now();
    try {
      if (launch_.poll) launch_.poll();
    } catch (...) {
      fail(-1);
    }
  }

  void use_all_cores() {
    if (std::exchange(uses_all_cores_, true) || observation_.order != Observation::Order::Any) return;
    const std::lock_guard lock(mutex_);
    const int64_t spare_programs = programs_ - std::max<int64_t>(next_, 1);
    for (int64_t i = std::min(static_cast<int64_t>(usable_cores()) - 1, spare_programs); i > 0; --i)
      add_thread();
  }

  /// The caller holds the mutex. If the system has no thread to give, those that exist carry on.
  void add_thread() {
    if (threads_.size() >= kMaxThreads) return;
    try {
      threads_.emplace_back([this] { work(false); });
      ++working_;
    } catch (const std::system_error&) {
      return;
    }
  }

  const Program& program_;
  const Launch& launch_;
  const Observation& observation_;
  const int64_t programs_;
  std::atomic<int64_t> next_ = 0;
  std::atomic<int64_t> failed_program_ = kNoFailure;  ///< -1 if the launch was interrupted.

  // Only the launching thread uses these.
  Clock::time_point last_poll_ = Clock::now();
  bool uses_all_cores_ = false;

  std::mutex mutex_;  ///< Guards the rest.
  std::condition_variable idle_;
  std::vector<std::thread> threads_;
  size_t working_ = 1;
  size_t stalled_ = 0;
  std::exception_ptr failure_;
};

void run_program(const Program& program, const Launch& launch, const Observation& observation) {
  Crew(program, launch, observation).run();
}

void Worker::tick() { crew.tick(*this); }

void Worker::wait() {
  if (++idle_polls >= kPollsUntilStalled) crew.stall(*this);
  tick();
}

void Worker::stop_waiting() {
  idle_polls = 0;
  if (stalled) crew.resume(*this);
}

void Worker::fault(const Op& op, const std::string& message) const {
  throw KernelFault(op.location, cat("program (", id[0], ", ", id[1], ", ", id[2], "): ", message));
}

}  // namespace tilewright::cpu

namespace tilewright {

Executor::Executor(const Kernel& kernel)
    : program_(std::make_shared<cpu::Program>(cpu::make_program(kernel))) {}

size_t Executor::parameter_count() const { return program_->kernel.body->arguments.size(); }

int64_t Executor::count_programs(const Launch& launch) const {
  const Kernel& kernel = program_->kernel;
  if (launch.arguments.size() != kernel.body->arguments.size())
    throw UserError(cat(kernel.name, " takes ", kernel.body->arguments.size(), " arguments, not ",
                        launch.arguments.size()));
  int64_t programs = 1;
  for (const int64_t extent : launch.grid)
    if (extent < 0 || extent > INT32_MAX || __builtin_mul_overflow(programs, extent, &programs))
      throw UserError(
          cat("the grid (", launch.grid[0], ", ", launch.grid[1], ", ", launch.grid[2], ") is out of range"));
  return programs;
}

void Executor::run(const Launch& launch) const {
  if (count_programs(launch) > 0) cpu::run_program(*program_, launch);
}

std::optional<std::string> Executor::run(const Launch& launch, const Checks& checks) const {
  const int64_t programs = count_programs(launch);
  if (programs > 0 && !checks.views.empty()) cpu::check_views(*program_, launch, checks.views);
  if (programs > 1 && checks.races && !cpu::may_synchronize(*program_, launch))
    return cpu::run_checking_races(*program_, launch, checks.is_dry);
  if (!checks.is_dry) run(launch);
  return std::nullopt;
}

void execute(const Kernel& kernel, const Launch& launch) { Executor(kernel).run(launch); }

}  // namespace tilewright
