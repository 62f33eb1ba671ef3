// memory.cpp: Triton's loads, stores, atomics and other effects.
#include <limits>
#include <numeric>

#include "ir/floats.h"
#include "ir/widen.h"
#include "triton/reader.h"
#include "triton/windows.h"

namespace tilewright::ttir {
namespace {

using Kind = generic::Type::Kind;

constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();
constexpr int64_t kPadWithNaN = 2;

Attributes cache_hints(const Source& source) {
  Attributes hints;
  if (source.integer_or("cache", 1) != 1)
    hints["cache"] = source.choice("cache", 2, {"ca", "cg", "wb", "cs", "wt", "cv"});
  if (source.integer_or("evict", 1) != 1) hints["evict"] = source.choice("evict", 2, {"first", "last"});
  // From Triton 3.9 on, one attribute holds both.
  if (const generic::Attribute* policy = source.op.attributes.find("cachePolicy")) {
    if (const auto* cache = policy->find("cache_modifier"); cache != nullptr && cache->text != "none")
      hints["cache"] = cache->text;
    if (const auto* evict = policy->find("eviction_policy");
        evict != nullptr && evict->text != "evict_normal")
      hints["evict"] = evict->text.substr(evict->text.find('_') + 1);
  }
  if (source.integer_or("isVolatile", 0) != 0) hints["volatile"] = int64_t{1};
  return hints;
}

Attributes memory_order(const Source& source) {
  return {{"order", source.choice("sem", 1, {"relaxed", "acquire", "release", "acq_rel"})},
          {"scope", source.choice("scope", 1, {"gpu", "cta", "sys"})}};
}

Type data_of(const Access& access) { return access.pointers->type.with_scalar(access.pointers->type.scalar); }

/// Memory holds a pointer as an i64, and a descriptor's tile may leave out axes of extent 1.
Value* convert(Source& source, Value* value, const Type& type) {
  if (value->type.pointer != type.pointer) return source.builder.value(Opcode::Bitcast, {value}, type);
  return value->type == type ? value : source.builder.value(Opcode::Reshape, {value}, type);
}

// ---- Where an op reads or writes ----

Window window_operand(const Source& source, Kind kind) {
  source.require(source.operand_type(0).kind == kind,
                 kind == Kind::Descriptor ? "needs a descriptor" : "needs a block pointer");
  return Window::of(source.operand_type(0), source.parts(0));
}

/// The operands from `first` on, which are one scalar integer for each axis of the window.
Values offsets_from(const Source& source, size_t first, size_t count) {
  Values offsets = source.operands(first);
  source.require(offsets.size() == count, "needs an offset for each axis");
  for (const Value* offset : offsets)
    source.require(offset->type.is_integer() && offset->type.is_scalar(), "an offset must be an integer");
  return offsets;
}

Access block_at(Source& source, const Window& window, const Values& starts,
                const std::vector<int64_t>& checked) {
  const Shape& block = source.operand_type(0).tile.shape;
  Values indices;
  for (size_t axis = 0; axis < block.size(); ++axis)
    indices.push_back(index_range(source.builder, starts[axis], block[axis]));
  return access_window(source.builder, window, indices, checked);
}

/// Through pointers with an optional mask, or through a block pointer.
Access plain_access(Source& source, size_t mask) {
  if (source.operand_type(0).kind == Kind::BlockPointer) {
    const Window window = window_operand(source, Kind::BlockPointer);
    return block_at(source, window, window.starts,
                    source.has("boundaryCheck") ? source.integers("boundaryCheck") : std::vector<int64_t>{});
  }
  Value* pointers = source.operand(0);
  if (mask < source.operand_count()) return {pointers, source.operand(mask)};
  return {pointers, source.builder.integer(pointers->type.with_scalar(Scalar::I1), 1)};
}

Access descriptor_block(Source& source, size_t first_offset) {
  const Window window = window_operand(source, Kind::Descriptor);
  std::vector<int64_t> axes(window.sizes.size());
  std::iota(axes.begin(), axes.end(), 0);
  return block_at(source, window, offsets_from(source, first_offset, axes.size()), axes);
}

Access descriptor_rows(Source& source) {
  const Window window = window_operand(source, Kind::Descriptor);
  Value* rows = source.operand(1);
  source.require(window.sizes.size() == 2 && rows->type.is_integer() && rows->type.rank() == 1,
                 "needs a descriptor of two axes and a vector of rows");
  Value* columns = index_range(source.builder, source.operand(2), source.operand_type(0).tile.shape[1]);
  return access_window(source.builder, window, {source.builder.resize(rows, Scalar::I64), columns}, {0, 1});
}

// ---- Loads and stores ----

Values load(Source& source, const Access& access, Value* fill) {
  Value* loaded = source.builder.value(Opcode::Load, {access.pointers, access.mask, fill}, data_of(access),
                                       cache_hints(source));
  return {convert(source, loaded, source.result_type())};
}

Values plain_load(Source& source) {
  const Access access = plain_access(source, 1);
  const Type data = data_of(access);
  if (source.operand_count() > 2) return load(source, access, convert(source, source.operand(2), data));
  const bool pads_with_nan = data.is_float() && source.integer_or("padding", 1) == kPadWithNaN;
  return load(source, access, pads_with_nan ? source.builder.real(data, kNaN) : source.builder.zero(data));
}

Values descriptor_load(Source& source, const Access& access) {
  Builder& builder = source.builder;
  const Type element = data_of(access).element();
  Value* pads_with_nan = window_operand(source, Kind::Descriptor).pads_with_nan;
  Value* fill = builder.zero(element);
  if (element.is_float() && constant_integer(*pads_with_nan) != 0)
    fill = builder.value(Opcode::Select, {pads_with_nan, builder.real(element, kNaN), fill}, element);
  return load(source, access, builder.splat(fill, access.pointers->type.shape));
}

Values store(Source& source, const Access& access, size_t values) {
  Value* data = convert(source, source.operand(values), data_of(access));
  source.builder.create(Opcode::Store, {access.pointers, data, access.mask}, {}, cache_hints(source));
  return {};
}

// ---- Atomics ----

/// Unlike a volatile load, it has an order and a scope.
Value* atomic_load(Source& source, const Access& access) {
  const Type data = data_of(access);
  return source.builder.value(Opcode::AtomicLoad, {access.pointers, access.mask, source.builder.zero(data)},
                              data, memory_order(source));
}

Values atomic_store(Source& source) {
  const Access access = plain_access(source, 2);
  source.builder.create(Opcode::AtomicStore, {access.pointers, source.operand(1), access.mask}, {},
                        memory_order(source));
  return {};
}

/// Adding zero without releasing is Triton's idiom for an atomic load. As an update it would write the old
/// value back, which across PCIe can undo a store of the host's. A tile of floats stays an update, as in
/// stock Triton, since that turns -0 into 0.
bool only_reads(const Value& addend, const Attributes& attributes) {
  const auto is = [&](const char* key, const char* text) {
    return std::get<std::string>(attributes.at(key)) == text;
  };
  if (!is("order", "relaxed") && !is("order", "acquire")) return false;
  if (is("kind", "add")) return is_zero(addend);
  return is("kind", "fadd") && addend.is(Opcode::Constant) && addend.type.is_float() &&
         addend.op->real("value") == 0;
}

Values atomic_rmw(Source& source) {
  Attributes attributes = memory_order(source);
  attributes["kind"] = source.choice(
      "atomic_rmw_op", 1, {"and", "or", "xor", "add", "fadd", "max", "min", "umax", "umin", "xchg"});
  const Access access = plain_access(source, 2);
  if (only_reads(*source.operand(1), attributes)) return {atomic_load(source, access)};
  return {source.builder.value(Opcode::AtomicRmw, {access.pointers, source.operand(1), access.mask},
                               source.result_type(), attributes)};
}

/// A loop that carries which elements have yet to show their value.
Values atomic_poll(Source& source) {
  if (source.operand_count() > 2) source.unsupported("tl.atomic_poll with a timeout");
  const Type flags = source.result_type();
  Value* everywhere = source.builder.integer(flags, 1);
  Op& loop = source.builder.create(Opcode::While, {everywhere}, {flags});
  Source poll(source.reader, source.scope, source.op, loop.add_region());
  Value* waiting = poll.block.add_argument(flags);
  Value* differs =
      poll.builder.compare("ne", atomic_load(poll, {source.operand(0), waiting}), source.operand(1));
  waiting = poll.builder.binary(Opcode::And, waiting, differs);
  poll.builder.create(Opcode::Condition, {any_of(poll.builder, waiting), waiting});
  Block& again = loop.add_region();
  Builder(again, loop.location).create(Opcode::Yield, {again.add_argument(flags)});
  return {everywhere};
}

Values descriptor_reduce(Source& source) {
  const Access access = descriptor_block(source, 2);
  const Type data = data_of(access);
  std::string kind = source.choice("kind", 1, {"add", "min", "max", "inc", "dec", "and", "or", "xor"});
  if (kind == "inc" || kind == "dec") source.unsupported(cat("a descriptor's atomic '", kind, "'"));
  if (kind == "add" && data.is_float()) kind = "fadd";
  if ((kind == "min" || kind == "max") && source.operand_type(0).is_unsigned) kind = "u" + kind;
  source.builder.value(Opcode::AtomicRmw,
                       {access.pointers, convert(source, source.operand(1), data), access.mask}, data,
                       {{"kind", kind}, {"order", "relaxed"}, {"scope", "gpu"}});
  return {};
}

// ---- Making and moving windows ----

/// Only for a value of the current block, since elsewhere it may be computed without the promise being made.
void promise_divisor(const Source& source, const Value& scalar, int64_t divisor) {
  Op* op = scalar.op;
  if (op == nullptr || op->parent != &source.block || op->results.size() != 1 || scalar.is(Opcode::Constant))
    return;
  op->attributes.try_emplace("divisors", std::vector{divisor});
  if (scalar.is(Opcode::ExtS) || scalar.is(Opcode::ExtU)) promise_divisor(source, *op->operands[0], divisor);
}

/// Triton demands that its base and its outer strides be multiples of 16 bytes.
Values make_descriptor(Source& source) {
  const Type& block = source.result_type(Kind::Descriptor);
  const size_t rank = block.shape.size();
  source.require(source.operand_count() == 1 + 2 * rank,
                 "needs a base, and a size and a stride for each axis");
  Window window{
      source.operand(0),
      source.builder.integer(Type::of(Scalar::I1), source.integer_or("padding", 1) == kPadWithNaN ? 1 : 0)};
  for (size_t axis = 0; axis < rank; ++axis) {
    window.sizes.push_back(source.operand(1 + axis));
    window.strides.push_back(source.operand(1 + rank + axis));
    if (axis + 1 < rank) promise_divisor(source, *window.strides.back(), 16 / block.element_bytes());
  }
  promise_divisor(source, *window.base, 16);
  return window.parts();
}

Values advance(Source& source) {
  Window window = window_operand(source, Kind::BlockPointer);
  const Values steps = offsets_from(source, 1, window.starts.size());
  for (size_t axis = 0; axis < steps.size(); ++axis)
    if (constant_integer(*steps[axis]) != 0)
      window.starts[axis] = source.builder.binary(Opcode::Add, window.starts[axis], steps[axis]);
  return window.parts();
}

Values effect(Source& source, Opcode opcode, Attributes attributes) {
  source.builder.create(opcode, source.operands(), {}, std::move(attributes));
  return {};
}

/// As earlier releases of Triton write it.
Values control_grid_dependency(Source& source, const char* action) {
  source.builder.create(Opcode::VolatileAsm, {}, {Type::of(Scalar::I32)},
                        {{"code", cat("griddepcontrol.", action, "; // dummy $0")},
                         {"constraints", "=r"},
                         {"pack", int64_t{1}}});
  return {};
}

}  // namespace

std::optional<Values> read_memory(Source& source) {
  const std::string& name = source.op.name;
  if (name == "tt.load") return plain_load(source);
  if (name == "tt.store") return store(source, plain_access(source, 2), 1);
  if (name == "tt.atomic_rmw") return atomic_rmw(source);
  if (name == "tt.atomic_load") return Values{atomic_load(source, plain_access(source, 1))};
  if (name == "tt.atomic_store") return atomic_store(source);
  if (name == "tt.atomic_poll") return atomic_poll(source);
  if (name == "tt.atomic_cas")
    return Values{source.builder.value(Opcode::AtomicCas, source.operands(), source.result_type(),
                                       memory_order(source))};

  // Its operands are the parts of a block pointer, in order.
  if (name == "tt.make_tensor_ptr") return source.operands();
  if (name == "tt.advance") return advance(source);
  if (name == "tt.make_tensor_descriptor") return make_descriptor(source);
  if (name == "tt.descriptor_load") return descriptor_load(source, descriptor_block(source, 1));
  if (name == "tt.descriptor_gather") return descriptor_load(source, descriptor_rows(source));
  if (name == "tt.descriptor_store") return store(source, descriptor_block(source, 2), 1);
  if (name == "tt.descriptor_scatter") return store(source, descriptor_rows(source), 3);
  if (name == "tt.descriptor_reduce") return descriptor_reduce(source);

  if (name == "gpu.barrier" || name == "ttg.barrier") return effect(source, Opcode::Barrier, {});
  if (name == "tt.grid_dependency_wait") return control_grid_dependency(source, "wait");
  if (name == "tt.grid_dependency_launch_dependents")
    return control_grid_dependency(source, "launch_dependents");
  if (name == "tt.assert") return effect(source, Opcode::Assert, {{"message", source.text("message")}});
  if (name == "tt.print") {
    Attributes attributes = {{"prefix", source.text("prefix")}, {"signed", source.integers("isSigned")}};
    if (source.integer("hex") != 0) attributes["hex"] = int64_t{1};
    return effect(source, Opcode::Print, attributes);
  }
  if (name == "llvm.intr.assume") return Values{};
  return std::nullopt;
}

}  // namespace tilewright::ttir
