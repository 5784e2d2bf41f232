#include "cli/doctor_command.hpp"

#include <cstdlib>

#include "base/environment.hpp"
#include "cli/installation.hpp"
#include "cli/read_commands.hpp"
#include "cli/run/child.hpp"
#include "exporters/text/text.hpp"
#include "plugin/options/options.hpp"

namespace opscope::cli {
namespace {

// The check runs inside Python, because it must test the torch that this Python would load.
constexpr const char* kCheck = R"(
import importlib.util, os, sys

sys.path[:] = filter(None, sys.path)
print("python    {}.{}.{}, {}".format(*sys.version_info[:3], sys.executable), flush=True)
if importlib.util.find_spec("torch") is None:
    print("torch     not installed: recordings can be read; to record, run `pip install torch`")
    sys.exit(0)
if importlib.util.find_spec("_opscope_autoload") is None:
    print("package   not installed: LibTorch programs can be profiled; for Python, pip install opscope's source folder")
    sys.exit(0)
import opscope

try:
    print(opscope.doctor(all_hooks=sys.argv[1] == "all"), end="")
except opscope.Error as error:
    sys.exit(f"opscope: {error}")
if os.environ.get("TORCH_DEVICE_BACKEND_AUTOLOAD", "1") != "1":
    sys.exit("opscope: `opscope run` and OPSCOPE_OUTPUT cannot profile Python; unset TORCH_DEVICE_BACKEND_AUTOLOAD")
print("Ready to record.")
)";

}  // namespace

int doctor_command(bool all) {
  print_result(
      fmt::format("opscope   {}\nlibrary   {}\n", OPSCOPE_VERSION, exporters::printable(library_path().string())));
  // Keep the check itself from starting a recording.
  for (const char* variable : {plugin::kOutputVariable, plugin::kParentVariable}) unsetenv(variable);
  const std::string python = environment_variable("OPSCOPE_PYTHON");
  return run_child({python.empty() ? "python3" : python, "-c", kCheck, all ? "all" : "one"}).status == 0 ? 0 : 1;
}

}  // namespace opscope::cli
