#include "cpu/bounds.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>

namespace tilewright::cpu {
namespace {

bool addresses_memory(const Value* value) {
  return value->type.pointer || value->type.kind == Type::Kind::View;
}

/// The pages that hold the `bytes` at `address`, if the process has mapped them.
std::optional<Storage> mapped_pages(uint64_t address, int bytes) {
  static const auto kPage = static_cast<uint64_t>(sysconf(_SC_PAGESIZE));
  const Storage pages = {address & -kPage, (address + bytes + kPage - 1) & -kPage};
  // An asynchronous msync does nothing but fail on a hole.
  void* start = reinterpret_cast<void*>(pages.begin);
  if (pages.end <= pages.begin || msync(start, pages.end - pages.begin, MS_ASYNC) != 0) return std::nullopt;
  return pages;
}

std::string offset_from(const Value& parameter, const Argument& argument, uint64_t address, int bytes) {
  return cat("offset ", static_cast<int64_t>(address - argument.bits) / bytes, " from ",
             parameter.name.empty() ? cat("argument ", parameter.index) : cat("'", parameter.name, "'"));
}

std::string describe_offset(const Value& parameter, const Argument& argument, uint64_t address, int bytes) {
  const auto elements = [&](uint64_t to) { return static_cast<int64_t>(to - argument.bits) / bytes; };
  std::string offset = offset_from(parameter, argument, address, bytes);
  if (argument.storage.begin == argument.storage.end) return offset;
  return cat(offset, ", whose storage holds offsets ", elements(argument.storage.begin), " to ",
             elements(argument.storage.end) - 1);
}

}  // namespace

Provenances::Provenances(const Kernel& kernel) {
  for (const auto& parameter : kernel.body->arguments)
    if (parameter->type.pointer) sources_.push_back(parameter.get());
  walk(*kernel.body, [&](Op& op) { visit(op); });
}

const Value* Provenances::leader(const Value* value) const {
  for (auto link = links_.find(value); link != links_.end(); link = links_.find(value)) value = link->second;
  return value;
}

void Provenances::unite(const Value* a, const Value* b) {
  if (addresses_memory(a) && addresses_memory(b) && leader(a) != leader(b)) links_[leader(a)] = leader(b);
}

void Provenances::visit(const Op& op) {
  // Values in the same place from the end flow into each other: loops put their own operands first.
  const auto flow = [&](const Values& from, const std::vector<std::unique_ptr<Value>>& to) {
    for (size_t i = 1; i <= std::min(from.size(), to.size()); ++i)
      unite(to[to.size() - i].get(), from[from.size() - i]);
  };
  if (op.opcode == Opcode::For || op.opcode == Opcode::While) {
    flow(op.operands, op.region().arguments);
    flow(op.regions.back()->terminator().operands, op.region().arguments);
    flow(op.region().terminator().operands, op.results);
    flow(op.region().terminator().operands, op.regions.back()->arguments);
  } else if (op.opcode == Opcode::If) {
    for (const auto& region : op.regions) flow(region->terminator().operands, op.results);
  } else {
    for (const auto& result : op.results) {
      for (const Value* operand : op.operands) unite(result.get(), operand);
      const bool is_cast = op.opcode == Opcode::Bitcast && !op.operands[0]->type.pointer &&
                           constant_integer(*op.operands[0]) != 0;
      const bool is_asm = op.opcode == Opcode::InlineAsm || op.opcode == Opcode::VolatileAsm;
      if (result->type.pointer && (is_cast || is_asm)) sources_.push_back(result.get());
    }
  }
}

Provenance Provenances::of(const Value& pointer) const {
  Provenance provenance;
  for (const Value* source : sources_) {
    if (leader(source) != leader(&pointer)) continue;
    if (source->op == nullptr)
      provenance.parameters.push_back(source);
    else
      provenance.from_integer = true;
  }
  return provenance;
}

const Value* nearest_parameter(const Provenance& provenance, const Launch& launch, uint64_t address) {
  const auto nearest = std::ranges::min_element(provenance.parameters, {}, [&](const Value* parameter) {
    const uint64_t base = launch.arguments[parameter->index].bits;
    return std::min(address - base, base - address);
  });
  return nearest == provenance.parameters.end() ? nullptr : *nearest;
}

std::string describe_element(const Provenance& provenance, const Launch& launch, uint64_t address) {
  const Value* nearest = provenance.from_integer ? nullptr : nearest_parameter(provenance, launch, address);
  if (nearest == nullptr) return cat("address 0x", std::hex, address);
  return offset_from(*nearest, launch.arguments[nearest->index], address, bytes_of(nearest->type.scalar));
}

Storage Bounds::find(const Worker& worker, const Op& op, const Provenance& provenance, uint64_t address,
                     int bytes) {
  const std::vector<Argument>& arguments = worker.launch.arguments;
  for (const Argument& argument : arguments) {
    const Storage& storage = argument.storage;
    if (address >= storage.begin && address < storage.end &&
        storage.end - address >= static_cast<uint64_t>(bytes))
      return storage;
  }

  bool may_be_elsewhere = provenance.from_integer;
  for (const Value* parameter : provenance.parameters)
    may_be_elsewhere |= arguments[parameter->index].storage.end == 0;
  if (may_be_elsewhere)
    if (const auto pages = mapped_pages(address, bytes)) return *pages;

  const Value* nearest = nearest_parameter(provenance, worker.launch, address);
  std::string what = op.has(kWrites) ? "store" : "load";
  if (op.has(kOrders)) what = "atomic";
  if (op.opcode == Opcode::InlineAsm || op.opcode == Opcode::VolatileAsm) what = "access";
  worker.fault(op,
               cat("out-of-bounds ", what, " at ",
                   nearest != nullptr ? describe_offset(*nearest, arguments[nearest->index], address, bytes)
                                      : cat("address 0x", std::hex, address)));
}

}  // namespace tilewright::cpu
