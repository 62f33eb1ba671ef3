// expand.h: rewrites the ops that Tile IR lacks as ops that it has.
#pragma once

#include "tileir/options.h"
#include "tileir/tiles.h"

namespace tilewright::tileir {

/// Afterwards a gather picks one slice, at a splatted index; a print has a C format; a reduction or a scan
/// has the bits of its `identities`; and an extern is one of kTwins, or arithmetic with a directed rounding.
/// What has no such form is Unsupported.
void expand(Kernel& kernel, const TileOptions& options);

/// The parts of `expand`. Each inserts ops before `op` and gives its new results, or nothing to keep it.
std::optional<Values> expand_math(Builder& builder, Op& op);
std::optional<Values> expand_asm(Builder& builder, Op& op);
std::optional<Values> expand_whole_tiles(Builder& builder, Op& op);

/// A call of libdevice's `function` of f32 or f64.
Term call_libdevice(std::string_view function, const std::vector<Term>& arguments);

}  // namespace tilewright::tileir
