// Device primitives: threads, their indices and their barriers.

#define TW_DEVICE __device__ __forceinline__
// `blocks` must fit on an SM together. With 0, ptxas chooses.
#define TW_KERNEL(threads, blocks) extern "C" __global__ __launch_bounds__(threads, blocks)
// Launch bounds would override a limit on registers.
#define TW_KERNEL_WITHIN(threads, registers) extern "C" __global__ __maxnreg__(registers)
#define TW_CLUSTER(blocks) __cluster_dims__(blocks, 1, 1)
#define TW_GRID_CONSTANT const __grid_constant__
// Loops over a thread's registers, which must be unrolled for the arrays to stay in registers.
#define TW_EACH_STEP(i, count, step) _Pragma("unroll") for (int i = 0; i < (count); i += (step))
#define TW_ROLLED _Pragma("unroll 1")
// Declares a function of libdevice, which NVRTC links.
#define TW_EXTERN(Result, name, parameters) extern "C" __device__ Result name parameters;
// The user's PTX. `registers` lists, for the simulator, the variables that the operands after it bind.
#define TW_ASM(qualifier, code, registers, ...) asm qualifier(code __VA_ARGS__)

extern __shared__ __align__(1024) char tw_shared_memory[];
extern "C" __device__ void __assertfail(const char*, const char*, unsigned, const char*, size_t);

namespace tw {

TW_DEVICE i32 thread_index() { return threadIdx.x; }
TW_DEVICE i32 block_index(int axis) { return axis == 0 ? blockIdx.x : axis == 1 ? blockIdx.y : blockIdx.z; }
TW_DEVICE i32 block_count(int axis) { return axis == 0 ? gridDim.x : axis == 1 ? gridDim.y : gridDim.z; }
// The address of the block's shared memory, a multiple of 1024.
TW_DEVICE u32 shared_base() { return __cvta_generic_to_shared(tw_shared_memory); }

// Every lane of the warp must take part in these.
TW_DEVICE void sync_warp() { __syncwarp(); }
TW_DEVICE u32 shuffle_xor(u32 word, int lanes) { return __shfl_xor_sync(~0U, word, lanes); }
TW_DEVICE u32 shuffle_from(u32 word, int lane) { return __shfl_sync(~0U, word, lane); }
// Combines all the lanes' words. T is i32 or u32, and Kind anything but Exchange.
template <Atomic Kind, class T>
TW_DEVICE T reduce_lanes(T word) {
  if constexpr (Kind == Atomic::And) return __reduce_and_sync(~0U, word);
  if constexpr (Kind == Atomic::Or) return __reduce_or_sync(~0U, word);
  if constexpr (Kind == Atomic::Xor) return __reduce_xor_sync(~0U, word);
  if constexpr (Kind == Atomic::Add) return __reduce_add_sync(~0U, word);
  if constexpr (Kind == Atomic::Max) return __reduce_max_sync(~0U, word);
  if constexpr (Kind == Atomic::Min) return __reduce_min_sync(~0U, word);
}
// A bit for each lane whose key is this one's.
TW_DEVICE u32 matching_lanes(u64 key) { return __match_any_sync(~0U, key); }
// True in one lane, the same one every time.
TW_DEVICE bool elect_one() {
  u32 elected;
  asm volatile("{ .reg .pred p; elect.sync _|p, -1; selp.u32 %0, 1, 0, p; }" : "=r"(elected));
  return elected;
}

// Named barrier `Id` (0 to 15), for `Threads` threads in whole warps.
template <int Id, int Threads>
TW_DEVICE void sync_threads() {
  // Barrier 0 is the whole block's, and a warp that has not diverged takes no time to meet itself.
  if constexpr (Id == 0 && Threads == 32)
    __syncwarp();
  else
    asm volatile("bar.sync %0, %1;" ::"n"(Id), "n"(Threads) : "memory");
}

// Counts the warp among the barrier's threads and goes on. Those that wait see what it did before.
template <int Id, int Threads>
TW_DEVICE void arrive_threads() {
  asm volatile("bar.arrive %0, %1;" ::"n"(Id), "n"(Threads) : "memory");
}
// The same two, for an id that the lanes of a warp share. The kernel then occupies all 16 barriers.
TW_DEVICE void sync_threads_at(u32 id, u32 threads) {
  asm volatile("bar.sync %0, %1;" ::"r"(id), "r"(threads) : "memory");
}
TW_DEVICE void arrive_threads_at(u32 id, u32 threads) {
  asm volatile("bar.arrive %0, %1;" ::"r"(id), "r"(threads) : "memory");
}

// For every thread of the cluster. It orders only what fence_barrier_init has released.
TW_DEVICE void sync_cluster() {
  asm volatile("barrier.cluster.arrive.relaxed.aligned; barrier.cluster.wait.aligned;" ::: "memory");
}

// For programmatic dependent launches.
TW_DEVICE void wait_for_previous_grid() { asm volatile("griddepcontrol.wait;" ::: "memory"); }
TW_DEVICE void launch_next_grid() { asm volatile("griddepcontrol.launch_dependents;" ::: "memory"); }

// A whole warpgroup gives registers up, or waits for those that another gave up.
template <int Registers>
TW_DEVICE void shrink_registers() {
  asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(Registers));
}
template <int Registers>
TW_DEVICE void grow_registers() {
  asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(Registers));
}

// The driver clears them when it loads the kernel, and each launch leaves its own at zero again.
__device__ u32 program_counters[kProgramCounters];
// Gives 0, 1 and so on to `last`, and then starts again.
TW_DEVICE u32 draw_ticket(u32 counter, u32 last) {
  u32 ticket;
  asm volatile("atom.relaxed.gpu.global.inc.u32 %0, [%1], %2;"
               : "=r"(ticket)
               : "l"(__cvta_generic_to_global(&program_counters[counter])), "r"(last)
               : "memory");
  return ticket;
}

template <class T>
__device__ T module_variable;
// Global memory that all launches of the kernel share. It is zero when the kernel is loaded.
template <class T>
TW_DEVICE T* module_memory() {
  return &module_variable<T>;
}

// Hides a value's origin from the optimizer, and keeps its uses below the asm statements above.
TW_DEVICE void pin(f32& value) { asm volatile("" : "+f"(value)); }
TW_DEVICE void pin(u32& value) { asm volatile("" : "+r"(value)); }
TW_DEVICE void pin(i64& value) { asm volatile("" : "+l"(value)); }

// For a value that is about to be cut to 8 or 16 bits. NVRTC may leave the cut out if it sees the origin.
TW_DEVICE u32 hidden(u32 value) {
  asm("" : "+r"(value));
  return value;
}
// For the first of a thread's addresses. NVRTC may add the others' offsets before the base, and so keep each.
template <class T>
TW_DEVICE T* anchored(T* address) {
  asm("" : "+l"(address));
  return address;
}

TW_DEVICE void fail_assert(const char* message, const char* file, int line) {
  __assertfail(message, file, line, "", 1);
}
template <class... Values>
TW_DEVICE void print(const char* format, Values... values) {
  printf(format, values...);
}

}  // namespace tw
