#include "cpu/memory.h"

#include <atomic>
#include <cmath>

#include "cpu/observer.h"
#include "ir/builder.h"
#include "ir/floats.h"

namespace tilewright::cpu {
namespace {

struct Access {
  const Op& op;
  Buffers buffers;
  Provenance provenance;
  Type data;  ///< The tile that is loaded or stored.
};

// ---- Through pointers ----

template <class T>
void load(Worker& worker, const Access& access) {
  Bounds bounds(worker, access.op, access.provenance, sizeof(T));
  const auto* pointers = worker.at<uint64_t>(access.buffers.in[0]);
  const auto* mask = worker.at<uint8_t>(access.buffers.in[1]);
  const T* fill = worker.at<T>(access.buffers.in[2]);
  T* out = worker.at<T>(access.buffers.out[0]);
  for (int64_t i = 0, count = access.data.elements(); i < count; ++i)
    std::memcpy(out + i, mask[i] != 0 ? static_cast<const void*>(bounds.check(pointers[i])) : fill + i,
                sizeof(T));
}

template <class T>
void store(Worker& worker, const Access& access) {
  Bounds bounds(worker, access.op, access.provenance, sizeof(T));
  const auto* pointers = worker.at<uint64_t>(access.buffers.in[0]);
  const T* values = worker.at<T>(access.buffers.in[1]);
  const auto* mask = worker.at<uint8_t>(access.buffers.in[2]);
  for (int64_t i = 0, count = access.data.elements(); i < count; ++i)
    if (mask[i] != 0) std::memcpy(bounds.check(pointers[i]), values + i, sizeof(T));
  worker.stop_waiting();
}

// ---- Atomics, which are all sequentially consistent ----

/// Gives the bits that replace `old`. All are zero-extended.
using Update = uint64_t (*)(Scalar scalar, uint64_t old, uint64_t value);

bool is_less(Scalar scalar, uint64_t a, uint64_t b) {
  if (is_float(scalar)) return decode_float(scalar, a) < decode_float(scalar, b);
  return wrap_to(scalar, static_cast<int64_t>(a)) < wrap_to(scalar, static_cast<int64_t>(b));
}

bool is_nan(Scalar scalar, uint64_t bits) {
  return is_float(scalar) && std::isnan(decode_float(scalar, bits));
}

Update update_for(std::string_view kind) {
  using Bits = uint64_t;
  if (kind == "and") return [](Scalar, Bits a, Bits b) { return a & b; };
  if (kind == "or") return [](Scalar, Bits a, Bits b) { return a | b; };
  if (kind == "xor") return [](Scalar, Bits a, Bits b) { return a ^ b; };
  if (kind == "add") return [](Scalar, Bits a, Bits b) { return a + b; };
  if (kind == "fadd")
    return [](Scalar s, Bits a, Bits b) { return encode_float(s, decode_float(s, a) + decode_float(s, b)); };
  if (kind == "max") return [](Scalar s, Bits a, Bits b) { return is_less(s, a, b) || is_nan(s, a) ? b : a; };
  if (kind == "min") return [](Scalar s, Bits a, Bits b) { return is_less(s, b, a) || is_nan(s, a) ? b : a; };
  if (kind == "umax") return [](Scalar, Bits a, Bits b) { return std::max(a, b); };
  if (kind == "umin") return [](Scalar, Bits a, Bits b) { return std::min(a, b); };
  return [](Scalar, Bits, Bits b) { return b; };
}

/// Element i of the access.
template <class T>
std::atomic_ref<T> atomic_target(Worker& worker, const Access& access, Bounds& bounds, int64_t i) {
  const uint64_t address = worker.at<uint64_t>(access.buffers.in[0])[i];
  if (address % sizeof(T) != 0)
    worker.fault(access.op, cat("misaligned atomic at address 0x", std::hex, address));
  return std::atomic_ref<T>(*reinterpret_cast<T*>(bounds.check(address)));
}

template <class T>
void atomic_load(Worker& worker, const Access& access) {
  Bounds bounds(worker, access.op, access.provenance, sizeof(T));
  const auto* mask = worker.at<uint8_t>(access.buffers.in[1]);
  const T* fill = worker.at<T>(access.buffers.in[2]);
  T* out = worker.at<T>(access.buffers.out[0]);
  for (int64_t i = 0, count = access.data.elements(); i < count; ++i)
    out[i] = mask[i] != 0 ? atomic_target<T>(worker, access, bounds, i).load() : fill[i];
}

template <class T>
void atomic_store(Worker& worker, const Access& access) {
  Bounds bounds(worker, access.op, access.provenance, sizeof(T));
  const T* values = worker.at<T>(access.buffers.in[1]);
  const auto* mask = worker.at<uint8_t>(access.buffers.in[2]);
  bool changed = false;
  for (int64_t i = 0, count = access.data.elements(); i < count; ++i)
    if (mask[i] != 0) changed |= atomic_target<T>(worker, access, bounds, i).exchange(values[i]) != values[i];
  if (changed) worker.stop_waiting();
}

template <class T>
void atomic(Worker& worker, const Access& access) {
  const bool compares = access.op.opcode == Opcode::AtomicCas;
  const Update update = compares ? nullptr : update_for(access.op.text("kind"));
  Bounds bounds(worker, access.op, access.provenance, sizeof(T));
  const std::vector<Offset>& in = access.buffers.in;
  bool changed = false;
  for (int64_t i = 0, count = access.data.elements(); i < count; ++i) {
    T& old = worker.at<T>(access.buffers.out[0])[i] = 0;
    if (!compares && worker.at<uint8_t>(in[2])[i] == 0) continue;
    const std::atomic_ref<T> target = atomic_target<T>(worker, access, bounds, i);
    const T value = worker.at<T>(in[1])[i];
    T next = 0;
    old = target.load(std::memory_order_relaxed);
    do {
      if (compares)
        next = old == value ? worker.at<T>(in[2])[i] : old;
      else
        next = update(access.data.scalar, old, value);
    } while (!target.compare_exchange_weak(old, next));
    changed |= next != old;
  }
  if (changed) worker.stop_waiting();
}

// ---- Through views ----

/// Calls `visit(i, element)` for each element of the tile, where `element` is null if it does not exist.
void visit_view(Worker& worker, const Access& access, const std::function<void(int64_t, std::byte*)>& visit) {
  const Op& op = access.op;
  const int bytes = access.data.element_bytes();
  const auto* view = worker.at<int64_t>(access.buffers.in[0]);
  const std::vector<int64_t>& axes = op.integers("axes");
  std::vector<int64_t> starts(op.operands.size() - (op.opcode == Opcode::StoreView ? 2
                                                    : op.flag("tested")            ? 4
                                                                                   : 1));
  for (size_t axis = 0; axis < starts.size(); ++axis)
    starts[axis] = *worker.at<int32_t>(access.buffers.in[1 + axis]);

  Bounds bounds(worker, op, access.provenance, bytes);
  if (const size_t test = starts.size() + 1;
      op.flag("tested") && *worker.at<uint8_t>(access.buffers.in[test]) == 0) {
    const auto* pointers = worker.at<uint64_t>(access.buffers.in[test + 1]);
    const auto* mask = worker.at<uint8_t>(access.buffers.in[test + 2]);
    for (int64_t i = 0; i < access.data.elements(); ++i)
      visit(i, mask[i] != 0 ? bounds.check(pointers[i]) : nullptr);
    return;
  }
  std::vector<int64_t> index;
  for (int64_t i = 0, count = access.data.elements(); i < count; ++i) {
    index = starts;
    for (int64_t rest = i, t = access.data.rank() - 1; t >= 0; rest /= access.data.shape[t--])
      index[axes[t]] += rest % access.data.shape[t];
    uint64_t offset = view[1];
    bool exists = true;
    for (size_t axis = 0; axis < index.size(); ++axis) {
      offset += static_cast<uint64_t>(index[axis]) * view[2 + 2 * axis];
      exists &= index[axis] >= 0 && index[axis] < view[3 + 2 * axis];
    }
    visit(i, exists ? bounds.check(view[0] + offset * bytes) : nullptr);
  }
}

void load_view(Worker& worker, const Access& access) {
  const int bytes = access.data.element_bytes();
  std::byte* out = worker.at(access.buffers.out[0]);
  visit_view(worker, access, [&](int64_t i, const std::byte* element) {
    write_bits(out, bytes, i, element != nullptr ? read_bits(element, bytes) : 0);
  });
}

void store_view(Worker& worker, const Access& access) {
  const int bytes = access.data.element_bytes();
  const std::byte* tile = worker.at(access.buffers.in.back());
  visit_view(worker, access, [&](int64_t i, std::byte* element) {
    if (element != nullptr) std::memcpy(element, tile + i * bytes, bytes);
  });
  worker.stop_waiting();
}

// ---- For checks ----

void show_to_observer(Worker& worker, const Access& access) {
  const Op& op = access.op;
  const int bytes = access.data.element_bytes();
  std::vector<Run> runs;
  Run run;
  const auto add = [&](const std::byte* element) {
    const auto address = reinterpret_cast<uint64_t>(element);
    if (address != run.address + run.bytes) {
      if (run.bytes != 0) runs.push_back(run);
      run = {address, 0};
    }
    run.bytes += bytes;
  };
  if (op.opcode == Opcode::LoadView || op.opcode == Opcode::StoreView) {
    visit_view(worker, access, [&](int64_t, const std::byte* element) {
      if (element != nullptr) add(element);
    });
  } else {
    Bounds bounds(worker, op, access.provenance, bytes);
    const auto* pointers = worker.at<uint64_t>(access.buffers.in[0]);
    const auto* mask = worker.at<uint8_t>(access.buffers.in[op.has(kWrites) ? 2 : 1]);
    const bool has_mask = op.opcode != Opcode::AtomicCas;
    for (int64_t i = 0, count = access.data.elements(); i < count; ++i)
      if (!has_mask || mask[i] != 0) add(bounds.check(pointers[i]));
  }
  if (run.bytes != 0) runs.push_back(run);
  worker.observer->see(worker, op, runs);
}

}  // namespace

Step memory_step(const Op& op, const Buffers& buffers, Provenance provenance) {
  const Value* data = op.results.empty()
                          ? op.operands[op.opcode == Opcode::StoreView ? op.operands.size() - 1 : 1]
                          : op.result();
  const auto run = for_width(data->type.element_bytes(), [&](auto word) {
    using T = decltype(word);
    switch (op.opcode) {
      case Opcode::Load: return &load<T>;
      case Opcode::Store: return &store<T>;
      case Opcode::AtomicLoad: return &atomic_load<T>;
      case Opcode::AtomicStore: return &atomic_store<T>;
      case Opcode::LoadView: return &load_view;
      case Opcode::StoreView: return &store_view;
      default: return &atomic<T>;
    }
  });
  return [run, access = Access{op, buffers, std::move(provenance), data->type}](Worker& worker) {
    if (worker.observer != nullptr && worker.observer->watches(access.op)) show_to_observer(worker, access);
    run(worker, access);
  };
}

}  // namespace tilewright::cpu
