// parser.h: reads inline PTX, and refuses by name whatever interpreter.h cannot run.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <map>
#include <optional>
#include <utility>

#include "support/ptx/program.h"
#include "support/scanner.h"

namespace tilewright::ptx {

inline constexpr Minifloat kTF32{8, 10, true, false};

class Parser {
 public:
  /// The code calls its `operands` registers `$0`, `$1` and so on. Any failure is Unsupported, at `where`.
  static Program parse(std::string_view code, int operands, const Location& where) {
    const std::string text = without_block_comments(std::string(code));
    try {
      return Parser(text, operands).program();
    } catch (const Unsupported& refusal) {
      throw Unsupported(where, cat("the CPU cannot run ", refusal.what()));
    } catch (const UserError& error) {
      throw Unsupported(where, cat("the CPU cannot read this ", error.what()));
    }
  }

 private:
  struct Form {
    std::string_view name;
    Mnemonic mnemonic;
    size_t least_operands;
    std::string_view types;  ///< It takes integers if this has an 'i', and floats if it has an 'f'.
    int parts = 1;
    uint32_t modifiers = 0;
  };

  Parser(std::string_view code, int operands) : in_(code, "inline PTX"), operands_(operands) {
    program_.registers.resize(operands);
  }

  static std::string without_block_comments(std::string code) {
    for (size_t open = 0; (open = code.find("/*", open)) != std::string::npos;) {
      const size_t close = code.find("*/", open + 2);
      code.erase(open + 1, close == std::string::npos ? close : close + 1 - open);
      code[open] = ' ';
    }
    return code;
  }

  static bool is_one_of(std::string_view word, std::string_view words) {
    return cat(" ", words, " ").find(cat(" ", word, " ")) != std::string::npos;
  }

  // ---- Mnemonics and their suffixes ----

  static const Form* form_named(std::string_view name) {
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
    };
    // clang-format on
    for (const Form& form : kForms)
      if (form.name == name) return &form;
    return nullptr;
  }

  static std::optional<Type> type_named(std::string_view name) {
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

  static unsigned outcomes_named(std::string_view name) {
    if (name == "num") return kLess | kEqual | kGreater;
    if (name == "nan") return kUnordered;
    const bool unordered = name.size() == 3 && name.ends_with('u');
    name.remove_suffix(unordered ? 1 : 0);
    const unsigned ordered = (is_one_of(name, "lt le lo ls ne") ? kLess : 0) |
                             (is_one_of(name, "eq le ls ge hs") ? kEqual : 0) |
                             (is_one_of(name, "gt ge hi hs ne") ? kGreater : 0);
    return ordered | (unordered && ordered != 0 ? kUnordered : 0);
  }

  static uint32_t modifier_named(std::string_view name) {
    // clang-format off
    static constexpr std::pair<std::string_view, uint32_t> kModifiers[] = {
        {"rz", kTowardZero}, {"rm", kDown}, {"rp", kUp}, {"rna", kTiesAway}, {"rni", kToWhole},
        {"rzi", kToWhole | kTowardZero}, {"rmi", kToWhole | kDown}, {"rpi", kToWhole | kUp}, {"ftz", kFlush},
        {"sat", kSaturate}, {"satfinite", kFinite}, {"relu", kRelu}, {"NaN", kKeepNaN}, {"hi", kHigh},
        {"l", kLeft}, {"clamp", kClamp}, {"shiftamt", kShiftAmount}, {"cc", kCarryOut},
    };
    // clang-format on
    for (const auto& [known, modifier] : kModifiers)
      if (known == name) return modifier;
    return 0;
  }

  /// The suffixes that may be its `operation`.
  static std::string_view operations_of(Mnemonic mnemonic) {
    using enum Mnemonic;
    if (mnemonic == Atom || mnemonic == Red) return "add min max exch cas inc dec and or xor";
    if (mnemonic == Setp || mnemonic == Set) return "and or xor";
    if (mnemonic == Prmt) return "f4e b4e rc8 ecl ecr rc16";
    return mnemonic >= Vadd && mnemonic <= Vset ? "add" : "";
  }

  /// False for a suffix that we do not know.
  static bool add_suffix(Instruction& instruction, std::string_view suffix, int& types) {
    const Mnemonic mnemonic = instruction.mnemonic;
    const bool compares =
        mnemonic == Mnemonic::Setp || mnemonic == Mnemonic::Set || mnemonic == Mnemonic::Vset;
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
                       "rn lo wide r wrap approx full noftz uni to global v2 v4 v8 nc ca cg cs cv lu wb wt "
                       "weak volatile "
                       "relaxed acquire release acq_rel cta cluster gpu sys");
    }
    return true;
  }

  // ---- Operands ----

  int new_register(uint64_t value = 0) {
    program_.registers.push_back(value);
    return static_cast<int>(program_.registers.size()) - 1;
  }

  uint64_t immediate(const Type& type) {
    const bool negative = in_.accept("-");
    std::optional<double> real;
    uint64_t number = 0;
    if (in_.accept("0f") || in_.accept("0F")) {
      number = in_.integer<uint32_t>(16);
      if (type.is_float() && type.bits == 64) real = std::bit_cast<float>(static_cast<uint32_t>(number));
    } else if (in_.accept("0d") || in_.accept("0D")) {
      real = std::bit_cast<double>(in_.integer<uint64_t>(16));
    } else if (in_.accept("0x") || in_.accept("0X")) {
      number = in_.integer<uint64_t>(16);
    } else if (in_.accept("0b") || in_.accept("0B")) {
      number = in_.integer<uint64_t>(2);
    } else if (const std::string_view text = in_.rest(); type.is_float()) {
      const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), real.emplace());
      if (error != std::errc()) in_.expected("a number");
      in_.take(end - text.data());
    } else {
      number = in_.integer<uint64_t>(text.starts_with('0') ? 8 : 10);
    }
    in_.accept("U");
    if (!real) return negative ? -number : number;
    if (negative) real = -*real;
    if (type.format != nullptr) return type.format->encode(*real);
    return type.bits == 64 ? std::bit_cast<uint64_t>(*real)
                           : std::bit_cast<uint32_t>(static_cast<float>(*real));
  }

  /// An integer, with the operators of C that bind at least as tightly as `level`.
  uint64_t expression(size_t level = 0) {
    static constexpr std::array<std::string_view, 2> kLevels[] = {{"|"},        {"^"},      {"&"},
                                                                  {"<<", ">>"}, {"+", "-"}, {"*"}};
    if (level == std::size(kLevels)) return term();
    uint64_t left = expression(level + 1);
    for (;;) {
      const auto* const symbol =
          std::ranges::find_if(kLevels[level], [&](std::string_view s) { return in_.accept(s); });
      if (symbol == kLevels[level].end()) return left;
      const uint64_t right = expression(level + 1);
      switch (symbol->front()) {
        case '|': left |= right; break;
        case '^': left ^= right; break;
        case '&': left &= right; break;
        case '<': left <<= right % 64; break;
        case '>': left = static_cast<int64_t>(left) >> right % 64; break;
        case '+': left += right; break;
        case '-': left -= right; break;
        default: left *= right;
      }
    }
  }

  uint64_t term() {
    const Scanner::Nested nested(in_);
    if (in_.accept("~")) return ~term();
    if (in_.accept("-")) return -term();
    if (!in_.accept("(")) return immediate({});
    const uint64_t number = expression();
    in_.expect(")");
    return number;
  }

  int special_register(const std::string& name) {
    using enum Special;
    // clang-format off
    static constexpr std::pair<std::string_view, Special> kSpecials[] = {
        {"%tid", Thread}, {"%ntid", Threads}, {"%ctaid", Block}, {"%nctaid", Blocks}, {"%laneid", Lane},
        {"%warpid", Warp}, {"%smid", Sm}, {"%nsmid", Sms}, {"%globaltimer", Nanoseconds},
        {"%globaltimer_lo", Nanoseconds}, {"%clock", Nanoseconds}, {"%clock64", Nanoseconds},
    };
    // clang-format on
    const int axis = static_cast<int>(name.ends_with(".y")) + 2 * static_cast<int>(name.ends_with(".z"));
    for (const auto& [known, special] : kSpecials)
      if (known == name.substr(0, name.find('.')))
        return program_.specials.emplace_back(SpecialRegister{new_register(), special, axis}).index;
    throw Unsupported(cat("PTX that reads '", name, "'"));
  }

  int one_register(const Type& type) {
    if (in_.accept("$")) {
      const bool braced = in_.accept("{");
      const int index = in_.integer<int>();
      if (braced && in_.accept(":")) in_.word("a modifier");
      if (braced) in_.expect("}");
      if (index < 0 || index >= operands_) in_.fail(cat("there is no operand $", index));
      return index;
    }
    if (in_.at_digit() || in_.peek() == '-' || in_.peek() == '(' || in_.peek() == '~')
      return new_register(type.is_float() ? immediate(type) : expression());
    const std::string name(in_.word("an operand", "%"));
    if (name == "_") return new_register();
    const auto found = declared_.find(name);
    return found != declared_.end() ? found->second : special_register(name);
  }

  Operand operand(const Type& type) {
    Operand parsed;
    if (in_.accept("{")) {
      do parsed.registers.push_back(one_register(type));
      while (in_.accept(","));
      in_.expect("}");
    } else if (in_.accept("[")) {
      parsed.registers = {one_register({})};
      if (in_.accept("+") || in_.peek() == '-') parsed.offset = static_cast<int64_t>(expression());
      in_.expect("]");
    } else {
      parsed.negated = in_.accept("!");
      do parsed.registers.push_back(one_register(type));
      while (in_.accept("|"));
    }
    return parsed;
  }

  // ---- Statements ----

  void declaration() {
    if (!type_named(in_.word("a type").substr(1))) in_.fail("the type of the registers is unknown");
    in_.list_until(";", [&] {
      const std::string name(in_.word("a register", "%"));
      if (!in_.accept("<")) return void(declared_[name] = new_register());
      for (int i = in_.integer<uint16_t>() - 1; i >= 0; --i)
        declared_[name + std::to_string(i)] = new_register();
      in_.expect(">");
    });
  }

  void instruction(std::string_view name, Operand guard) {
    const auto refuse = [&] { throw Unsupported(cat("the PTX instruction '", name, "'")); };
    const Form* form = form_named(name.substr(0, name.find('.')));
    if (form == nullptr) return refuse();
    Instruction parsed;
    parsed.mnemonic = form->mnemonic;
    parsed.name = name;
    parsed.parts = form->parts;
    parsed.modifiers = form->modifiers;
    parsed.guard = std::move(guard);
    int types = 0;
    for (size_t dot = form->name.size(); dot < name.size();) {
      const size_t next = std::min(name.find('.', dot + 1), name.size());
      if (!add_suffix(parsed, name.substr(dot + 1, next - dot - 1), types)) refuse();
      dot = next;
    }
    if (parsed.mnemonic == Mnemonic::Pack && parsed.type.bits > 16) refuse();
    if (parsed.has(kCarryOut) && !is_one_of(form->name, "add sub mad addc subc madc")) refuse();
    if (form->types.find(parsed.type.is_float() ? 'f' : 'i') == std::string_view::npos) refuse();

    if (parsed.mnemonic == Mnemonic::Bra) jumps_[program_.instructions.size()] = in_.word("a label");
    in_.list_until(";", [&] {
      const bool is_choice = parsed.mnemonic == Mnemonic::Slct && parsed.operands.size() < 3;
      parsed.operands.push_back(operand(is_choice ? parsed.type : parsed.source));
    });
    const bool takes_more = parsed.operation == "cas" ||
                            ((parsed.mnemonic == Mnemonic::Setp || parsed.mnemonic == Mnemonic::Set) &&
                             !parsed.operation.empty()) ||
                            parsed.mnemonic == Mnemonic::Pack || parsed.type.lanes > parsed.source.lanes;
    if (parsed.operands.size() < form->least_operands + (takes_more ? 1 : 0))
      in_.fail(cat("'", name, "' has too few operands"));
    program_.instructions.push_back(std::move(parsed));
  }

  Program program() {
    while (!in_.at_end()) {
      // Scopes do not matter: a name means its latest declaration.
      if (in_.accept("{") || in_.accept("}") || in_.accept(";")) continue;
      if (in_.accept(".reg")) {
        declaration();
        continue;
      }
      Operand guard = in_.accept("@") ? operand({}) : Operand{};
      const std::string_view word = in_.word("an instruction", ":");
      if (word.ends_with(':'))
        labels_[word.substr(0, word.size() - 1)] = program_.instructions.size();
      else
        instruction(word, std::move(guard));
    }
    for (const auto& [jump, label] : jumps_) {
      if (!labels_.contains(label)) in_.fail(cat("there is no label '", label, "'"));
      program_.instructions[jump].target = labels_[label];
    }
    return std::move(program_);
  }

  Scanner in_;
  int operands_;
  Program program_;
  std::map<std::string, int> declared_;
  std::map<std::string_view, size_t> labels_;
  std::map<size_t, std::string_view> jumps_;  ///< The label of each bra.
};

}  // namespace tilewright::ptx
