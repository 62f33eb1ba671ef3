#include "passes/chunk_rows.h"

#include <algorithm>
#include <unordered_set>

#include "analysis/alignment.h"
#include "ir/widen.h"
#include "passes/mask_test.h"
#include "passes/simplify.h"

namespace tilewright {
namespace {

constexpr int64_t kVectorBytes = 16;
constexpr int64_t kLeastWidthToCut = 16;

Value* mask_of(const Op& access) { return access.operands[access.opcode == Opcode::Store ? 2 : 1]; }
bool passes_mask_on(const Value& mask) {
  return mask.is(Opcode::And) || mask.is(Opcode::Broadcast) || mask.is(Opcode::Reshape);
}

/// Whether each column of a tensor of `shape` comes before `end`, given the columns' numbers.
Value* is_before(Builder& builder, Value* numbers, Value* end, const Shape& shape) {
  Shape row(shape.size(), 1);
  row.back() = shape.back();
  Value* before = builder.compare("slt", numbers, builder.splat(end, {shape.back()}));
  before = builder.value(Opcode::Reshape, {before}, Type::of(Scalar::I1, row));
  return builder.value(Opcode::Broadcast, {before}, Type::of(Scalar::I1, shape));
}

/// `whole`, with `head` for its first columns.
Value* overlay(Builder& builder, Value* head, Value* whole) {
  const Shape& shape = whole->type.shape;
  const int64_t width = head->type.shape.back();
  Shape folded = head->type.shape;
  folded.insert(folded.end() - 1, 1);
  Value* copies = builder.value(Opcode::Reshape, {head}, head->type.with_shape(folded));
  folded.end()[-2] = shape.back() / width;
  copies = builder.value(Opcode::Broadcast, {copies}, head->type.with_shape(folded));
  copies = builder.value(Opcode::Reshape, {copies}, whole->type);
  Value* numbers =
      builder.value(Opcode::Iota, {}, Type::of(Scalar::I32, {shape.back()}), {{"start", int64_t{0}}});
  return builder.value(Opcode::Select,
                       {is_before(builder, numbers, builder.i32(width), shape), copies, whole}, whole->type);
}

/// Some columns of wide tensors. With a width of 0, one column of single rows, as scalars.
class Columns {
 public:
  Columns(const WideRows& rows, const Builder& builder, Value* first, int64_t width)
      : rows_(rows), builder_(builder), first_(first), width_(width) {}

  Type type_of(const Value& wide) const {
    Shape shape = wide.type.shape;
    shape.back() = width_;
    return wide.type.with_shape(width_ == 0 ? Shape() : shape);
  }
  void assume(const Value* wide, Value* columns) { made_[wide] = columns; }
  /// Leaves out every column from `end` on.
  void stop_at(Value* end) { end_ = end; }

  void mark_unmasked() { unmasked_ = true; }

  Values of(const Values& wide) {
    for (const Op* op : rows_.recipe_of(wide))
      if (!made_.contains(op->result())) made_[op->result()] = make(*op);
    return operands_from(wide);
  }

  void store(const Op& store) {
    Values operands = of(store.operands);
    if (constant_integer(*operands[2]) == 0) return;
    builder_.location = store.location;
    operands[2] = limited(operands[2]);
    Attributes hints = store.attributes;
    if (hints.empty()) hints["cache"] = "cs";  // Or it pushes the rows out of the caches.
    builder_.create(Opcode::Store, std::move(operands), {}, std::move(hints));
  }

 private:
  Values operands_from(Values values) {
    for (Value*& value : values) {
      value = mapped(made_, value);
      if (width_ == 0 && value->type.is_tensor())
        value = builder_.value(Opcode::Reshape, {value}, value->type.element());
    }
    return values;
  }

  Value* numbers(int64_t start) {
    if (width_ == 0) return builder_.binary(Opcode::Add, first_, builder_.i32(start));
    Value* range = builder_.value(Opcode::Iota, {}, Type::of(Scalar::I32, {width_}), {{"start", start}});
    return builder_.binary(Opcode::Add, range, builder_.splat(first_, {width_}));
  }

  Value* limited(Value* mask) {
    if (end_ == nullptr) return mask;
    return builder_.binary(Opcode::And, mask, is_before(builder_, numbers(0), end_, mask->type.shape));
  }

  Value* make(const Op& op) {
    builder_.location = op.location;
    if (op.opcode == Opcode::Iota) return numbers(op.integer("start"));
    Values operands = operands_from(op.operands);
    const Type type = type_of(*op.result());
    if (width_ == 0 && !op.has(kElementwise)) return operands[0];
    const auto is_false = [](const Value* value) { return constant_integer(*value) == 0; };
    if (passes_mask_on(*op.result()) && std::ranges::any_of(operands, is_false)) return builder_.zero(type);
    if (op.opcode == Opcode::Load) {
      if (is_false(operands[1])) return operands[2];
      operands[1] = limited(operands[1]);
    }
    Attributes attributes = op.attributes;
    attributes.erase("divisors");  // They speak of the row's first column.
    attributes.erase("summed");
    if (unmasked_ && (op.opcode == Opcode::Exp || op.opcode == Opcode::FDiv))
      attributes["unmasked"] = int64_t{1};
    Value* columns = builder_.value(op.opcode, std::move(operands), type, std::move(attributes));
    columns->name = op.result()->name;
    return columns;
  }

  const WideRows& rows_;
  Builder builder_;
  Value* first_;
  int64_t width_;
  Value* end_ = nullptr;
  bool unmasked_ = false;
  ValueMap made_;
};

/// Whether `pointers` are a single row of neighbours, given guards that none of their offsets wraps around.
bool assume_run(const WideRows& rows, const Alignment& alignment, Value* pointers, Assumptions& host) {
  const auto run_of = [&](const Value& value) {
    return alignment.of(value, value.type.rank() - 1).consecutive;
  };
  if (run_of(*pointers) != pointers->type.elements()) return false;
  std::vector<Guard> guards;
  for (const Op* op : rows.recipe_of({pointers})) {
    if (op->has(kReads)) return false;
    if (op->opcode != Opcode::AddPtr && op->opcode != Opcode::ExtS && op->opcode != Opcode::ExtU) continue;
    const Value& offsets = *op->operands.back();
    const int bits = bits_of(offsets.type.scalar);
    if (bits == 64 || run_of(offsets) == 1 || offsets.is(Opcode::Iota)) continue;
    const auto range = host.allows("unwrapped") ? host.range_of(offsets) : std::nullopt;
    if (!range) return false;
    const int64_t limit = int64_t{1} << (bits - 1);
    guards.push_back({Guard::Kind::Within, *range, op->opcode == Opcode::ExtU ? 0 : -limit, limit - 2,
                      "unwrapped", op->location.prefix() + "the offsets do not wrap around"});
  }
  for (Guard& guard : guards) host.add(std::move(guard));
  return true;
}

/// Turns one reader into a loop.
class Chunker {
 public:
  Chunker(const WideRows& rows, const Alignment& alignment, const Op& reader, int64_t width,
          Assumptions& host)
      : rows_(rows), reader_(reader), width_(width) {
    std::vector<const Op*> accesses = rows.recipe_of(reader.operands);
    accesses.push_back(&reader);
    bool any_aligned = false;
    for (const Op* access : accesses) {
      if (!access->has(kReads | kWrites)) continue;
      find_bounds(mask_of(*access));
      Value* pointers = access->operands[0];
      const AxisFacts& facts = alignment.of(*pointers, pointers->type.rank() - 1);
      any_aligned |= facts.consecutive > 1 && facts.divisor >= kVectorBytes;
      if (!is_run(pointers) && assume_run(rows, alignment, pointers, host)) runs_.push_back(pointers);
    }
    ends_early_ = !any_aligned && width >= kLeastWidthToCut && !bounds_.empty() &&
                  std::ranges::all_of(accesses, [&](const Op* access) {
                    return !access->has(kReads | kWrites) || is_false_outside(*mask_of(*access));
                  });
    aligns_ = reader.opcode == Opcode::Store && !any_aligned && is_run(reader.operands[0]);
  }

  bool aligns() const { return aligns_; }

  /// Asks L2 for the rest of each row that is not among `fetched`, so that only the first chunk waits for
  /// memory.
  void prefetch(Builder builder, std::unordered_set<const Value*>& fetched) const {
    Values cold;
    for (const Op* op : rows_.recipe_of(reader_.operands))
      if (op->has(kReads) && is_run(op->operands[0]) && is_bounded(*mask_of(*op)) &&
          fetched.insert(op->operands[0]).second)
        cold.push_back(op->operands[0]);
    if (cold.empty()) return;
    Op& loop =
        builder.create(Opcode::For, {builder.i32(width_), builder.i32(rows_.extent()), builder.i32(width_)});
    Value* first = loop.add_region().add_argument(Type::of(Scalar::I32), "column");
    Builder body(loop.region(), builder.location);
    const Arm fetch = [&](Builder arm) {
      for (Value* pointers : cold)
        arm.create(Opcode::Prefetch, {pointer_at(arm, pointers, first)}, {},
                   {{"bytes", width_ * bytes_of(pointers->type.scalar)}});
      return Values();
    };
    branch(body, test_bounds(body, first, true), fetch, [](const Builder&) { return Values(); });
    body.create(Opcode::Yield, {});
  }

  Values reduce(Builder builder) const {
    Value* first = builder.i32(0);
    const auto read = [&](Place place) -> Arm {
      return [&, place](Builder arm) { return operands_of(arm, {first, place, width_}); };
    };
    const Values head = branch(builder, is_plain(builder, first), read(Place::Plain), read(Place::Edge));
    const Values parts =
        loop(builder, builder.i32(width_), head, [&](Builder& arm, const Chunk& chunk, Values both) {
          for (Value* value : operands_of(arm, chunk)) both.push_back(value);
          return widen(arm, reader_.region(), both, arm.integer(both[0]->type.with_scalar(Scalar::I1), 1));
        });
    ValueMap map;
    Op& whole = builder.clone(reader_, map);
    whole.operands = parts;
    return whole.result_values();
  }

  void store(Builder builder) const {
    Value* first = builder.i32(0);
    if (aligns_) {
      const int64_t bytes = bytes_of(reader_.operands[0]->type.scalar);
      const int64_t line = std::min(kLineBytes / bytes, width_);
      Value* address = builder.resize(address_of(builder, reader_.operands[0], first), Scalar::I32);
      Value* past = builder.binary(Opcode::DivU, address, builder.i32(bytes));
      Columns head(rows_, builder, first, line);
      first = builder.binary(Opcode::And, builder.binary(Opcode::Sub, first, past), builder.i32(line - 1));
      head.stop_at(first);
      head.store(reader_);
    }
    loop(builder, first, {}, [&](Builder& arm, const Chunk& chunk, const Values&) {
      columns_of(arm, chunk).store(reader_);
      return Values();
    });
  }

 private:
  enum class Place : uint8_t { Plain, Outside, Edge };
  struct Chunk {
    Value* first;
    Place place;
    int64_t width;  ///< If less than `width_`, the other columns are outside.
  };
  using Step = std::function<Values(Builder&, const Chunk&, Values carried)>;
  using Arm = std::function<Values(Builder)>;

  void find_bounds(Value* mask) {
    for (Values pending{mask}; !pending.empty();) {
      Value* part = pending.back();
      pending.pop_back();
      if (!rows_.is_wide(*part) || !masks_.insert(part).second) continue;
      if (passes_mask_on(*part))
        pending.insert(pending.end(), part->op->operands.begin(), part->op->operands.end());
      if (part->is(Opcode::Cmp) && can_test_mask(part, true)) bounds_.push_back(part);
    }
  }

  bool is_run(const Value* pointers) const { return std::ranges::count(runs_, pointers) != 0; }
  /// Whether `mask` is true wherever the bounds are.
  bool is_bounded(Value& mask) const {
    return std::ranges::all_of(rows_.recipe_of({&mask}), [&](const Op* op) {
      const Value& part = *op->result();
      return !masks_.contains(&part) || passes_mask_on(part) || constant_integer(part) == 1 ||
             std::ranges::count(bounds_, &part) != 0;
    });
  }

  bool is_false_outside(Value& mask) const {
    std::unordered_set<const Value*> off(bounds_.begin(), bounds_.end());
    for (const Op* op : rows_.recipe_of({&mask}))
      if (passes_mask_on(*op->result()) &&
          std::ranges::any_of(op->operands, [&](const Value* part) { return off.contains(part); }))
        off.insert(op->result());
    return off.contains(&mask);
  }

  Value* pointer_at(const Builder& builder, Value* pointers, Value* column) const {
    return Columns(rows_, builder, column, 0).of({pointers})[0];
  }
  Value* address_of(Builder& builder, Value* pointers, Value* column) const {
    return builder.value(Opcode::Bitcast, {pointer_at(builder, pointers, column)}, Type::of(Scalar::I64));
  }
  int64_t vector_bytes(const Value& pointers) const {
    return std::min(kVectorBytes, width_ * bytes_of(pointers.type.scalar));
  }

  Value* test_bounds(Builder& builder, Value* first, bool wanted) const {
    Value* all = builder.integer(Type::of(Scalar::I1), 1);
    for (Value* bound : Columns(rows_, builder, first, width_).of(bounds_)) {
      Value* test = test_mask(builder, bound, wanted);
      all = builder.binary(Opcode::And, all, test != nullptr ? test : builder.zero(all->type));
    }
    return all;
  }

  /// Whether the chunk lies inside its bounds, and is aligned if it should be.
  Value* is_plain(Builder& builder, Value* first) const {
    Value* plain = test_bounds(builder, first, true);
    if (!aligns_) return plain;
    Value* low_bits = builder.i64(0);
    for (Value* pointers : runs_) {
      Value* address = address_of(builder, pointers, first);
      low_bits =
          builder.binary(Opcode::Or, low_bits,
                         builder.binary(Opcode::And, address, builder.i64(vector_bytes(*pointers) - 1)));
    }
    plain = builder.binary(Opcode::And, plain, builder.compare("eq", low_bits, builder.i64(0)));
    return builder.binary(Opcode::And, plain,
                          builder.compare("sle", first, builder.i32(rows_.extent() - width_)));
  }

  /// Its runs of pointers are one address and constant offsets, which instructions hold for nothing.
  Columns columns_of(Builder& builder, const Chunk& where) const {
    const auto [first, place, width] = where;
    Columns chunk(rows_, builder, first, width);
    if (aligns_ && place != Place::Plain) chunk.stop_at(builder.i32(rows_.extent()));
    if (place == Place::Plain) chunk.mark_unmasked();
    if (place != Place::Edge)
      for (const Value* bound : bounds_)
        chunk.assume(bound, builder.integer(chunk.type_of(*bound), place == Place::Plain ? 1 : 0));
    for (Value* pointers : runs_) {
      Value* start = pointer_at(builder, pointers, first);
      if (aligns_ && place == Place::Plain)
        start->op->attributes["divisors"] = std::vector<int64_t>{vector_bytes(*pointers)};
      Value* range = builder.value(Opcode::Iota, {}, Type::of(Scalar::I32, {width}), {{"start", int64_t{0}}});
      Value* run = builder.binary(Opcode::AddPtr, builder.splat(start, {width}), range);
      chunk.assume(pointers, builder.value(Opcode::Reshape, {run}, chunk.type_of(*pointers)));
    }
    return chunk;
  }

  /// The reader's operands in all `width_` columns.
  Values operands_of(Builder& builder, const Chunk& chunk) const {
    Values values = columns_of(builder, chunk).of(reader_.operands);
    if (chunk.width == width_) return values;
    const Values outside = columns_of(builder, {chunk.first, Place::Outside, width_}).of(reader_.operands);
    for (size_t i = 0; i < values.size(); ++i) values[i] = overlay(builder, values[i], outside[i]);
    return values;
  }

  static Values branch(Builder& builder, Value* condition, const Arm& if_true, const Arm& if_false) {
    Op& op = builder.create(Opcode::If, {condition});
    for (const Arm* arm : {&if_true, &if_false}) {
      Block& region = op.add_region();
      const Values results = (*arm)(Builder(region, builder.location));
      Builder(region, builder.location).create(Opcode::Yield, results);
    }
    for (const Value* value : op.region().terminator().operands) op.add_result(value->type);
    return op.result_values();
  }

  Values loop(Builder& builder, Value* from, const Values& initial, const Step& step) const {
    Value* end = builder.i32(rows_.extent());
    Op& op = builder.create(Opcode::For, {from, end, builder.i32(width_)}, {}, {{"chunks", int64_t{1}}});
    Block& block = op.add_region();
    Value* first = block.add_argument(from->type, "column");
    Values carried;
    for (Value* value : initial) {
      op.operands.push_back(value);
      op.add_result(value->type);
      carried.push_back(block.add_argument(value->type));
    }
    const auto at = [&](Place place, int64_t width) -> Arm {
      return [&, place, width](Builder arm) { return step(arm, {first, place, width}, carried); };
    };
    const auto cut_to = [&](int64_t width, const Arm& otherwise) -> Arm {
      return [&, width, otherwise](Builder arm) {
        Value* rest = arm.binary(Opcode::Add, first, arm.i32(width));
        return branch(arm, test_bounds(arm, rest, false), at(Place::Edge, width), otherwise);
      };
    };
    Arm edge = at(Place::Edge, width_);
    if (ends_early_) edge = cut_to(width_ / 4, cut_to(width_ / 2, edge));
    const Arm other = [&](Builder arm) {
      if (bounds_.empty()) return edge(arm);
      return branch(arm, test_bounds(arm, first, false), at(Place::Outside, width_), edge);
    };
    Builder body(block, builder.location);
    body.create(Opcode::Yield, branch(body, is_plain(body, first), at(Place::Plain, width_), other));
    return op.result_values();
  }

  const WideRows& rows_;
  const Op& reader_;
  const int64_t width_;
  std::unordered_set<const Value*> masks_;
  Values bounds_;  ///< The comparisons of ranges that mask accesses.
  Values runs_;    ///< The pointers to single rows whose elements are neighbours.
  bool aligns_ = false;
  bool ends_early_ = false;  ///< A chunk whose end is outside the bounds is cut short.
};

}  // namespace

std::vector<Location> chunk_rows(Kernel& kernel, const WideRows& rows, int64_t width, bool prefetch,
                                 Assumptions& assumptions) {
  const Alignment alignment(kernel);
  std::vector<Location> aligned;
  ValueMap reduced;
  std::unordered_set<const Value*> fetched;
  for (Op* reader : rows.readers()) {
    const Chunker chunker(rows, alignment, *reader, width, assumptions);
    if (chunker.aligns()) aligned.push_back(reader->location);
    if (prefetch) chunker.prefetch(Builder::before(*reader), fetched);
    if (reader->opcode == Opcode::Store) {
      chunker.store(Builder::before(*reader));
      continue;
    }
    for (Value* result : chunker.reduce(Builder::before(*reader)))
      reduced[reader->result(result->index)] = result;
  }
  replace_uses(*kernel.body, reduced);
  for (Op* reader : rows.readers()) reader->erase();
  simplify(kernel);
  return aligned;
}

}  // namespace tilewright
