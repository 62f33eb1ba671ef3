// d[64 x n] = a[64 x K] @ b[K x n] for K of 128 bytes, in any form of wgmma. The test defines A, B and D.
using namespace tw;

enum Source { DenseAlongK, DenseAlongMN, Registers };

struct Product {
  const u32* a_words;  // For each of the four steps along k, four words of each thread.
  const i32* steps;    // For each step, the offsets of a and of b in shared memory.
  u64 a, b;
  D* out;
};

template <int N, Source From, bool TransposeB>
TW_DEVICE void multiply(const Product& p) {
  u32 words[4][4] = {};
  i32 steps[4][2] = {};
  D d[N / 2];
  TW_EACH(k, 4) load_global<4>(words[k], p.a_words + 4 * (128 * k + thread_index()), true);
  TW_EACH(k, 4) load_global<2>(steps[k], p.steps + 2 * k, true);
  TW_EACH(i, N / 2) d[i] = 1000, pin(d[i]);  // The first step must ignore it.
  wgmma_fence();
  TW_EACH(k, 4) {
    const u64 a = p.a + steps[k][0] / 16, b = p.b + steps[k][1] / 16;
    if constexpr (From == Registers)
      wgmma_from_registers<N, A, TransposeB, B>(d, words[k], b, k > 0);
    else
      wgmma<N, A, From == DenseAlongMN, TransposeB, B>(d, a, b, k > 0);
  }
  wgmma_commit();
  wgmma_wait<0>();
  TW_EACH(i, N / 2) pin(d[i]);
  TW_EACH_STEP(i, N / 2, 4) store_global<4>(p.out + N / 2 * thread_index() + i, d + i, true);
}

constexpr bool kCanTranspose = sizeof(A) == 2;

template <int N, bool TransposeB>
TW_DEVICE void choose_a(const Product& p, i32 a) {
  if (a == DenseAlongK) multiply<N, DenseAlongK, TransposeB>(p);
  if constexpr (kCanTranspose)
    if (a == DenseAlongMN) multiply<N, DenseAlongMN, TransposeB>(p);
  if (a == Registers) multiply<N, Registers, TransposeB>(p);
}

template <int N>
TW_DEVICE void choose(const Product& p, i32 a, i32 b) {
  b == DenseAlongMN ? choose_a<N, kCanTranspose>(p, a) : choose_a<N, false>(p, a);
}

TW_KERNEL(128, 1)
void products(u32* image, u32* a_words, i32* steps, D* out, i32 bytes, i32 n, i32 a, i32 b, i32 swizzle) {
  for (i32 at = 16 * thread_index(); at < bytes; at += 16 * 128) {
    u32 words[4] = {};
    load_global<4>(words, image + at / 4, true);
    store_shared<4>(shared_base() + at, words, true);
  }
  fence_shared_for_async();
  sync_threads<0, 128>();
  const Product p{a_words, steps,
                  matrix_descriptor(shared_base(), swizzle, a == DenseAlongMN ? 64 * swizzle : 0),
                  matrix_descriptor(shared_base(), swizzle, b == DenseAlongMN ? 64 * swizzle : 0), out};
  if (n == 8) choose<8>(p, a, b);
  if (n == 16) choose<16>(p, a, b);
  if (n == 32) choose<32>(p, a, b);
  if (n == 64) choose<64>(p, a, b);
  if (n == 128) choose<128>(p, a, b);
  if (n == 256) choose<256>(p, a, b);
}
