#include "hooks/sampler/stack_reader.hpp"

#include <algorithm>

#include "base/failure.hpp"
#include "base/file.hpp"
#include "base/text.hpp"
#include "hooks/limit_hits.hpp"
#include "hooks/python/code_lifetimes.hpp"
#include "recording/write/name_table.hpp"

namespace opscope::hooks::sampler {
namespace {

using python::Layout;

constexpr int kReadAttempts = 6;
// Python's default recursion limit, with an internal frame between any two. A deeper stack counts as torn.
constexpr size_t kMaxWalkedFrames = 2048;
constexpr size_t kMaxCachedCodeBytes = 4 << 20;
constexpr size_t kMaxSourceTextSize = 1024;

static_assert(recording::kFunctionIdBase == recording::kMaxNames);

}  // namespace

// Fills walked_. Returns false if the chain of frames leads nowhere.
bool StackReader::walk(PythonStack& stack) {
  const Layout& layout = python_.layout;
  walked_.clear();
  memory_.take(stack.blocks);
  if (memory_.read<uintptr_t>(stack.thread_state + python_.pthread_offset) != stack.pthread) {
    stack.thread_state = 0;  // It was freed. A thread that Python did not start has a state only while it calls Python.
    return true;
  }
  auto frame = memory_.read<uintptr_t>(stack.thread_state + layout.thread.frame);
  if (frame != 0 && layout.thread.within != Layout::kNone)
    frame = memory_.read<uintptr_t>(frame + layout.thread.within);
  for (; frame != 0 && walked_.size() < kMaxWalkedFrames;
       frame = memory_.read<uintptr_t>(frame + layout.frame.caller)) {
    if (layout.frame.owner != Layout::kNone &&
        memory_.read<uint8_t>(frame + layout.frame.owner) >= python::kOwnedByInterpreter) {
      walked_.push_back({frame, 0, 0});
      continue;
    }
    const uintptr_t code = memory_.read<uintptr_t>(frame + layout.frame.code) & ~Layout::kTagBits;
    if (code == 0) return false;
    const uintptr_t at = frame + layout.frame.position;
    walked_.push_back(
        {frame, code, layout.minor_version > 10 ? memory_.read<uintptr_t>(at) : memory_.read<uint32_t>(at)});
  }
  memory_.list_blocks(stack.blocks);
  std::ranges::reverse(walked_);
  return frame == 0 && !memory_.failed();
}

// Copies the memory again, and returns how many of the outer frames still have the same code and caller.
size_t StackReader::confirmed_frames(const PythonStack& stack) {
  const Layout& layout = python_.layout;
  memory_.take(stack.blocks);
  size_t count = 0;
  for (uintptr_t caller = 0; count < walked_.size(); caller = walked_[count++].address) {
    const RawFrame& frame = walked_[count];
    if (memory_.read<uintptr_t>(frame.address + layout.frame.caller) != caller) break;
    if (frame.code != 0 &&
        (memory_.read<uintptr_t>(frame.address + layout.frame.code) & ~Layout::kTagBits) != frame.code)
      break;
  }
  return count;
}

recording::NameId StackReader::store(const std::string& bytes) {
  if (const auto known = stored_.find(bytes); known != stored_.end()) return known->second;
  const auto id = recording::NameTable::instance().add_recording_detail(recording::DetailRoom::kFunctions, bytes);
  if (id != 0) stored_.emplace(bytes, id);
  return id;
}

// `freed_codes` is the count from before the frames were copied. If it has changed, the code may have been freed since,
// and its memory cannot be trusted.
const StackReader::Code* StackReader::code_at(uintptr_t address, uint64_t freed_codes) try {
  const uint32_t version = python::code_version(address);
  if (const auto known = codes_.find(address); known != codes_.end() && known->second.version == version) {
    return &known->second;
  }
  code_memory_.take({});
  if (code_memory_.read<uintptr_t>(address + python::kObjectType) != python_.code_type) return nullptr;
  python::CodeFacts facts = python::FrameReader(python_.layout, &code_memory_).describe_code(address);
  if (python::freed_code_count() != freed_codes) return nullptr;

  const std::string_view owner = clip_text(facts.class_name, kMaxSourceTextSize);
  const recording::FunctionEntry entry{store(std::string(clip_text(facts.file, kMaxSourceTextSize))), facts.first_line,
                                       static_cast<uint32_t>(owner.size())};
  const recording::NameId function =
      store(std::string(bytes_of(entry)).append(owner).append(clip_text(facts.name, kMaxSourceTextSize)));
  if (entry.file == 0 || function == 0) count_hit(Limit::kSampledFunctions);
  code_bytes_ += sizeof(Code) + facts.file.size() + facts.line_table.size();
  return &(codes_[address] = {std::move(facts), version, function});
} catch (const Failure&) {
  return nullptr;
}

// Makes the stack of the outer `count` frames of walked_. Returns how many of those were real frames.
size_t StackReader::resolve(PythonStack& stack, size_t count, uint64_t freed_codes) {
  size_t done = 0;
  if (std::exchange(stack.freed_codes, freed_codes) == freed_codes) {
    while (done < std::min(count, stack.raw.size()) && stack.raw[done] == walked_[done]) ++done;
  }
  stack.raw.resize(done);
  stack.frames_up_to.resize(done);
  stack.frames.resize(done > 0 ? stack.frames_up_to.back() : 0);
  for (; done < count; ++done) {
    const RawFrame& frame = walked_[done];
    if (frame.code != 0) {
      const Code* code = code_at(frame.code, freed_codes);
      if (code == nullptr) break;
      const python::CodeFacts& facts = code->facts;
      const int64_t instruction = python_.layout.instruction_at(frame.code, frame.position);
      if (instruction < -1 || instruction > facts.instructions) break;
      if (facts.is_resumable || instruction >= facts.first_traceable) {
        stack.frames.push_back({code->function, facts.line_of(python_.layout, instruction)});
      }
    }
    stack.raw.push_back(frame);
    stack.frames_up_to.push_back(static_cast<uint32_t>(stack.frames.size()));
  }
  return done;
}

// A generator forgets its caller when it yields, and a frame pointer that was copied late can be null. Either looks
// like a whole stack, but a real stack is rarely empty or starts with a generator.
bool StackReader::seems_cut_off(const PythonStack& stack) const {
  const auto outermost = std::ranges::find_if(stack.raw, [](const RawFrame& frame) { return frame.code != 0; });
  if (outermost == stack.raw.end()) return true;
  const auto code = codes_.find(outermost->code);
  return code != codes_.end() && code->second.facts.is_resumable;
}

StackReader::Result StackReader::read(PythonStack& stack) {
  if (code_bytes_ > kMaxCachedCodeBytes) {
    codes_.clear();
    code_bytes_ = 0;
  }
  bool is_torn = true;
  bool is_steady = true;  // Every attempt has found the same frames.
  for (int attempt = 1; attempt <= kReadAttempts && is_torn; ++attempt) {
    const uint64_t freed_codes = python::freed_code_count();
    const bool is_whole = stack.thread_state == 0 ? (walked_.clear(), true) : walk(stack);
    if (attempt == 1) {
      if (is_whole && walked_ == stack.raw && freed_codes == stack.freed_codes) return {stack.frames.size(), false};
      before_ = stack.frames;
      first_walk_ = walked_;
    }
    is_steady = is_steady && is_whole && walked_ == first_walk_;
    if (!is_whole) {
      if (attempt == 1) resolve(stack, 0, freed_codes);
      continue;
    }
    // The same calls as before need no second copy, even if they have moved on to other instructions.
    const auto is_same_call = [](const RawFrame& a, const RawFrame& b) {
      return a.address == b.address && a.code == b.code;
    };
    const bool is_known = attempt == 1 && std::ranges::equal(walked_, stack.raw, is_same_call);
    is_torn = resolve(stack, is_known ? walked_.size() : confirmed_frames(stack), freed_codes) < walked_.size();
    if (stack.thread_state != 0 && seems_cut_off(stack) && !(is_steady && attempt == kReadAttempts)) {
      resolve(stack, 0, freed_codes);
      is_torn = true;
    }
  }
  return {static_cast<size_t>(std::ranges::mismatch(stack.frames, before_).in1 - stack.frames.begin()), is_torn};
}

}  // namespace opscope::hooks::sampler
