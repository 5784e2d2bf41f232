// How `opscope run` learns which recordings its command made, and how their processes ended.
//
// `opscope run` keeps a private folder that holds a file, LIST. A process that records appends its recording's path and
// a zero byte to LIST, and creates the file LIST.PID. The parent that reaps the process renames LIST.PID to
// LIST.PID.STATUS, with the status that wait() returned: see cli/run/preload/wait.c.
#pragma once

#include <string>
#include <vector>

#include "base/file.hpp"

namespace opscope::plugin {

// The profiled processes call these four functions. Outside `opscope run` they do nothing.
bool is_under_run();
void add_to_run_list(const std::string& recording);
// Call this for a recording that was deleted or overwritten. `opscope run` then leaves alone the file at that path,
// which may be an old copy.
void withdraw_from_run_list(const std::string& recording);
std::vector<std::string> read_run_list();

// Owns the folder while `opscope run` lasts, and sets kRunListVariable to the path of LIST.
class RunList {
 public:
  RunList();
  RunList(const RunList&) = delete;
  RunList& operator=(const RunList&) = delete;
  ~RunList();

  void note_ending(int pid, int wait_status) const;
  // Recovers each recording's live file, and notes how its process ended. Returns the recordings that still exist.
  std::vector<std::string> finish_recordings() const;

 private:
  std::string folder_;
  std::string path_;
  File lock_;  // Tells a later run that the folder is in use.
};

}  // namespace opscope::plugin
