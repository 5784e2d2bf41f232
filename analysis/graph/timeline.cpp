#include "analysis/graph/timeline.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <unordered_map>

#include "analysis/graph/stream_writer.hpp"
#include "analysis/graph/thread_writer.hpp"
#include "analysis/samples/blame.hpp"
#include "analysis/wording.hpp"
#include "base/text.hpp"
#include "trace/model/name_cache.hpp"
#include "trace/stack/span_stack.hpp"

namespace opscope::analysis {
namespace {

constexpr size_t kMaxReplayedCollectives = 1 << 18;
constexpr size_t kMaxProducts = 4096;
constexpr size_t kMaxTextBytes = 1024;

int64_t shared_ns(const trace::Window& a, const trace::Window& b) {
  const trace::Window both = a.intersect(b);
  return std::max<int64_t>(both.to_ns - both.from_ns, 0);
}

DeviceRequest request_for(const trace::AwaitedEvent& event, DeviceRequest::Kind kind, std::optional<int64_t> stream) {
  return {kind, stream.value_or(DeviceRequest::kUnknown), event.stream.value_or(DeviceRequest::kUnknown),
          event.record.value_or(0)};
}

class TimelineReader final : public trace::Consumer {
 public:
  explicit TimelineReader(Timeline& timeline) : timeline_(timeline), steady_(timeline.steady_window()) {}

  void track(const trace::Track& track) override {
    stack_.add_track(track);
    tracks_.resize(std::max<size_t>(tracks_.size(), track.index + 1));
    if (track.kind != trace::Track::Kind::kThread || track.lane != 0) return;
    tracks_[track.index].thread = std::make_unique<ThreadWriter>(timeline_, track, steady_);
  }

  [[gnu::flatten]] void begin(const trace::Track& track, const trace::Name& name, int64_t begin_ns,
                              const trace::Details& details) override {
    PerTrack& own = tracks_[track.index];
    PlaceId place = stack_.top(track).data;
    if (own.thread == nullptr) {
      own.open_work += is_device_work(name.category) ? 1 : 0;
    } else if (const NameFacts facts = facts_of(name); facts.is_place) {
      const TextId module = module_of(details);
      if (module != 0) own.thread->note_direction(details.backward);
      own.thread->pass(begin_ns, place, module);
      const uint32_t product = facts.is_product && !details.inputs.empty() ? product_of(name, details) : 0;
      place = timeline_.places.span(place, name, facts.id, module, product);
    } else if (facts.is_step_span) {
      own.thread->note_step_span();
    }
    stack_.begin(track, place);
  }

  [[gnu::flatten]] void end(const trace::Track& track, const trace::Span& span) override {
    PerTrack& own = tracks_[track.index];
    const auto& entry = stack_.end(track, span);
    const NameFacts facts = facts_of(span.name);
    if (facts.activity == Activity::kGarbageCollection) timeline_.collections.push_back({span.begin_ns, span.end_ns});
    if (span.name.category == trace::Category::kScope && track.kind == trace::Track::Kind::kThread &&
        (track.lane != 0 || facts.is_loose))
      timeline_.loose_scopes.add(timeline_.store, {{span.begin_ns, span.end_ns}, track.tid, facts.id});
    if (own.thread == nullptr) {
      if (is_device_work(span.name.category) && --own.open_work == 0) add_work(track, span, facts);
    } else if (facts.is_place) {
      own.thread->pass(span.end_ns, entry.data, timeline_.places[entry.data].module);
      const Place& place = timeline_.places[entry.data];
      own.thread->note_end(facts.id, place.module);
      timeline_.has_device_calls |= place.has(Place::kDeviceCall);
      if (facts.activity == Activity::kDataLoading && place.has(Place::kWaitsForWorkers) &&
          steady_.holds(span.begin_ns))
        ++timeline_.loader_calls;
      if (facts.is_product && place.product != 0 && entry.device_ns > 0) {
        ++timeline_.products[place.product].calls;
        timeline_.products[place.product].device_ns += entry.device_ns;
      }
    }
  }

  void launch(const trace::Track& track, const trace::Launch& launch) override {
    stack_.launch(track, launch);
    if (const auto& thread = tracks_[track.index].thread) thread->note_launch();
  }

  void dependency(const trace::Track& track, const trace::Dependency& dependency) override {
    using Kind = DeviceRequest::Kind;
    const auto& thread = tracks_[track.index].thread;
    if (thread == nullptr) return;
    if (const auto* record = std::get_if<trace::EventRecord>(&dependency.what)) {
      thread->note_request({.kind = Kind::kRecordEvent, .event = record->id});
    } else if (const auto* wait = std::get_if<trace::EventWait>(&dependency.what)) {
      timeline_.has_wait_calls = true;
      timeline_.names_events |= wait->waiter.has_value();
      const auto waiter = wait->waiter ? std::optional(wait->waiter->stream) : std::nullopt;
      thread->note_request(request_for(wait->event, Kind::kMakeStreamWait, waiter));
    } else if (const auto* sync = std::get_if<trace::BlockingSync>(&dependency.what)) {
      constexpr std::array kKinds{Kind::kWaitForDevice, Kind::kWaitForStream, Kind::kWaitForEvent,
                                  Kind::kWaitForStream};
      timeline_.names_events |= sync->event.record.has_value();
      thread->note_request(request_for(sync->event, kKinds[static_cast<size_t>(sync->target)], sync->stream));
    }
  }

  void gap(const trace::Track& track, const trace::Gap& gap) override {
    int64_t& lost_ns = tracks_[track.index].lost_ns;
    lost_ns += shared_ns({gap.begin_ns, gap.end_ns}, steady_);
    timeline_.lost_ns = std::max(timeline_.lost_ns, lost_ns);
  }

  void finish() {
    for (PerTrack& own : tracks_) {
      if (own.thread != nullptr) own.thread->finish();
    }
    if (timeline_.threads.empty()) ThreadWriter(timeline_, {}, steady_).finish();  // The steps need a thread.
    for (auto& [id, stream] : streams_) timeline_.streams.push_back(stream.finish());
    timeline_.has_device_work = !streams_.empty();
    std::ranges::sort(timeline_.collections, {}, &trace::Window::from_ns);
  }

 private:
  struct PerTrack {
    std::unique_ptr<ThreadWriter> thread;
    uint32_t open_work = 0;
    int64_t lost_ns = 0;
  };

  struct NameFacts {
    TextId id;
    Activity activity;
    bool is_place;
    bool is_product;
    bool is_step_span;
    bool is_loose;
    KernelTraits kernel;
  };

  // Consecutive spans mostly have the same module.
  TextId module_of(const trace::Details& details) {
    if (details.module.empty()) return 0;
    if (timeline_.places.text(module_) == details.module) return module_;
    const std::string_view path = clip_text(details.module, kMaxTextBytes);
    if (!details.module_type.empty() && !timeline_.module_classes.contains(path))
      timeline_.module_classes.emplace(path, clip_text(details.module_type, kMaxTextBytes));
    return module_ = timeline_.places.text_id(path);
  }

  // Python's functions come from the samples. The span around a step has a new name each time.
  [[gnu::noinline]] NameFacts compute_facts(const trace::Name& name) {
    const Activity activity = activity_of(name);
    const bool is_place = name.category != trace::Category::kPython && name.category != trace::Category::kOverhead &&
                          activity != Activity::kGarbageCollection && !is_step_span(name);
    constexpr std::array<std::string_view, 4> kProducts{"aten::mm", "aten::addmm", "aten::bmm", "aten::baddbmm"};
    const bool is_named = is_place && !timeline_.places.is_full();
    const bool is_loose =
        timeline_.steps_take_turns && name.category == trace::Category::kScope && activity == Activity::kNothing;
    return {is_named ? timeline_.places.text_id(clip_text(name.text, kMaxTextBytes)) : 0,
            activity,
            is_place && !is_loose,
            std::ranges::count(kProducts, name.text) > 0,
            is_step_span(name),
            is_loose,
            is_on_device(activity) ? traits_of_kernel(name.text, activity) : KernelTraits{}};
  }

  NameFacts facts_of(const trace::Name& name) {
    return facts_.get(name, [&] { return compute_facts(name); });
  }

  [[gnu::noinline]] uint32_t product_of(const trace::Name& name, const trace::Details& details) {
    const std::string& dtype = details.inputs.front().dtype;
    const std::string text = name.text + " " + tensor_sizes(details.inputs);
    if (const auto found = products_.find(text + dtype); found != products_.end()) return found->second;
    const std::optional<Work> work = work_of(name.text, details);
    if (!work || timeline_.products.size() == kMaxProducts) return 0;
    timeline_.products.push_back({text, dtype, *work});
    return products_[text + dtype] = static_cast<uint32_t>(timeline_.products.size() - 1);
  }

  [[gnu::noinline]] void add_work(const trace::Track& track, const trace::Span& span, const NameFacts& facts) {
    const trace::Launch* launch = span.details.launch;
    const Activity activity = span.details.collective != nullptr ? Activity::kDeviceCommunication : facts.activity;
    streams_.try_emplace({track.device, track.stream}, timeline_.store, track)
        .first->second.add(track.lane, facts.kernel,
                           {span.begin_ns, span.end_ns, launch != nullptr ? launch->ns : span.begin_ns,
                            launch != nullptr ? launch->tid : 0, track.index, facts.id, 0, activity});
  }

  Timeline& timeline_;
  const trace::Window steady_;
  trace::SpanStack<PlaceId> stack_;
  std::vector<PerTrack> tracks_;
  std::map<std::pair<uint32_t, int64_t>, StreamWriter> streams_;
  trace::NameCache<NameFacts> facts_;
  TextId module_ = 0;
  std::unordered_map<std::string, uint32_t> products_;
};

// A backend on the host is taken to run one collective at a time, in the order in which they end.
void add_host_collectives(Timeline& timeline) {
  std::vector<trace::CollectiveCall*> calls;
  for (trace::CollectiveCall& call : timeline.collectives.calls) {
    if (call.is_finished() && !call.on_device) calls.push_back(&call);
  }
  if (calls.empty()) return;
  std::ranges::stable_sort(calls, {}, &trace::CollectiveCall::end_ns);
  Tape<WorkItem>& tape =
      timeline.streams.emplace_back(StreamTape{0, StreamTape::kHostCollectives}).lanes.emplace_back();
  int64_t free_ns = 0;
  for (trace::CollectiveCall* call : calls) {
    const int64_t launch_ns = std::exchange(call->begin_ns, std::max(call->begin_ns, free_ns));
    free_ns = call->end_ns;
    tape.add(timeline.store,
             {call->begin_ns, call->end_ns, launch_ns, 0, 0,
              timeline.places.text_id(timeline.collectives.names[call->name]), 0, Activity::kCommunication});
  }
}

Workers workers_from(std::vector<trace::Samples> children, const trace::Window& steady) {
  Workers workers;
  double alive_ns = 0;
  double busy_ns = 0;
  for (trace::Samples& child : children) {
    const Blamer blamer(child);
    const trace::SampledThread* thread = child.thread_with(child.pid);
    if (thread == nullptr) continue;
    SampledTimes fetching;
    const double busy_before_ns = busy_ns;
    for (const trace::Sample& sample : thread->samples) {
      const auto ns = static_cast<double>(shared_ns({sample.begin_ns, sample.end_ns}, steady));
      if (blamer.is_inside(sample.stack, Blamer::kWorkerLoop)) alive_ns += ns;
      if (!blamer.is_inside(sample.stack, Blamer::kFetch)) continue;
      busy_ns += ns;
      fetching[{sample.stack, sample.state}] += ns;
    }
    child.threads.clear();
    workers.shares.push_back(busy_ns - busy_before_ns);
    workers.fetching.push_back(std::move(fetching));
    workers.samples.push_back(std::move(child));
  }
  for (double& share : workers.shares) share /= std::max(busy_ns, 1.0);
  const auto length_ns = static_cast<double>(std::max<int64_t>(steady.to_ns - steady.from_ns, 1));
  workers.count = alive_ns > 0 ? std::ceil(alive_ns / length_ns - 0.05) : 0;
  workers.busy_share = workers.count > 0 ? busy_ns / workers.count / length_ns : 0;
  return workers;
}

bool take_turns(const trace::Steps& steps) {
  std::unordered_map<uint32_t, int64_t> ends_ns;
  return steps.overlap && std::ranges::any_of(steps.list, [&](const trace::Step& step) {
           return step.host.from_ns < std::exchange(ends_ns[step.tid], step.host.to_ns);
         });
}

}  // namespace

trace::Window Timeline::steady_window() const {
  trace::Window window = trace::Window::nothing();
  for (const trace::Step& step : steps.steady())
    window.cover(step.host.from_ns, std::max(step.host.to_ns, step.end_ns));
  return window;
}

void read_timeline(trace::Trace& trace, size_t process, trace::Steps steps, const trace::Progress& progress,
                   Timeline& timeline) {
  timeline.process = process;
  timeline.rank = trace.processes()[process].rank;
  timeline.steps = std::move(steps);
  timeline.steps_take_turns = take_turns(timeline.steps);
  timeline.samples = trace.read_samples(process);
  for (auto& [path, name] : trace.module_types()) timeline.module_classes.emplace(path, std::move(name));
  TimelineReader reader(timeline);
  trace::CollectiveWatcher collectives(reader, kMaxReplayedCollectives);
  timeline.file_info = trace.read_one(process, collectives, progress);
  reader.finish();
  timeline.samples.threads.clear();  // The places have them now.
  timeline.collectives = collectives.finish();
  add_host_collectives(timeline);
  std::ranges::stable_sort(timeline.collectives.calls, {}, &trace::CollectiveCall::begin_ns);
  if (timeline.loader_calls > 0)
    timeline.workers = workers_from(trace.read_childrens_samples(process), timeline.steady_window());
}

}  // namespace opscope::analysis
