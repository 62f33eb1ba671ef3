#include "triton/read_ttir.h"

#include <gtest/gtest.h>

#include <random>

#include "ir/text.h"

namespace tilewright {
namespace {

/// `body` starts on line 3.
std::string function(std::string_view arguments, std::string_view body) {
  return cat("\"tt.func\"() <{sym_name = \"k\"}> ({\n^bb0(", arguments, "):\n", body,
             "\n\"tt.return\"() : () -> ()\n}) : () -> ()\n");
}

std::string read(const std::string& text) { return print(read_ttir(text, "k.ttir"), false); }

std::string error_of(const std::string& text) {
  try {
    read_ttir(text, "k.ttir");
  } catch (const Unsupported& error) {
    return cat("unsupported: ", error.what());
  } catch (const UserError& error) {
    return error.what();
  }
  return "no error";
}

int count(const Kernel& kernel, Opcode opcode) {
  int found = 0;
  walk(*kernel.body, [&](Op& op) { found += op.opcode == opcode ? 1 : 0; });
  return found;
}

constexpr std::string_view kModule = R"mlir(#here = loc("k.py":4:8)
"builtin.module"() ({
  "tt.func"() <{arg_attrs = [{tt.divisibility = 16 : i32}, {}], function_type = (!tt.ptr<f32>, i32) -> (), sym_name = "k"}> ({
  ^bb0(%p: !tt.ptr<f32> loc("p"(#here)), %n: i32 loc("n"(#here))):
    %0 = "arith.constant"() <{value = 0 : i32}> : () -> i32 loc(unknown)
    %1 = "arith.extsi"(%n) : (i32) -> i64 loc(#here)
    %2 = "arith.cmpi"(%n, %0) <{predicate = 2 : i64}> : (i32, i32) -> i1 loc(#here)
    "cf.cond_br"(%2)[^bb1, ^bb2] <{operandSegmentSizes = array<i32: 1, 0, 0>}> : (i1) -> ()
  ^bb1:  // pred: ^bb0
    "tt.return"() : () -> ()
  ^bb2:
    %3 = "tt.make_tensor_ptr"(%p, %1, %1, %0) <{order = array<i32: 0>}> : (!tt.ptr<f32>, i64, i64, i32) -> !tt.ptr<tensor<8xf32>>
    %4:2 = "scf.for"(%0, %n, %n, %3, %0) ({
    ^bb0(%i: i32, %5: !tt.ptr<tensor<8xf32>>, %6: i32):
      %7 = "tt.load"(%5) <{boundaryCheck = array<i32: 0>, cache = 3 : i32, isVolatile = false}> : (!tt.ptr<tensor<8xf32>>) -> tensor<8xf32>
      %8 = "tt.map_elementwise"(%7) <{pack = 1 : i32}> ({
      ^bb0(%x: f32):
        %y = "math.exp"(%x) <{fastmath = #arith.fastmath<none>}> : (f32) -> f32
        "tt.map_elementwise.return"(%y) : (f32) -> ()
      }) : (tensor<8xf32>) -> tensor<8xf32>
      %9 = "tt.reduce"(%8) <{axis = 0 : i32}> ({
      ^bb0(%a: f32, %b: f32):
        %c = "arith.addf"(%a, %b) : (f32, f32) -> f32
        "tt.reduce.return"(%c) : (f32) -> ()
      }) : (tensor<8xf32>) -> f32 loc(#sum)
      "tt.store"(%p, %9) : (!tt.ptr<f32>, f32) -> ()
      %10 = "tt.advance"(%5, %n) : (!tt.ptr<tensor<8xf32>>, i32) -> !tt.ptr<tensor<8xf32>>
      "scf.yield"(%10, %i) : (!tt.ptr<tensor<8xf32>>, i32) -> ()
    }) {tt.num_stages = 3 : i32, tt.flatten} : (i32, i32, i32, !tt.ptr<tensor<8xf32>>, i32) -> (!tt.ptr<tensor<8xf32>>, i32)
    "tt.print"(%4#1) <{hex = false, isSigned = array<i32: 1>, prefix = " \22i\22: "}> : (i32) -> ()
    "tt.return"() : () -> ()
  }) {noinline = false} : () -> () loc(#here)
}) : () -> ()
#library = loc("/venv/triton/language/standard.py":293:36)
#helper = loc("/src/triton/helper.py":9:2 to :7)
#sum = loc(callsite(callsite(#library at #helper) at "total"(#here)))
)mlir";

TEST(ReadTtir, KeepsNamesHintsAndTheUsersOwnLines) {
  const std::string text = print(read_ttir(kModule, "k.ttir"));
  for (const char* wanted :
       {R"(kernel @k(%p: ptr<f32> divisible 16, %n: i32) loc("k.py":4:8))", "%total = reduce",
        R"(: f32 loc("/src/triton/helper.py":9:2))", "{flatten = 1, num_stages = 3}",
        R"({cache = "cg"} : 8xf32 loc("k.ttir":15:0))", R"(prefix = " \"i\": ")"})
    EXPECT_NE(text.find(wanted), std::string::npos) << wanted << " is not in\n" << text;
}

TEST(ReadTtir, AcceptsWindowsLineEndsAndAByteOrderMark) {
  std::string text = "\xEF\xBB\xBF";
  for (const char c : kModule) text += c == '\n' ? "\r\n" : std::string(1, c);
  EXPECT_EQ(print(read_ttir(text, "k.ttir")), print(read_ttir(kModule, "k.ttir")));
}

TEST(ReadTtir, ConstantsAreScalarsOfExactValue) {
  EXPECT_EQ(read(function("", R"(
    %0 = "arith.constant"() <{value = dense<9.997550e-02> : tensor<4xf16>}> : () -> tensor<4xf16>
    %1 = "arith.constant"() <{value = 0xFF800000 : f32}> : () -> f32
    %2 = "arith.constant"() <{value = 0xFFFFFFFF : f32}> : () -> f32
    %3 = "arith.constant"() <{value = 255 : i8}> : () -> i8
    %4 = "arith.constant"() <{value = dense<[true, false]> : tensor<2xi1>}> : () -> tensor<2xi1>
    %5 = "ub.poison"() <{value = #ub.poison}> : () -> i64
    "llvm.intr.assume"(%3) : (i8) -> ())")),
            R"(kernel @k() {
  %0 = constant {value = 0.0999755859375} : f16
  %1 = splat %0 : 4xf16
  %2 = constant {value = -inf} : f32
  %3 = constant {value = -1} : i32
  %4 = bitcast %3 : f32
  %5 = constant {value = -1} : i8
  %6 = constant {value = 1} : i1
  %7 = constant {value = 0} : i1
  %8 = join %6, %7 : 2xi1
  %9 = reshape %8 : 2xi1
  %10 = constant {value = 0} : i64
  yield
}
)");
}

TEST(ReadTtir, AHostDescriptorBecomesScalarParameters) {
  const Kernel kernel = read_ttir(
      function("%d: !tt.tensordesc<tensor<8x16xf16>>, %a: i32, %b: i32, %c: i64, %e: i64, %n: i8", ""), "k");
  EXPECT_EQ(print(kernel, false),
            "kernel @k(%0: ptr<f16> divisible 16, %1: i1, %2: i32, %3: i32, %4: i64 divisible 8, %5: i64, "
            "%6: i8) {\n"
            "  yield\n}\n");
}

TEST(ReadTtir, EachBlockIsTranslatedOnce) {
  // Each stage may return early, and otherwise reaches the next by two ways.
  constexpr int kStages = 40;
  constexpr auto kSizes = "] <{operandSegmentSizes = array<i32: 1, 0, 0>}> : (i1) -> ()\n";
  std::string body;
  for (int i = 0; i < kStages; ++i)
    body += cat("\"gpu.barrier\"() : () -> ()\n\"cf.cond_br\"(%c)[^side", i, ", ^next", i, kSizes, "^side", i,
                ":\n\"cf.cond_br\"(%c)[^out", i, ", ^next", i, kSizes, "^out", i,
                ":\n\"tt.return\"() : () -> ()\n^next", i, ":\n");
  const Kernel kernel = read_ttir(function("%c: i1", body), "k");
  EXPECT_EQ(count(kernel, Opcode::Barrier), kStages);
  EXPECT_EQ(count(kernel, Opcode::If), 3 * kStages);
}

TEST(ReadTtir, ARegionsNamesEndWithIt) {
  constexpr std::string_view kMap = R"(%t = "tt.splat"(%n) : (i32) -> tensor<4xi32>
%m = "tt.map_elementwise"(%t) <{pack = 1 : i32}> ({
^bb0(%argument: i32):
  %result = "math.absi"(%argument) : (i32) -> i32
  "tt.map_elementwise.return"(%result) : (i32) -> ()
}) : (tensor<4xi32>) -> tensor<4xi32>
)";
  for (const char* name : {"%argument", "%result"})
    EXPECT_EQ(error_of(function("%n: i32", cat(kMap, "%x = \"math.absi\"(", name, ") : (i32) -> i32"))),
              cat("k.ttir:9: 'math.absi': ", name, " is not defined"));
}

TEST(ReadTtir, MalformedOpsNameTheirLine) {
  const std::pair<const char*, const char*> cases[] = {
      {"%x = arith.addi %n, %n : i32", "expected an op in MLIR's generic form, but found 'arith.addi %n, %'"},
      {R"(%x = "math.absi"(%m) : (i32) -> i32)", "'math.absi': %m is not defined"},
      {R"(%n = "math.absi"(%n) : (i32) -> i32)", "%n is already defined"},
      {R"(%x = "math.absi"(%n) : (i64) -> i64)", "'math.absi': %n is i32, not i64"},
      {R"(%x = "math.absi"(%n) : () -> i32)", "'math.absi' needs one type for each operand and result"},
      {R"(%x = "math.exp"(%n) : (i32) -> i32)", "'exp': needs floats"},
      {R"(%x = "math.absi"(%n) : (i32) -> i32 loc(#gone))", "#gone is not defined"},
      {R"(%x = "tt.splat"(%n) : (i32) -> tensor<3xi32>)", "the extent 3 is not a power of two"},
      {R"(%x = "tt.splat"(%n) : (i32) -> tensor<4xf32>)",
       "'tt.splat': %x is tensor<4xf32>, but is given 4xi32"},
      {R"(%x = "tt.get_program_id"() : () -> i32)", "'tt.get_program_id': needs the attribute 'axis'"},
      {R"(%x = "arith.cmpi"(%n, %n) <{predicate = 10}> : (i32, i32) -> i1)",
       "'arith.cmpi': 'predicate' is out of range"},
      {R"(%x = "arith.constant"() <{value = 1.5}> : () -> i32)",
       "'arith.constant': expected an integer, but found '1.5'"},
      {R"(%x = "tt.advance"(%n) : (i32) -> i32)", "'tt.advance': needs a block pointer"},
      {R"("scf.if"(%n) : (i32) -> ())", "'scf.if': has too few regions"},
      {R"("tt.call"() <{callee = @gone}> : () -> ())", "'tt.call': @gone is not defined"},
      {R"("cf.br"()[^gone] : () -> () ^next:)", "^gone is not defined"},
      {R"("gpu.barrier"() : () -> () ^next:)",
       "'gpu.barrier': the block must end in 'tt.return' or a branch"},
  };
  for (const auto& [line, message] : cases)
    EXPECT_EQ(error_of(function("%n: i32", line)), cat("k.ttir:3: ", message));
  EXPECT_EQ(error_of(""), "k.ttir:1: there is no public 'tt.func'");
}

TEST(ReadTtir, WhatWeCannotExpressIsUnsupported) {
  const std::pair<const char*, const char*> cases[] = {
      {R"(%x = "tt.new"() : () -> !tt.token<1> loc("k.py":7:1))", "k.py:7: the op 'tt.new'"},
      {R"(%x = "ub.poison"() : () -> tensor<4xf8E4M3FNUZ>)", "k.ttir:3: the type tensor<4xf8E4M3FNUZ>"},
      {R"("tt.call"() <{callee = @k}> : () -> ())", "k.ttir:3: a recursive call"},
      {R"("cf.br"()[^a] : () -> () ^a: "cf.br"()[^a] : () -> () ^b:)", "k.ttir:1: a loop made of branches"},
      {R"(%x = "tt.extern_elementwise"() <{symbol = "mine"}> : () -> i32)",
       "k.ttir:3: the function 'mine', from outside libdevice,"},
  };
  for (const auto& [line, message] : cases)
    EXPECT_EQ(error_of(function("", line)), cat("unsupported: ", message, " is not supported"));
}

TEST(ReadTtir, DeepNestingIsAnError) {
  const std::pair<const char*, const char*> cases[] = {
      {"", R"("a"() ({)"}, {"#a = ", "["}, {"#a = loc(", "callsite("}, {R"("a"() : ()", "!tt.ptr<"}};
  for (const auto& [start, level] : cases) {
    std::string text = start;
    for (int i = 0; i < 50000; ++i) text += level;
    EXPECT_EQ(error_of(text), "unsupported: k.ttir:1: this is nested too deeply: the limit is 200 levels")
        << level;
  }
  EXPECT_EQ(error_of("#a = loc(#a)"),
            "unsupported: k.ttir:1: this is nested too deeply: the limit is 200 levels");
}

TEST(ReadTtir, EveryTruncationIsAnError) {
  for (size_t length = 0; length + 1 < kModule.size(); ++length)
    EXPECT_TRUE(error_of(std::string(kModule.substr(0, length))).starts_with("k.ttir:")) << length;
}

TEST(ReadTtir, ScrambledTextIsReadOrRefused) {
  std::mt19937 random(1);
  for (int trial = 0; trial < 3000; ++trial) {
    std::string text(kModule);
    const size_t length = 1 + random() % 6;
    const std::string piece = text.substr(random() % text.size(), length);
    text.replace(random() % text.size(), trial % 2 == 0 ? length : 0, trial % 3 == 0 ? "" : piece);
    // Anything but a UserError leaves error_of as an exception, and fails the test.
    const std::string error = error_of(text);
    EXPECT_TRUE(error == "no error" || error.starts_with("k.ttir:") || error.starts_with("unsupported: "))
        << error;
  }
}

}  // namespace
}  // namespace tilewright
