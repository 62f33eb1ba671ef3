#include "grid/find_coordinates.h"

#include <algorithm>

#include "analysis/index_forms.h"
#include "analysis/slice.h"
#include "passes/simplify.h"

namespace tilewright {
namespace {

constexpr int kMostCoordinates = 8;

Value* unextended(Value* value) { return value->is(Opcode::ExtS) ? value->op->operands[0] : value; }

Value* rebuild(Value* launch_constant, Builder& builder, ValueMap& copies) {
  if (launch_constant->op == nullptr || copies.contains(launch_constant))
    return mapped(copies, launch_constant);
  for (Value* operand : launch_constant->op->operands) rebuild(operand, builder, copies);
  Op& copy = builder.clone(*launch_constant->op, copies);
  make_total(copy);
  return copy.result();
}

/// The scalars of one banded order, as the header names them.
struct Bands {
  Value *i, *j;
  Polynomial pid, m, n, g;
};

class CoordinateFinder {
 public:
  explicit CoordinateFinder(TiledKernel& tiled) : tiled_(tiled), host_(tiled.host), ids_(tiled.ids()) {
    walk(*tiled.kernel.body, [&](Op& op) {
      if (op.results.size() == 1 && op.result()->type.is_scalar() && op.result()->type.is_integer() &&
          bits_of(op.result()->type.scalar) >= 32)
        scalars_.push_back(&op);
    });
  }

  /// Takes one step, and gives whether there was one to take.
  bool run() {
    for (const Op* op : scalars_)
      if (const auto bands = bands_with_column(*op))
        if (const std::vector<int> old = coordinates_in(bands->pid); !old.empty())
          return replace_bands(*bands, old);
    return std::ranges::any_of(scalars_, [&](const Op* op) { return replace_division(*op); });
  }

 private:
  Polynomial form(Value* scalar) { return forms_.integers(scalar).value_or(Form{}).value; }
  bool is_fixed(const Polynomial& value) const {
    return value.valid() && !value.mentions([&](int id) { return forms_.varies(id); });
  }
  ExprId on_host(const Polynomial& fixed) { return forms_.range_of(fixed, {}, host_).value_or(-1); }
  Value* find(Opcode opcode, const std::function<bool(const Op&)>& test) const {
    const auto found =
        std::ranges::find_if(scalars_, [&](const Op* op) { return op->opcode == opcode && test(*op); });
    return found == scalars_.end() ? nullptr : (*found)->result();
  }

  // ---- Bands ----

  std::optional<Bands> bands_with_column(const Op& j) {
    if (j.opcode != Opcode::DivS || !j.operands[1]->is(Opcode::MinS)) return std::nullopt;
    Values sides = j.operands[1]->op->operands;
    if (is_fixed(form(sides[0]))) std::swap(sides[0], sides[1]);
    const Polynomial g = form(sides[1]);
    Value* band = find(Opcode::DivS, [&](const Op& op) {
      return is_fixed(form(sides[0]) + g * form(op.result())) && !is_fixed(form(op.result()));
    });
    if (band == nullptr || !is_fixed(g)) return std::nullopt;

    const Polynomial pid = form(band->op->operands[0]), size = form(band->op->operands[1]);
    const Polynomial first = g * form(band), n = size.quotient(g);
    const auto is_place_in_band = [&](Value* value) {
      return form(value) == pid - size * form(band) ||
             (value->is(Opcode::RemS) && value->op->operands == band->op->operands);
    };
    Value* row = find(Opcode::RemS, [&](const Op& op) {
      return op.operands[1] == j.operands[1] &&
             (is_place_in_band(op.operands[0]) || form(op.operands[0]) == pid);
    });
    if (row == nullptr || !is_fixed(size) || !(n * g == size) || !is_place_in_band(j.operands[0]))
      return std::nullopt;
    Value* i = find(Opcode::Add, [&](const Op& op) { return form(op.result()) == first + form(row); });
    if (i == nullptr) return std::nullopt;
    return Bands{i, j.result(), pid, form(sides[0]) + first, n, g};
  }

  /// `pid` is one coordinate, or two in row-major order. Gives them, the slower first.
  std::vector<int> coordinates_in(const Polynomial& pid) {
    for (int fast = 0; fast < tiled_.coordinates(); ++fast) {
      if (ids_[fast] == nullptr) continue;
      if (pid == form(ids_[fast])) return {fast};
      for (int slow = 0; slow < tiled_.coordinates(); ++slow) {
        if (ids_[slow] == nullptr || slow == fast) continue;
        const Polynomial pitch = pid.quotient(form(ids_[slow]));
        if (!is_fixed(pitch) || !(pid == pitch * form(ids_[slow]) + form(ids_[fast]))) continue;
        require_equal(tiled_.extent(fast), on_host(pitch));
        return {slow, fast};
      }
    }
    return {};
  }

  void require_equal(ExprId programs, ExprId tiles) {
    tiled_.require(host_.combine(HostExpr::Kind::Sub, programs, tiles), 0, 0,
                   "the grid has a program for each tile");
  }

  bool replace_bands(const Bands& bands, const std::vector<int>& old) {
    using enum HostExpr::Kind;
    ExprId programs = host_.constant(1);
    for (const int each : old) programs = host_.combine(Mul, programs, tiled_.extent(each));
    const ExprId m = on_host(bands.m), n = on_host(bands.n);
    require_equal(programs, host_.combine(Mul, m, n));
    for (const ExprId size : {m, n, programs, on_host(bands.g * bands.n)})
      tiled_.require(size, 1, INT32_MAX, "its bands are not empty, and their sizes do not overflow");

    const std::string name = tiled_.name(old[0]);
    const int rows = old.size() == 2 ? old[1] : tiled_.add_coordinate(old[0], m, "");
    tiled_.redefine(rows, m, "the rows of the bands of " + name);
    tiled_.redefine(old[0], n, "the columns of the bands of " + name);
    Builder builder = tiled_.at_start();
    const auto id = [&](int coordinate, const Value* like) {
      Value* value = tiled_.make_id(builder, coordinate);
      value->name = like->name;
      return builder.resize(value, like->type.scalar);
    };
    replace_uses(*tiled_.kernel.body, {{bands.i, id(rows, bands.i)}, {bands.j, id(old[0], bands.j)}});
    const Slice live = live_code(*tiled_.kernel.body);
    return std::ranges::none_of(old, [&](int each) { return live.contains(*ids_[each]); });
  }

  // ---- Quotients and remainders ----

  bool replace_division(const Op& division) {
    using enum HostExpr::Kind;
    if (division.opcode != Opcode::DivS && division.opcode != Opcode::RemS) return false;
    Value* id = unextended(division.operands[0]);
    Value* divisor = unextended(division.operands[1]);
    if (!id->is(Opcode::ProgramId) || !is_launch_constant(*divisor)) return false;
    const auto known = constant_integer(*divisor);
    if (known && *known < 2) return false;

    const auto slow = static_cast<int>(id->op->integer("axis"));
    const std::string name = tiled_.name(slow);
    const std::string by = known ? cat(*known) : divisor->name.empty() ? "n" : divisor->name;
    ExprId width = host_.range_of(*divisor).value_or(-1);
    tiled_.require(width, 1, INT32_MAX, by + " is positive");
    if (!known) width = host_.combine(Max, width, host_.constant(1));
    tiled_.require(host_.combine(Rem, tiled_.extent(slow), width), 0, 0, by + " divides the grid");
    const int fast = tiled_.add_coordinate(slow, width, cat(name, " % ", by));
    tiled_.redefine(slow, host_.combine(Div, tiled_.extent(slow), width), cat(name, " // ", by));

    Builder builder = tiled_.at_start();
    ValueMap copies;
    Value *quotient = tiled_.make_id(builder, slow), *remainder = tiled_.make_id(builder, fast);
    Value* whole =
        builder.binary(Opcode::Mul, quotient, builder.resize(rebuild(divisor, builder, copies), Scalar::I32));
    ValueMap replaced{{id, builder.binary(Opcode::Add, whole, remainder)}};
    const auto divides = [&](const Value* value, Opcode opcode) {
      return value->is(opcode) && unextended(value->op->operands[0]) == id &&
             form(unextended(value->op->operands[1])) == form(divisor);
    };
    Value* written = find(Opcode::DivS, [&](const Op& op) { return divides(op.result(), Opcode::DivS); });
    for (const Op* op : scalars_) {
      Value* value = op->result();
      const bool is_rest = written != nullptr && op->opcode == Opcode::Sub &&
                           form(value) == form(id) - form(written) * form(divisor);
      Value* part = divides(value, Opcode::DivS)              ? quotient
                    : is_rest || divides(value, Opcode::RemS) ? remainder
                                                              : nullptr;
      if (part == nullptr) continue;
      part->name = value->name;
      replaced[value] = builder.resize(part, value->type.scalar);
    }
    replace_uses(*tiled_.kernel.body, replaced);
    return true;
  }

  TiledKernel& tiled_;
  Assumptions& host_;
  const Values ids_;
  std::vector<const Op*> scalars_;
  IndexForms forms_;
};

}  // namespace

void find_coordinates(TiledKernel& tiled) {
  // Vectors gain nothing from it, and merge along a flat grid of any size.
  const auto moves_matrix = [](const Op* op) {
    return op->has(kReads | kWrites) &&
           std::ranges::count_if(op->operands[0]->type.shape, [](int64_t extent) { return extent > 1; }) > 1;
  };
  if (std::ranges::none_of(all_ops(*tiled.kernel.body), moves_matrix)) return;
  while (tiled.coordinates() < kMostCoordinates) {
    TiledKernel next = tiled;
    if (!CoordinateFinder(next).run()) return;
    simplify(next.kernel);
    tiled = std::move(next);
  }
}

}  // namespace tilewright
