// tensor_primitives.h: the primitives of src/device/tensor_memory.h for the host.
#pragma once

#include "sim/kernel/numbers.h"

namespace tw {
namespace sim {

template <class T>
constexpr TensorKind kTensorKind = sizeof(T) == 1   ? TensorKind::F8
                                   : sizeof(T) == 2 ? TensorKind::F16
                                                    : TensorKind::TF32;

template <int Count, int Least, class T>
void move_tensor(Site site, bool stores, TensorShape shape, u32 address, const T* values) {
  static_assert(Count == Least || Count == 2 * Least || Count == 4 * Least, "no instruction moves that many");
  hardware->tensor_move(site,
                        {stores, shape, address, reinterpret_cast<u32*>(const_cast<T*>(values)), Count});
}

}  // namespace sim

template <int Columns, int = 1>
void tensor_allocate(u32 result, TW_SITE) {
  sim::hardware->tensor_allocate(site, result, Columns);
  sim::hardware->tensor_stop_allocating(site);
}
template <int Columns, int = 1>
void tensor_free(u32 address, TW_SITE) {
  sim::hardware->tensor_free(site, address, Columns);
}

inline void tensor_fence_before() { sim::hardware->tensor_fence_before(); }
inline void tensor_fence_after() { sim::hardware->tensor_fence_after(); }

template <int Count>
void tensor_load(f32* d, u32 address, TW_SITE) {
  sim::move_tensor<Count, 8>(site, false, sim::TensorShape::Bits256, address, d);
}
template <int Count>
void tensor_store(u32 address, const f32* d, TW_SITE) {
  sim::move_tensor<Count, 8>(site, true, sim::TensorShape::Bits256, address, d);
}
template <int Count>
void tensor_store_operand(u32 address, const u32* d, TW_SITE) {
  sim::move_tensor<Count, 4>(site, true, sim::TensorShape::Bits128, address, d);
}
inline void tensor_store_column(u32 address, u32 word, TW_SITE) {
  sim::move_tensor<1, 1>(site, true, sim::TensorShape::Rows, address, &word);
}
inline void tensor_wait_for_loads(TW_SITE) { sim::hardware->tensor_wait(site, false); }
inline void tensor_wait_for_stores(TW_SITE) { sim::hardware->tensor_wait(site, true); }

template <class T>
void tensor_mma(u32 d, u64 a, u64 b, u32 form, bool accumulate, TW_SITE) {
  sim::hardware->tensor_mma(site, {sim::kTensorKind<T>, d, a, b, form, accumulate});
}
template <class T>
void tensor_mma_in_pair(u32 d, u64 a, u64 b, u32 form, bool accumulate, TW_SITE) {
  sim::hardware->tensor_mma(site, {sim::kTensorKind<T>, d, a, b, form, accumulate, false, 2});
}
template <class T>
void tensor_mma_from_tensor_memory(u32 d, u32 a, u64 b, u32 form, bool accumulate, TW_SITE) {
  sim::hardware->tensor_mma(site, {sim::kTensorKind<T>, d, a, b, form, accumulate, true});
}
template <int Scales>
void tensor_mma_scaled(u32 d, u64 a, u64 b, u32 form, u32 a_scales, u32 b_scales, bool accumulate, TW_SITE) {
  constexpr sim::TensorKind kind = Scales == 1   ? sim::TensorKind::ScaledF8
                                   : Scales == 2 ? sim::TensorKind::ScaledF4By32
                                                 : sim::TensorKind::ScaledF4By16;
  sim::hardware->tensor_mma(site, {kind, d, a, b, form, accumulate, false, 1, a_scales, b_scales});
}
inline void tensor_commit(u32 barrier, TW_SITE) { sim::hardware->tensor_commit(site, barrier, nullptr); }
inline void tensor_commit_to_pair(u32 barrier, TW_SITE) {
  constexpr u16 both = 3;
  sim::hardware->tensor_commit(site, barrier, &both);
}

}  // namespace tw
