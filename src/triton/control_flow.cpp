// control_flow.cpp: Triton's ops with regions, and calls, which are inlined.
#include "triton/reader.h"

namespace tilewright::ttir {
namespace {

const generic::Region& region_of(const Source& source, size_t index) {
  source.require(index < source.op.regions.size(), "has too few regions");
  return source.op.regions[index];
}

/// Gives `op` a copy of the source's region of that index.
void add_region(Source& source, Op& op, std::string_view exit, Opcode terminator = Opcode::Yield) {
  const generic::Region& region = region_of(source, op.regions.size());
  Block& block = op.add_region();
  Values yielded;
  // An `if` may leave its second region empty.
  if (!region.empty()) {
    Values arguments;
    for (const generic::Argument& argument : region[0].arguments)
      for (Type& type : source.part_types(argument.type))
        arguments.push_back(block.add_argument(std::move(type)));
    yielded = read_region(source, region, arguments, exit, block);
  }
  Builder(block, op.location).create(terminator, std::move(yielded));
}

Op& create(Source& source, Opcode opcode, Attributes attributes = {}) {
  return source.builder.create(opcode, source.operands(), source.result_types(), std::move(attributes));
}

/// Triton gives all results of a loop the name of one variable, but the block's arguments have their own.
Values results_named_after(const Op& loop, const Block& block, size_t first) {
  for (size_t i = 0; i < loop.results.size() && first + i < block.arguments.size(); ++i)
    loop.result(i)->name = block.argument(first + i)->name;
  return loop.result_values();
}

Values for_loop(Source& source) {
  if (source.has("unsignedCmp")) source.unsupported("a loop with an unsigned comparison");
  Op& loop = create(source, Opcode::For);
  if (source.has("tt.num_stages")) loop.attributes["num_stages"] = source.integer("tt.num_stages");
  for (const char* hint : {"warp_specialize", "flatten"})
    if (source.has(cat("tt.", hint))) loop.attributes[hint] = int64_t{1};
  add_region(source, loop, "scf.yield");
  return results_named_after(loop, loop.region(), 1);
}

Values while_loop(Source& source) {
  Op& loop = create(source, Opcode::While);
  add_region(source, loop, "scf.condition", Opcode::Condition);
  add_region(source, loop, "scf.yield");
  return results_named_after(loop, loop.region(1), 0);
}

Values branch(Source& source) {
  Op& op = create(source, Opcode::If);
  add_region(source, op, "scf.yield");
  add_region(source, op, "scf.yield");
  return op.result_values();
}

Values combine(Source& source, Opcode opcode) {
  Op& op = create(source, opcode, {{"axis", source.integer("axis")}});
  if (source.integer_or("reverse", 0) != 0) op.attributes["reverse"] = int64_t{1};
  add_region(source, op, source.op.name + ".return");
  return op.result_values();
}

Values call(Source& source) {
  const std::string& name = source.text("callee");
  const auto found = source.reader.functions.find(name);
  if (found == source.reader.functions.end()) source.fail(cat("@", name, " is not defined"));
  // A function is out of the table while it is being inlined.
  const generic::Op* function = std::exchange(found->second, nullptr);
  if (function == nullptr) source.unsupported("a recursive call");
  Scope scope;
  const Source callee(source.reader, scope, source.op, source.block);
  Values results = read_region(callee, function->regions[0], source.operands(), "tt.return", source.block);
  found->second = function;
  return results;
}

}  // namespace

std::optional<Values> read_control_flow(Source& source) {
  const std::string& name = source.op.name;
  if (name == "scf.for") return for_loop(source);
  if (name == "scf.while") return while_loop(source);
  if (name == "scf.if") return branch(source);
  if (name == "tt.reduce") return combine(source, Opcode::Reduce);
  if (name == "tt.scan") return combine(source, Opcode::Scan);
  if (name == "tt.map_elementwise") return read_elementwise_map(source);
  if (name == "tt.call") return call(source);
  return std::nullopt;
}

}  // namespace tilewright::ttir
