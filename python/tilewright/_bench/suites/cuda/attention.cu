// attention.cu: attention's forward pass in bf16, by hand. It stores no log-sum-exp.
//
// Q, K, V and O are [heads * seq, HEAD_DIM], and seq is a multiple of 128. One block an SM takes
// programs of 128 queries from an atomic counter, the longest first. The loop is rotated: QK(n) and
// PV(n-1) are issued together, ahead of softmax(n), and it runs on into the next program without
// draining. It follows hopper.cuh, and definitions of HEAD_DIM (64 or 128) and CAUSAL.

constexpr int BLOCK = 128;  // of queries, and of keys
constexpr int CONSUMER_WARPS = 8, Q_STAGES = 1, K_STAGES = 2, V_STAGES = 2;

// A tile is HEAD_DIM / 64 panels; a panel is 128 rows of 64 elements.
constexpr int PANELS = HEAD_DIM / 64, SLOTS = Q_STAGES + K_STAGES + V_STAGES;
constexpr u32 PANEL_BYTES = BLOCK * ROW_BYTES, TILE_BYTES = PANELS * PANEL_BYTES;
constexpr u32 OUTPUT_OFFSET = SLOTS * TILE_BYTES, CONTROL_OFFSET = OUTPUT_OFFSET + TILE_BYTES;

struct alignas(8) Program {
  int row, blocks;
};  // first row of Q and O; trip count, 0 = no more
struct Control {
  struct {
    u64 full, empty;
  } barriers[SLOTS];
  Program programs[Q_STAGES];  // written by the producer, published by Q's full barrier
};
extern __shared__ __align__(1024) char shared[];
extern "C" __device__ const u32 shared_bytes = CONTROL_OFFSET + sizeof(Control);  // for the host

DEVICE u32 address_of(const void* pointer) { return (u32)__cvta_generic_to_shared(pointer); }
DEVICE Control& control() { return *reinterpret_cast<Control*>(shared + CONTROL_OFFSET); }
DEVICE void barrier_arrive(u32 bar) {
  asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(bar) : "memory");
}

// One side's position in a ring of tiles.
template <int FIRST_SLOT, int STAGES>
struct Ring {
  u32 stage = 0, phase = 0;
  DEVICE u32 tile() const { return address_of(shared) + (FIRST_SLOT + stage) * TILE_BYTES; }
  DEVICE u32 full() const { return address_of(&control().barriers[FIRST_SLOT + stage].full); }
  DEVICE u32 empty() const { return full() + 8; }
  DEVICE void wait_full() const { barrier_wait(full(), phase); }
  DEVICE void wait_empty() const { barrier_wait(empty(), phase ^ 1); }  // open on lap 0
  DEVICE void advance() {
    if (++stage == STAGES) stage = 0, phase ^= 1;
  }
  DEVICE void fill(const TensorMap& map, int row) {  // rows [row, row + 128), as 64 x 64 boxes
    barrier_arrive_expecting(full(), TILE_BYTES);
    UNROLL for (int box = 0; box < 2 * PANELS; ++box) {
      const int panel = box % PANELS, half = box / PANELS;
      tma_load(tile() + panel * PANEL_BYTES + half * 64 * ROW_BYTES, map, panel * 64, row + half * 64,
               full());
    }
    advance();
  }
  DEVICE void release() {  // one arrival a warp
    if (threadIdx.x % 32 == 0) barrier_arrive(empty());
    advance();
  }
};
using QRing = Ring<0, Q_STAGES>;
using KRing = Ring<Q_STAGES, K_STAGES>;
using VRing = Ring<Q_STAGES + K_STAGES, V_STAGES>;

// 128-byte swizzle, 1024 bytes between groups of 8 rows (SBO), one panel between groups of 64
// columns (LBO, read only for MN-major operands). `offset` is a constant, added after encoding.
DEVICE u64 descriptor(u32 address, u32 offset) {
  const u32 low = ((address & 0x3ffff) >> 4 | (PANEL_BYTES >> 4) << 16) + (offset >> 4);
  return 1ull << 62 | u64(1024 >> 4) << 32 | low;
}
// Emits nothing; stops NVVM from moving arithmetic on `d` across a fence or a wait.
template <int N>
DEVICE void pin(float (&d)[N]) {
  UNROLL for (int i = 0; i < N; ++i) asm volatile("" : "+f"(d[i])::"memory");
}

// d = a * b + (ACCUMULATE ? d : 0), with `a` in four registers.
#define A4 "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3])
template <int ACCUMULATE, int B_MN_MAJOR>
DEVICE void wgmma(float (&d)[64], const u32* a, u64 b) {
  asm volatile(WGMMA(128) TEN(3) TEN(4) TEN(5) "%60,%61,%62,%63}, {%64,%65,%66,%67}, %68, %69, 1, 1, %70;"
               : D32(0), D32(32)
               : A4, "l"(b), "n"(ACCUMULATE), "n"(B_MN_MAJOR));
}
template <int ACCUMULATE, int B_MN_MAJOR>
DEVICE void wgmma(float (&d)[32], const u32* a, u64 b) {
  asm volatile(WGMMA(64) "%30,%31}, {%32,%33,%34,%35}, %36, %37, 1, 1, %38;"
               : D32(0)
               : A4, "l"(b), "n"(ACCUMULATE), "n"(B_MN_MAJOR));
}

struct Problem {
  int heads, seq;   // heads counts batch * heads
  int group_heads;  // programs are sorted within groups of heads whose K and V fit L2
  float scale;      // log2(e) / sqrt(HEAD_DIM)
  u32* counter;     // zero at launch, and zero again afterwards
};

DEVICE void produce(const TensorMap& q_map, const TensorMap& k_map, const TensorMap& v_map,
                    const Problem& problem) {
  QRing q;
  KRing k;
  VRing v;
  const u32 per_head = problem.seq / BLOCK, programs = problem.heads * per_head;
  int v_row = -1;  // V trails K by one block: the order in which the consumers free slots
  for (u32 id = blockIdx.x; id < programs;) {
    u32 head = id / per_head, block = id % per_head;
    if (CAUSAL) {
      const u32 first = head - head % problem.group_heads, within = id - first * per_head;
      const u32 size = min(problem.group_heads, problem.heads - (int)first);
      head = first + within % size;
      block = per_head - 1 - within / size;
    }
    const int base = head * problem.seq;
    const Program program = {int(base + block * BLOCK), int(CAUSAL ? block + 1 : per_head)};
    q.wait_empty();
    control().programs[q.stage] = program;
    q.fill(q_map, program.row);
    NO_UNROLL for (int row = base; row < base + program.blocks * BLOCK; row += BLOCK) {
      k.wait_empty(), k.fill(k_map, row);
      if (v_row >= 0) v.wait_empty(), v.fill(v_map, v_row);
      v_row = row;
    }
    id = gridDim.x + atomicInc(problem.counter, programs - 1);
  }
  v.wait_empty(), v.fill(v_map, v_row);
  q.wait_empty();
  control().programs[q.stage] = {0, 0};
  barrier_arrive(q.full());
}

DEVICE float exp2_approx(float x) {
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}
DEVICE u32 pack_bf16(float low, float high) {  // volatile, so that it stays below the waits
  u32 pair;
  asm volatile("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  return pair;
}
// The four lanes of a quad hold one accumulator row between them.
DEVICE float quad_max(float x) {
  x = fmaxf(x, __shfl_xor_sync(~0u, x, 1));
  return fmaxf(x, __shfl_xor_sync(~0u, x, 2));
}
DEVICE float quad_sum(float x) {
  x += __shfl_xor_sync(~0u, x, 1);
  return x + __shfl_xor_sync(~0u, x, 2);
}
DEVICE float minus_infinity() { return __int_as_float(0xff800000); }

// Accumulator element i is at row 16 * warp + lane / 4 + 8 * (i / 2 % 2) of the 128-row tile,
// column 8 * (i / 4) + 2 * (lane % 4) + i % 2.
struct Consumer {
  const TensorMap& o_map;
  const Problem& problem;
  const int warp, lane;  // warp is 0..7 across both consumer warpgroups
  QRing q;
  KRing k;
  VRing v;
  Program program;
  float s[BLOCK / 2], o[HEAD_DIM / 2], m[2], l[2], alpha[2];  // l is this lane's part of the sum
  u32 p[BLOCK / 4], q_fragment[HEAD_DIM / 4];
  struct Finished {
    int row;
    float l[2];
  };  // what the epilogue needs besides o

  DEVICE Consumer(const TensorMap& o_map, const Problem& problem, int warp)
      : o_map(o_map), problem(problem), warp(warp), lane(threadIdx.x % 32) {}

  // This lane's ldmatrix / stmatrix address for the warp's 16 rows and columns 16 * step onward.
  DEVICE u32 matrix_address(u32 tile, int step) const {
    const u32 row = 16 * warp + lane % 16, chunk = 2 * (step % 4) + lane / 16;
    return tile + step / 4 * PANEL_BYTES + row * ROW_BYTES + (chunk ^ lane % 8) * 16;
  }

  DEVICE bool open_program() {
    q.wait_full();
    const Program next = control().programs[q.stage];
    program = {warp_uniform(next.row), warp_uniform(next.blocks)};
    UNROLL for (int step = 0; step < HEAD_DIM / 16; ++step) {
      u32* a = q_fragment + 4 * step;
      asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0,%1,%2,%3}, [%4];"
                   : "=r"(a[0]), "=r"(a[1]), "=r"(a[2]), "=r"(a[3])
                   : "r"(matrix_address(q.tile(), step))
                   : "memory");
    }
    proxy_fence(), __syncwarp();  // the arrival alone does not wait for ldmatrix
    q.release();
    m[0] = m[1] = minus_infinity();
    l[0] = l[1] = 0;
    return program.blocks != 0;
  }

  template <int STEP = 0>
  DEVICE void qk_steps() {
    constexpr u32 offset = STEP / 4 * PANEL_BYTES + STEP % 4 * 32;
    wgmma<STEP != 0, 0>(s, q_fragment + 4 * STEP, descriptor(k.tile(), offset));
    if constexpr (STEP + 1 < HEAD_DIM / 16) qk_steps<STEP + 1>();
  }
  DEVICE void issue_qk() {
    k.wait_full(), pin(s), wgmma_fence();
    qk_steps();
    wgmma_commit();
  }
  DEVICE void issue_pv() {
    v.wait_full(), pin(o), wgmma_fence();
    UNROLL for (int step = 0; step < BLOCK / 16; ++step)
        wgmma<1, 1>(o, p + 4 * step, descriptor(v.tile(), step * 16 * ROW_BYTES));
    wgmma_commit();
  }
  template <int PENDING>
  DEVICE void finish_qk() {
    wgmma_wait<PENDING>(), pin(s), k.release();
  }
  DEVICE void finish_pv() { wgmma_wait<0>(), pin(o), v.release(); }

  // Turns block n's scores into fp32 probabilities in place and updates m, l and alpha.
  DEVICE void softmax(int n) {
    if (CAUSAL && program.blocks - 1 - n == 0) {  // only the last block meets the diagonal
      const int limit = 16 * warp + lane / 4 - 2 * (lane % 4);
      UNROLL for (int i = 0; i < BLOCK / 2; ++i) if (8 * (i / 4) + i % 2 - 8 * (i / 2 % 2) > limit) s[i] =
          minus_infinity();
    }
    float part[4];  // two independent chains for each of the thread's two rows
    UNROLL for (int i = 0; i < BLOCK / 2; ++i) part[i % 4] = i < 4 ? s[i] : fmaxf(part[i % 4], s[i]);
    UNROLL for (int r = 0; r < 2; ++r) {
      const float m_new = fmaxf(m[r], quad_max(fmaxf(part[2 * r], part[2 * r + 1])) * problem.scale);
      alpha[r] = exp2_approx(m[r] - m_new);
      m[r] = m_new;
    }
    UNROLL for (int i = 0; i < BLOCK / 2; ++i) {
      s[i] = exp2_approx(fmaf(s[i], problem.scale, -m[i / 2 % 2]));
      part[i % 4] = i < 4 ? s[i] : part[i % 4] + s[i];
    }
    UNROLL for (int r = 0; r < 2; ++r) l[r] = fmaf(l[r], alpha[r], part[2 * r] + part[2 * r + 1]);
    pin(s);
  }
  // Accumulator pair i is A-operand register i: no data moves between lanes.
  DEVICE void pack_p() {
    UNROLL for (int i = 0; i < BLOCK / 4; ++i) p[i] = pack_bf16(s[2 * i], s[2 * i + 1]);
  }
  DEVICE void rescale_o() {
    UNROLL for (int i = 0; i < HEAD_DIM / 2; ++i) o[i] *= alpha[i / 2 % 2];
    pin(o);
  }
  DEVICE void clear_o() {
    UNROLL for (int i = 0; i < HEAD_DIM / 2; ++i) o[i] = 0;
    pin(o);
  }

  // Each warp stores its own 16 rows, so the epilogue needs no barrier between warps.
  DEVICE void store_o(const Finished& done) {
    float inverse[2];
    UNROLL for (int r = 0; r < 2; ++r) inverse[r] = __fdividef(1, quad_sum(done.l[r]));
    const u32 staging = address_of(shared) + OUTPUT_OFFSET;
    tma_store_wait<0>(), __syncwarp();
    UNROLL for (int step = 0; step < HEAD_DIM / 16; ++step) {
      u32 a[4];
      UNROLL for (int j = 0; j < 4; ++j) {
        const int i = 8 * step + 2 * j;
        a[j] = pack_bf16(o[i] * inverse[j % 2], o[i + 1] * inverse[j % 2]);
      }
      store_matrix_x4(matrix_address(staging, step), a);
    }
    proxy_fence(), __syncwarp();
    if (elect_one()) {
      UNROLL for (int panel = 0; panel < PANELS; ++panel) tma_store(
          o_map, panel * 64, done.row + 16 * warp, staging + panel * PANEL_BYTES + 16 * warp * ROW_BYTES);
      tma_store_commit();
    }
    __syncwarp();  // reconverge, or ptxas may move the ring state out of uniform registers
  }

  DEVICE void step(int n) {
    issue_qk();  // block n
    issue_pv();  // block n - 1
    finish_qk<1>(), softmax(n);
    finish_pv(), pack_p();  // PV reads p until it has finished
  }
  DEVICE void run() {
    open_program(), issue_qk(), finish_qk<0>();
    softmax(0), pack_p(), clear_o();
    while (true) {
      NO_UNROLL for (int n = 1; n < program.blocks; ++n) step(n), rescale_o();
      const Finished done = {program.row, {l[0], l[1]}};
      if (open_program()) {
        step(0);  // the new program's first QK beside the old program's last PV
        store_o(done), clear_o();
      } else {
        issue_pv(), finish_pv(), store_o(done);
        break;
      }
    }
    tma_store_wait<0>();  // shared memory must outlive the last store
  }
};

// The grid has no more blocks than there are programs. Boxes are 64 wide and 64 rows high (O: 16 rows).
extern "C" __global__ void __launch_bounds__(384, 1)
    attention(const __grid_constant__ TensorMap q_map, const __grid_constant__ TensorMap k_map,
              const __grid_constant__ TensorMap v_map, const __grid_constant__ TensorMap o_map,
              const __grid_constant__ Problem problem) {
  const int warp = warp_uniform(threadIdx.x / 32);
  if (threadIdx.x < SLOTS) {
    const u32 full = address_of(&control().barriers[threadIdx.x].full);
    barrier_init(full, 1);
    barrier_init(full + 8, CONSUMER_WARPS);
    PTX("fence.mbarrier_init.release.cluster;");
  }
  __syncthreads();

  if (warp < 4) {
    asm volatile("setmaxnreg.dec.sync.aligned.u32 24;");
    if (warp == 0 && elect_one()) produce(q_map, k_map, v_map, problem);
  } else {
    asm volatile("setmaxnreg.inc.sync.aligned.u32 240;");
    Consumer(o_map, problem, warp - 4).run();
  }
}
