#include "analysis/explain/process_stats.hpp"

#include <set>
#include <unordered_map>

#include "analysis/left_open.hpp"
#include "analysis/wording.hpp"
#include "trace/model/limit_hits.hpp"

namespace opscope::analysis {
namespace {

// A copy call that takes longer than this has waited for the device.
constexpr int64_t kBlockingCopyNs = 100'000;
// A longer pause between two tiny operators is other work, and not the cost of calling them.
constexpr int64_t kMaxCallGapNs = 50'000;
constexpr int64_t kMaxLaunchNs = 1'000'000;
constexpr size_t kMaxKernelNameBytes = 1024;

Calls& calls_named(std::map<std::string, Calls>& table, const std::string& name) {
  return table[table.size() < kMaxNames || table.contains(name) ? name : std::string(kOtherNames)];
}

// A span's activity inside a span of another: what an operator calls is part of its work, and so on.
Activity nested_activity(Activity outer, Activity own) {
  if (outer == Activity::kNothing || own == Activity::kGarbageCollection || own == Activity::kCompilation) return own;
  const bool gives_way = outer == Activity::kCompute || outer == Activity::kCopy;
  const bool takes_over = own != Activity::kNothing && own != Activity::kCompute && own != Activity::kCopy;
  return gives_way && takes_over ? own : outer;
}

// Of totals, only loading and compilation make findings with the whole of a span's time.
void leave_out_of_totals(ProcessStats& stats) {
  for (const trace::InFlight& span : stats.file_info.in_flight) {
    const trace::Name name{trace::Category::kScope, span.name};
    const Activity activity = activity_of(name);
    if (activity != Activity::kDataLoading && !is_own_compile_span(name)) continue;
    Calls& calls = stats.calls_of(activity);
    calls.count -= std::min<uint64_t>(calls.count, 1);
    calls.total_ns -= std::min(calls.total_ns, span.open_ns);
    if (calls.longest_ns <= span.open_ns + kEndSlackNs) calls.longest_ns = 0;
    std::erase_if(stats.compilations, [&](const Compilation& one) { return one.name == shortened(span.name); });
    stats.left_open.in_totals_ns = std::max(stats.left_open.in_totals_ns, span.open_ns);
  }
}

class Surveyor : public trace::Consumer {
 public:
  Surveyor(ProcessStats& stats, std::optional<int64_t> end_ns) : stats_(stats), end_ns_(end_ns) {}

  // Labels and compilations that found no room in the survey.
  uint64_t unnamed() const { return unnamed_; }

  void track(const trace::Track& track) override {
    tracks_.resize(std::max<size_t>(tracks_.size(), track.index + 1));
    if (track.kind == trace::Track::Kind::kThread) tracks_[track.index].tid = track.tid;
    optimizer_.add_tracks(tracks_.size());
  }

  void begin(const trace::Track& track, const trace::Name& name, int64_t begin_ns,
             const trace::Details& details) override {
    Walk& walk = tracks_[track.index];
    const Meaning& meaning = meaning_of(name);
    const Activity around = walk.top().state.activity;
    Open& open = walk.open.emplace_back(walk.top());
    open.launch = 0;
    if (is_watched(track, open, meaning)) optimizer_.begin(track, meaning.role, begin_ns);
    Activity own = meaning.activity;
    if (details.collective != nullptr && own != Activity::kNothing) {
      own = is_on_device(own) ? Activity::kDeviceCommunication : Activity::kCommunication;
    }
    if (!is_on_device(own) && own != Activity::kGarbageCollection && track.kind != trace::Track::Kind::kThread) return;
    open.state.activity = nested_activity(around, own);
    if (open.outermost == nullptr && name.category == trace::Category::kOperator) open.outermost = &name;
    if (open.state.activity != around && own == Activity::kSync) {
      open.state.label = sync_label(open, name, details);
    } else if (meaning.label != 0) {
      open.state.label = meaning.label;
    }
    if (is_on_device(own) && details.launch != nullptr && !is_on_device(around)) {
      note_queueing(track, *details.launch, begin_ns);
    }
    if (meaning.is_frame_compilation && !walk.compiling) walk.compiling.emplace();
    if (meaning.compilations_before) name_compilation(walk, name, meaning);
    set(track, begin_ns, open.state);
  }

  void end(const trace::Track& track, const trace::Span& span) override {
    Walk& walk = tracks_[track.index];
    const Open open = walk.open.back();
    walk.open.pop_back();
    Meaning& meaning = meaning_of(span.name);
    const Activity activity = open.state.activity;
    const bool unended = is_open_at_end(span, end_ns_);
    if (unended) {
      last_change_ns_ = std::max(last_change_ns_, span.begin_ns);
    } else if (meaning.activity != Activity::kGarbageCollection) {  // A job that hangs in a Python loop still collects.
      last_change_ns_ = std::max(last_change_ns_, span.end_ns);
      walk.last_span_end_ns = span.end_ns;
    }
    if (is_watched(track, walk.top(), meaning)) optimizer_.end(track, meaning.role, span);
    if (meaning.is_copy_call && span.end_ns - span.begin_ns > kBlockingCopyNs &&
        (activity == Activity::kCopy || activity == Activity::kCompute)) {
      set(track, span.begin_ns, {Activity::kSync, sync_label(open, span.name, span.details)});
    }
    if (open.launch != 0 && span.end_ns - span.begin_ns > kMaxLaunchNs && slow_launches_.size() < kMaxNames) {
      slow_launches_.insert(open.launch);
    }
    set(track, span.end_ns, walk.top().state);
    if (activity != walk.top().state.activity) end_activity(track, activity, meaning, span);
    // Collections before the first span belong to the job's imports.
    if (activity == Activity::kGarbageCollection) stats_.host.end_ns = std::max(stats_.host.end_ns, span.end_ns);
    if (track.kind != trace::Track::Kind::kThread || activity == Activity::kGarbageCollection) return;
    stats_.host.cover(span.begin_ns, span.end_ns);
    if (meaning.is_step_span) stats_.step_span_ends_ns[span.begin_ns] = span.end_ns;
    if (meaning.is_step_span && unended) unended_steps_ns_.push_back(span.begin_ns);
  }

  void launch(const trace::Track& track, const trace::Launch& launch) override {
    Open& open = tracks_[track.index].open.back();
    open.launch = launch.id;
    if (open.state.activity != Activity::kCommunication) optimizer_.launch(track, launch);
  }

  void gap(const trace::Track& track, const trace::Gap& gap) override {
    set(track, gap.begin_ns, {Activity::kLost});
    set(track, gap.end_ns, tracks_[track.index].top().state);
  }

  void step(uint64_t number, int64_t begin_ns) override { stats_.step_marks.emplace_back(number, begin_ns); }

  // Totals do not tell what was nested in what, so an operator counts with its own time alone.
  void totals(const trace::Totals& totals) override {
    stats_.only_totals = true;
    const Meaning& meaning = meaning_of(totals.name);
    if (meaning.activity == Activity::kCompilation && !is_own_compile_span(totals.name)) return;
    if (meaning.is_frame_compilation) {
      stats_.compilations.push_back(
          {0, totals.total_ns, shortened(totals.name.text), meaning.compilations_before.value_or(0) > 0});
    }
    const bool whole = meaning.activity == Activity::kDataLoading || meaning.activity == Activity::kCompilation;
    const Calls calls{totals.count, whole ? totals.total_ns : totals.self_ns, totals.max_ns};
    stats_.calls_of(meaning.activity).add(calls);
    if (is_on_device(meaning.activity)) kernel_named(totals.name, meaning.activity).add(calls);
    if (totals.name.category == trace::Category::kOperator && totals.sum_ns < totals.count * kTinyOperatorNs) {
      stats_.calls_of(Activity::kTinyOperators).add(calls);
      calls_named(stats_.tiny_by_name, shortened(totals.name.text)).add(calls);
    }
  }

  // Only the report tells whether the spans that were open at the end were left so by a hang or a death.
  void finish() {
    stats_.optimizer = optimizer_.finish();
    for (const OptimizerCall& call : stats_.optimizer.calls) {
      stats_.log.set(tracks_.size() * 2, call.begin_ns, {Activity::kOptimizer});
      stats_.log.set(tracks_.size() * 2, call.end_ns, {});
    }
    if (!end_ns_ || !hung_or_died(stats_.file_info)) {
      for (const auto& [activity, extent] : unended_) stats_.calls_of(activity).add(extent.length_ns());
    } else if (stats_.only_totals) {
      leave_out_of_totals(stats_);
    } else {
      measure_quiet(*end_ns_);
      leave_out_unended();
    }
  }

 private:
  struct Meaning {
    Activity activity;
    uint16_t label;
    bool is_step_span;
    bool is_copy_call;
    bool is_frame_compilation;
    std::optional<uint32_t> compilations_before;
    OptimizerCollector::Role role;
    Calls* tally = nullptr;  // Its row among the kernels or the tiny operators.
  };

  struct Open {
    TrackState state;
    const trace::Name* outermost = nullptr;  // Operator.
    uint64_t launch = 0;                     // Its last one.
  };

  struct Walk {
    std::vector<Open> open{Open{}};
    std::optional<int64_t> last_end_ns;  // Of the last device work, or of the last operator if that was tiny.
    std::optional<Compilation> compiling;
    std::optional<size_t> unnamed;  // The last compilation, until its code runs.
    std::optional<int64_t> last_span_end_ns;
    std::optional<uint32_t> tid;  // Of a thread, which its lanes share.

    const Open& top() const { return open.back(); }
  };

  static bool is_watched(const trace::Track& track, const Open& around, const Meaning& meaning) {
    return around.outermost == nullptr && meaning.role != OptimizerCollector::Role::kNone &&
           track.kind == trace::Track::Kind::kThread;
  }

  void measure_quiet(int64_t end_ns) {
    for (const Walk& walk : tracks_) {
      if (!walk.tid || !walk.last_span_end_ns) continue;
      uint64_t& since_ns = stats_.left_open.since_last_end_ns.try_emplace(*walk.tid, UINT64_MAX).first->second;
      since_ns = std::min(since_ns, Extent{std::min(*walk.last_span_end_ns, end_ns), end_ns}.length_ns());
    }
  }

  void leave_out_unended() {
    stats_.left_open.quiet_from_ns = last_change_ns_;
    for (const int64_t begin_ns : unended_steps_ns_) stats_.step_span_ends_ns.erase(begin_ns);
    for (const auto& [activity, extent] : unended_) {
      // An operator may hold any amount of ordinary work.
      if (activity == Activity::kCompute || is_on_device(activity)) continue;
      int64_t& from_ns = stats_.left_open.from_ns.try_emplace(activity, extent.begin_ns).first->second;
      from_ns = std::min(from_ns, extent.begin_ns);
      if (activity != Activity::kCompilation) continue;
      std::erase_if(stats_.compilations, [at_ns = extent.begin_ns](auto& one) { return one.begin_ns == at_ns; });
    }
  }

  void set(const trace::Track& track, int64_t ns, TrackState state) {
    stats_.log.set(size_t{track.index} * 2, ns, state);
  }

  Meaning& meaning_of(const trace::Name& name) {
    return name.index < meanings_.size() && meanings_[name.index] ? *meanings_[name.index] : learn_meaning(name);
  }

  [[gnu::noinline]] Meaning& learn_meaning(const trace::Name& name) {
    const bool lasts = name.index != trace::Name::kNoIndex;
    if (lasts && name.index >= meanings_.size()) meanings_.resize(size_t{name.index} + 1);
    std::optional<Meaning>& meaning = lasts ? meanings_[name.index] : passing_meaning_;
    const bool is_place = name.category == trace::Category::kScope && !is_step_span(name);
    return meaning.emplace(Meaning{activity_of(name), is_place ? label_of(shortened(name.text)) : uint16_t{0},
                                   is_step_span(name), is_copy_call(name), is_frame_compilation(name),
                                   compilations_before(name), OptimizerCollector::role_of(name)});
  }

  uint16_t label_of(const std::string& text) {
    if (const auto found = labels_.find(text); found != labels_.end()) return found->second;
    if (stats_.labels.size() >= kMaxNames) {
      ++unnamed_;
      return 0;
    }
    stats_.labels.push_back(text);
    return labels_[text] = static_cast<uint16_t>(stats_.labels.size() - 1);
  }

  uint16_t sync_label(const Open& open, const trace::Name& name, const trace::Details& details) {
    const std::string site = site_of(details);
    const bool names_itself = open.outermost == nullptr || name.category == trace::Category::kOperator;
    return label_of(shortened(names_itself ? name.text : open.outermost->text) +
                    (site.empty() ? "" : " (" + site + ")"));
  }

  Calls& kernel_named(const trace::Name& name, Activity activity) {
    std::pair key(shortened(name.text, kMaxKernelNameBytes), activity);
    if (stats_.kernels.size() >= kMaxNames && !stats_.kernels.contains(key)) key.first = kOtherNames;
    return stats_.kernels[key];
  }

  // Work waits on the device, and not for the host, if it was asked for before the stream was free, or long before it
  // began. A launch call that was itself slow, as the first of a kernel is, does not count for that.
  void note_queueing(const trace::Track& track, const trace::Launch& launch, int64_t begin_ns) {
    const std::optional<int64_t>& free_ns = tracks_[track.index].last_end_ns;
    if ((free_ns && launch.ns <= *free_ns) ||
        (begin_ns - launch.ns > kMaxLaunchNs && !slow_launches_.contains(launch.id))) {
      set(track, launch.ns, {Activity::kQueued});
    }
  }

  void end_activity(const trace::Track& track, Activity activity, Meaning& meaning, const trace::Span& span) {
    Walk& walk = tracks_[track.index];
    const auto duration_ns = static_cast<uint64_t>(span.end_ns - span.begin_ns);
    if (is_open_at_end(span, end_ns_)) {
      unended_.emplace_back(activity, Extent{span.begin_ns, span.end_ns});
    } else {
      stats_.calls_of(activity).add(duration_ns);
    }
    if (is_on_device(activity)) {
      stats_.device.cover(span.begin_ns, span.end_ns);
      walk.last_end_ns = span.end_ns;
      if (meaning.tally == nullptr) meaning.tally = &kernel_named(span.name, activity);
      meaning.tally->add(duration_ns);
    } else if (activity == Activity::kCompilation) {
      end_compilation(walk, span);
    } else if (span.name.category == trace::Category::kOperator && walk.top().state.activity == Activity::kNothing &&
               span.end_ns - span.begin_ns < kTinyOperatorNs && activity != Activity::kCommunication) {
      add_tiny(track, meaning, span);
    } else if (walk.top().state.activity == Activity::kNothing) {
      walk.last_end_ns.reset();
    }
  }

  void add_tiny(const trace::Track& track, Meaning& meaning, const trace::Span& span) {
    std::optional<int64_t>& last_end_ns = tracks_[track.index].last_end_ns;
    const bool follows = last_end_ns && span.begin_ns - *last_end_ns < kMaxCallGapNs;
    const int64_t from_ns = follows ? *last_end_ns : span.begin_ns;
    last_end_ns = span.end_ns;
    stats_.log.set(size_t{track.index} * 2 + 1, from_ns, {Activity::kTinyOperators});
    stats_.log.set(size_t{track.index} * 2 + 1, span.end_ns, {});

    const auto duration_ns = static_cast<uint64_t>(span.end_ns - span.begin_ns);
    stats_.calls_of(Activity::kTinyOperators).add(duration_ns);
    if (meaning.tally == nullptr) meaning.tally = &calls_named(stats_.tiny_by_name, shortened(span.name.text));
    meaning.tally->add(duration_ns);
    if (span.details.stack != last_stack_ || span.details.module != last_module_) {
      last_stack_ = span.details.stack;
      last_module_ = span.details.module;
      const std::string site = site_of(span.details);
      last_site_ = site.empty() ? nullptr : &calls_named(stats_.tiny_by_site, site);
    }
    if (last_site_ != nullptr) last_site_->add(duration_ns);
  }

  void end_compilation(Walk& walk, const trace::Span& span) {
    std::optional<Compilation> compilation = std::exchange(walk.compiling, std::nullopt);
    if (!compilation) return;
    if (stats_.compilations.size() >= kMaxNames) {
      ++unnamed_;
      return;
    }
    compilation->begin_ns = span.begin_ns;
    compilation->duration_ns = static_cast<uint64_t>(span.end_ns - span.begin_ns);
    walk.unnamed.reset();
    if (compilation->name.empty()) walk.unnamed = stats_.compilations.size();
    stats_.compilations.push_back(std::move(*compilation));
  }

  // Code that was compiled earlier may run in between, so only a name that is new can be the last compilation's.
  void name_compilation(Walk& walk, const trace::Name& name, const Meaning& meaning) {
    Compilation* compilation = nullptr;
    if (meaning.is_frame_compilation && walk.compiling) {
      compilation = &*walk.compiling;
    } else if (regions_.size() < kMaxNames && regions_.insert(shortened(name.text)).second && walk.unnamed) {
      compilation = &stats_.compilations[*walk.unnamed];
      walk.unnamed.reset();
    }
    if (compilation == nullptr) return;
    compilation->name = shortened(name.text);
    compilation->is_repeat = meaning.compilations_before.value_or(0) > 0;
  }

  ProcessStats& stats_;
  std::optional<int64_t> end_ns_;
  std::vector<Walk> tracks_;
  OptimizerCollector optimizer_;
  std::vector<std::pair<Activity, Extent>> unended_;
  std::vector<int64_t> unended_steps_ns_;  // Their begins.
  int64_t last_change_ns_ = 0;
  std::vector<std::optional<Meaning>> meanings_;
  std::optional<Meaning> passing_meaning_;
  std::unordered_map<std::string, uint16_t> labels_;
  std::set<std::string> regions_;
  std::set<uint64_t> slow_launches_;
  const trace::Frame* last_stack_ = nullptr;
  std::string last_module_;
  Calls* last_site_ = nullptr;
  uint64_t unnamed_ = 0;
};

}  // namespace

ProcessStats collect_process_stats(RankStudy& ranks, size_t process, std::optional<int64_t> end_ns,
                                   const trace::Progress& progress) {
  ProcessStats stats;
  Surveyor surveyor(stats, end_ns);
  stats.file_info = ranks.read(process, surveyor, progress);
  surveyor.finish();
  trace::count_hits(stats.file_info, trace::limit::kExplainNames, surveyor.unnamed());
  return stats;
}

}  // namespace opscope::analysis
