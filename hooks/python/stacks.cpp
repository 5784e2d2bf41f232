#include "hooks/python/stacks.hpp"

#include <array>
#include <atomic>
#include <utility>
#include <vector>

#include "base/failure.hpp"
#include "base/word_cache.hpp"
#include "hooks/limit_hits.hpp"
#include "hooks/python/code_lifetimes.hpp"
#include "hooks/python/frames.hpp"
#include "hooks/tracks.hpp"
#include "recording/format/python_records.hpp"

namespace opscope::hooks::python {
namespace {

using recording::NameId;

constexpr size_t kMaxFrames = 256;
// Frames may take this much of the room for details, which kernels, modules and tracks need too.
constexpr size_t kRoomForFrames = 1280 << 10;
constexpr size_t kDetailOverhead = 16;

// Its release store publishes that code objects are being watched.
std::atomic<const Layout*> stack_layout{nullptr};
std::atomic<uintptr_t> engine_code{0};  // Only compared, so relaxed order is enough.

// Caches of ids. The first is keyed by the hash of a whole stack, and every operator looks it up. The second is keyed
// by the hash of one frame and its caller's id. A frame is identified by the address of its instruction, which a new
// code object may reuse, so every key includes the code's generation.
constinit WordCache<1 << 12> known_stacks;
constinit WordCache<1 << 15> known_frames;

// A stack's id in the low 32 bits, and above them the limit that the stack hit, so that every later operator with this
// stack is counted too.
using KnownStack = uint64_t;
constexpr KnownStack kLacksRoom = uint64_t{1} << 32;
constexpr KnownStack kTooDeep = uint64_t{1} << 33;

struct HeldStack {
  uint32_t holds;
  KnownStack stack;
};
constinit thread_local HeldStack held_stack{};

// These two only account for the room that frames use, and publish nothing, so relaxed order is enough.
std::atomic<size_t> frame_room_used{0};
std::atomic<NameId> newest_frame{0};

NameId intern_within_room(std::string_view bytes) {
  static std::atomic<bool> warned{false};  // Only picks one caller, so relaxed order is enough.
  const NameId id = frame_room_used.load(std::memory_order_relaxed) < kRoomForFrames ? tracks::intern(bytes) : 0;
  if (id > newest_frame.load(std::memory_order_relaxed)) {
    newest_frame.store(id, std::memory_order_relaxed);
    frame_room_used.fetch_add(kDetailOverhead + bytes.size(), std::memory_order_relaxed);
  }
  if (id == 0 && !warned.exchange(true, std::memory_order_relaxed)) {
    warn("the table of Python frames is full, so operators that are called from new places get no stack");
  }
  return id;
}

NameId intern_frame(NameId caller, const SourceLine& source) {
  const NameId file = intern_within_room(source.file);
  if (file == 0) return 0;
  return intern_within_room(std::string(bytes_of(recording::FrameEntry{caller, file, source.line})) + source.function);
}

// A walk over the frames of one stack, from `innermost` outwards.
struct Walk {
  const Layout& layout;
  uintptr_t innermost;
  uintptr_t last_code;  // The walk stops before a frame that runs this code object.
  uint64_t seed;

  // Calls visit(frame) for up to kMaxFrames frames. Returns true if there were more.
  template <typename Visit>
  bool run(Visit visit) const {
    size_t count = 0;
    for (uintptr_t frame = innermost; frame != 0 && layout.code_of(frame) != last_code;
         frame = layout.caller_of(frame)) {
      if (++count > kMaxFrames) return true;
      visit(frame);
    }
    return false;
  }
};

[[gnu::noinline]] KnownStack learn_stack(const Walk& walk, NameId stack) noexcept try {
  const FrameReader reader(walk.layout);
  std::vector<uintptr_t> frames;
  const bool is_too_deep = walk.run([&](uintptr_t frame) { frames.push_back(frame); });
  if (is_too_deep) stack = intern_frame(0, {"", 0, "..."});
  for (auto frame = frames.rbegin(); frame != frames.rend(); ++frame) {
    if (!reader.is_visible(*frame)) continue;
    mark_code(walk.layout.code_of(*frame));
    const uint64_t key = mix_word(mix_word(~walk.seed, stack), walk.layout.position_of(*frame));
    const auto known = known_frames.find(key, key);
    stack = known ? static_cast<NameId>(*known) : intern_frame(stack, reader.line_of(*frame));
    if (!known) known_frames.put(key, key, stack);
    if (stack == 0) return kLacksRoom;
  }
  return stack | (is_too_deep ? kTooDeep : 0);
} catch (const std::exception&) {
  return kLacksRoom;
}

KnownStack find_stack(NameId forward) noexcept try {
  const Layout* frames = stack_layout.load(std::memory_order_acquire);
  if (frames == nullptr) return 0;
  if (held_stack.holds > 0) return held_stack.stack;
  const Walk walk{*frames, FrameReader(*frames).innermost(),
                  forward != 0 ? engine_code.load(std::memory_order_relaxed) : Layout::kNone,
                  mix_word(0, code_generation())};
  uint64_t key = mix_word(walk.seed, forward);
  if (walk.run([&](uintptr_t frame) { key = mix_word(key, frames->position_of(frame)); })) key = ~key;
  if (const auto known = known_stacks.find(key, key)) [[likely]] {
    return *known;
  }
  const KnownStack stack = learn_stack(walk, forward);
  known_stacks.put(key, key, stack);
  return stack;
} catch (const std::exception&) {
  return 0;
}

}  // namespace

void watch_stacks(Object backward_code) {
  api().Py_IncRef(backward_code);
  engine_code.store(address_of(backward_code), std::memory_order_relaxed);
  watch_code_lifetimes();
  stack_layout.store(layout(), std::memory_order_release);
}

[[gnu::flatten]] NameId current_stack(NameId forward) noexcept {
  const KnownStack stack = find_stack(forward);
  if (stack >= kLacksRoom) [[unlikely]] {
    count_hit(stack == kLacksRoom ? Limit::kFrames : Limit::kStackDepth);
  }
  return static_cast<NameId>(stack);
}

void hold_stack() noexcept {
  held_stack.stack = find_stack(0);
  ++held_stack.holds;
}

void release_stack() noexcept { held_stack.holds -= held_stack.holds > 0 ? 1 : 0; }

}  // namespace opscope::hooks::python
