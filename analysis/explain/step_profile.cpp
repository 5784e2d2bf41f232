#include "analysis/explain/step_profile.hpp"

#include <algorithm>

#include "analysis/explain/process_stats.hpp"
#include "analysis/wording.hpp"

namespace opscope::analysis {
namespace {

constexpr size_t kMaxSitesOfAName = 2000;

class StepProfiler final : public trace::Consumer {
 public:
  StepProfiler(const trace::Steps& steps, const std::vector<size_t>& indices)
      : profiles(indices.size()), steps_(steps) {
    for (size_t position = 0; position < indices.size(); ++position) {
      const trace::Step& step = steps.list[indices[position]];
      chosen_.push_back({step.host, indices[position], position});
    }
  }

  void track(const trace::Track& track) override {
    if (track.index >= lanes_.size()) lanes_.resize(size_t{track.index} + 1);
  }

  void begin(const trace::Track& track, const trace::Name& name, int64_t begin_ns,
             const trace::Details& details) override {
    Lane& lane = lanes_[track.index];
    advance(track, lane, begin_ns);
    lane.open.push_back({&name, &details, begin_ns});
  }

  void end(const trace::Track& track, const trace::Span& span) override {
    Lane& lane = lanes_[track.index];
    advance(track, lane, span.end_ns);
    lane.open.pop_back();
    for_each_owner(track, span.details, span.begin_ns, {span.begin_ns, span.end_ns},
                   [&](StepProfile& profile, int64_t ns) {
                     if (!is_comparable(span.name)) return;
                     NameInStep& row = row_of(profile, span.name);
                     ++row.count;
                     row.total_ns += ns;
                     if (SiteInStep& site = site_of_row(row, span.details); ns > site.longest_ns) {
                       site.longest_ns = ns;
                       site.input_sizes = tensor_sizes(span.details.inputs);
                     }
                   });
  }

  std::vector<StepProfile> profiles;

 private:
  struct Chosen {
    trace::Window host;
    size_t index;
    size_t position;
  };
  struct Open {
    const trace::Name* name;
    const trace::Details* details;
    int64_t begin_ns;
  };
  struct Lane {
    std::vector<Open> open;
    int64_t now_ns = 0;
    trace::Window far{0, 0};  // A time that is known to touch no chosen step.
  };

  // Step spans have a different name in each step. Device scopes and syncs only repeat a span on the host.
  static bool is_comparable(const trace::Name& name) {
    return !is_step_span(name) && name.category != trace::Category::kDeviceScope &&
           name.category != trace::Category::kSync;
  }

  // Gives the time since the track's last event to its innermost span. A span on an extra lane lies beside the thread's
  // own, and a task's scope stays open while other tasks run, so those have no time of their own.
  void advance(const trace::Track& track, Lane& lane, int64_t ns) {
    const trace::Window time{std::exchange(lane.now_ns, ns), ns};
    if (lane.open.empty()) return;
    const Open& top = lane.open.back();
    if (track.kind == trace::Track::Kind::kThread && (track.lane > 0 || top.details->task_key != 0)) return;
    for_each_owner(track, *top.details, top.begin_ns, time, [&](StepProfile& profile, int64_t own_ns) {
      if (!is_comparable(*top.name)) return;
      NameInStep& row = row_of(profile, *top.name);
      row.self_ns += own_ns;
      site_of_row(row, *top.details).self_ns += own_ns;
    });
  }

  // Calls add(profile, ns) for each chosen step that has a part of this time of the span that began at `begin_ns`.
  template <typename Add>
  void for_each_owner(const trace::Track& track, const trace::Details& details, int64_t begin_ns, trace::Window time,
                      Add add) {
    const trace::Launch* launch = details.launch;
    const trace::Window when = launch != nullptr ? trace::Window{launch->ns, launch->ns + 1} : time;
    if (is_far(lanes_[track.index], when)) return;
    const bool has_owner = launch != nullptr || (steps_.overlap && track.kind == trace::Track::Kind::kThread);
    const size_t owner =
        launch != nullptr ? steps_.owner_of(launch->tid, launch->ns) : steps_.owner_of(track.tid, begin_ns);
    for (const Chosen& step : chosen_) {
      const trace::Window part = launch != nullptr ? time : time.intersect(step.host);
      if (part.to_ns > part.from_ns && (!has_owner || owner == step.index))
        add(profiles[step.position], part.to_ns - part.from_ns);
    }
  }

  bool is_far(Lane& lane, trace::Window time) const {
    if (time.from_ns >= lane.far.from_ns && time.to_ns <= lane.far.to_ns) return true;
    lane.far = {time.from_ns, trace::Window::kNoEnd};
    for (const Chosen& step : chosen_) {
      if (step.host.to_ns > time.from_ns) lane.far.to_ns = std::min(lane.far.to_ns, step.host.from_ns);
    }
    return time.to_ns <= lane.far.to_ns;
  }

  [[gnu::noinline]] static NameInStep& row_of(StepProfile& profile, const trace::Name& name) {
    std::pair key(shortened(name.text), name.category);
    if (profile.size() >= kMaxNames && !profile.contains(key)) key.first = kOtherNames;
    return profile[key];
  }

  [[gnu::noinline]] static SiteInStep& site_of_row(NameInStep& row, const trace::Details& details) {
    const Site site{shortened(details.module), site_of({.stack = details.stack})};
    return row.sites[row.sites.size() < kMaxSitesOfAName || row.sites.contains(site) ? site : Site{}];
  }

  const trace::Steps& steps_;
  std::vector<Chosen> chosen_;
  std::vector<Lane> lanes_;
};

}  // namespace

std::vector<StepProfile> profile_steps(trace::Trace& trace, size_t process, const trace::Steps& steps,
                                       const std::vector<size_t>& indices) {
  trace::Window window = trace::Window::nothing();
  for (const size_t index : indices) {
    const trace::Step& step = steps.list[index];
    window.cover(step.host.from_ns, std::max(step.host.to_ns, step.device_end_ns));
  }
  StepProfiler profiler(steps, indices);
  trace.read_one(process, profiler, {}, window);
  return std::move(profiler.profiles);
}

}  // namespace opscope::analysis
