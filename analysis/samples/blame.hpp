// Chooses the frame of a sampled stack that a finding should name.
//
// That is the innermost function of the user's own, with the library function that it called. But a framework such as
// Trainer or Lightning may run the job's loop, and the user's frame is then only the line that started everything. In
// that case it is the framework's function that names a phase, such as `evaluate`, or else the first one that is not
// part of the loop.
#pragma once

#include <string>
#include <utility>
#include <vector>

#include "analysis/finding.hpp"
#include "trace/model/samples.hpp"

namespace opscope::analysis {

using trace::StackId;

struct Blame {
  StackId frame = 0;
  StackId call = 0;  // The library function beneath `frame`, or 0.
};

class Blamer {
 public:
  // What a stack is inside of, at any depth.
  enum Inside : uint16_t {
    kImport = 1,
    kFetch = 2,        // A DataLoader's call of its dataset.
    kCopying = 4,      // copy.deepcopy, pickle or torch.save, which run many small operators that are not the model's.
    kFormatting = 8,   // The stack trace that anomaly detection takes for each autograd node.
    kWorkerLoop = 16,  // The life of a DataLoader's worker, once it has started.
    kWorkerRestart = 32,  // A DataLoader's starting or stopping of its workers.
    kSubprocess = 64,
    kModel = 128,  // A module's forward, or the optimizer.
    kBackward = 256,
  };

  // `loop` says, for each function, whether it is part of the job's loop. It may be empty.
  explicit Blamer(const trace::Samples& samples, std::vector<bool> loop = {});

  const trace::Samples& samples() const { return samples_; }
  Blame blame(StackId stack) const;
  // The next function of the user's own, outwards from `frame`, or 0.
  StackId users_caller(StackId frame) const { return facts_[samples_.frames[frame].caller].user; }
  bool is_users(StackId frame) const { return frame != 0 && facts_[frame].user == frame; }
  bool is_in_loop(StackId frame) const { return !loop_.empty() && loop_[samples_.frames[frame].function]; }
  bool names_phase(StackId frame) const { return traits_[samples_.frames[frame].function].names_phase; }
  bool is_inside(StackId stack, Inside what) const { return (facts_[stack].inside & what) != 0; }
  // Whether the innermost frame belongs to torch, or to code that torch generated.
  bool ends_in_torch(StackId stack) const { return traits_[samples_.frames[stack].function].is_torch; }
  // Whether a blocked thread is waiting to be given work, as an event loop, a pool's worker or a server does.
  bool is_idle(const trace::Sample& sample) const {
    return is_blocked(sample.state) && facts_[sample.stack].awaits_work;
  }

  CodeLocation location_of(StackId frame) const;

 private:
  struct Traits {
    bool is_users = false;
    bool is_torch = false;
    bool is_plumbing = false;  // It only passes the call on, like a decorator.
    bool names_phase = false;
    bool starts_process = false;  // In a forked child, the frames outside this one are the parent's.
    bool hands_out_work = false;
    bool only_waits = false;
    uint16_t inside = 0;
  };
  // Of a frame and its callers.
  struct Facts {
    StackId user = 0;
    // These three are library frames beneath `user`: the first, the first that names a phase, and the last.
    StackId call = 0;
    StackId phase = 0;
    StackId innermost = 0;
    bool is_under_framework = false;
    bool awaits_work = false;
    uint16_t inside = 0;
  };

  static Traits traits_of(const trace::Function& function);
  Facts facts_of(StackId frame) const;

  const trace::Samples& samples_;
  std::vector<bool> loop_;
  std::vector<Traits> traits_;  // By function.
  std::vector<Facts> facts_;    // By frame.
};

// Calls visit(function) once for each function on the stack, even if it recurses. `seen` is scratch space.
template <typename Visit>
void for_each_function(const trace::Samples& samples, StackId stack, std::vector<StackId>& seen, Visit visit) {
  seen.resize(samples.functions.size());
  for (StackId frame = stack; frame != 0; frame = samples.frames[frame].caller) {
    const uint32_t function = samples.frames[frame].function;
    if (std::exchange(seen[function], stack) != stack) visit(function);
  }
}

}  // namespace opscope::analysis
