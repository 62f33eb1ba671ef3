#include "ptx/names.h"

#include <algorithm>
#include <utility>

namespace tilewright::ptx {
namespace {

struct Form {
  std::string_view name;
  Mnemonic mnemonic;
  size_t least_operands;
  std::string_view types;  ///< It takes integers if this has an 'i', and floats if it has an 'f'.
  int parts = 1;
  uint32_t modifiers = 0;
};

const Form* form_named(std::string_view name) {
  using enum Mnemonic;
  // clang-format off
  static constexpr Form kForms[] = {
      {"mov", Mov, 2, "if"}, {"cvta", Mov, 2, "i"}, {"cvt", Cvt, 2, "if"}, {"selp", Selp, 4, "if"},
      {"add", Add, 3, "if"}, {"sub", Sub, 3, "if"}, {"mul", Mul, 3, "if"}, {"mad", Mad, 4, "if"},
      {"div", Div, 3, "if"}, {"rem", Rem, 3, "i"}, {"abs", Abs, 2, "if"}, {"neg", Neg, 2, "if"},
      {"min", Min, 3, "if"}, {"max", Max, 3, "if"}, {"setp", Setp, 3, "if"},
      {"fma", Fma, 4, "f"}, {"copysign", Copysign, 3, "f"}, {"rcp", Rcp, 2, "f"}, {"sqrt", Sqrt, 2, "f"},
      {"rsqrt", Rsqrt, 2, "f"}, {"ex2", Ex2, 2, "f"}, {"lg2", Lg2, 2, "f"}, {"sin", Sin, 2, "f"},
      {"cos", Cos, 2, "f"}, {"tanh", Tanh, 2, "f"},
      {"and", And, 3, "i"}, {"or", Or, 3, "i"}, {"xor", Xor, 3, "i"}, {"not", Not, 2, "i"},
      {"shl", Shl, 3, "i"}, {"shr", Shr, 3, "i"}, {"shf", Shf, 4, "i"}, {"lop3", Lop3, 5, "i"},
      {"prmt", Prmt, 4, "i"}, {"bfe", Bfe, 4, "i"}, {"bfi", Bfi, 5, "i"}, {"popc", Popc, 2, "i"},
      {"clz", Clz, 2, "i"}, {"brev", Brev, 2, "i"}, {"bfind", Bfind, 2, "i"}, {"fns", Fns, 4, "i"},
      {"bmsk", Bmsk, 3, "i"}, {"szext", Szext, 3, "i"}, {"cnot", Cnot, 2, "i"}, {"sad", Sad, 4, "i"},
      {"mul24", Mul24, 3, "i"}, {"mad24", Mad24, 4, "i"}, {"slct", Slct, 4, "if"}, {"set", Set, 3, "if"},
      {"addc", Add, 3, "i", 1, kCarryIn}, {"subc", Sub, 3, "i", 1, kCarryIn}, {"madc", Mad, 4, "i", 1, kCarryIn},
      {"dp4a", Dp, 4, "i", 4}, {"dp2a", Dp, 4, "i", 2},
      {"vadd4", Vadd, 4, "i", 4}, {"vsub4", Vsub, 4, "i", 4}, {"vavrg4", Vavrg, 4, "i", 4},
      {"vadd2", Vadd, 4, "i", 2}, {"vsub2", Vsub, 4, "i", 2}, {"vavrg2", Vavrg, 4, "i", 2},
      {"vabsdiff4", Vabsdiff, 4, "i", 4}, {"vmin4", Vmin, 4, "i", 4}, {"vmax4", Vmax, 4, "i", 4},
      {"vabsdiff2", Vabsdiff, 4, "i", 2}, {"vmin2", Vmin, 4, "i", 2}, {"vmax2", Vmax, 4, "i", 2},
      {"vset4", Vset, 4, "i", 4}, {"vset2", Vset, 4, "i", 2},
      {"ld", Ld, 2, "if"}, {"st", St, 2, "if"}, {"atom", Atom, 3, "if"}, {"red", Red, 2, "if"},
      {"bra", Bra, 0, "i"}, {"fence", Fence, 0, "i"}, {"membar", Fence, 0, "i"},
      {"griddepcontrol", Nop, 0, "i"}, {"nanosleep", Nop, 0, "i"}, {"prefetch", Nop, 0, "i"},
      {"pmevent", Nop, 0, "i"},
  };
  // clang-format on
  for (const Form& form : kForms)
    if (form.name == name) return &form;
  return nullptr;
}

unsigned outcomes_named(std::string_view name) {
  if (name == "num") return kLess | kEqual | kGreater;
  if (name == "nan") return kUnordered;
  const bool unordered = name.size() == 3 && name.ends_with('u');
  name.remove_suffix(unordered ? 1 : 0);
  const unsigned ordered = (is_one_of(name, "lt le lo ls ne") ? kLess : 0) |
                           (is_one_of(name, "eq le ls ge hs") ? kEqual : 0) |
                           (is_one_of(name, "gt ge hi hs ne") ? kGreater : 0);
  return ordered | (unordered && ordered != 0 ? kUnordered : 0);
}

uint32_t modifier_named(std::string_view name) {
  // clang-format off
  static constexpr std::pair<std::string_view, uint32_t> kModifiers[] = {
      {"rz", kTowardZero}, {"rm", kDown}, {"rp", kUp}, {"rna", kTiesAway}, {"rni", kToWhole},
      {"rzi", kToWhole | kTowardZero}, {"rmi", kToWhole | kDown}, {"rpi", kToWhole | kUp}, {"ftz", kFlush},
      {"sat", kSaturate}, {"satfinite", kFinite}, {"relu", kRelu}, {"NaN", kKeepNaN}, {"hi", kHigh},
      {"l", kLeft}, {"clamp", kClamp}, {"shiftamt", kShiftAmount}, {"cc", kCarryOut}, {"full", kFullRange},
  };
  // clang-format on
  for (const auto& [known, modifier] : kModifiers)
    if (known == name) return modifier;
  return 0;
}

/// The suffixes that may be its `operation`.
std::string_view operations_of(Mnemonic mnemonic) {
  using enum Mnemonic;
  if (mnemonic == Atom || mnemonic == Red) return "add min max exch cas inc dec and or xor";
  if (mnemonic == Setp || mnemonic == Set) return "and or xor";
  if (mnemonic == Prmt) return "f4e b4e rc8 ecl ecr rc16";
  return mnemonic >= Vadd && mnemonic <= Vset ? "add" : "";
}

/// False for a suffix that we do not know.
bool add_suffix(Instruction& instruction, std::string_view suffix, int& types) {
  const Mnemonic mnemonic = instruction.mnemonic;
  const bool compares = mnemonic == Mnemonic::Setp || mnemonic == Mnemonic::Set || mnemonic == Mnemonic::Vset;
  if (const auto type = type_named(suffix)) {
    if ((type->bits == 2 || type->bits == 4) && (mnemonic != Mnemonic::Pack || types > 0)) return false;
    instruction.middle = std::exchange(instruction.source, *type);
    if (types++ == 0) instruction.type = *type;
  } else if (mnemonic == Mnemonic::Cvt && suffix == "pack") {
    instruction.mnemonic = Mnemonic::Pack;
  } else if (compares && outcomes_named(suffix) != 0) {
    instruction.outcomes = outcomes_named(suffix);
  } else if (!suffix.empty() && is_one_of(suffix, operations_of(mnemonic))) {
    instruction.operation = suffix;
  } else if (modifier_named(suffix) != 0) {
    instruction.modifiers |= modifier_named(suffix);
  } else {
    // Defaults, hints, and orders that every access here meets.
    return mnemonic == Mnemonic::Fence || mnemonic == Mnemonic::Nop || suffix.starts_with("L1::") ||
           suffix.starts_with("L2::") ||
           is_one_of(suffix,
                     "rn lo wide r wrap approx noftz uni to global v2 v4 v8 nc ca cg cs cv lu wb wt "
                     "weak volatile "
                     "relaxed acquire release acq_rel cta cluster gpu sys");
  }
  return true;
}

}  // namespace

bool is_one_of(std::string_view word, std::string_view words) {
  for (size_t start = 0, end = 0; start < words.size(); start = end + 1) {
    end = std::min(words.find(' ', start), words.size());
    if (words.substr(start, end - start) == word) return true;
  }
  return false;
}

std::optional<Type> type_named(std::string_view name) {
  using enum Type::Kind;
  const int lanes = name.ends_with("x2") ? 2 : 1;
  name.remove_suffix(lanes == 2 ? 2 : 0);
  if (name == "f16") return Type{Float, 16, lanes, &kF16};
  if (name == "bf16") return Type{Float, 16, lanes, &kBF16};
  if (name == "e4m3") return Type{Float, 8, lanes, &kF8E4M3};
  if (name == "e5m2") return Type{Float, 8, lanes, &kF8E5M2};
  if (name == "tf32") return Type{Float, 32, 1, &kTF32};
  if (name == "f32") return Type{Float, 32, lanes};
  if (name == "f64" && lanes == 1) return Type{Float, 64};
  if (name == "pred") return Type{Unsigned, 1};
  if (!is_one_of(name, lanes == 2 ? "u16 s16" : "b8 b16 b32 b64 u2 u4 u8 u16 u32 u64 s2 s4 s8 s16 s32 s64"))
    return std::nullopt;
  return Type{name[0] == 's' ? Signed : Unsigned, std::stoi(std::string(name.substr(1))), lanes};
}

std::optional<Instruction> instruction_named(std::string_view name) {
  const Form* form = form_named(name.substr(0, name.find('.')));
  if (form == nullptr) return std::nullopt;
  Instruction parsed;
  parsed.mnemonic = form->mnemonic;
  parsed.name = name;
  parsed.parts = form->parts;
  parsed.modifiers = form->modifiers;
  int types = 0;
  for (size_t dot = form->name.size(); dot < name.size();) {
    const size_t next = std::min(name.find('.', dot + 1), name.size());
    if (!add_suffix(parsed, name.substr(dot + 1, next - dot - 1), types)) return std::nullopt;
    dot = next;
  }
  if ((parsed.mnemonic == Mnemonic::Pack && parsed.type.bits > 16) ||
      (parsed.has(kCarryOut) && !is_one_of(form->name, "add sub mad addc subc madc")) ||
      form->types.find(parsed.type.is_float() ? 'f' : 'i') == std::string_view::npos)
    return std::nullopt;
  return parsed;
}

size_t least_operands(const Instruction& instruction) {
  using enum Mnemonic;
  const Mnemonic mnemonic = instruction.mnemonic;
  const bool takes_more = instruction.operation == "cas" ||
                          ((mnemonic == Setp || mnemonic == Set) && !instruction.operation.empty()) ||
                          mnemonic == Pack || instruction.type.lanes > instruction.source.lanes;
  const std::string_view name = instruction.name;
  return form_named(name.substr(0, name.find('.')))->least_operands + (takes_more ? 1 : 0);
}

}  // namespace tilewright::ptx
