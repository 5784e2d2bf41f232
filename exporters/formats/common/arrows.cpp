#include "exporters/formats/common/arrows.hpp"

#include <algorithm>
#include <cerrno>
#include <tuple>
#include <utility>

#include "base/failure.hpp"
#include "base/scratch.hpp"

namespace opscope::exporters {
namespace {

[[noreturn]] void fail_to_spill() {
  throw Failure("cannot keep the trace's flows in a temporary file: {}; set TMPDIR to a folder with free space",
                describe_errno(errno));
}

}  // namespace

void Arrows::launch(const trace::Track& track, const trace::Launch& launch) {
  moment_at(track.index, launch.ns).launches.push_back(launch.id);
  launchers_[launch.tid].insert(track.index);
  launched_[track.index][launch.id / kIdsPerPage].set(launch.id % kIdsPerPage);
}

void Arrows::work(const trace::Track& track, const trace::Launch& launch, int64_t begin_ns) {
  for (const uint32_t launcher : launchers_[launch.tid]) {
    const auto page = launched_[launcher].find(launch.id / kIdsPerPage);
    if (page == launched_[launcher].end() || !page->second.test(launch.id % kIdsPerPage)) continue;
    draw(kLaunchName, {launcher, launch.ns}, {track.index, begin_ns});
    return;
  }
}

void Arrows::flow(const trace::Track& track, const trace::Flow& flow) {
  const auto name = flow_names_.intern(flow.name);
  moment_at(track.index, flow.ns).flows.push_back({flow.id, flow.ns, track.index, name, !flow.starts});
}

void Arrows::finish_process() {
  for (Moment& moment : moments_) keep_moment(moment);
  if (spill_) {
    draw_spilled_flows();
  } else {
    draw_flows(held_);
  }
  moments_.clear();
  launched_.clear();
  launchers_.clear();
}

Arrows::Moment& Arrows::moment_at(uint32_t track, int64_t ns) {
  if (track >= moments_.size()) {
    moments_.resize(track + 1);
    launched_.resize(track + 1);
  }
  Moment& moment = moments_[track];
  if (std::exchange(moment.ns, ns) != ns) keep_moment(moment);
  return moment;
}

void Arrows::keep_moment(Moment& moment) {
  held_.insert(held_.end(), moment.flows.begin(), moment.flows.end());
  moment.flows.clear();
  moment.launches.clear();
  if (held_.size() >= max_held_) spill();
}

void Arrows::forget_moment(uint32_t track) {
  Moment& moment = moments_[track];
  for (const uint64_t id : moment.launches) launched_[track][id / kIdsPerPage].reset(id % kIdsPerPage);
  moment.flows.clear();
  moment.launches.clear();
}

void Arrows::draw(std::string_view name, Arrow::Point from, Arrow::Point to) {
  if (from.ns <= to.ns) draw_({name, ++drawn_, from, to});
}

void Arrows::draw_flows(std::vector<FlowEnd>& ends) {
  const auto order = [](const FlowEnd& end) { return std::tuple(end.name, end.id, end.ns, end.arrives); };
  std::sort(ends.begin(), ends.end(), [&](const FlowEnd& a, const FlowEnd& b) { return order(a) < order(b); });
  for (size_t at = 1; at < ends.size(); ++at) {
    const FlowEnd& from = ends[at - 1];
    const FlowEnd& to = ends[at];
    if (from.name != to.name || from.id != to.id || from.arrives || !to.arrives) continue;
    draw(flow_names_[from.name], {from.track, from.ns}, {to.track, to.ns});
  }
  ends.clear();
}

// Reads the temporary file several times. Each pass pairs one share of the ids, chosen by hash, that fits in memory.
void Arrows::draw_spilled_flows() {
  spill();
  const uint64_t passes = spilled_ / max_held_ + 1;
  const auto pass_of = [&](uint64_t id) { return (id * 0x9e3779b97f4a7c15 >> 32) % passes; };
  std::vector<FlowEnd> piece;
  for (uint64_t pass = 0; pass < passes; ++pass) {
    for (size_t done = 0; done < spilled_; done += piece.size()) {
      piece.resize(std::min<size_t>(spilled_ - done, 4096));
      if (!spill_.read_at(done * sizeof(FlowEnd), piece.data(), piece.size() * sizeof(FlowEnd))) fail_to_spill();
      std::copy_if(piece.begin(), piece.end(), std::back_inserter(held_),
                   [&](const FlowEnd& end) { return pass_of(end.id) == pass; });
    }
    draw_flows(held_);
  }
  spill_.close();
  spilled_ = 0;
}

void Arrows::spill() {
  if (!spill_) spill_ = scratch_file();
  if (!spill_ || !spill_.write({reinterpret_cast<const char*>(held_.data()), held_.size() * sizeof(FlowEnd)})) {
    fail_to_spill();
  }
  spilled_ += held_.size();
  held_.clear();
}

}  // namespace opscope::exporters
