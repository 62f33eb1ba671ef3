// Ops that rename a thread's registers, and those that move elements between threads.
#include "assign/scratch.h"
#include "cuda/emitter.h"
#include "cuda/shared_moves.h"
#include "cuda/trades.h"
#include "layout/conversion.h"

namespace tilewright {
namespace {

BitMap registers_from(Emitter& e, const Value& result, const BitMap& map, const Value& source) {
  const auto registers = register_map(e.layout(result), map, e.layout(source));
  internal_check(registers.has_value(), "the layouts around a '", result.op->name(), "' do not match");
  return registers.value_or(BitMap{});
}

BitMap scaled(BitMap map, int factor) {
  for (uint32_t& image : map.images) image *= factor;
  return map;
}

void convert_by_trades(Emitter& e, const Value& source, const Value& result, const Shuffles& plan) {
  const Trades trades(e.layout(source), e.layout(result), plan);
  const int words = e.registers(result) / plan.elements;
  const std::string name = e.declare(result);
  e.out.open();
  e.out.line("u32 words[", words, "];");
  trades.pack(e, source, "words");
  trades.trade(e, "words", words);
  e.out.line("TW_EACH(i, ", e.registers(result), ") ", name, "[", mapping(plan.order, "i"),
             "] = bit_cast<Several<", c_type(result.type), ", ", plan.elements, ">>(words[i / ",
             plan.elements, "]).at[i % ", plan.elements, "];");
  e.out.close();
}

void convert_by_shuffles(Emitter& e, const Value& source, const Value& result, const Shuffles& plan) {
  if (!plan.traded.empty()) return convert_by_trades(e, source, result, plan);
  const LinearLayout to = e.layout(result);
  const BitMap elements = plan.order.then(to.registers);
  const BitMap chosen = to.threads().then(plan.source_register);
  const BitMap& choices = plan.choices;
  const std::string each = cat("TW_EACH(j, ", plan.elements, ") ");
  const std::string name = e.declare(result);
  e.out.open("TW_EACH_STEP(i, ", to.register_count(), ", ", plan.elements, ") TW_EACH(choice, ",
             1 << choices.bits(), ")");
  e.out.line("Several<", c_type(result.type), ", ", plan.elements, "> part; ", each, "part.at[j] = ",
             e.element(source, mapping(choices, "choice", elements.then(plan.source_register), "i + j")),
             ";");
  if (!plan.stays)
    e.out.line("part = fetch(part, ",
               mapping(to.threads().then(plan.lane), "thread", elements.then(plan.lane), "i"), ");");
  e.out.line("if (choice == 0 || ", mapping(chosen, "thread"), " == ", mapping(choices, "choice"), ") ", each,
             name, "[", mapping(plan.order, "i + j"), "] = part.at[j];");
  e.out.close();
}

/// Opens a loop over `pass`, each round of which may overwrite the scratch area.
void open_rounds(Emitter& e, int64_t rounds) {
  e.out.open("TW_EACH(pass, ", rounds, ")");
  e.out.open("if (pass > 0)");
  e.sync();
  e.out.close();
}

/// For a source that is larger than the scratch area. `offset` is that of the element which register i takes.
void gather_in_rounds(Emitter& e, const Op& op, const std::string& offset, uint32_t window) {
  const Value& source = *op.operands[0];
  const LinearLayout from = e.layout(source);
  const int bytes = source.type.element_bytes();
  AccessLimits limits = store_limits(from, e.sm);
  limits.window = window;
  const std::string name = e.declare(*op.result());
  const std::string each = cat("TW_EACH(i, ", e.registers(*op.result()), ") ");
  const SharedPlace place{source.type, e.scratch(claim_scratch(e, op)), window};
  e.out.line(each, name, "[i] = {};");
  open_rounds(e, source.type.elements() * bytes / window);
  write_shared(e, place, plan_access(from, dense_offsets(source.type), bytes, limits), from,
               [&](const std::string& index) { return e.element(source, index); });
  e.sync();
  e.out.line(each, "load_shared<1>(&", name, "[i], ", place.base, " + ", offset, " % ", window, ", ", offset,
             " / ", window, " == pass);");
  e.out.close();
}

}  // namespace

BitMap dense_offsets(const Type& type) {
  return scaled(identity_map(log2_of(type.elements())), type.element_bytes());
}

void emit_shape_op(Emitter& e, const Op& op) {
  const Value& result = *op.result();
  if (op.opcode == Opcode::Iota) {
    const std::string start = op.integer("start") == 0 ? "" : cat(" + ", op.integer("start"));
    const BitMap number = identity_map(log2_of(result.type.elements()));
    return e.define(
        result, [&](const std::string& i) { return Emitter::position(e.layout(result), number, i) + start; });
  }
  const Value& source = *op.operands[0];
  if (source.type.kind == Type::Kind::Shared) return e.bind(result, e.name(source));
  if (source.type.is_scalar() && op.opcode != Opcode::Join) return e.bind_uniform(result, e.name(source));

  if (op.opcode == Opcode::Join) {
    const BitMap half = registers_from(e, result, coordinate_map({result.type.elements() / 2, 2}, 0), source);
    const BitMap side = e.layout(result).registers.then(coordinate_map({result.type.elements() / 2, 2}, 1));
    return e.define(result, [&](const std::string& i) {
      return cat(mapping(side, i), " ? ", e.element(*op.operands[1], mapping(half, i)), " : ",
                 e.element(source, mapping(half, i)));
    });
  }
  if (op.opcode == Opcode::Split) {
    const BitMap first =
        registers_from(e, result, scaled(identity_map(log2_of(result.type.elements())), 2), source);
    const uint32_t second = e.layout(source).registers.preimage(1).value_or(0);
    for (size_t side = 0; side < 2; ++side)
      e.define(*op.result(side), [&](const std::string& i) {
        return e.element(source, cat(mapping(first, i), " + ", side * second));
      });
    return;
  }
  e.bind_alias(result, source, registers_from(e, result, source_map(op), source));
}

void emit_conversion(Emitter& e, const Op& op) {
  const Value& source = *op.operands[0];
  const Value& result = *op.result();
  const LinearLayout from = e.layout(source);
  const LinearLayout to = e.layout(result);
  if (const auto registers = register_map(to, source_map(op), from))
    return e.bind_alias(result, source, *registers);

  const int bytes = result.type.element_bytes();
  if (const auto shuffles = plan_shuffles(from, to, bytes))
    return convert_by_shuffles(e, source, result, *shuffles);

  const Conversion plan = plan_conversion(from, to, bytes, e.sm);
  const std::string name = e.declare(result);
  const SharedPlace place{result.type, e.scratch(claim_scratch(e, op)),
                          plan.rounds == 1 ? 0U : plan.buffer_bytes};
  if (plan.rounds > 1) open_rounds(e, plan.rounds);
  write_shared(e, place, plan.store, from,
               [&](const std::string& index) { return e.element(source, index); });
  e.sync();
  read_shared(e, place, plan.load, registers_of(name));
  if (plan.rounds > 1) e.out.close();
}

void emit_gather(Emitter& e, const Op& op) {
  const Value& source = *op.operands[0];
  const Value& indices = *op.operands[1];
  const LinearLayout layout = e.layout(indices);
  const GatherMaps maps = gather_maps(op);
  // The place of the element that register i takes, by any `map` from the source's element numbers.
  const auto place = [&](const BitMap& map, const std::string& i) {
    const std::string index = cat("u32(", e.element(indices, i), ") % ", 1 << maps.index.bits());
    return cat("(", Emitter::position(layout, maps.kept.then(map), i), " + ",
               mapping(maps.index.then(map), index), ")");
  };
  if (const auto plan = gather_shuffles(op, e.layouts)) {
    const std::string name = e.declare(*op.result());
    const std::string wanted =
        mapping(plan->choices, "choice", layout.registers.then(maps.kept).then(plan->source_register), "i");
    e.out.open("TW_EACH(i, ", layout.register_count(), ") TW_EACH(choice, ", 1 << plan->choices.bits(), ")");
    e.out.line("const auto fetched = fetch(", e.element(source, wanted), ", ", place(plan->lane, "i"), ");");
    e.out.line("if (choice == 0 || ", place(plan->source_register, "i"), " == ", wanted, ") ", name,
               "[i] = fetched;");
    return e.out.close();
  }
  const BitMap offsets = dense_offsets(source.type);
  if (const int window = scratch_bytes(op, e.layouts);
      window < source.type.elements() * source.type.element_bytes())
    return gather_in_rounds(e, op, place(offsets, "i"), window);
  store_to_shared(e, source, e.scratch(claim_scratch(e, op)), offsets);
  e.sync();
  e.define(*op.result(), [&](const std::string& i) {
    return cat("read_shared<", c_type(source.type), ">(", e.scratch(), " + ", place(offsets, i), ")");
  });
}

void emit_histogram(Emitter& e, const Op& op) {
  const Value& values = *op.operands[0];
  const Value& counts = *op.result();
  e.define(counts, [](const std::string&) { return "0"; });
  store_to_shared(e, counts, e.scratch(claim_scratch(e, op)), dense_offsets(counts.type));
  e.sync();
  const std::string value = e.element(values, "i");
  const std::string counted =
      cat(e.element(*op.operands[1], "i"), " && ", value, " < ", counts.type.elements(), "U");
  e.out.line("TW_EACH(i, ", e.registers(values), ") if (", Emitter::if_owner(e.layout(values), counted),
             ") atomic_add_shared(", e.scratch(), " + 4 * ", value, ", 1);");
  e.sync();
  e.define(counts, [&](const std::string& i) {
    return cat("read_shared<u32>(", e.scratch(), " + ",
               Emitter::position(e.layout(counts), dense_offsets(counts.type), i), ")");
  });
}

}  // namespace tilewright
