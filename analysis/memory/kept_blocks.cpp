#include "analysis/memory/kept_blocks.hpp"

#include <algorithm>
#include <unordered_map>

#include "analysis/user_line.hpp"
#include "analysis/wording.hpp"
#include "trace/stack/span_stack.hpp"

namespace opscope::analysis {
namespace {

// Tracks arrive one after another, so a free may come before its allocation. Each address keeps its latest event.
class KeptBlockFinder final : public trace::Consumer {
 public:
  KeptBlockFinder(const std::string& device, const trace::Window& window) : device_(device), window_(window) {}

  void track(const trace::Track& track) override { stack_.add_track(track); }

  void begin(const trace::Track& track, const trace::Name& name, int64_t /*begin_ns*/,
             const trace::Details& details) override {
    Caller caller = stack_.top(track).data;
    if (caller.name == nullptr && name.text.starts_with("aten::")) caller.name = &name;
    if (details.stack != nullptr) caller.stack = details.stack;
    stack_.begin(track, caller);
  }

  void end(const trace::Track& track, const trace::Span& span) override { stack_.end(track, span); }

  void allocation(const trace::Track& track, const trace::Allocation& event) override {
    if (event.device != device_) return;
    Latest& latest = latest_[event.address];
    if (event.ns < latest.ns) return;
    latest = {event.ns, 0, nullptr};
    if (event.bytes <= 0 || !window_.holds(event.ns)) return;
    const Caller& caller = stack_.top(track).data;
    latest = {event.ns, static_cast<uint64_t>(event.bytes),
              &owner_of(caller.name, caller.stack != nullptr ? caller.stack : event.stack)};
  }

  std::vector<KeptBlocks> take() {
    for (const auto& [address, latest] : latest_) {
      if (latest.owner == nullptr) continue;
      latest.owner->bytes += latest.bytes;
      ++latest.owner->blocks;
    }
    std::vector<KeptBlocks> kept;
    for (auto& [text, owner] : owners_) {
      if (owner.blocks > 0) kept.push_back(std::move(owner));
    }
    std::ranges::stable_sort(kept, std::greater(), &KeptBlocks::bytes);
    return kept;
  }

 private:
  struct Caller {
    const trace::Name* name = nullptr;  // The outermost ATen operator.
    const trace::Frame* stack = nullptr;
  };
  struct Latest {
    int64_t ns = 0;
    uint64_t bytes = 0;
    KeptBlocks* owner = nullptr;  // Null if the block was freed, or lies outside the window.
  };

  // One line is one owner, whichever operators it runs.
  KeptBlocks& owner_of(const trace::Name* name, const trace::Frame* stack) {
    if (const auto known = by_stack_.find(stack); known != by_stack_.end()) return *known->second;
    KeptBlocks owner{std::nullopt, name != nullptr ? shortened(name->text) : ""};
    if (stack == nullptr) return owners_.try_emplace(owner.operator_name, owner).first->second;
    const trace::Frame& frame = user_line(*stack);
    owner.where = {frame.function, "", frame.file, frame.line};
    return *(by_stack_[stack] =
                 &owners_.try_emplace(frame.file + ":" + std::to_string(frame.line), owner).first->second);
  }

  const std::string& device_;
  trace::Window window_;
  trace::SpanStack<Caller> stack_;
  std::unordered_map<uint64_t, Latest> latest_;
  std::map<std::string, KeptBlocks> owners_;
  std::unordered_map<const trace::Frame*, KeptBlocks*> by_stack_;
};

}  // namespace

std::string KeptBlocks::text() const {
  if (where) return describe(*where);
  return operator_name.empty() ? "code outside operators" : operator_name;
}

std::vector<KeptBlocks> find_kept_blocks(trace::Trace& trace, size_t process, const std::string& device,
                                         const trace::Window& allocated_in, int64_t until_ns) {
  KeptBlockFinder finder(device, allocated_in);
  trace.read_one(process, finder, {}, {allocated_in.from_ns, until_ns});
  return finder.take();
}

}  // namespace opscope::analysis
