// What Triton kernels cannot reach or observe. tests/language checks the results of ordinary ops.
#include "cpu/execute.h"

#include <gtest/gtest.h>

#include <numeric>

#include "ir/text.h"

namespace tilewright {
namespace {

using Numbers = std::vector<int32_t>;

uint64_t address_of(const int32_t* element) { return reinterpret_cast<uint64_t>(element); }

Argument tensor(Numbers& numbers, size_t first = 0) {
  return {address_of(numbers.data() + first),
          {address_of(numbers.data()), address_of(numbers.data() + numbers.size())}};
}

Argument integer(int64_t number) { return {static_cast<uint64_t>(number), {}}; }

/// A kernel of (%p: ptr<i32>, %n: i32), with some values defined already.
Kernel kernel_of(std::string_view body) {
  return parse_kernel(cat(R"(kernel @k(%p: ptr<i32>, %n: i32) {
    %0 = constant {value = 0} : i32
    %1 = constant {value = 1} : i32
    %true = constant {value = 1} : i1
    %id = program_id {axis = 0} : i32
    %own = addptr %p, %id : ptr<i32>
    )",
                          body, "\nyield\n}"),
                      "k.tir");
}

template <class Error>
std::string failure_of(std::string_view body, const Launch& launch) {
  try {
    execute(kernel_of(body), launch);
  } catch (const Error& error) {
    return error.what();
  }
  return "no failure";
}

constexpr auto kAtomic = R"(order = "acq_rel", scope = "gpu"})";

TEST(Execute, ViewsClipAndTranspose) {
  Numbers from(12);
  std::iota(from.begin(), from.end(), 1);
  Numbers to(12, -1);
  execute(
      parse_kernel(
          R"(kernel @k(%from: ptr<i32>, %to: ptr<i32>, %l1: i64, %l3: i64, %l4: i64, %back: i32, %0: i32) {
      %source = make_view %from, %l1, %l1, %l3, %l4, %l3 : view<i32>
      %target = make_view %to, %l1, %l1, %l3, %l3, %l3 : view<i32>
      %tile = load_view %source, %0, %back {axes = [1, 0]} : 4x4xi32
      store_view %target, %0, %0, %tile {axes = [0, 1]}
      yield
    })",
          "k.tir"),
      {{1, 1, 1}, {tensor(from), tensor(to), integer(1), integer(3), integer(4), integer(-1), integer(0)}});
  EXPECT_EQ(to, (Numbers{-1, 0, 2, 6, 0, 3, 7, 0, 4, 8, -1, -1}));
}

TEST(Execute, CarriedValuesMayTradePlaces) {
  Numbers out(1);
  const Executor fibonacci(kernel_of(R"(
    %a, %b = for %0, %n, %1, %1, %0 : i32, i32 (%i: i32, %newer: i32, %older: i32) {
      %sum = add %newer, %older : i32
      yield %sum, %newer
    }
    store %p, %b, %true)"));
  for (const auto& [n, wanted] : {std::pair{10, 55}, {0, 0}, {-3, 0}, {47, -1323752223}}) {
    fibonacci.run({{1, 1, 1}, {tensor(out), integer(n)}});
    EXPECT_EQ(out[0], wanted);
  }
}

TEST(Execute, DivisionNeverTraps) {
  Numbers out(1);
  for (const char* op : {"divs", "rems", "divu", "remu"}) {
    const Executor divide(
        kernel_of(cat("%x = load %p, %true, %0 : i32\n%y = ", op, " %x, %n : i32\nstore %p, %y, %true")));
    for (const int divisor : {0, -1}) {
      out[0] = INT32_MIN;
      divide.run({{1, 1, 1}, {tensor(out), integer(divisor)}});
    }
    EXPECT_EQ(out[0], op == std::string("divs") || op == std::string("remu") ? INT32_MIN : 0) << op;
  }
}

TEST(Execute, ProgramsMayWaitForLaterOnes) {
  constexpr int kPrograms = 70;
  Numbers counter(1);
  execute(kernel_of(cat(R"(%before = atomic_rmw %p, %1, %true {kind = "add", )", kAtomic, R"( : i32
    while () {
      %arrived = load %p, %true, %0 {volatile = 1} : i32
      %waiting = cmp %arrived, %n {predicate = "slt"} : i1
      condition %waiting
    } () { yield })")),
          {{kPrograms, 1, 1}, {tensor(counter), integer(kPrograms)}});
  EXPECT_EQ(counter[0], kPrograms);
}

TEST(Execute, AtomicsLoseNoUpdates) {
  Numbers counter(1);
  execute(kernel_of(cat("for %0, %n, %1 (%i: i32) {\n%old = atomic_rmw %p, %1, %true {kind = \"add\", ",
                        kAtomic, " : i32\nyield }")),
          {{5, 4, 3}, {tensor(counter), integer(2000)}});
  EXPECT_EQ(counter[0], 120000);
}

TEST(Execute, PollingCanEndAnEndlessKernel) {
  Numbers out(1);
  const auto interrupt = [] { throw std::runtime_error("interrupted"); };
  EXPECT_EQ(failure_of<std::runtime_error>("while () { condition %true } () { yield }",
                                           {{8, 1, 1}, {tensor(out), integer(0)}, interrupt}),
            "interrupted");
}

TEST(Execute, TheFirstProgramOutOfBoundsIsReported) {
  Numbers out(10);
  EXPECT_EQ(failure_of<KernelFault>(R"(store %own, %1, %true loc("k.py":7:0))",
                                    {{1000000, 1, 1}, {tensor(out, 2), integer(0)}}),
            "k.py:7: program (8, 0, 0): out-of-bounds store at offset 8 from 'p', whose storage holds "
            "offsets -2 to 7");
  EXPECT_EQ(out, (Numbers{0, 0, 1, 1, 1, 1, 1, 1, 1, 1}));
}

TEST(Execute, AFaultEndsTheProgramsThatWaitForIt) {
  Numbers flag(1);
  EXPECT_EQ(failure_of<KernelFault>(R"(
    %first = cmp %id, %0 {predicate = "eq"} : i1
    assert %first {message = "not first"}
    while () {
      %seen = load %p, %true, %0 {volatile = 1} : i32
      condition %true
    } () { yield })",
                                    {{2, 1, 1}, {tensor(flag), integer(0)}}),
            "program (1, 0, 0): assertion failed: not first");
}

TEST(Execute, PointersMadeOfIntegersMayLeadAnywhereThatIsMapped) {
  constexpr auto kBody = R"(
    %table = bitcast %p : ptr<i64>
    %none = constant {value = 0} : i64
    %address = load %table, %true, %none : i64
    %pointer = bitcast %address : ptr<i32>
    store %pointer, %n, %true)";
  int32_t elsewhere = 0;
  Numbers table(2);
  const Launch launch = {{1, 1, 1}, {tensor(table), integer(5)}};
  EXPECT_EQ(failure_of<KernelFault>(kBody, launch), "program (0, 0, 0): out-of-bounds store at address 0x0");
  table = {static_cast<int32_t>(address_of(&elsewhere)), static_cast<int32_t>(address_of(&elsewhere) >> 32)};
  execute(kernel_of(kBody), launch);
  EXPECT_EQ(elsewhere, 5);
}

TEST(Execute, RefusesWhatItCannotRun) {
  EXPECT_EQ(failure_of<Unsupported>("%b = block_id : i32", {}),
            "the CPU executor cannot run scheduled code, such as 'block_id'");
  EXPECT_EQ(failure_of<Unsupported>(R"(%x = extern %n {symbol = "__nv_new"} : i32)", {}),
            "the CPU has no version of '__nv_new'");
  EXPECT_EQ(failure_of<UserError>(R"(%x = extern %n {symbol = "__nv_tanhf"} : i32)", {}),
            "'__nv_tanhf' is called with the wrong types");
  EXPECT_EQ(
      failure_of<UserError>(R"(%x = inline_asm %n {code = "", constraints = "=r", pack = 1} : i32)", {}),
      "the inline PTX has 1 constraints, but its values fill 2 registers");
  EXPECT_EQ(failure_of<UserError>("", {}), "k takes 2 arguments, not 0");
  EXPECT_EQ(failure_of<UserError>("", {{1, -1, 1}, {{}, {}}}), "the grid (1, -1, 1) is out of range");
}

}  // namespace
}  // namespace tilewright
