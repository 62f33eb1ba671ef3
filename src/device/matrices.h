// Device primitives: tensor cores, and moving their fragments.

namespace tw {

// A warp stores four 8x8 matrices of 16-bit elements. Lane l gives the address of row l % 8 of matrix
// l / 8. In words[m] it holds row l / 4, columns 2 * (l % 4) and the next, of matrix m: or, if
// `Transposed`, of that matrix's transpose.
template <bool Transposed = false>
TW_DEVICE void store_matrices(u32 row_address, const u32* words) {
  if constexpr (Transposed)
    asm volatile("stmatrix.sync.aligned.m8n8.x4.trans.shared.b16 [%0], {%1, %2, %3, %4};" ::"r"(row_address),
                 "r"(words[0]), "r"(words[1]), "r"(words[2]), "r"(words[3])
                 : "memory");
  else
    asm volatile("stmatrix.sync.aligned.m8n8.x4.shared.b16 [%0], {%1, %2, %3, %4};" ::"r"(row_address),
                 "r"(words[0]), "r"(words[1]), "r"(words[2]), "r"(words[3])
                 : "memory");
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
#define TW_LIST8 "%0,%1,%2,%3,%4,%5,%6,%7"
#define TW_LIST16 TW_LIST8 ",%8,%9,%10,%11,%12,%13,%14,%15"
#define TW_LIST32 TW_LIST16 ",%16,%17,%18,%19" TW_TEN(2) ",%30,%31"
#define TW_LIST64 TW_LIST32 ",%32,%33,%34,%35,%36,%37,%38,%39" TW_TEN(4) TW_TEN(5) ",%60,%61,%62,%63"
#define TW_LIST128                                                              \
  TW_LIST64 ",%64,%65,%66,%67,%68,%69" TW_TEN(7) TW_TEN(8) TW_TEN(9) TW_TEN(10) \
      TW_TEN(11) ",%120,%121,%122,%123,%124,%125,%126,%127"
#define TW_BIND4(i) "+f"(d[i]), "+f"(d[(i) + 1]), "+f"(d[(i) + 2]), "+f"(d[(i) + 3])
#define TW_BIND8(i) TW_BIND4(i), TW_BIND4((i) + 4)
#define TW_BIND16(i) TW_BIND8(i), TW_BIND8((i) + 8)
#define TW_BIND32(i) TW_BIND16(i), TW_BIND16((i) + 16)
#define TW_BIND64(i) TW_BIND32(i), TW_BIND32((i) + 32)
#define TW_BIND128(i) TW_BIND64(i), TW_BIND64((i) + 64)

#define TW_WGMMA(n, count, type, flag, operands, ...)                                               \
  if constexpr (N == (n) && same_type<T, type>)                                                     \
  asm volatile("{ .reg .pred p; setp.ne.u32 p, %" #flag ", 0; wgmma.mma_async.sync.aligned.m64n" #n \
               "k16.f32." #type "." #type " {" TW_LIST##count "}, " operands "; }"                  \
               : TW_BIND##count(0)                                                                  \
               : "r"(u32(accumulate)), __VA_ARGS__)
// The arguments after `type` are the numbers of the operands that follow the accumulators.
#define TW_FROM_SHARED(n, count, type, o1, o2, o3, o4, o5, o6)                                    \
  TW_WGMMA(n, count, type, count, "%" #o1 ", %" #o2 ", p, 1, 1, %" #o3 ", %" #o4, "l"(a), "l"(b), \
           "n"(int(TransposeA)), "n"(int(TransposeB)))
#define TW_FROM_REGISTERS(n, count, type, o1, o2, o3, o4, o5, o6)                                       \
  TW_WGMMA(n, count, type, count, "{%" #o1 ", %" #o2 ", %" #o3 ", %" #o4 "}, %" #o5 ", p, 1, 1, %" #o6, \
           "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(b), "n"(int(TransposeB)))
#define TW_EACH_WIDTH(form, type)              \
  form(16, 8, type, 9, 10, 11, 12, 13, 14);    \
  form(32, 16, type, 17, 18, 19, 20, 21, 22);  \
  form(64, 32, type, 33, 34, 35, 36, 37, 38);  \
  form(128, 64, type, 65, 66, 67, 68, 69, 70); \
  form(256, 128, type, 129, 130, 131, 132, 133, 134)

// Starts d[64 x N] = a[64 x 16] @ b[16 x N] + (accumulate ? d : 0), for T f16 or bf16 and N a power of
// two from 16 to 256. a and b are matrix descriptors; a transposed operand is dense along M or N.
template <int N, class T, bool TransposeA, bool TransposeB>
TW_DEVICE void wgmma(f32* d, u64 a, u64 b, bool accumulate) {
  TW_EACH_WIDTH(TW_FROM_SHARED, f16);
  TW_EACH_WIDTH(TW_FROM_SHARED, bf16);
}

// The same, with a in four words of each thread, laid out like eight accumulators.
template <int N, class T, bool TransposeB>
TW_DEVICE void wgmma_from_registers(f32* d, const u32* a, u64 b, bool accumulate) {
  TW_EACH_WIDTH(TW_FROM_REGISTERS, f16);
  TW_EACH_WIDTH(TW_FROM_REGISTERS, bf16);
}

}  // namespace tw
