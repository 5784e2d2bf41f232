#include "base/process.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <ctime>

#include "base/file.hpp"
#include "base/text.hpp"

namespace opscope {
namespace {

// Returns a field of /proc/PROCESS/stat. `number` is as in proc(5), and must be 3 or more.
std::string stat_field(const std::string& process, size_t number) {
  const std::string stat = read_small_file("/proc/" + process + "/stat");
  // Field 2 is the program's name in parentheses. The name may contain spaces and parentheses itself.
  const auto fields = split(stat.substr(stat.rfind(')') + 1), ' ');
  return number - 2 < fields.size() ? fields[number - 2] : "";
}

double seconds_in(const timespec& time) {
  return static_cast<double>(time.tv_sec) + static_cast<double>(time.tv_nsec) / 1e9;
}

double seconds_on(clockid_t clock) {
  timespec now{};
  clock_gettime(clock, &now);
  return seconds_in(now);
}

}  // namespace

std::vector<std::string> command_words() { return split(read_small_file("/proc/self/cmdline"), '\0'); }

std::optional<pid_t> parent_of(pid_t pid) { return parse_number<pid_t>(stat_field(std::to_string(pid), 4)); }

bool is_stopped(pid_t pid) { return stat_field(std::to_string(pid), 3) == "T"; }

bool is_newer_than_this_process(const std::string& path) {
  const double start_ticks =
      parse_number<double>(stat_field("self", 22)).value_or(0);  // Since boot. Some sandboxes report 0.
  struct stat status {};
  if (start_ticks == 0 || stat(path.c_str(), &status) != 0) return false;
  const double age_s = seconds_on(CLOCK_BOOTTIME) - (start_ticks + 1) / static_cast<double>(sysconf(_SC_CLK_TCK));
  return seconds_on(CLOCK_REALTIME) - seconds_in(status.st_mtim) < age_s;
}

std::string host_name() {
  std::array<char, 256> name{};
  gethostname(name.data(), name.size() - 1);
  return name.data();
}

}  // namespace opscope
