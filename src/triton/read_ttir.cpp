// read_ttir.cpp: finds the kernel in a module and makes its parameters. reader.h leads to the rest.
#include "triton/read_ttir.h"

#include "ir/verify.h"
#include "triton/reader.h"
#include "triton/windows.h"

namespace tilewright {
namespace {

using ttir::Source;

/// Fills `reader.functions`, and gives the first that is not private.
const generic::Op* collect_functions(ttir::Reader& reader, const std::vector<generic::Op>& ops) {
  const generic::Op* entry = nullptr;
  for (const generic::Op& op : ops) {
    const generic::Op* candidate = nullptr;
    const bool has_body = op.regions.size() == 1 && !op.regions[0].empty();
    if (op.name == "builtin.module" && has_body) {
      candidate = collect_functions(reader, op.regions[0][0].ops);
    } else if (const auto* name = op.attributes.find("sym_name");
               op.name == "tt.func" && has_body && name != nullptr) {
      reader.functions[name->text] = &op;
      const auto* visibility = op.attributes.find("sym_visibility");
      if (visibility == nullptr || visibility->text != "private") candidate = &op;
    }
    if (entry == nullptr) entry = candidate;
  }
  return entry;
}

int64_t declared_divisor(const Source& function, size_t index) {
  const auto* list = function.op.attributes.find("arg_attrs");
  const auto* hint =
      list != nullptr && index < list->items.size() ? list->items[index].find("tt.divisibility") : nullptr;
  const int64_t divisor = hint != nullptr ? function.integer(*hint) : 1;
  return divisor > 0 ? divisor & -divisor : 1;
}

/// Gives the parts of the function's arguments.
Values add_parameters(Source& function, Kernel& kernel) {
  const auto add = [&](const Type& type, int64_t divisor) {
    kernel.divisors.push_back(divisor);
    return kernel.body->add_argument(type);
  };
  const std::vector<generic::Argument>& arguments = function.op.regions[0][0].arguments;
  Values parts;
  for (size_t i = 0; i < arguments.size(); ++i) {
    const generic::Type& type = arguments[i].type;
    const std::vector<Type> types = function.part_types(type);
    if (type.kind != generic::Type::Kind::Descriptor) {
      if (types.size() > 1 || !types[0].is_scalar())
        function.unsupported(cat("a parameter of type ", type.spelling));
      parts.push_back(add(types[0], declared_divisor(function, i)));
      continue;
    }

    // Triton lists the sizes and strides as further arguments, which the kernel may read too.
    const size_t rank = type.tile.shape.size();
    function.require(i + 2 * rank < arguments.size(),
                     "a descriptor must be followed by its sizes and strides");
    ttir::Window window{add(types[0], 16), add(types[1], 1)};
    for (size_t axis = 0; axis < rank; ++axis)
      window.sizes.push_back(add(Type::of(Scalar::I32), declared_divisor(function, ++i)));
    for (size_t axis = 0; axis < rank; ++axis) {
      const int64_t aligned = axis + 1 < rank ? 16 / type.tile.element_bytes() : 1;
      window.strides.push_back(
          add(Type::of(Scalar::I64), std::max(aligned, declared_divisor(function, ++i))));
    }
    for (const Values& group : {window.parts(), window.sizes, window.strides})
      parts.insert(parts.end(), group.begin(), group.end());
  }
  return parts;
}

/// Ops that the reader made up belong to the op around them.
int line_of(const ttir::Reader& reader, const Op* op, int otherwise) {
  for (; op != nullptr; op = op->enclosing())
    if (const auto found = reader.lines.find(op); found != reader.lines.end()) return found->second;
  return otherwise;
}

}  // namespace

Kernel read_ttir(std::string_view text, const std::string& file) {
  const generic::Module module = generic::parse(text, file);
  ttir::Reader reader{module, file};
  const generic::Op* entry = collect_functions(reader, module.ops);
  if (entry == nullptr) throw UserError({file, 1}, "there is no public 'tt.func'");

  Kernel kernel;
  ttir::Scope scope;
  Source function(reader, scope, *entry, *kernel.body);
  kernel.name = function.text("sym_name");
  kernel.location = function.builder.location;
  // A kernel may return values, but nothing receives them.
  read_region(function, entry->regions[0], add_parameters(function, kernel), "tt.return", *kernel.body);
  function.builder.create(Opcode::Yield, {});

  if (const auto excess = exceeds_limits(kernel)) {
    const Location& known = excess->op->location;
    throw Unsupported(known.known() ? known : Location{file, line_of(reader, excess->op, entry->line)},
                      excess->message);
  }
  if (const auto violation = verify(kernel))
    throw UserError({file, line_of(reader, violation->op, entry->line)}, violation->message);
  return kernel;
}

}  // namespace tilewright
