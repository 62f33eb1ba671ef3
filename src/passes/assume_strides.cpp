#include "passes/assume_strides.h"

#include "analysis/alignment.h"
#include "analysis/index_forms.h"

namespace tilewright {
namespace {

/// The argument that is the stride of `offset` along `axis`, or null.
const Value* stride_argument(const Polynomial& offset, int axis, IndexForms& forms) {
  const Polynomial stride = offset.quotient(forms.lane(axis));
  if (stride.terms().size() != 1) return nullptr;
  const auto& [monomial, coefficient] = *stride.terms().begin();
  if (monomial.size() != 1 || coefficient != 1 || forms.varies(monomial[0])) return nullptr;
  const Value* scalar = forms.unknown(monomial[0]).value;
  return scalar->op == nullptr ? scalar : nullptr;
}

}  // namespace

void assume_strides(Kernel& kernel, Assumptions& assumptions) {
  const Alignment alignment(kernel);
  IndexForms forms;
  walk(*kernel.body, [&](const Op& access) {
    if (access.opcode != Opcode::Load && access.opcode != Opcode::Store) return;
    Value* pointers = access.operands[0];
    if (pointers->type.rank() != 2 || !pointers->is(Opcode::AddPtr)) return;
    const AxisFacts& facts = alignment.of(*pointers, alignment.dense_axis(*pointers));
    const auto form = facts.dense || facts.consecutive > 1 ? std::nullopt : forms.pointers(pointers);
    const Value* rows = form ? stride_argument(form->offset.value, 0, forms) : nullptr;
    const Value* columns = form ? stride_argument(form->offset.value, 1, forms) : nullptr;
    if (rows == nullptr || columns == nullptr) return;

    const std::string assumption = cat("stride", columns->index, "below", rows->index);
    if (!assumptions.allows(assumption)) {
      pointers->op->attributes["nearest"] = int64_t{0};
      return;
    }
    const ExprId margin = assumptions.combine(HostExpr::Kind::Sub, assumptions.range_of(*rows).value_or(-1),
                                              assumptions.range_of(*columns).value_or(-1));
    assumptions.add({Guard::Kind::Within, margin, 0, INT64_MAX, assumption,
                     access.location.prefix() + "the last axis has the smaller stride"});
  });
}

}  // namespace tilewright
