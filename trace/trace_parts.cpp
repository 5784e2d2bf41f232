// The methods of Trace that work out which part of each file the user asked for, and the steps in it.
#include <fmt/ranges.h>

#include <algorithm>

#include "base/failure.hpp"
#include "base/parallel.hpp"
#include "base/text.hpp"
#include "trace/names/foreign_names.hpp"
#include "trace/steps/reading.hpp"
#include "trace/trace.hpp"

namespace opscope::trace {
namespace {

// Returns the time that these steps take in the source, counted from its own start, or nothing if it has none of them.
std::optional<Window> window_of(Source& source, StepRange range) {
  const std::vector<StepMark> marks = source.step_marks();
  const auto is_wanted = [&](const StepMark& mark) { return mark.number >= range.first && mark.number <= range.last; };
  const auto is_step_0 = [](const StepMark& mark) { return mark.number == 0; };
  const auto kept = source.steps();
  const bool from_start = range.first == 0 && kept && kept->first == 0 && std::ranges::none_of(marks, is_step_0);
  const auto first = from_start ? marks.begin() : std::find_if(marks.begin(), marks.end(), is_wanted);
  if (first == marks.end()) return std::nullopt;
  const auto after = std::find_if_not(first, marks.end(), is_wanted);
  return Window{from_start ? 0 : first->begin_ns, after != marks.end() ? after->begin_ns : Window::kNoEnd};
}

// Lists the scopes with the most time, for a user who named one that is not there.
class ScopeNames final : public Consumer {
 public:
  void end(const Track& /*track*/, const Span& span) override {
    if (span.name.category != Category::kScope || names_step_span(span.name.text) || times_ns_.size() > 1000) return;
    times_ns_[std::string(clip_text(span.name.text, 80))] += static_cast<double>(span.end_ns - span.begin_ns);
  }

  std::string advice() const {
    std::vector<std::string_view> names;
    for (const auto& [name, ns] : times_ns_) names.push_back(name);
    std::ranges::stable_sort(names, std::greater(), [&](auto name) { return times_ns_.find(name)->second; });
    names.resize(std::min<size_t>(names.size(), 8));
    return names.empty() ? "it has no scopes: wrap the work in opscope.scope()"
                         : fmt::format("its longest scopes are {}", fmt::join(names, ", "));
  }

 private:
  std::map<std::string, double, std::less<>> times_ns_;
};

}  // namespace

void Trace::select(const Selection& selection) {
  selected_.assign(sources_.size(), Part{});
  unit_ = selection.unit;
  has_marks_ = std::ranges::any_of(sources_, [](const auto& source) { return source->steps().has_value(); });
  if (!selection.from_ns && !selection.to_ns && !selection.steps && unit_.empty()) return;
  require_timeline();

  int64_t end_ns = 0;
  for (size_t index = 0; index < sources_.size(); ++index) {
    end_ns = std::max(end_ns, time_of(index, sources_[index]->duration_ns()));
  }
  const auto moment = [&](int64_t ns) { return ns < 0 ? std::max<int64_t>(0, end_ns + ns) : ns; };
  const Window asked{moment(selection.from_ns.value_or(0)), moment(selection.to_ns.value_or(Window::kNoEnd))};
  if (asked.from_ns > end_ns || asked.from_ns >= asked.to_ns) {
    throw BadUsage("that part is empty: the trace lasts {:.6f}s, and `from` must lie in it and before `to`",
                   static_cast<double>(end_ns) / 1e9);
  }
  for (Part& part : selected_) part.window = asked;
  if (!unit_.empty()) find_units();
  if (selection.steps) select_steps(*selection.steps);
}

void Trace::find_units() {
  in_parallel(sources_.size(), [this](size_t index) { selected_[index].steps = steps_of(index); });
  if (std::ranges::any_of(selected_, [](const Part& part) { return !part.steps->list.empty(); })) return;
  ScopeNames names;
  read(names);
  throw Failure("{}: has no whole call of a scope named '{}'; {}", sources_.front()->path(), unit_, names.advice());
}

// Each process is cut to its own steps. A process without steps, such as a DataLoader worker, is cut to the others'.
void Trace::select_steps(StepRange range) {
  std::vector<std::optional<Window>> own(sources_.size());
  Window all = Window::nothing();
  std::optional<StepRange> present;
  for (size_t index = 0; index < sources_.size(); ++index) {
    if (has_marks_ && unit_.empty()) {
      if (!present) present = sources_[index]->steps();
      own[index] = select_marked_steps(index, range);
    } else if (const Steps found = steps_of(index); !found.list.empty()) {
      if (!present) present = {found.list.front().number, found.list.back().number};
      const Steps& kept = selected_[index].steps.emplace(found.only(range));
      if (!kept.list.empty()) own[index] = selected_[index].owners.emplace(kept).host_window();
    }
    if (const auto& window = own[index]) all.cover(window->from_ns, window->to_ns);
  }
  if (all.from_ns == Window::kNoEnd) {
    throw Failure("{}: has no step from {} to {}; {}", sources_.front()->path(), range.first, range.last,
                  present ? fmt::format("its steps lie between {} and {}", present->first, present->last)
                          : "it has none at all: call opscope.step() in the job, or choose a part by time");
  }
  for (size_t index = 0; index < own.size(); ++index) {
    selected_[index].window = selected_[index].window.intersect(own[index].value_or(all));
  }
}

std::optional<Window> Trace::select_marked_steps(size_t index, StepRange range) {
  Source& source = *sources_[index];
  std::optional<Window> window = window_of(source, range);
  if (!window) return window;
  if (const auto kept = source.steps(); kept && kept->first > range.first) {
    skipped_.push_back(fmt::format("the steps before {}: {} does not hold them whole", kept->first, source.path()));
  }
  window->from_ns = time_of(index, window->from_ns);
  if (window->to_ns != Window::kNoEnd) window->to_ns = time_of(index, window->to_ns);
  Part& part = selected_[index];
  part.is_marked_steps = true;
  if (!source.may_have_streams()) return window;

  const Steps& steps = part.steps.emplace(find_steps(index, step_query(index, part.window.intersect(*window))));
  // The window may end in a step that is not whole, such as one in which the job hung. That step owns its work too.
  Step all{0, *window};
  if (!steps.list.empty() && steps.list.back().number == range.last) all.host.to_ns = steps.list.back().host.to_ns;
  all.end_ns = std::min(steps.whole_window().to_ns, part.window.to_ns);
  Steps& owners = part.owners.emplace();
  owners.list = {all};
  owners.unlinked = steps.unlinked;
  return window;
}

StepQuery Trace::step_query(size_t index, const Window& window) {
  Source& source = *sources_[index];
  StepQuery query;
  query.unit = unit_;
  if (source.has_timeline()) query.marks = source.step_marks();
  for (StepMark& mark : query.marks) mark.begin_ns = time_of(index, mark.begin_ns);
  query.has_step_0 = source.steps().value_or(StepRange{1, 1}).first == 0;
  query.is_selection = selected_[index].is_marked_steps;
  query.window = window;
  // A helper, such as a DataLoader's worker, repeats things too, but those are not the job's steps.
  query.searches = unit_.empty() && !has_marks_ && !mentions(processes_[index].name, kLoaderRole);
  query.read_samples = [this, index] { return has_sampler(index) ? read_samples(index) : Samples(); };
  // With streams, the steps are chosen in the middle of a read, when the source cannot read anything else.
  if (query.searches && source.may_have_streams())
    query.read_samples = [samples = query.read_samples()] { return samples; };
  return query;
}

Steps Trace::find_steps(size_t index, const StepQuery& query) {
  return read_steps(query, time_of(index, sources_[index]->duration_ns()),
                    [&](Sink& sink, const Window& window) { read_part(index, sink, {}, window, nullptr); });
}

Steps Trace::steps_of(size_t index, bool needs_loop) {
  const Part& part = selected_[index];
  if (part.steps) return *part.steps;
  if (!sources_[index]->has_timeline()) return {};
  StepQuery query = step_query(index, part.window);
  query.needs_loop = needs_loop;
  return find_steps(index, query);
}

}  // namespace opscope::trace
