// names.h: what the name of an instruction, such as `cvt.rn.f16x2.f32`, says.
#pragma once

#include <optional>
#include <string_view>

#include "ptx/program.h"

namespace tilewright::ptx {

/// Whether `word` is among `words`, which spaces divide.
bool is_one_of(std::string_view word, std::string_view words);

std::optional<Type> type_named(std::string_view name);

/// Gives it without operands, or nothing if the interpreter cannot run it.
std::optional<Instruction> instruction_named(std::string_view name);

/// How many operands it takes at least.
size_t least_operands(const Instruction& instruction);

}  // namespace tilewright::ptx
