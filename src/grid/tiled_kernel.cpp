#include "grid/tiled_kernel.h"

#include <algorithm>

#include "passes/simplify.h"

namespace tilewright {
namespace {

/// The driver's limit along y and z.
constexpr int64_t kMostRowsOfPrograms = 65535;

}  // namespace

std::string on_line(const Op& op) { return op.location.known() ? cat(" on line ", op.location.line) : ""; }

TiledKernel::TiledKernel(const Kernel& user, std::set<std::string> denied)
    : kernel(clone(user)), host(std::move(denied)) {
  Builder builder = at_start();
  builder.location = kernel.location;
  Values own;
  for (int axis = 0; axis < 3; ++axis) {
    names_.push_back(cat("program_id(", axis, ")"));
    extents_.push_back(host.grid_size(axis));
    order_[axis] = {axis};
    own.push_back(make_id(builder, axis));
  }
  ValueMap replaced;
  walk(*kernel.body, [&](const Op& op) {
    if (op.opcode == Opcode::NumPrograms)
      replaced[op.result()] = value_of(builder, extents_[op.integer("axis")]);
    if (op.opcode != Opcode::ProgramId) return;
    Value* id = replaced[op.result()] = own[op.integer("axis")];
    if (id->name.empty()) id->name = op.result()->name;
  });
  replace_uses(*kernel.body, replaced);
  simplify(kernel);
}

TiledKernel::TiledKernel(const TiledKernel& other)
    : kernel(clone(other.kernel)),
      host(other.host),
      names_(other.names_),
      extents_(other.extents_),
      order_(other.order_),
      added_(other.added_),
      grid_(other.grid_) {}

Values TiledKernel::ids() const {
  Values ids(names_.size());
  for (const auto& op : kernel.body->ops)
    if (op->opcode == Opcode::ProgramId) ids[op->integer("axis")] = op->result();
  return ids;
}

Value* TiledKernel::make_id(Builder& builder, int coordinate) const {
  internal_check(coordinate < coordinates(), "there is no coordinate ", coordinate);
  return builder.value(Opcode::ProgramId, {}, Type::of(Scalar::I32), {{"axis", int64_t{coordinate}}});
}

Value* TiledKernel::value_of(Builder& builder, ExprId expr) {
  if (const auto known = host.as_constant(expr)) return builder.i32(*known);
  auto& parameters = kernel.body->arguments;
  if (const auto found = std::ranges::find(added_, expr); found != added_.end())
    return parameters.end()[found - added_.end()].get();
  added_.push_back(expr);
  kernel.divisors.push_back(1);
  host.bind(HostExpr::Kind::Argument, std::ssize(parameters), expr);
  return kernel.body->add_argument(Type::of(Scalar::I32), "tiles");
}

void TiledKernel::redefine(int coordinate, ExprId extent, std::string name) {
  names_[coordinate] = std::move(name);
  extents_[coordinate] = extent;
  host.bind(HostExpr::Kind::GridSize, coordinate, extent);
}

int TiledKernel::add_coordinate(int slower, ExprId extent, std::string name) {
  const int coordinate = coordinates();
  names_.emplace_back();
  extents_.emplace_back();
  redefine(coordinate, extent, std::move(name));
  for (std::vector<int>& along : order_)
    if (const auto place = std::ranges::find(along, slower); place != along.end())
      along.insert(place, coordinate);
  return coordinate;
}

std::vector<int> TiledKernel::order() const {
  std::vector<int> all;
  for (const std::vector<int>& along : order_) all.insert(all.end(), along.begin(), along.end());
  return all;
}

void TiledKernel::put_along_x(int coordinate) {
  std::vector<int> others = order();
  std::erase(others, coordinate);
  order_ = {{{coordinate}, {others[0]}, {others.begin() + 1, others.end()}}};
}

void TiledKernel::require(ExprId expr, int64_t low, int64_t high, const std::string& claim) {
  if (const auto known = host.as_constant(expr); known && low <= *known && *known <= high) return;
  host.add({Guard::Kind::Within, expr, low, high, kRetilable, kernel.location.prefix() + claim, true});
}

void TiledKernel::lay_on_grid(int64_t most_programs) {
  const Values coordinates = ids();
  Builder builder = at_start();
  ValueMap replaced;
  for (int axis = 0; axis < 3; ++axis) {
    ExprId size = host.constant(1);
    Value* rest = make_id(builder, axis);
    for (const int coordinate : order_[axis]) {
      size = host.combine(HostExpr::Kind::Mul, size, extents_[coordinate]);
      Value* id = rest;
      if (host.as_constant(extents_[coordinate]) == 1) {
        id = builder.i32(0);
      } else if (coordinate != order_[axis].back()) {
        Value* extent = value_of(builder, extents_[coordinate]);
        id = builder.binary(Opcode::RemS, rest, extent);
        rest = builder.binary(Opcode::DivS, rest, extent);
      }
      if (coordinates[coordinate] == nullptr) continue;
      id->name = coordinates[coordinate]->name;
      replaced[coordinates[coordinate]] = id;
    }
    require(size, 1, axis == 0 ? most_programs : kMostRowsOfPrograms, "the re-tiled grid can be launched");
    grid_.push_back(size);
  }
  replace_uses(*kernel.body, replaced);
  simplify(kernel);
  for (int axis = 0; axis < 3; ++axis) host.bind(HostExpr::Kind::GridSize, axis, grid_[axis]);
}

void TiledKernel::finish(LaunchPlan& plan) {
  host.absorb(plan);
  plan.parameters.resize(plan.parameters.size() - added_.size());
  plan.grid = grid_;
  plan.added_arguments = added_;
  host.finish(plan);
}

}  // namespace tilewright
