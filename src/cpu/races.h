// races.h: finds races between the programs of a launch, and whether they can change a result.
//
// The launch runs once as usual, and notes the bytes that each program touches. That is all, unless two share
// a byte and one of them writes it. Memory is then put back, and the programs run again one at a time: each
// alone on the original memory, then in both orders. A program that stores the same alone as after the others
// has lost nothing to the race, whatever it read.
#pragma once

#include "cpu/program.h"

namespace tilewright::cpu {

/// Runs the launch, and throws a KernelFault if some program's stores depend on timing. If programs only
/// leave different values at one address, as a scatter with repeated indices does, it gives a warning.
/// A dry run prints nothing, and leaves memory as it was.
std::optional<std::string> run_checking_races(const Program& program, const Launch& launch, bool is_dry);

/// Whether programs could order each other's accesses, which the check does not follow.
bool may_synchronize(const Program& program, const Launch& launch);

/// A dry run, in which `see` is shown every access. Several threads may call it at once.
void run_dry(const Program& program, const Launch& launch,
             const std::function<void(const Worker&, const Op&, std::span<const Run>)>& see);

}  // namespace tilewright::cpu
