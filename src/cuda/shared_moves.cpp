#include "cuda/shared_moves.h"

#include "assign/scratch.h"

namespace tilewright {
namespace {

/// The operands of the instruction that starts at `position`.
struct Instruction {
  Instruction(const SharedPlace& place, const SharedAccess& access, const std::string& position) {
    const auto offset = [&](uint32_t mask) {
      BitMap kept = identity_map(31);
      for (uint32_t& image : kept.images) image &= mask;
      return mapping(access.threads.then(kept), "thread", access.positions.then(kept), position);
    };
    address = cat(place.base, " + ", offset(place.window - 1));
    if (place.window != 0) condition = cat(offset(~(place.window - 1)), " == ", place.window, " * pass");
    form = access.kind == SharedAccess::Kind::Vector
               ? cat("<", access.elements, ">")
               : cat("<", access.elements * place.type.element_bytes() / 4,
                     access.kind == SharedAccess::Kind::Matrices ? ", false>" : ", true>");
  }

  std::string address;
  std::string condition = "true";
  std::string form;
};

void open_instructions(Emitter& e, const SharedPlace& place, const SharedAccess& access) {
  e.out.open("TW_EACH_STEP(i, ", 1 << access.order.bits(), ", ", access.elements, ")");
  e.out.line(c_type(place.type), " part[", access.elements, "] = {};");
}

std::string only_if(const std::string& condition) {
  return condition == "true" ? "" : cat("if (", condition, ") ");
}

}  // namespace

RegisterSpelling registers_of(const std::string& array) {
  return [array](const std::string& index) { return cat(array, "[", index, "]"); };
}

void write_shared(Emitter& e, const SharedPlace& place, const SharedAccess& access,
                  const LinearLayout& layout, const RegisterSpelling& source) {
  const Instruction instruction(place, access, "i");
  const std::string live = Emitter::if_owner(layout, instruction.condition);
  open_instructions(e, place, access);
  e.out.line("TW_EACH(j, ", access.elements, ") part[j] = ", source(mapping(access.order, "i + j")), ";");
  if (access.kind == SharedAccess::Kind::Vector)
    e.out.line("store_shared", instruction.form, "(", instruction.address, ", part",
               Emitter::live_argument(live), ");");
  else
    e.out.line(only_if(live), "write_matrices", instruction.form, "(", instruction.address, ", part);");
  e.out.close();
}

void read_shared(Emitter& e, const SharedPlace& place, const SharedAccess& access,
                 const RegisterSpelling& target, const std::string& position) {
  const Instruction instruction(place, access, position);
  const std::string each = cat("TW_EACH(j, ", access.elements, ") ");
  const std::string element = target(mapping(access.order, "i + j"));
  open_instructions(e, place, access);
  if (place.window != 0) e.out.line("if (pass > 0) ", each, "part[j] = ", element, ";");
  if (access.kind == SharedAccess::Kind::Vector)
    e.out.line("load_shared", instruction.form, "(part, ", instruction.address,
               Emitter::live_argument(instruction.condition), ");");
  else
    e.out.line(only_if(instruction.condition), "read_matrices", instruction.form, "(part, ",
               instruction.address, ");");
  e.out.line(each, element, " = part[j];");
  e.out.close();
}

int claim_scratch(Emitter& e, const Op& op) {
  const ScratchClaim claim = plan_scratch_claim(op, e.layouts, e.live, e.scratch_halves);
  if (claim.needs_barrier) e.sync();
  return claim.offset;
}

void store_to_shared(Emitter& e, const Value& tile, const std::string& base, const BitMap& offsets) {
  const LinearLayout layout = e.layout(tile);
  write_shared(e, {tile.type, base},
               plan_access(layout, offsets, tile.type.element_bytes(), store_limits(layout, e.sm)), layout,
               [&](const std::string& index) { return e.element(tile, index); });
}

}  // namespace tilewright
