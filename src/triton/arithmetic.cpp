// arithmetic.cpp: Triton's ops that compute tiles from tiles, and have no regions.
#include <numeric>

#include "triton/reader.h"

namespace tilewright::ttir {
namespace {

/// The ops that differ from ours only in name.
std::optional<Opcode> renamed(std::string_view name) {
  using enum Opcode;
  // clang-format off
  static const std::unordered_map<std::string_view, Opcode> table = {
      {"arith.addi", Add}, {"arith.subi", Sub}, {"arith.muli", Mul}, {"tt.mulhiui", MulHiU},
      {"arith.divsi", DivS}, {"arith.divui", DivU}, {"arith.remsi", RemS}, {"arith.remui", RemU},
      {"arith.andi", And}, {"arith.ori", Or}, {"arith.xori", Xor},
      {"arith.shli", Shl}, {"arith.shrsi", ShrS}, {"arith.shrui", ShrU},
      {"arith.minsi", MinS}, {"arith.minui", MinU}, {"arith.maxsi", MaxS}, {"arith.maxui", MaxU}, {"math.absi", Abs},

      {"arith.addf", FAdd}, {"arith.subf", FSub}, {"arith.mulf", FMul}, {"arith.negf", FNeg}, {"math.fma", Fma},
      {"arith.divf", FDiv}, {"tt.approx_divf", FDiv}, {"tt.precise_divf", FDivPrecise}, {"arith.remf", FRem},
      {"arith.minnumf", FMin}, {"arith.maxnumf", FMax}, {"arith.minimumf", FMinimum}, {"arith.maximumf", FMaximum},
      {"math.absf", FAbs}, {"math.floor", Floor}, {"math.ceil", Ceil},
      {"math.exp", Exp}, {"math.exp2", Exp2}, {"math.log", Log}, {"math.log2", Log2},
      {"math.sin", Sin}, {"math.cos", Cos}, {"math.erf", Erf},
      {"math.sqrt", Sqrt}, {"tt.precise_sqrt", SqrtPrecise}, {"math.rsqrt", Rsqrt},

      {"arith.extsi", ExtS}, {"arith.extui", ExtU}, {"arith.trunci", Trunc},
      {"arith.extf", FCast}, {"arith.truncf", FCast},
      {"arith.sitofp", SToF}, {"arith.uitofp", UToF}, {"arith.fptosi", FToS}, {"arith.fptoui", FToU},
      {"arith.bitcast", Bitcast}, {"tt.bitcast", Bitcast}, {"tt.int_to_ptr", Bitcast}, {"tt.ptr_to_int", Bitcast},

      {"tt.addptr", AddPtr}, {"tt.broadcast", Broadcast}, {"tt.join", Join}, {"tt.split", Split},
  };
  // clang-format on
  const auto found = table.find(name);
  return found == table.end() ? std::nullopt : std::optional(found->second);
}

/// Our op with the same operands and results.
Values same(Source& source, Opcode opcode, Attributes attributes = {}) {
  return source.builder.create(opcode, source.operands(), source.result_types(), std::move(attributes))
      .result_values();
}

/// Lanes that a mask turns off often divide by zero, so only a divisor that all lanes share is trusted.
Values one_for_one(Source& source, Opcode opcode) {
  Values results = same(source, opcode);
  if (results.empty()) return results;
  Op& op = *results[0]->op;
  if (!is_division(op) || op.operands.size() != 2) return results;
  const Value& divisor = *op.operands[1];
  if ((divisor.type.is_scalar() || divisor.is(Opcode::Splat)) && constant_integer(divisor).value_or(0) == 0)
    op.attributes["partial"] = int64_t{1};
  return results;
}

Values along_axis(Source& source, Opcode opcode) {
  return same(source, opcode, {{"axis", source.integer("axis")}});
}

Values make_range(Source& source) {
  const int64_t start = source.integer("start");
  source.require(start == wrap_to(Scalar::I32, start) &&
                     source.integer("end") == start + source.result_type().elements(),
                 "the range does not match the result");
  return same(source, Opcode::Iota, {{"start", start}});
}

Values reshape(Source& source) {
  if (source.operand(0)->type == source.result_type()) return source.operands();
  return same(source, Opcode::Reshape);
}

Values concatenate(Source& source) {
  Value* first = source.operand(0);
  Shape shape = first->type.shape;
  shape.push_back(2);
  Value* pairs = source.builder.value(Opcode::Join, source.operands(), first->type.with_shape(shape));
  std::vector<int64_t> order(shape.size());
  std::iota(order.begin(), order.end(), -1);
  order[0] = first->type.rank();
  shape.pop_back();
  shape.insert(shape.begin(), 2);
  Value* stacked =
      source.builder.value(Opcode::Transpose, {pairs}, first->type.with_shape(shape), {{"order", order}});
  return {source.builder.value(Opcode::Reshape, {stacked}, source.result_type())};
}

/// It may choose between block pointers or descriptors, part by part.
Values select(Source& source) {
  source.require(source.operand_type(1) == source.operand_type(2), "the choices must have one type");
  Value* condition = source.operand(0);
  const Values& if_true = source.parts(1);
  const Values& if_false = source.parts(2);
  if (condition->type.is_scalar()) condition = source.builder.splat(condition, if_true[0]->type.shape);
  Values chosen;
  for (size_t i = 0; i < if_true.size(); ++i)
    chosen.push_back(
        source.builder.value(Opcode::Select, {condition, if_true[i], if_false[i]}, if_true[i]->type));
  return chosen;
}

Values clamp(Source& source) {
  const bool keeps_nan = source.integer("propagateNan") != 0;
  Value* raised = source.builder.binary(keeps_nan ? Opcode::FMaximum : Opcode::FMax, source.operand(0),
                                        source.operand(1));
  return {source.builder.binary(keeps_nan ? Opcode::FMinimum : Opcode::FMin, raised, source.operand(2))};
}

Values compare_floats(Source& source) {
  const std::string predicate = source.choice("predicate", 0,
                                              {"false", "oeq", "ogt", "oge", "olt", "ole", "one", "ord",
                                               "ueq", "ugt", "uge", "ult", "ule", "une", "uno", "true"});
  if (predicate == "false" || predicate == "true")
    return {source.builder.integer(source.result_type(), predicate == "true" ? 1 : 0)};
  return same(source, Opcode::FCmp, {{"predicate", predicate}});
}

Values dot(Source& source) {
  Attributes attributes;
  const Type& factor = source.operand(0)->type;
  const auto precisions = {"tf32", "tf32x3", "ieee", "bf16x3", "bf16x6"};
  if (factor.scalar == Scalar::F32)
    attributes["precision"] =
        source.has("inputPrecision") ? source.choice("inputPrecision", 0, precisions) : "ieee";
  if (factor.is_float() && bits_of(factor.scalar) == 8)
    attributes["imprecise"] = source.integer_or("maxNumImpreciseAcc", 0);
  return same(source, Opcode::Dot, attributes);
}

Values histogram(Source& source) {
  Value* values = source.operand(0);
  Value* mask = source.operand_count() > 1 ? source.operand(1)
                                           : source.builder.integer(values->type.with_scalar(Scalar::I1), 1);
  return {source.builder.value(Opcode::Histogram, {values, mask}, source.result_type())};
}

Values external_call(Source& source) {
  const std::string& symbol = source.text("symbol");
  if (!symbol.starts_with("__nv_"))
    source.unsupported(cat("the function '", symbol, "', from outside libdevice,"));
  return same(source, Opcode::Extern, {{"symbol", symbol}});
}

Values inline_asm(Source& source) {
  return same(source, source.integer("pure") != 0 ? Opcode::InlineAsm : Opcode::VolatileAsm,
              {{"code", source.text("asm_string")},
               {"constraints", source.text("constraints")},
               {"pack", source.integer("packed_element")}});
}

Values poison(Source& source) {
  Values zeros;
  for (const Type& type : source.result_types()) zeros.push_back(source.builder.zero(type));
  return zeros;
}

}  // namespace

std::optional<Values> read_arithmetic(Source& source) {
  const std::string& name = source.op.name;
  if (const auto opcode = renamed(name)) return one_for_one(source, *opcode);

  if (name == "arith.constant") return Values{read_constant(source)};
  if (name == "ub.poison") return poison(source);
  if (name == "tt.get_program_id") return along_axis(source, Opcode::ProgramId);
  if (name == "tt.get_num_programs") return along_axis(source, Opcode::NumPrograms);
  if (name == "tt.make_range") return make_range(source);

  if (name == "tt.splat") return Values{source.builder.splat(source.operand(0), source.result_type().shape)};
  if (name == "tt.reshape" || name == "tt.expand_dims" || name == "tt.unsplat") return reshape(source);
  if (name == "tt.trans") return same(source, Opcode::Transpose, {{"order", source.integers("order")}});
  if (name == "tt.cat") return concatenate(source);

  if (name == "arith.select") return select(source);
  if (name == "tt.clampf") return clamp(source);
  if (name == "arith.cmpf") return compare_floats(source);
  if (name == "arith.cmpi") {
    const auto predicates = {"eq", "ne", "slt", "sle", "sgt", "sge", "ult", "ule", "ugt", "uge"};
    return same(source, Opcode::Cmp, {{"predicate", source.choice("predicate", 0, predicates)}});
  }
  if (name == "tt.fp_to_fp") {
    const bool toward_zero = source.integer_or("rounding", 1) == 0;
    return same(source, Opcode::FCast, toward_zero ? Attributes{{"toward_zero", int64_t{1}}} : Attributes{});
  }
  if (name == "tt.extern_elementwise") return external_call(source);
  if (name == "tt.elementwise_inline_asm") return inline_asm(source);

  if (name == "tt.dot") return dot(source);
  if (name == "tt.dot_scaled") return Values{read_scaled_dot(source)};
  if (name == "tt.gather") return along_axis(source, Opcode::Gather);
  if (name == "tt.histogram") return histogram(source);
  return std::nullopt;
}

}  // namespace tilewright::ttir
