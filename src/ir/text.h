// text.h: the IR's text form, which round-trips.
//
//   kernel @scale(%x: ptr<f32> divisible 16, %n: i32) {
//     %zero = constant {value = 0} : i32
//     %one = constant {value = 1} : i32
//     %sum = for %zero, %n, %one, %zero : i32 (%i: i32, %partial: i32) {
//       %0 = add %partial, %i : i32 loc("scale.py":7:12)
//       yield %0
//     }
//     yield
//   }
//
// An op is `results = name operands {attributes} : result types loc(...)`, then its regions, each as
// `(arguments) { ops }`. `//` starts a comment.
#pragma once

#include "ir/ir.h"

namespace tilewright {

std::string print(const Kernel& kernel, bool with_locations = true);

/// Parses and verifies. Bad text is a UserError at its line of `file`.
Kernel parse_kernel(std::string_view text, const std::string& file);

}  // namespace tilewright
