// The PTX interpreter and the host's libdevice. Expected values follow from the instructions' definitions.
#include <gtest/gtest.h>

#include <cmath>

#include "ptx/interpreter.h"
#include "ptx/parse_inline.h"
#include "support/libdevice.h"

namespace tilewright {
namespace {

class PlainHost final : public ptx::Host {
 public:
  void* global(uint64_t address, int /*bytes*/, bool /*writes*/) override {
    return reinterpret_cast<std::byte*>(memory.data()) + address;
  }
  uint64_t special(ptx::Special special, int axis) override {
    return special == ptx::Special::Block ? 10 + axis : 0;
  }
  void loop() override { ++loops; }

  std::array<uint32_t, 4> memory = {1, 2, 3, 0xffffff80};
  int loops = 0;
};

uint32_t run(std::string_view code, uint64_t first, uint64_t second, PlainHost& host) {
  const ptx::Program program = ptx::parse_inline(code, 3, {"k.py", 3});
  ptx::Interpreter thread(program, host);
  thread.operand(1) = first;
  thread.operand(2) = second;
  thread.run();
  return thread.operand(0);
}

struct Case {
  const char* code;
  uint32_t first, second, wanted;
};

constexpr uint32_t kOne = 0x3f800000;

// clang-format off
constexpr Case kCases[] = {
    {"add.s32 $0, $1, -3; // why", 1, 0, 0xfffffffe},
    {"add.sat.s32 ${0}, /* first */ $1, $2;", 0x7fffffff, 5, 0x7fffffff},
    {"mul.hi.s32 $0, $1, $2;", 0xffffffff, 2, 0xffffffff},
    {"mul.hi.u32 $0, $1, $2;", 0xffffffff, 2, 1},
    {"{ .reg .b64 t; mad.wide.u32 t, $1, $2, 2; mov.b64 {_, $0}, t; }", 0xffffffff, 2, 2},
    {"rem.s32 $0, $1, $2;", 0xfffffff9, 4, 0xfffffffd},
    {"shr.s32 $0, $1, $2;", 0x80000000, 99, 0xffffffff},
    {"shl.b32 $0, $1, $2;", 1, 32, 0},
    {"shf.l.wrap.b32 $0, $1, $2, 40;", 0xab000000, 0x12, 0x12ab},
    {"lop3.b32 $0, $1, $2, 0xaa, 0x96;", 0xf0, 0xcc, 0x96},
    {"prmt.b32 $0, $1, $2, 0xb740;", 0x80000011, 0x44000022, 0xff442211},
    {"bfe.s32 $0, $1, 4, 4;", 0xe0, 0, 0xfffffffe},
    {"bfi.b32 $0, $1, $2, 8, 4;", 0xf5, 0xffff, 0xf5ff},
    {"clz.b32 $0, $1; brev.b32 $0, $0;", 0x40000000, 0, 0x80000000},
    {".reg .pred p<2>; setp.lt.u32 p0|p1, $1, $2; selp.b32 $0, 5, 6, p1;", 0xffffffff, 0, 5},
    {".reg .pred p; setp.ltu.f32 p, $1, $2; mov.b32 $0, 1; @!p mov.b32 $0, 2;", 0x7fc00000, kOne, 1},
    {"mov.u32 $0, %ctaid.z;", 0, 0, 12},

    {"add.rp.f32 $0, $1, $2;", kOne, 1, kOne + 1},
    {"add.rp.ftz.f32 $0, $1, $2;", kOne, 1, kOne},
    {"fma.rn.f32 $0, $1, 0f40000000, -1.0;", kOne, 0, kOne},
    {"max.NaN.f16x2 $0, $1, $2;", 0x7e003c00, 0x3c004000, 0x7fff4000},
    {"ex2.approx.ftz.f32 $0, $1;", kOne, 0, 0x40000000},
    {"cvt.rmi.s32.f32 $0, $1;", 0xbfc00000, 0, 0xfffffffe},
    {"cvt.rzi.u8.f32 $0, $1;", 0x7f800000, 0, 255},
    {"cvt.rz.f32.u32 $0, $1;", 0xffffffff, 0, 0x4f7fffff},
    {"cvt.s32.s8 $0, $1;", 0x180, 0, 0xffffff80},
    {"cvt.rna.tf32.f32 $0, $1;", kOne + 0x1000, 0, kOne + 0x2000},
    {"cvt.rn.relu.bf16x2.f32 $0, $1, $2;", kOne, 0xbf800000, 0x3f800000},
    {"cvt.rn.satfinite.e4m3x2.f32 $0, $1, $2;", 0x7f000000, kOne, 0x7e38},
    {"cvt.rn.f16x2.e5m2x2 $0, $1;", 0x3c40, 0, 0x3c004000},

    {"ld.global.nc.L1::no_allocate.s8 $0, [$1 + 4];", 8, 0, 0xffffff80},
    {"st.v2.b32 [$1], {$2, 7}; ld.acquire.gpu.u32 $0, [$1+4];", 8, 0, 7},
    {"red.global.max.s32 [$1], $2; atom.cas.b32 $0, [$1], 0, 0;", 12, 4, 4},
    {"griddepcontrol.wait; fence.sc.gpu; atom.add.u32 $0, [$1], $2;", 4, 9, 2},
};
// clang-format on

TEST(Ptx, Instructions) {
  for (const auto& [code, first, second, wanted] : kCases) {
    PlainHost host;
    EXPECT_EQ(run(code, first, second, host), wanted) << code;
  }
}

TEST(Ptx, LoopsTellTheHost) {
  PlainHost host;
  EXPECT_EQ(
      run(".reg .pred p; mov.b32 $0, 0; again: add.s32 $0, $0, $1; setp.lt.s32 p, $0, $2; @p bra again;", 3,
          10, host),
      12);
  EXPECT_EQ(host.loops, 3);
}

TEST(Ptx, RefusesByName) {
  const std::pair<const char*, const char*> cases[] = {
      {"shfl.sync.bfly.b32 $0, $1, 1, 31, -1;", "run the PTX instruction 'shfl.sync.bfly.b32'"},
      {"ld.shared.b32 $0, [$1];", "run the PTX instruction 'ld.shared.b32'"},
      {"mul.cc.u32 $0, $1, $2;", "run the PTX instruction 'mul.cc.u32'"},
      {"lop3.or.b32 $0|_, $1, $1, $2, 1, $2;", "run the PTX instruction 'lop3.or.b32'"},
      {"mov.u32 $0, %envreg0;", "run PTX that reads '%envreg0'"},
      {"add.s32 $0, $1;", "read this inline PTX:1: 'add.s32' has too few operands"},
      {"\nmov.b32 $0, $3;", "read this inline PTX:2: there is no operand $3"},
      {"bra nowhere;", "read this inline PTX:1: there is no label 'nowhere'"},
  };
  for (const auto& [code, message] : cases) {
    std::string error;
    try {
      ptx::parse_inline(code, 3, {"k.py", 3});
    } catch (const Unsupported& refusal) {
      error = refusal.what();
    }
    EXPECT_EQ(error, cat("k.py:3: the CPU cannot ", message));
  }
}

TEST(Libdevice, InversesInvert) {
  for (const double x : {1e-200, 1e-3, 0.3, 0.5, 0.9, 1.5})
    EXPECT_NEAR(libdevice::__nv_erfinv(std::erf(-x)), -x, 1e-14 * x);
  for (const double x : {-1.5, -0.2, 0.4, 3.0, 12.0, 26.0})
    EXPECT_NEAR(libdevice::__nv_erfcinv(std::erfc(x)), x, 1e-14 * std::abs(x));
  EXPECT_EQ(libdevice::__nv_erfinv(-1), -INFINITY);
  EXPECT_TRUE(std::isnan(libdevice::__nv_erfinv(1.5)));
}

TEST(Libdevice, RoundsInTheDirectionAsked) {
  EXPECT_EQ(libdevice::__nv_fadd_ru(1, 1e-30F), std::nextafter(1.0F, 2.0F));
  EXPECT_EQ(libdevice::__nv_fadd_rn(1, 1e-30F), 1);
  EXPECT_EQ(libdevice::__nv_dsub_rz(1, 1e-30), std::nextafter(1.0, 0.0));
  EXPECT_EQ(std::nextafter(libdevice::__nv_fdiv_rd(1, 3), 1.0F), libdevice::__nv_fdiv_ru(1, 3));
  EXPECT_EQ(libdevice::__nv_int2float_rz(INT32_MAX), 0x1.fffffep30F);
  EXPECT_EQ(libdevice::__nv_float2int_rd(-0.5F), -1);
  EXPECT_EQ(libdevice::__nv_double2uint_ru(1e30), UINT32_MAX);
}

}  // namespace
}  // namespace tilewright
