// `opscope doctor`: checks that Python can record here, and builds the operator hook ahead of its first use.
#pragma once

namespace opscope::cli {

// Returns the exit status.
int doctor_command();

}  // namespace opscope::cli
