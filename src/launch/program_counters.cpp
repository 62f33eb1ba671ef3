#include "launch/program_counters.h"

#include <memory>

#include "device/types.h"

namespace tilewright {

ProgramCounters& ProgramCounters::of(CUfunction function) {
  static std::mutex mutex;
  static auto& all = *new std::unordered_map<CUfunction, ProgramCounters>;
  const std::scoped_lock lock(mutex);
  return all[function];
}

std::optional<uint32_t> ProgramCounters::take(const Driver& driver, CUstream stream) {
  if (driver.is_capturing(stream)) return take_for_graph(driver, stream);
  unsigned long long id = 0;
  driver.check(driver.stream_id(stream, &id), "identifying the stream");
  const std::scoped_lock lock(mutex_);
  if (const auto found = of_streams_.find(id); found != of_streams_.end()) return found->second;
  const std::optional<uint32_t> counter = take_free();
  if (counter) of_streams_[id] = *counter;
  return counter;
}

std::optional<uint32_t> ProgramCounters::take_for_graph(const Driver& driver, CUstream stream) {
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  CUgraph graph = nullptr;
  driver.check(driver.capture_info(stream, &status, nullptr, &graph, nullptr, nullptr, nullptr),
               "finding the graph that is being captured");
  std::unique_lock lock(mutex_);
  const std::optional<uint32_t> counter = take_free();
  lock.unlock();
  if (!counter) return std::nullopt;

  // The driver calls this once the graph and its instances are gone, and their last replay has ended.
  using Loan = std::pair<ProgramCounters*, uint32_t>;
  const CUhostFn give_back = [](void* data) {
    const std::unique_ptr<Loan> loan(static_cast<Loan*>(data));
    const std::scoped_lock held(loan->first->mutex_);
    loan->first->returned_.push_back(loan->second);
  };
  CUuserObject object = nullptr;
  driver.check(driver.create_user_object(&object, new Loan(this, *counter), give_back, 1,
                                         CU_USER_OBJECT_NO_DESTRUCTOR_SYNC),
               "lending a counter to a graph");
  driver.check(driver.retain_user_object(graph, object, 1, CU_GRAPH_USER_OBJECT_MOVE),
               "lending a counter to a graph");
  return counter;
}

std::optional<uint32_t> ProgramCounters::take_free() {
  if (returned_.empty())
    return untouched_ < tw::kProgramCounters ? std::optional(untouched_++) : std::nullopt;
  const uint32_t counter = returned_.back();
  returned_.pop_back();
  return counter;
}

}  // namespace tilewright
