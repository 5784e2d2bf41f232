// Compares the samples of some slow steps with those of the usual steps, to name what the slow ones do in addition.
#pragma once

#include <vector>

#include "analysis/explain/job.hpp"

namespace opscope::analysis {

enum class StepSide : uint8_t { kNeither, kUsual, kSlow };

struct ExtraWork {
  Hotspot hotspot;  // Its `ns` is the time beyond what as many usual steps spend there.
  bool is_new;      // The usual steps do not run this function.
  bool is_in_operators;
  std::optional<Hotspot> inner{};  // The function inside it that takes most of that time.

  const Hotspot& culprit() const { return inner ? *inner : hotspot; }

  // As in "about 2.1 s in evaluate (train.py:40)".
  std::string text(const Job& job) const;
};

// `sides` has an entry for each of the job's steps. Returns the largest first, and only what is worth naming: at least
// `min_ns`.
std::vector<ExtraWork> find_extra_work(const Job& job, const std::vector<StepSide>& sides, uint64_t min_ns);

// Returns how much longer the slow steps waited for a core, and for the GIL, than as many usual steps.
std::pair<uint64_t, uint64_t> extra_waits_ns(const Job& job, const std::vector<StepSide>& sides);

}  // namespace opscope::analysis
