// d[64 x n] = a[64 x 64] @ b[64 x n], in any form of wgmma.
using namespace tw;

enum Source { DenseAlongK, DenseAlongMN, Registers };

struct Product {
  const u32* a_words;  // For each of the four steps along k, four words of each thread.
  const i32* steps;    // For each step, the offsets of a and of b in shared memory.
  u64 a, b;
  f32* out;
};

template <int N, class T, Source A, bool TransposeB>
TW_DEVICE void multiply(const Product& p) {
  u32 words[4][4] = {};
  i32 steps[4][2] = {};
  f32 d[N / 2];
  TW_EACH(k, 4) load_global<4>(words[k], p.a_words + 4 * (128 * k + thread_index()), true);
  TW_EACH(k, 4) load_global<2>(steps[k], p.steps + 2 * k, true);
  TW_EACH(i, N / 2) d[i] = 1000, pin(d[i]);  // The first step must ignore it.
  wgmma_fence();
  TW_EACH(k, 4) {
    const u64 a = p.a + steps[k][0] / 16, b = p.b + steps[k][1] / 16;
    if constexpr (A == Registers)
      wgmma_from_registers<N, T, TransposeB>(d, words[k], b, k > 0);
    else
      wgmma<N, T, A == DenseAlongMN, TransposeB>(d, a, b, k > 0);
  }
  wgmma_commit();
  wgmma_wait<0>();
  TW_EACH(i, N / 2) pin(d[i]);
  TW_EACH_STEP(i, N / 2, 4) store_global<4>(p.out + N / 2 * thread_index() + i, d + i, true);
}

template <int N, class T, bool TransposeB>
TW_DEVICE void choose_a(const Product& p, i32 a) {
  if (a == DenseAlongK) multiply<N, T, DenseAlongK, TransposeB>(p);
  if (a == DenseAlongMN) multiply<N, T, DenseAlongMN, TransposeB>(p);
  if (a == Registers) multiply<N, T, Registers, TransposeB>(p);
}

template <int N>
TW_DEVICE void choose(const Product& p, i32 is_bf16, i32 a, i32 b) {
  if (is_bf16)
    b == DenseAlongMN ? choose_a<N, bf16, true>(p, a) : choose_a<N, bf16, false>(p, a);
  else
    b == DenseAlongMN ? choose_a<N, f16, true>(p, a) : choose_a<N, f16, false>(p, a);
}

TW_KERNEL(128, 1)
void products(u32* image, u32* a_words, i32* steps, f32* out, i32 bytes, i32 n, i32 is_bf16, i32 a, i32 b,
              i32 swizzle) {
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
  if (n == 16) choose<16>(p, is_bf16, a, b);
  if (n == 32) choose<32>(p, is_bf16, a, b);
  if (n == 64) choose<64>(p, is_bf16, a, b);
  if (n == 128) choose<128>(p, is_bf16, a, b);
  if (n == 256) choose<256>(p, is_bf16, a, b);
}
