// elementwise.h: the elementwise ops that our IR and Tile IR both have.
#pragma once

#include <array>

#include "ir/ir.h"
#include "tileir/function.h"

namespace tilewright::tileir {

struct Twin {
  Opcode opcode;
  Code code;
  bool is_signed = false;
  /// For an extern, libdevice's name for the function of f64.
  std::string_view function;
};

/// Where a code has two rows that differ only in precision, the exact one is first.
constexpr auto kTwins = std::to_array<Twin>({
    {Opcode::Abs, Code::AbsI},
    {Opcode::Add, Code::AddI},
    {Opcode::Sub, Code::SubI},
    {Opcode::Mul, Code::MulI},
    {Opcode::MulHiU, Code::MulHiI},
    {Opcode::DivS, Code::DivI, true},
    {Opcode::DivU, Code::DivI},
    {Opcode::RemS, Code::RemI, true},
    {Opcode::RemU, Code::RemI},
    {Opcode::And, Code::AndI},
    {Opcode::Or, Code::OrI},
    {Opcode::Xor, Code::XorI},
    {Opcode::Shl, Code::ShlI},
    {Opcode::ShrS, Code::ShrI, true},
    {Opcode::ShrU, Code::ShrI},
    {Opcode::MinS, Code::MinI, true},
    {Opcode::MinU, Code::MinI},
    {Opcode::MaxS, Code::MaxI, true},
    {Opcode::MaxU, Code::MaxI},
    {Opcode::FAbs, Code::AbsF},
    {Opcode::FNeg, Code::NegF},
    {Opcode::FAdd, Code::AddF},
    {Opcode::FSub, Code::SubF},
    {Opcode::FMul, Code::MulF},
    {Opcode::FDivPrecise, Code::DivF},
    {Opcode::FDiv, Code::DivF},
    {Opcode::FRem, Code::RemF},
    {Opcode::Fma, Code::Fma},
    {Opcode::FMin, Code::MinF},
    {Opcode::FMinimum, Code::MinF},
    {Opcode::FMax, Code::MaxF},
    {Opcode::FMaximum, Code::MaxF},
    {Opcode::Floor, Code::Floor},
    {Opcode::Ceil, Code::Ceil},
    {Opcode::Exp, Code::Exp},
    {Opcode::Exp2, Code::Exp2},
    {Opcode::Log, Code::Log},
    {Opcode::Log2, Code::Log2},
    {Opcode::SqrtPrecise, Code::Sqrt},
    {Opcode::Sqrt, Code::Sqrt},
    {Opcode::Rsqrt, Code::Rsqrt},
    {Opcode::Sin, Code::Sin},
    {Opcode::Cos, Code::Cos},
    {Opcode::Extern, Code::Tan, false, "tan"},
    {Opcode::Extern, Code::Sinh, false, "sinh"},
    {Opcode::Extern, Code::Cosh, false, "cosh"},
    {Opcode::Extern, Code::Tanh, false, "tanh"},
    {Opcode::Extern, Code::Atan2, false, "atan2"},
    {Opcode::Extern, Code::Pow, false, "pow"},
    {Opcode::ExtS, Code::ExtI, true},
    {Opcode::ExtU, Code::ExtI},
    {Opcode::Trunc, Code::TruncI},
    {Opcode::FCast, Code::FToF},
    {Opcode::FToS, Code::FToI, true},
    {Opcode::FToU, Code::FToI},
    {Opcode::SToF, Code::IToF, true},
    {Opcode::UToF, Code::IToF},
    {Opcode::Bitcast, Code::Bitcast},
    {Opcode::Select, Code::Select},
    {Opcode::AddPtr, Code::Offset},
});

constexpr std::array<std::string_view, 6> kPredicates{"eq", "ne", "lt", "le", "gt", "ge"};
constexpr std::array<std::string_view, 10> kAtomicKinds{"and", "or",  "xor",  "add",  "fadd",
                                                        "max", "min", "umax", "umin", "xchg"};
constexpr std::array<std::string_view, 5> kOrderNames{"weak", "relaxed", "acquire", "release", "acq_rel"};
constexpr std::array<std::string_view, 3> kScopeNames{"cta", "gpu", "sys"};

/// The flag with which `code` flushes subnormals to zero, or 0.
constexpr uint64_t flush_flag(Code code) {
  for (const Code other :
       {Code::AddF, Code::SubF, Code::MulF, Code::DivF, Code::Fma, Code::Exp2, Code::Sqrt, Code::Rsqrt})
    if (code == other) return 1;
  return code == Code::MinF || code == Code::MaxF ? 2 : 0;
}

/// libdevice's symbol for `function` of f32 or f64.
inline std::string symbol_of(std::string_view function, Scalar scalar) {
  return cat("__nv_", function, scalar == Scalar::F64 ? "" : "f");
}

/// libdevice's symbol for arithmetic that rounds in a given direction, or nothing if `code` has none.
inline std::optional<std::string> directed_symbol(Code code, Rounding rounding, Scalar scalar) {
  constexpr std::array kSuffixes{"_rn", "_rz", "_rd", "_ru"};
  const std::string_view name = name_of(code);
  if (code == Code::Fma) return symbol_of(name, scalar) + kSuffixes.at(rounding);
  if (code != Code::Sqrt && (flush_flag(code) != 1 || !name.ends_with('f'))) return std::nullopt;
  return cat("__nv_", scalar == Scalar::F64 ? "d" : "f", code == Code::Sqrt ? name : name.substr(0, 3),
             kSuffixes.at(rounding));
}

/// The op that computes a function of libdevice, and how it rounds.
inline std::optional<std::pair<Code, Rounding>> twin_of_extern(const std::string& symbol, Scalar scalar) {
  for (const Twin& twin : kTwins) {
    if (twin.opcode == Opcode::Extern && symbol == symbol_of(twin.function, scalar))
      return std::pair(twin.code, kFull);
    if (flush_flag(twin.code) == 0) continue;
    for (const Rounding rounding : {kNearestEven, kTowardZero, kDown, kUp})
      if (symbol == directed_symbol(twin.code, rounding, scalar)) return std::pair(twin.code, rounding);
  }
  return std::nullopt;
}

}  // namespace tilewright::tileir
