// out[i] = one of the expressions in EXPRESSIONS, of x[i] and y[i]. The test defines that, In and Out.
using namespace tw;

template <class T>
TW_DEVICE u32 pair_of(f32 x, f32 y) {
  T pair[2];
  narrow_pair(pair, x, y);
  return pack(pair);
}

template <char Sign, class T>
TW_DEVICE T second_of(T x, T y) {
  T pair[2];
  compute_pair<Sign>(pair, y, x, x, y);
  return pair[1];
}

TW_KERNEL(128, 1) void numbers(In* xs, In* ys, Out* out, i32 count) {
  const i32 i = 128 * block_index(0) + thread_index();
  In x{}, y{};
  load_global<1>(&x, xs + i, i < count);
  load_global<1>(&y, ys + i, i < count);
  const Out results[] = {EXPRESSIONS};
  TW_EACH(j, int(sizeof results / sizeof(Out))) store_global<1>(out + j * count + i, results + j, i < count);
}
