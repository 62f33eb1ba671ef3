// Device primitives: tensor cores, and moving their fragments.

namespace tw {

template <bool Transposed>
constexpr char kTranspose[] = "";
template <>
constexpr char kTranspose<true>[] = ".trans";

// A warp stores four 8x8 matrices of 16-bit elements. Lane l gives the address of row l % 8 of matrix
// l / 8. In words[m] it holds row l / 4, columns 2 * (l % 4) and the next, of matrix m: or, if
// `Transposed`, of that matrix's transpose.
template <bool Transposed = false>
TW_DEVICE void store_matrices(u32 row_address, const u32* words) {
  asm volatile("stmatrix.sync.aligned.m8n8.x4%5.shared.b16 [%0], {%1, %2, %3, %4};" ::"r"(row_address),
               "r"(words[0]), "r"(words[1]), "r"(words[2]), "r"(words[3]), "C"(kTranspose<Transposed>)
               : "memory");
}

// The reverse, for 1, 2 or 4 matrices. The addresses of the lanes from 8 * Count on are ignored.
template <int Count, bool Transposed = false>
TW_DEVICE void load_matrices(u32* words, u32 row_address) {
  if constexpr (Count == 1)
    asm volatile("ldmatrix.sync.aligned.m8n8.x1%2.shared.b16 {%0}, [%1];"
                 : "=r"(words[0])
                 : "r"(row_address), "C"(kTranspose<Transposed>)
                 : "memory");
  else if constexpr (Count == 2)
    asm volatile("ldmatrix.sync.aligned.m8n8.x2%3.shared.b16 {%0, %1}, [%2];"
                 : "=r"(words[0]), "=r"(words[1])
                 : "r"(row_address), "C"(kTranspose<Transposed>)
                 : "memory");
  else
    asm volatile("ldmatrix.sync.aligned.m8n8.x4%5.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])
                 : "r"(row_address), "C"(kTranspose<Transposed>)
                 : "memory");
}

// ---- Products. K is 32 bytes deep. Operands are both f16, both bf16, both f32 (as tf32, which ignores
// the low 13 bits), both i8, or any two fp8 types. The sums D are f32, or for i8 u32, which wraps. ----

// clang-format off
template <class A, class B> constexpr char kMma[] = "";
template <class A, class B> constexpr char kWgmma[] = "";
template <> constexpr char kMma<f16, f16>[] = "k16.row.col.f32.f16.f16.f32";
template <> constexpr char kMma<bf16, bf16>[] = "k16.row.col.f32.bf16.bf16.f32";
template <> constexpr char kMma<f32, f32>[] = "k8.row.col.f32.tf32.tf32.f32";
template <> constexpr char kMma<i8, i8>[] = "k32.row.col.s32.s8.s8.s32";
template <> constexpr char kMma<f8e4m3, f8e4m3>[] = "k32.row.col.f32.e4m3.e4m3.f32";
template <> constexpr char kMma<f8e4m3, f8e5m2>[] = "k32.row.col.f32.e4m3.e5m2.f32";
template <> constexpr char kMma<f8e5m2, f8e4m3>[] = "k32.row.col.f32.e5m2.e4m3.f32";
template <> constexpr char kMma<f8e5m2, f8e5m2>[] = "k32.row.col.f32.e5m2.e5m2.f32";
template <> constexpr char kWgmma<f16, f16>[] = "k16.f32.f16.f16";
template <> constexpr char kWgmma<bf16, bf16>[] = "k16.f32.bf16.bf16";
template <> constexpr char kWgmma<f32, f32>[] = "k8.f32.tf32.tf32";
template <> constexpr char kWgmma<i8, i8>[] = "k32.s32.s8.s8";
template <> constexpr char kWgmma<f8e4m3, f8e4m3>[] = "k32.f32.e4m3.e4m3";
template <> constexpr char kWgmma<f8e4m3, f8e5m2>[] = "k32.f32.e4m3.e5m2";
template <> constexpr char kWgmma<f8e5m2, f8e4m3>[] = "k32.f32.e5m2.e4m3";
template <> constexpr char kWgmma<f8e5m2, f8e5m2>[] = "k32.f32.e5m2.e5m2";
// clang-format on

#define TW_BIND4(kind, i) kind(d[i]), kind(d[(i) + 1]), kind(d[(i) + 2]), kind(d[(i) + 3])
#define TW_MMA(kind)                                                                                       \
  asm volatile("mma.sync.aligned.m16n8%10 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
               : TW_BIND4(kind, 0)                                                                         \
               : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]), "C"(kMma<A, B>))

// A warp computes d[16 x 8] += a[16 x K] @ b[K x 8]. fp8 needs sm_89. For lane l, d[i] is at row
// l / 4 + 8 * (i / 2) and column 2 * (l % 4) + i % 2. Along K, a[i] is word l % 4 + 4 * (i / 2) of row
// l / 4 + 8 * (i % 2), and b[i] is word l % 4 + 4 * i of column l / 4.
template <class A, class B, class D>
TW_DEVICE void mma(D* d, const u32* a, const u32* b) {
  if constexpr (same_type<D, f32>)
    TW_MMA("+f");
  else
    TW_MMA("+r");
}

// ---- wgmma: all four warps of a warpgroup make the same calls ----

// Before the first wgmma, and before any whose registers ordinary code has touched.
TW_DEVICE void wgmma_fence() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
TW_DEVICE void wgmma_commit() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }
// Waits for all but this warp's last `Pending` groups.
template <int Pending>
TW_DEVICE void wgmma_wait() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(Pending) : "memory");
}

// The accumulators are the first operands. TW_LIST<n> names n of them, and TW_BIND<n> binds them.
#define TW_TEN(t) ",%" #t "0,%" #t "1,%" #t "2,%" #t "3,%" #t "4,%" #t "5,%" #t "6,%" #t "7,%" #t "8,%" #t "9"
#define TW_LIST4 "%0,%1,%2,%3"
#define TW_LIST8 TW_LIST4 ",%4,%5,%6,%7"
#define TW_LIST16 TW_LIST8 ",%8,%9,%10,%11,%12,%13,%14,%15"
#define TW_LIST32 TW_LIST16 ",%16,%17,%18,%19" TW_TEN(2) ",%30,%31"
#define TW_LIST64 TW_LIST32 ",%32,%33,%34,%35,%36,%37,%38,%39" TW_TEN(4) TW_TEN(5) ",%60,%61,%62,%63"
#define TW_LIST128                                                              \
  TW_LIST64 ",%64,%65,%66,%67,%68,%69" TW_TEN(7) TW_TEN(8) TW_TEN(9) TW_TEN(10) \
      TW_TEN(11) ",%120,%121,%122,%123,%124,%125,%126,%127"
#define TW_BIND8(kind, i) TW_BIND4(kind, i), TW_BIND4(kind, (i) + 4)
#define TW_BIND16(kind, i) TW_BIND8(kind, i), TW_BIND8(kind, (i) + 8)
#define TW_BIND32(kind, i) TW_BIND16(kind, i), TW_BIND16(kind, (i) + 16)
#define TW_BIND64(kind, i) TW_BIND32(kind, i), TW_BIND32(kind, (i) + 32)
#define TW_BIND128(kind, i) TW_BIND64(kind, i), TW_BIND64(kind, (i) + 64)

// What follows the predicate: the scales of floats, and the transposes of 16-bit ones.
template <class T, bool... Transposes>
constexpr char kWgmmaTail[] = ", 1, 1";
template <bool... Transposes>
constexpr char kWgmmaTail<i8, Transposes...>[] = "";
template <class T, bool B>
requires(sizeof(T) == 2) constexpr char kWgmmaTail<T, B>[] = {',', '1', ',', '1', ',', '0' + B, 0};
template <class T, bool A, bool B>
requires(sizeof(T) == 2) constexpr char kWgmmaTail<T, A, B>[] = {',',     '1', ',',     '1', ',',
                                                                 '0' + A, ',', '0' + B, 0};

// The arguments from `types` on are the numbers of the operands that follow the accumulators and the flag.
#define TW_WGMMA_ON(kind, n, count, types, tail, b_at, a_text, ...)                                  \
  asm volatile("{ .reg .pred p; setp.ne.u32 p, %" #count ", 0; wgmma.mma_async.sync.aligned.m64n" #n \
               "%" #types " {" TW_LIST##count "}, " a_text ", %" #b_at ", p%" #tail "; }"            \
               : TW_BIND##count(kind, 0)                                                             \
               : "r"(u32(accumulate)), "C"(kWgmma<T, TB>), __VA_ARGS__)
#define TW_WGMMA(...)               \
  if constexpr (same_type<D, f32>)  \
    TW_WGMMA_ON("+f", __VA_ARGS__); \
  else                              \
    TW_WGMMA_ON("+r", __VA_ARGS__)
// A function for each width, since NVRTC reads all branches of one for each of its instances.
#define TW_EACH_WIDTH(name, form)                  \
  form(name, 8, 4, 5, 6, 7, 8, 9, 10, 11);         \
  form(name, 16, 8, 9, 10, 11, 12, 13, 14, 15);    \
  form(name, 32, 16, 17, 18, 19, 20, 21, 22, 23);  \
  form(name, 64, 32, 33, 34, 35, 36, 37, 38, 39);  \
  form(name, 128, 64, 65, 66, 67, 68, 69, 70, 71); \
  form(name, 256, 128, 129, 130, 131, 132, 133, 134, 135)

// Starts d[64 x N] = a[64 x K] @ b[K x N] + (accumulate ? d : 0), for N a power of two from 8 to 256. a and
// b are matrix descriptors. An operand of 16-bit elements may be transposed: dense along M or N.
#define TW_FROM_SHARED(name, n, count, types, tail, b_at, a0, a1, a2, a3)                              \
  template <int N, class T, bool TransposeA, bool TransposeB, class TB = T, class D>                   \
  requires(N == (n)) TW_DEVICE void name(D* d, u64 a, u64 b, bool accumulate) {                        \
    TW_WGMMA(n, count, types, tail, b_at, "%" #a0, "C"(kWgmmaTail<T, TransposeA, TransposeB>), "l"(b), \
             "l"(a));                                                                                  \
  }
TW_EACH_WIDTH(wgmma, TW_FROM_SHARED);

// The same, with each warp's 16 rows of a in registers, as for mma.
#define TW_FROM_REGISTERS(name, n, count, types, tail, b_at, a0, a1, a2, a3)                      \
  template <int N, class T, bool TransposeB, class TB = T, class D>                               \
  requires(N == (n)) TW_DEVICE void name(D* d, const u32* a, u64 b, bool accumulate) {            \
    TW_WGMMA(n, count, types, tail, b_at, "{%" #a0 ", %" #a1 ", %" #a2 ", %" #a3 "}",             \
             "C"(kWgmmaTail<T, TransposeB>), "l"(b), "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3])); \
  }
TW_EACH_WIDTH(wgmma_from_registers, TW_FROM_REGISTERS);

}  // namespace tw
