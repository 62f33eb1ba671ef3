#include "ir/verify.h"

#include <gtest/gtest.h>

#include "ir/text.h"

namespace tilewright {
namespace {

/// Values that the cases may use.
constexpr std::string_view kPrologue = R"(kernel @k(%p: ptr<f32>, %b: i1, %i: i32, %l: i64, %f: f32) {
  %is = splat %i : 4xi32
  %fs = splat %f : 4xf32
  %ps = splat %p : 4xptr<f32>
  %m = splat %f : 4x4xf32
  %im = splat %i : 4x4xi32
  %wide = splat %f : 4x8xf32
  %view = make_view %p, %l, %l, %l : view<f32>
  %shared = to_shared %m : shared<4x4xf32, 1>
)";

std::string error_of(const std::string& text) {
  try {
    parse_kernel(text, "k");
  } catch (const UserError& error) {
    const std::string message = error.what();
    return message.substr(message.find(' ') + 1);
  }
  return "no error";
}

struct Case {
  const char* text;
  const char* message;
};

// clang-format off
constexpr Case kBrokenOps[] = {
    {"%x = add %i : i32", "needs 2 operands, but has 1"},
    {"add %i, %i", "needs 1 result, but has 0"},
    {"%x = add %i, %i {axsi = 0} : i32", "takes no attribute 'axsi'"},
    {"%x = add %i, %i {axis = 0} : i32", "takes no attribute 'axis'"},
    {"%x = divs %i, %i {partial = \"yes\"} : i32", "has the wrong kind of value for 'partial'"},
    {"if %b () { yield }", "needs 2 regions, but has 1"},
    {"yield", "must be the last op of its block"},
    {"if %b () { } () { yield }", "a block must end in a terminator"},
    {"%x = splat %i : 3xi32", "the extents of 3xi32 must be powers of two"},
    {"%x = splat %i : 65536x65536xi32", "the tile is too large: the limit is 16777216 elements"},
    {"%x = to_shared %m : shared<4x4xf32, 2>", "shared<4x4xf32, 2> has no such inner axis"},
    {"for %i () { yield }", "has too few operands"},

    {"%x = constant {value = 1} : 4xi32", "the result must be a scalar number"},
    {"%x = constant {value = 1} : f32", "needs the attribute 'value', a float"},
    {"%x = constant {value = 200} : i8", "the value does not fit its type"},
    {"%x = program_id {axis = 3} : i32", "the axis is out of range"},
    {"%x = num_programs {axis = 0} : i64", "the result must be i32, not i64"},
    {"%x = iota {start = 0} : 2x2xi32", "the result must have one axis"},

    {"%x = splat %is : 4xi32", "makes a tensor of a scalar"},
    {"%x = broadcast %is : 4x4xi32", "must keep the rank"},
    {"%x = broadcast %is : 8xi32", "can repeat only axes of extent 1"},
    {"%x = reshape %is : 8xi32", "must keep the number of elements"},
    {"%x = reshape %shared : 16xf32", "the operand must be a tile"},
    {"%x = transpose %i {order = []} : i32", "the operand must be a tensor or shared"},
    {"%x = transpose %m {order = [0, 0]} : 4x4xf32", "the order must name each axis once"},
    {"%x = join %view, %view : 2xf32", "the halves must be tiles"},
    {"%x, %y = split %is : 2xi32, 2xi32", "the operand must be 2x2xi32, not 4xi32"},

    {"%x = add %i, %is : 4xi32", "the operands and results must be tiles of one shape"},
    {"%x = add %f, %f : f32", "needs integers"},
    {"%x = exp %i : i32", "needs floats"},
    {"%x = add %i, %l : i32", "each operand must be i32, not i64"},
    {R"(%x = cmp %i, %i {predicate = "eq ne"} : i1)",
     "'predicate' must be one of: eq ne slt sle sgt sge ult ule ugt uge"},
    {"%x = stof %f : f32", "cannot convert between these types"},
    {"%x = exts %l : i32", "must widen"},
    {"%x = trunc %i : i32", "must narrow"},
    {"%x = bitcast %p : i32", "must keep the width"},
    {"%x = select %i, %i, %i : i32", "the condition must be i1, not i32"},
    {"%x = select %b, %i, %f : i32", "the choices must be (i32, i32), not (i32, f32)"},
    {"%x = addptr %l, %i : i64", "adds integers to pointers"},
    {"%x = extern %f : f32", "needs the attribute 'symbol', a string"},
    {"volatile_asm", "needs a result"},
    {R"(%x = inline_asm {code = "", constraints = "", pack = 0} : i32)", "'pack' must be between 1 and 64"},

    {"%x = dot %view, %m, %m : 4x4xf32", "the factors must be numbers or shared"},
    {"%x = dot %fs, %fs, %fs : 4xf32", "the operands must all have two axes, or all three"},
    {"%x = dot %wide, %m, %m : 4x4xf32", "the shapes do not form a product"},
    {"%x = dot %m, %m, %im : 4x4xi32", "the element types do not go together"},
    {"%x = dot %m, %m, %m {async = 1} : 4x4xf32\n%y = exp %x : 4x4xf32", "reads an async dot without a dot_wait"},
    {"%x = reduce %fs, %m {axis = 0} : f32 () { yield }", "needs tensors of one shape"},
    {"%x = scan %fs {axis = 0} : 4xf32 (%y: f32) { yield %y }", "the region's arguments must be (f32, f32), not (f32)"},
    {"%x = gather %fs, %fs {axis = 0} : 4xf32", "needs a tensor and integer indices of its rank"},
    {"%x = gather %wide, %im {axis = 0} : 4x4xf32", "the shapes may differ only along the axis"},
    {"%x = histogram %fs, %b : 4xi32", "counts integers into one axis of bins"},

    {"store %l, %f, %b", "needs pointers"},
    {"store %p, %i, %b", "the values must be f32, not i32"},
    {"%x = load %ps, %b, %fs : 4xf32", "the mask must be 4xi1, not i1"},
    {R"(%x = atomic_rmw %p, %f, %b {kind = "xor", order = "relaxed", scope = "gpu"} : f32)",
     "'kind' must be one of: fadd max min xchg"},
    {R"(print %view {prefix = "", signed = [0]})", "can print only tiles"},
    {R"(print %i {prefix = "", signed = []})", "'signed' needs an entry for each value"},

    {"%x = make_view %ps, %l : view<f32>", "the base must be one pointer"},
    {"%x = make_view %p, %l, %l : view<f32>", "needs an offset, and a stride and a bound for each axis"},
    {"%x = make_view %p, %i : view<f32>", "each index must be i64, not i32"},
    {"%x = load_view %p, %i {axes = [0]} : 4xf32", "needs a view"},
    {"%x = load_view %view, %l {axes = [0]} : 4xf32", "each start must be i32, not i64"},
    {"%x = load_view %view, %i, %i {axes = [0]} : 4xf32", "needs a start for each axis of the view"},
    {"%x = load_view %view, %i {axes = [0]} : 4xi32", "the tile must hold the view's elements"},
    {"%x = load_view %view, %i {axes = [1]} : 4xf32", "'axes' must name an axis of the view for each axis of the tile"},
    {"%x = load_view %view, %i {axes = []} : view<f32>", "must load a tile"},
    {"store_view %view, %i, %shared {axes = [0, 0]}", "must store a tile"},

    {"for %i, %l, %i (%x: i32) { yield }", "the bounds and the step must be scalar integers of one type"},
    {"for %i, %i, %i, %f (%x: i32, %y: f32) { yield %y }", "the results must be (f32), not ()"},
    {"%x = if %b : i32 () { yield %i } () { yield }", "the yielded values must be (i32), not ()"},
    {"if %b () { condition %b } () { yield }", "the region must end in a yield"},
    {"while () { yield } () { yield }", "the first region must end in a condition"},

    {"role {first_warp = 0, warps = 0} () { yield }", "needs a range of warps"},
    {"%x = make_channel {depth = 0, readers = 1} : channel<>", "needs slots and readers"},
    {"%x = make_channel {depth = 1, readers = 1} : i32", "the result must be a channel"},
    {"put %i", "needs a channel"},
    {"copy %fs, %p, %b, %f", "must copy into a shared tile"},
    {"copy %shared, %p, %b, %f", "the data must be 4x4xf32, not f32"},
    {"%x = convert_layout %i : i32", "needs a tensor"},
    {"%x = make_queue : i32", "the result must be a queue"},
    {"drain_store %i", "needs a queue"},
};

constexpr Case kBrokenKernels[] = {
    {"kernel @k() { }", "a block must end in a terminator"},
    {"kernel @k(%x: 4xi32) { yield }", "a parameter must be a scalar, not 4xi32"},
    {"kernel @k(%x: i32 divisible 12) { yield }", "the divisor 12 is not a power of two"},
    {"kernel @k(%x: i32) { yield %x }", "a kernel must end in an empty yield"},
};
// clang-format on

TEST(Verify, RejectsBrokenOps) {
  for (const auto& [text, message] : kBrokenOps) {
    const std::string error = error_of(cat(kPrologue, text, "\nyield\n}"));
    EXPECT_EQ(error.substr(error.find(' ') + 1), message) << text;
  }
}

TEST(Verify, RejectsBrokenSignatures) {
  for (const auto& [text, message] : kBrokenKernels) EXPECT_EQ(error_of(text), message);
}

/// Faults that a pass can make, but text cannot express.
class Damaged : public testing::Test {
 protected:
  std::string fault() const { return verify(kernel).value_or(Violation{nullptr, "none"}).message; }

  Kernel kernel = parse_kernel(R"(kernel @k(%b: i1, %i: i32) {
    if %b () { %inner = abs %i : i32  yield } () { yield }
    %outer = abs %i : i32
    yield
  })",
                               "k");
  Op& branch = *kernel.body->ops.front();
  Op& inner = *branch.region().ops.front();
  Op& outer = **std::next(branch.position);
};

TEST_F(Damaged, UseBeforeDefinition) {
  inner.operands[0] = outer.result();
  EXPECT_EQ(fault(), "'abs': operand 0 is not defined before this use");
}

TEST_F(Damaged, UseOutsideTheRegion) {
  outer.operands[0] = inner.result();
  EXPECT_EQ(fault(), "'abs': operand 0 is not defined before this use");
}

TEST_F(Damaged, OpWithTheWrongParent) {
  inner.parent = kernel.body.get();
  EXPECT_EQ(fault(), "'abs': does not point back at its block");
}

TEST_F(Damaged, RegionWithTheWrongParent) {
  branch.region().parent = &outer;
  EXPECT_EQ(fault(), "'if': a region does not point back at its op");
}

TEST_F(Damaged, ValueWithTheWrongIndex) {
  outer.result()->index = 1;
  EXPECT_EQ(fault(), "'abs': a value does not point back at its definition");
}

TEST_F(Damaged, MissingDivisor) {
  kernel.divisors.pop_back();
  EXPECT_EQ(fault(), "each parameter needs one divisor");
}

}  // namespace
}  // namespace tilewright
