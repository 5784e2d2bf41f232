// How `opscope run` learns which recordings its command made, and how their processes ended.
//
// It keeps a private folder with a file, LIST. A process that records adds the path of its recording to LIST, ended by
// a zero byte, and creates LIST.PID. Whoever reaps that process renames this to LIST.PID.STATUS, with the status that
// wait() gave: see cli/run/preload/wait.c.
#pragma once

#include <string>
#include <vector>

#include "base/file.hpp"

namespace opscope::plugin {

// These four are for the command's processes, and do nothing outside `opscope run`.
bool is_under_run();
void add_to_run_list(const std::string& recording);
// For one that was deleted or overwritten. What lies at its path now, perhaps an old copy, is left as it is.
void withdraw_from_run_list(const std::string& recording);
std::vector<std::string> read_run_list();

// The folder, for as long as `opscope run` lasts. It sets the variable that names it.
class RunList {
 public:
  RunList();
  RunList(const RunList&) = delete;
  RunList& operator=(const RunList&) = delete;
  ~RunList();

  void note_ending(int pid, int wait_status) const;
  // Gives each recording its last records and its ending, and returns those that still exist.
  std::vector<std::string> finish_recordings() const;

 private:
  std::string folder_;
  std::string path_;
  File lock_;  // Tells a later run that the folder is in use.
};

}  // namespace opscope::plugin
