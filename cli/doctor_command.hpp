// `opscope doctor`: checks that Python can record here, and builds the operator hook ahead of its first use.
#pragma once

namespace opscope::cli {

// With `all`, it builds the hooks of every option too. Returns the exit status.
int doctor_command(bool all);

}  // namespace opscope::cli
