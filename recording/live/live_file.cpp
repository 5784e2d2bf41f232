#include "recording/live/live_file.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <vector>

#include "recording/format/journal.hpp"
#include "recording/live/bus_errors.hpp"

namespace opscope::recording {
namespace {

constexpr std::array kLossFields{&Losses::pool_empty, &Losses::write_failed, &Losses::max_size,
                                 &Losses::too_deep,   &Losses::overwritten,  &Losses::overwritten_until};

LiveMapping::Layout layout_of(const LivePlan& plan) {
  return {.size = kLiveHeaderSize + kLiveNamesSize + kMarks * sizeof(Mark) + plan.chunk_count * kChunkSize,
          .sparse_from = kLiveHeaderSize,
          .sparse_size = plan.on_small_disk ? kLiveNamesSize : 0};
}

}  // namespace

LiveFile::LiveFile(std::string path, const FileHeader& recording, uint64_t family, const LivePlan& plan,
                   const DiskBudget& budget)
    : mapping_(std::move(path), recording.id, layout_of(plan), plan.beside, budget),
      own_{{kLiveMagic, recording.version, recording.pid, recording.id},
           family,
           kLiveNamesSize,
           0,
           kMarks,
           plan.chunk_count,
           {},
           0,
           {}},
      names_(std::make_unique_for_overwrite<char[]>(kLiveNamesSize)),
      marks_(std::make_unique_for_overwrite<Mark[]>(kMarks)) {
  copy_everything();
}

void LiveFile::copy_everything() noexcept {
  bus_errors::allow_on_this_thread();
  LiveHeader& header = mapped_header();
  header.family = own_.family;
  header.names_size = own_.names_size;
  header.mark_count = own_.mark_count;
  header.chunk_count = own_.chunk_count;
  header.state = own_.state;
  header.ending = own_.ending;
  for (const auto field : kLossFields) publish(header.losses.*field, read_published(own_.losses.*field));
  names_copied_ = 0;
  copy_new_names();
  for (const auto marks : marks_in_use()) std::ranges::copy(marks, mapped_marks() + (marks.data() - marks_.get()));
  header.file = {own_.file.magic, own_.file.version, own_.file.pid, 0};
  publish(header.file.id, own_.file.id);
}

bool LiveFile::is_intact(uint32_t generation) const noexcept {
  std::atomic_signal_fence(std::memory_order_seq_cst);  // The caller's read may have run the SIGBUS handler.
  return mapping_.is_intact() && read_published(mapped_header().file.id) == own_.file.id &&
         generation == this->generation();
}

void LiveFile::rebuild(bool with_file) {
  const std::lock_guard lock(mutex_);
  mapping_.renew(with_file);
  generation_.fetch_add(1, std::memory_order_release);
  copy_everything();
}

void LiveFile::add_name_entry(std::initializer_list<std::string_view> parts) const noexcept {
  bus_errors::allow_on_this_thread();
  const std::lock_guard lock(mutex_);
  char* out = names_.get() + own_.names_used;
  for (const std::string_view part : parts) out = std::copy(part.begin(), part.end(), out);
  publish(own_.names_used, static_cast<uint64_t>(out - names_.get()));
  copy_new_names();
}

void LiveFile::copy_new_names() const noexcept {
  if (!mapping_.reserve_sparse(own_.names_used)) return;  // The copy is tried again with the next name.
  std::copy(&names_[names_copied_], names_.get() + own_.names_used, mapping_.data() + kLiveHeaderSize + names_copied_);
  publish(mapped_header().names_used, names_copied_ = own_.names_used);
}

void LiveFile::touch_chunks(size_t count) const noexcept {
  constexpr int kPopulateWrite = 23;  // MADV_POPULATE_WRITE. Before Linux 5.14 it fails, and pages fault later.
  constexpr size_t kMaxWorthTheWait = 64 << 20;
  const size_t size = std::min(chunks().first(std::min(count, chunks().size())).size_bytes(), kMaxWorthTheWait);
  const size_t into_page = reinterpret_cast<uintptr_t>(chunks().data()) % static_cast<size_t>(getpagesize());
  madvise(reinterpret_cast<char*>(chunks().data()) - into_page, into_page + size, kPopulateWrite);
}

void LiveFile::set_loss(uint64_t Losses::*cause, uint64_t value) const noexcept {
  publish(own_.losses.*cause, value);
  publish(mapped_header().losses.*cause, value);
}

Losses LiveFile::losses() const noexcept {
  Losses losses{};
  for (const auto field : kLossFields) losses.*field = read_published(own_.losses.*field);
  return losses;
}

void LiveFile::set_state(StateFlag flag, bool set) const noexcept {
  const std::lock_guard lock(mutex_);
  if (((own_.state & flag) != 0) == set) return;
  bus_errors::allow_on_this_thread();
  publish(mapped_header().state, own_.state ^= flag);
}

void LiveFile::set_ending(Ending ending) const noexcept {
  bus_errors::allow_on_this_thread();
  const std::lock_guard lock(mutex_);
  mapped_header().ending = own_.ending = ending;
}

void LiveFile::add_marks(std::string_view entries, bool periodic) {
  bus_errors::allow_on_this_thread();
  const std::lock_guard lock(mutex_);
  for_each_entry(entries, [&](EntryKind kind, std::string_view body) {
    const auto stored = read_struct<decltype(Mark::body)>(body);
    const size_t slot =
        periodic ? periodic_marks_++ % kClockMarks : kClockMarks + other_marks_++ % (kMarks - kClockMarks);
    marks_[slot] = {kind, crc_of(bytes_of(stored), static_cast<uint32_t>(kind)), stored};
    mapped_marks()[slot] = marks_[slot];
  });
}

std::array<std::span<const Mark>, 2> LiveFile::marks_in_use() const {
  return {{{marks_.get(), std::min<uint64_t>(periodic_marks_, kClockMarks)},
           {&marks_[kClockMarks], std::min<uint64_t>(other_marks_, kMarks - kClockMarks)}}};
}

std::string LiveFile::journal() const {
  return std::string(name_entries()) + mark_entries() + make_entry(EntryKind::kLosses, bytes_of(losses()));
}

std::string LiveFile::mark_entries() const {
  std::vector<Mark> copy;
  copy.reserve(kMarks);
  {
    const std::lock_guard lock(mutex_);
    for (const auto marks : marks_in_use()) copy.insert(copy.end(), marks.begin(), marks.end());
  }
  return entries_of(copy);
}

}  // namespace opscope::recording
