// Decodes the records of modules, Python stacks and autograd nodes into a span's details. One object serves one pass
// over a recording, and owns the frames that the details point to.
#pragma once

#include <unordered_map>

#include "recording/format/records.hpp"
#include "trace/replay/details/span_context.hpp"
#include "trace/replay/recorded_names.hpp"

namespace opscope::trace {

class PythonRecords {
 public:
  explicit PythonRecords(const RecordedNames& names) : names_(names) {}

  // Reads a kStack, kModule, kForward or kBackward record. kForward and kBackward each add one flow to `context`.
  void read(const recording::Record& record, SpanContext& context);
  // Returns null for 0, and for a stack that the recording has lost.
  const Frame* read_stack(recording::NameId id);

  uint64_t cut_texts() const { return cut_texts_; }
  uint64_t cut_stacks() const { return cut_stacks_; }

 private:
  struct KnownFrame {
    Frame frame;
    uint32_t depth;
  };

  void read_module(recording::NameId id, Details& details) const;
  std::string frame_text(std::string_view text);

  const RecordedNames& names_;
  std::unordered_map<recording::NameId, KnownFrame> frames_;
  uint64_t cut_texts_ = 0;
  uint64_t cut_stacks_ = 0;
};

}  // namespace opscope::trace
