#include "ir/text.h"

#include <gtest/gtest.h>

#include <bit>
#include <limits>

#include "ir/builder.h"

namespace tilewright {
namespace {

std::string parse_error(const std::string& text) {
  try {
    parse_kernel(text, "k.tir");
  } catch (const UserError& error) {
    return error.what();
  }
  return "no error";
}

constexpr std::string_view kPlain = R"(kernel @k(%x: ptr<f32> divisible 16, %n: i32) loc("k.py":1:0) {
  %0 = constant {value = -7} : i32
  %r = iota {start = 0} : 8xi32 loc("a \"b\"\\\n\C3\A9.py":2:4)
  %1 = reshape %r : 4x2xi32
  %low, %high = split %1 : 4xi32, 4xi32
  %sum = for %0, %n, %n, %0 {num_stages = 3} : i32 (%i: i32, %sum.1: i32) {
    %2 = reduce %low {axis = 0} : i32 (%3: i32, %4: i32) {
      %5 = add %3, %4 : i32
      yield %5
    }
    barrier
    %6 = cmp %i, %2 {predicate = "slt"} : i1
    if %6 () {
      print %i, %r {prefix = " i: ", signed = [1, 0]}
      yield
    } () {
      yield
    }
    yield %2
  }
  while () {
    %7 = constant {value = 0} : i1
    condition %7
  } () {
    yield
  }
  yield
}
)";

constexpr std::string_view kScheduled = R"(kernel @"not a name"(%a: ptr<f16>, %n: i64, %i: i32) {
  %view = make_view %a, %n, %n, %n, %n, %n : view<f16>
  %ring = make_channel {depth = 2, readers = 4} : channel<shared<64x64xf16, 1>>
  role {first_warp = 0, one_thread = 1, warps = 4} () {
    %slot = acquire %ring : shared<64x64xf16, 1>
    copy_view %slot, %view, %i, %i, %i, %i {axes = [1, 0]}
    put %ring
    yield
  }
  role {first_warp = 4, warps = 4} () {
    %queue = make_queue : queue<64x64xf16>
    %tile = get %ring : shared<64x64xf16, 1>
    %0 = transpose %tile {order = [1, 0]} : shared<64x64xf16, 0>
    %1 = load_view %view, %i, %i {axes = [1, 0]} : 64x64xf16
    %2 = dot %tile, %0, %1 {async = 1} : 64x64xf16
    %3 = dot_wait %2 {pending = 0} : 64x64xf16
    release %ring
    defer_store %queue, %view, %i, %i, %3 {axes = [1, 0]}
    drain_store %queue {all = 1}
    yield
  }
  yield
}
)";

TEST(Text, RoundTrips) {
  for (const std::string_view text : {kPlain, kScheduled})
    EXPECT_EQ(print(parse_kernel(text, "k.tir")), text);
}

TEST(Text, LeavesOutLocationsOnRequest) {
  EXPECT_EQ(print(parse_kernel(kPlain, "k.tir"), false).find("loc("), std::string::npos);
}

TEST(Text, KeepsTheBitsOfFloats) {
  using Limits = std::numeric_limits<double>;
  for (const double number : {0.0, -0.0, 1.0, 0.1, 1e22, -123456789012345680.0, Limits::denorm_min(),
                              Limits::max(), Limits::infinity(), -Limits::infinity(), Limits::quiet_NaN(),
                              std::bit_cast<double>(0xfff8'0000'0000'0123)}) {
    Kernel kernel;
    kernel.name = "k";
    Builder builder(*kernel.body);
    builder.real(Type::of(Scalar::F64), number);
    builder.create(Opcode::Yield, {});
    const double parsed = parse_kernel(print(kernel), "k.tir").body->ops.front()->real("value");
    EXPECT_EQ(std::bit_cast<uint64_t>(parsed), std::bit_cast<uint64_t>(number)) << print(kernel);
  }
}

TEST(Text, MakesNamesUniqueAndReadable) {
  Kernel kernel;
  kernel.name = "k";
  for (const char* name : {"x", "x", "x.1", "", "0"}) kernel.body->add_argument(Type::of(Scalar::I1), name);
  Builder(*kernel.body).create(Opcode::Yield, {});
  EXPECT_EQ(print(kernel), "kernel @k(%x: i1, %x.1: i1, %x_1: i1, %0: i1, %_0: i1) {\n  yield\n}\n");
}

TEST(Text, AcceptsCommentsWindowsLineEndsAndAByteOrderMark) {
  EXPECT_EQ(print(parse_kernel("\xEF\xBB\xBF// first\r\nkernel @k() { // second\r\n yield\r\n}", "k.tir")),
            "kernel @k() {\n  yield\n}\n");
}

TEST(Text, ErrorsNameTheirLine) {
  const std::pair<const char*, const char*> cases[] = {
      {"frobnicate", "unknown op 'frobnicate'"},
      {"%a = abs %b : i32", "%b is not defined here"},
      {"%n = abs %n : i32", "%n is already defined"},
      {"%a = abs %n : i33", "unknown type 'i33'"},
      {"%a, %b = abs %n : i32", "'abs' names 2 results, but gives 1 types"},
      {"%a = constant {value = 99999999999999999999} : i64", "the number is too large"},
      {"%a = constant {value = ?} : i64", "expected an attribute's value, but found '?} : i64'"},
      {"assert %n {message = \"open}", "the string does not end"},
      {R"(assert %n {message = "\q"})", "the string has a bad escape"},
      {"%a = fabs %n : i32", "'fabs': needs floats"},
  };
  for (const auto& [line, message] : cases)
    EXPECT_EQ(parse_error(cat("kernel @k(%n: i32) {\n", line, "\nyield\n}")), cat("k.tir:2: ", message));
}

TEST(Text, EveryTruncationIsAnError) {
  for (size_t length = 0; length + 1 < kPlain.size(); ++length)
    EXPECT_TRUE(parse_error(std::string(kPlain.substr(0, length))).starts_with("k.tir:")) << length;
}

TEST(Text, DeepNestingIsAnError) {
  std::string text = "kernel @k(%c: i1) {";
  for (int i = 0; i < 100000; ++i) text += "if %c () {";
  EXPECT_EQ(parse_error(text), "k.tir:1: this is nested too deeply: the limit is 200 levels");
}

}  // namespace
}  // namespace tilewright
