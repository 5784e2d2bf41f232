#include "trace/replay/recording_source.hpp"

#include <fcntl.h>

#include <algorithm>
#include <filesystem>

#include "base/failure.hpp"
#include "base/text.hpp"
#include "recording/read/file_state.hpp"
#include "recording/read/reader.hpp"
#include "trace/model/limit_hits.hpp"
#include "trace/model/sampling.hpp"
#include "trace/replay/channel/channel_spans.hpp"
#include "trace/replay/samples/sample_replay.hpp"
#include "trace/replay/stats_replay.hpp"
#include "trace/replay/timeline_replay.hpp"

namespace opscope::trace {
namespace {

namespace fs = std::filesystem;

class RecordingSource final : public Source {
 public:
  RecordingSource(const std::string& path, uint64_t skip_to, std::function<RecordingCopy()> make_copy = {})
      : path_(path),
        reader_(path, skip_to, make_copy ? opening_of(std::move(make_copy)) : nullptr),
        contents_(reader_.contents()),
        timebase_(contents_.clock) {
    if (!timebase_) {
      throw Failure("{}: cut short or damaged so that its clock is unknown; copy the file again", path);
    }
    if (!has_timeline()) sample_ = parse_sample(metadata("sample", "1"), path);
    end_ = last_moment();
    // A ring keeps a step's mark for longer than its spans. Count only the steps that every thread still has in full.
    const auto is_whole = [this](const recording::StepEntry& step) { return step.ticks >= kept_from_; };
    whole_steps_ = {std::find_if(contents_.steps.begin(), contents_.steps.end(), is_whole), contents_.steps.end()};
    reader_.release_buffers();
  }

  const std::string& path() const override { return path_; }
  Process process() const override {
    const std::string role = number("rank") ? "" : metadata("role", "");
    return {contents_.header.pid, metadata("program", "process") + (role.empty() ? "" : " (" + role + ")"),
            number("rank"),       number("world_size").value_or(0),
            metadata("host", ""), number("parent_pid")};
  }
  int64_t start_wall_ns() const override { return timebase_.start_wall_ns(); }
  int64_t duration_ns() override { return timebase_.to_ns(end_); }
  int64_t whole_from_ns() override { return timebase_.to_ns(kept_from_); }
  uint64_t run_id() const override { return contents_.header.id; }
  bool is_snapshot() const override { return contents_.metadata.contains("snapshot"); }
  bool has_timeline() const override { return contents_.stats.empty() && metadata("mode", "") != "stats"; }

  // A detail does not say what kind it is, so some other detail may pass for a stream's.
  bool may_have_streams() const override {
    return std::ranges::any_of(contents_.names, [](const auto& entry) {
      const auto& name = entry.second;
      return name.category == recording::Category::kDetail && name.text.size() >= sizeof(recording::TrackEntry) &&
             recording::read_struct<recording::TrackEntry>(name.text).kind == recording::TrackKind::kStream;
    });
  }

  std::optional<StepRange> steps() const override {
    if (whole_steps_.empty()) return std::nullopt;
    const uint64_t first = whole_steps_.front().number;
    return StepRange{first == 1 && kept_from_ == 0 ? 0 : first, whole_steps_.back().number};
  }

  std::vector<StepMark> step_marks() override {
    std::vector<StepMark> marks;
    marks.reserve(whole_steps_.size());
    for (const recording::StepEntry& step : whole_steps_) {
      const auto has_one_until_next = [&](const std::vector<recording::Ticks>& moments) {
        const auto first = std::ranges::lower_bound(moments, step.ticks);
        return first != moments.end() && *first < (&step + 1)->ticks;
      };
      // With `steps`, the recording is disabled just after one mark, and enabled just after the next.
      const bool is_skipped = &step != &whole_steps_.back() && has_one_until_next(contents_.disables) &&
                              !has_one_until_next(contents_.enables);
      marks.push_back({step.number, timebase_.to_ns(step.ticks), is_skipped});
    }
    return marks;
  }

  // If a recording does not list its modules, a module's detail is recognized by its form: two texts with one zero
  // byte between.
  void add_module_types(std::map<std::string, std::string>& types) const override {
    const auto add = [&](const recording::Name& name) {
      const size_t zero = name.text.find('\0');
      if (name.category == recording::Category::kDetail && zero != std::string::npos && zero == name.text.rfind('\0'))
        types.try_emplace(name.text.substr(zero + 1), name.text.substr(0, zero));
    };
    for (const recording::NameId id : contents_.modules) {
      if (const auto name = contents_.names.find(id); name != contents_.names.end()) add(name->second);
    }
    if (!contents_.modules.empty()) return;
    for (const auto& [id, name] : contents_.names) add(name);
  }

  FileInfo read(Sink& sink, int64_t offset_ns, const Window& window, const Progress& progress) override {
    FileInfo file_info = describe();
    const DetachedSpans detached(reader_);
    RecordedNames names(contents_);
    Replay replay{contents_, detached, names, timebase_, sink, file_info, offset_ns, window, kept_from_, end_};
    if (has_timeline()) {
      replay_timeline(reader_, replay, progress);
      for (const StepMark& step : step_marks()) sink.step(step.number, step.begin_ns + offset_ns);
    } else {
      replay_stats(reader_, replay);
    }
    file_info.tracks = replay.tracks;
    // After an orderly exit, the last samples would show only the interpreter shutting down.
    if (!file_info.complete || is_snapshot() || file_info.ending.kind == Ending::Kind::kException ||
        (file_info.ending.kind == Ending::Kind::kSignal && file_info.ending.is_crash())) {
      file_info.last_samples = std::make_shared<Samples>(replay_last_samples(reader_, timebase_, duration_ns()));
    }
    count_hits(file_info, limit::kShapeValues, replay.shapes.cut_records());
    count_hits(file_info, limit::kLongText, replay.python.cut_texts());
    count_hits(file_info, limit::kStackDepth, replay.python.cut_stacks());
    reader_.release_buffers();
    return file_info;
  }

  bool has_sampler() const override { return !contents_.samples.chunks.empty(); }

  // Samples from before the ring's oldest spans are left out, because they would seem to lie outside operators.
  Samples read_samples(const Window& window) override {
    const Window kept{kept_from_ != 0 ? timebase_.to_ns(kept_from_) : 0, duration_ns()};
    Samples samples = replay_samples(reader_, timebase_, window.intersect(kept), duration_ns());
    reader_.release_buffers();
    return samples;
  }

 private:
  recording::Reader::Open opening_of(std::function<RecordingCopy()> make_copy) {
    return [this, make_copy = std::move(make_copy)] { return std::move(copy_.emplace(make_copy()).file); };
  }

  void describe_copy(const RecordingCopy& copy, FileInfo& file_info) const {
    file_info.size_bytes = copy.compressed_bytes;
    if (!copy.damage.empty()) {
      file_info.complete = false;
      file_info.why_incomplete = copy.damage + "; copy the file again";
    } else if (!file_info.complete && !contents_.has_live_file && !contents_.has_last_records) {
      file_info.why_incomplete = "the end of the run is missing; if it has a .live file, decompress both side by side";
    }
  }

  std::string metadata(const std::string& key, const std::string& otherwise) const {
    const auto found = contents_.metadata.find(key);
    return found != contents_.metadata.end() ? found->second : otherwise;
  }

  std::optional<uint32_t> number(const std::string& key) const { return parse_number<uint32_t>(metadata(key, "")); }

  Ending ending() const {
    if (contents_.being_written || is_snapshot()) return {};
    Ending ending;
    const auto [kind, value] = contents_.ending;
    if (kind == recording::EndingKind::kExit) ending.exit_status = value;
    if (kind == recording::EndingKind::kSignal) ending.signal = value;
    ending.exception = metadata("exception", "");
    if (!ending.exception.empty() || contents_.metadata.contains("failed")) {
      ending.kind = Ending::Kind::kException;
    } else if (ending.signal != 0) {
      ending.kind = Ending::Kind::kSignal;
    } else if (ending.exit_status || (contents_.stop && (contents_.stop->flags & recording::kAtExit) != 0)) {
      ending.kind = Ending::Kind::kExit;
    } else {
      ending.kind = contents_.stop ? Ending::Kind::kStopped : Ending::Kind::kUnknown;
    }
    return ending;
  }

  // A pool ends its workers with SIGTERM, and a forked child ends with _exit. Both are normal and lose no record, so
  // the recording counts as complete. A rank does not count: its launcher ends it when another rank has failed, and the
  // user needs to see what it was doing then.
  bool is_dismissed_worker() const {
    return contents_.metadata.contains("parent_pid") && !number("rank") && contents_.ending.is_orderly() &&
           contents_.has_last_records && !contents_.being_written;
  }

  FileInfo describe() {
    const recording::Losses& losses = contents_.losses;
    FileInfo file_info;
    file_info.path = path_;
    file_info.format = "opscope";
    file_info.version = contents_.header.version;
    file_info.pid = contents_.header.pid;
    file_info.size_bytes = contents_.file_size;
    file_info.duration_ns = duration_ns();
    file_info.metadata = contents_.metadata;
    for (const auto& [device, bytes] : contents_.devices) file_info.devices[device] = read_arguments(bytes);
    for (const auto& [key, text] : contents_.metadata) {
      if (key.ends_with("_warning") && !text.empty()) file_info.warnings.push_back(text);
    }
    file_info.dropped = {losses.pool_empty, losses.write_failed, losses.max_size, losses.too_deep};
    file_info.sample = sample_;
    file_info.steps = steps();
    file_info.damaged_bytes = contents_.damaged_bytes;
    file_info.ending = ending();
    file_info.complete = contents_.stop.has_value() || is_dismissed_worker();
    file_info.being_written = contents_.being_written;
    file_info.has_live_file = contents_.has_live_file;
    file_info.has_last_records = contents_.has_last_records;
    if (copy_) describe_copy(*copy_, file_info);
    take_recorded_hits(file_info);
    file_info.limit_hits_are_exact = contents_.stop.has_value();
    return file_info;
  }

  recording::Ticks last_moment() {
    if (contents_.stop) return contents_.stop->ticks;
    recording::Ticks last = timebase_.last_ticks();
    const auto extend_to = [&](const recording::ThreadChunks& thread) {
      if (const auto* chunk = thread.chunks.empty() ? nullptr : reader_.read_chunk(thread.chunks.back())) {
        for_each_record(*chunk, [&](const recording::Record& record) { last = std::max(last, record.ticks); });
      }
    };
    for (const auto& [number, thread] : contents_.threads) extend_to(thread);
    extend_to(contents_.samples);
    return last;
  }

  std::string path_;
  std::optional<RecordingCopy> copy_;  // The reader owns its file.
  recording::Reader reader_;
  const recording::Contents& contents_;
  Timebase timebase_;
  const recording::Ticks kept_from_ = contents_.whole_from();
  std::span<const recording::StepEntry> whole_steps_;
  std::optional<double> sample_;
  recording::Ticks end_ = 0;
};

}  // namespace

std::unique_ptr<Source> open_recording(const std::string& path, uint64_t skip_to) {
  // A running job rewrites its stats table in place, so a read during which the file changed could miss spans.
  for (int attempt = 1;; ++attempt) {
    std::error_code ignored;
    const auto state = [&] { return std::pair(fs::file_size(path, ignored), fs::last_write_time(path, ignored)); };
    const auto before = state();
    auto source = std::make_unique<RecordingSource>(path, skip_to);
    if (source->has_timeline() || state() == before || attempt == 10) return source;
  }
}

std::unique_ptr<Source> open_copy_of_recording(const std::string& path, std::function<RecordingCopy()> make_copy) {
  return std::make_unique<RecordingSource>(path, 0, std::move(make_copy));
}

const Opener kRecordingOpener{[](const std::string& path) {
                                return path.ends_with(".opscope") ||
                                       recording::is_recording(File(path, O_RDONLY | O_NONBLOCK));
                              },
                              [](const std::string& path) { return path.ends_with(".opscope"); },
                              [](const std::string& path) { return open_recording(path); }};

}  // namespace opscope::trace
