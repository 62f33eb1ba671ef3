// launch_log.h: appends lines to the file that TILEWRIGHT_LOG names.
//
// A line is one write to a file opened for appending or, in a burst, a copy into a LogBlock. Either way the
// lines of several processes never mix, and a process that is killed has nothing left in a buffer.
//
// Under `tilewright record`, launches are also counted in the file that TILEWRIGHT_LOG_COUNTER names, so that
// lines which are lost or never written show.
#pragma once

#include <string_view>

#include "support/launch.h"

namespace tilewright {

/// The variable is read each time, so that a program can turn the log on and off.
bool is_logging();

/// Whether the log would move with the working folder.
bool has_relative_log();

/// `head` is a JSON object that lacks its last fields and its closing brace. Only counts if the log is off,
/// and throws UserError if the line cannot be written whole. Callers take turns. `poll` is called when a
/// signal ends the wait for a full pipe, and may throw.
void log_launch(std::string_view head, const Grid& grid, bool captured, void (*poll)());

}  // namespace tilewright
