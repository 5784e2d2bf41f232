#include "analysis/graph/thread_writer.hpp"

#include <algorithm>
#include <bit>
#include <utility>

namespace opscope::analysis {
namespace {

// The module that holds both, as "blocks.3" holds "blocks.3.attn" and "blocks.3.mlp".
std::string_view common_module(std::string_view a, std::string_view b) {
  size_t shared = 0;
  for (size_t at = 0; at <= std::min(a.size(), b.size()); ++at) {
    const auto ends_part = [at](std::string_view path) { return at == path.size() || path[at] == '.'; };
    if (ends_part(a) && ends_part(b)) shared = at;
    if (at == a.size() || at == b.size() || a[at] != b[at]) break;
  }
  return a.substr(0, shared);
}

// It is put together in a register, because the processor stalls when it loads a value that it has just stored in
// parts.
Piece piece_of(int64_t length_ns, PlaceId place, bool launches, bool has_call) {
  static_assert(std::endian::native == std::endian::little);
  const uint64_t rest = place | (uint64_t{launches} | uint64_t{has_call} << 1) << Places::kIdBits;
  return std::bit_cast<Piece>(static_cast<uint64_t>(length_ns) | rest << Piece::kLengthBits);
}

}  // namespace

ThreadWriter::ThreadWriter(Timeline& timeline, const trace::Track& track, const trace::Window& steady)
    : timeline_(timeline), steady_(steady), tape_{track.index, track.tid}, now_ns_(0) {
  if (const trace::SampledThread* thread = timeline.samples.thread_with(track.tid)) samples_ = thread->samples;
}

void ThreadWriter::pass(int64_t ns, PlaceId place, TextId module) {
  const int64_t length_ns = std::max<int64_t>(ns - now_ns_, 0);
  if (length_ns == 0 && !launches_ && !request_) return;
  const Place& where = timeline_.places[place];
  if (where.has(Place::kInBackward)) {
    tape_.backward_ns += length_ns;
  } else if (where.has(Place::kNative)) {
    tape_.forward_ns += length_ns;
  } else if (where.activity == Activity::kCommunication && !where.has(Place::kInOperator)) {
    tape_.backend_ns += length_ns;
  }
  const bool is_pause =
      !where.has(Place::kNative) && (length_ns >= kPossibleWaitNs || (module != 0 && where.module == 0));
  const bool is_first_pause = now_ns_ == 0 && place == Places::kOutside;
  if (is_first_pause) [[unlikely]] {
    place = timeline_.places.pause(place, 0, ~uint32_t{0});
  } else if (is_pause || (where.has(Place::kDeviceCall) && length_ns > kMaxLaunchNs)) [[unlikely]] {
    place = place_of_pause(place, module, length_ns);
  }
  // Before its first span, the thread may not even have existed, so its few samples say nothing about that time.
  if (ns > next_sample_ns_ && !is_first_pause) take_samples(place, ns);
  if (request_) tape_.requests.add(timeline_.store, *request_);
  now_ns_ += length_ns;
  // A piece holds at most 73 minutes.
  constexpr int64_t kMaxLengthNs = (int64_t{1} << Piece::kLengthBits) - 1;
  constexpr int64_t kMaxPieces = 1 << 16;  // More can only come from a damaged time.
  int64_t left_ns = std::min(length_ns, kMaxPieces * kMaxLengthNs);
  for (; left_ns > kMaxLengthNs; left_ns -= kMaxLengthNs) add(piece_of(kMaxLengthNs, place, false, false));
  add(piece_of(left_ns, place, std::exchange(launches_, false), request_.has_value()));
  request_.reset();
}

// Long pauses are told apart by the span before them and by their order of magnitude, so that a rare long one does not
// share the samples of the usual ones.
[[gnu::noinline]] PlaceId ThreadWriter::place_of_pause(PlaceId place, TextId next_module, int64_t length_ns) {
  Places& places = timeline_.places;
  TextId module = next_module == last_module_ ? next_module : 0;
  if (next_module != last_module_ && next_module != 0 && last_module_ != 0)
    module = places.text_id(std::string(common_module(places.text(last_module_), places.text(next_module))));
  if (module != 0 && length_ns >= kPossibleWaitNs && reaches_next_step(length_ns)) module = 0;
  if (places[place].has(Place::kWaitsForWorkers) && length_ns >= kLoaderWaitNs && steady_.holds(now_ns_)) {
    ++timeline_.loader_waits;
    timeline_.loader_wait_ns += length_ns;
  }
  const auto magnitude =
      static_cast<uint32_t>(std::bit_width(static_cast<uint64_t>(length_ns / kPossibleWaitNs)) + 2) / 3;
  return places.pause(place, module, magnitude == 0 ? 0 : last_name_ << 5 | magnitude);
}

// One step may end, and the next begin, in the same module, but the time between them lies outside it.
bool ThreadWriter::reaches_next_step(int64_t length_ns) const {
  const std::vector<trace::Step>& steps = timeline_.steps.list;
  const auto next =
      std::ranges::lower_bound(steps, now_ns_, {}, [](const trace::Step& step) { return step.host.from_ns; });
  return next != steps.end() && next->host.from_ns <= now_ns_ + length_ns &&
         (!timeline_.steps.overlap || next->tid == tape_.tid);
}

// A single sample counts at the moment at which it was taken. A joined or an exact one counts for the whole of its
// time.
[[gnu::noinline]] void ThreadWriter::take_samples(PlaceId place, int64_t to_ns) {
  const trace::Window piece = steady_.intersect({now_ns_, to_ns});
  for (next_sample_ns_ = trace::Window::kNoEnd; !samples_.empty(); samples_ = samples_.subspan(1)) {
    const trace::Sample& sample = samples_.front();
    // The first of several joined samples was taken one period after their begin.
    const int64_t period_ns = sample.count > 0 ? sample.length_ns() / sample.count : 0;
    const trace::Window seen{std::min(sample.begin_ns + period_ns, sample.end_ns - 1), sample.end_ns};
    const trace::Window both = piece.intersect(seen);
    if (both.from_ns < both.to_ns && sample.length_ns() > 0) {
      const double share =
          static_cast<double>(both.to_ns - both.from_ns) / static_cast<double>(seen.to_ns - seen.from_ns);
      timeline_.places.add_sample(place, sample.stack, sample.state,
                                  share * static_cast<double>(sample.length_ns() - sample.core_wait_ns));
      if (sample.core_wait_ns > 0) {
        timeline_.places.add_sample(place, sample.stack, trace::ThreadState::kWaitingForCore,
                                    share * static_cast<double>(sample.core_wait_ns));
      }
    }
    if (seen.to_ns > to_ns) {
      next_sample_ns_ = seen.from_ns;
      break;
    }
  }
}

// Waits do not count towards the time between two launches.
void ThreadWriter::add(Piece piece) {
  if (!piece.has_call) since_launch_ns_ += static_cast<int64_t>(piece.length_ns);
  if (since_launch_ns_ < kMaxLaunchNs || piece.launches) [[unlikely]] {
    undecided_.push_back(piece);
    if (!piece.launches) return;
    return flush(std::exchange(since_launch_ns_, 0) < kMaxLaunchNs);
  }
  if (!undecided_.empty()) flush(false);
  tape_.pieces.add(timeline_.store, piece);
}

void ThreadWriter::flush(bool is_issuing) {
  for (Piece& piece : undecided_) {
    piece.is_issuing = is_issuing;
    tape_.pieces.add(timeline_.store, piece);
  }
  undecided_.clear();
}

// The last pause is a piece too, if a step goes on after the thread's last span.
void ThreadWriter::finish() {
  pass(std::max(now_ns_, timeline_.steps.host_window().to_ns), Places::kOutside, 0);
  flush(true);
  timeline_.threads.push_back(std::move(tape_));
}

}  // namespace opscope::analysis
