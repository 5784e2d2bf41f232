#include "exporters/formats/paddle.hpp"

#include <algorithm>
#include <deque>
#include <map>
#include <unordered_map>

#include "analysis/info.hpp"
#include "base/failure.hpp"
#include "base/interner.hpp"
#include "exporters/formats/common/labels.hpp"
#include "exporters/formats/common/span_args.hpp"
#include "exporters/formats/paddle_messages.hpp"
#include "exporters/output/output_buffer.hpp"
#include "trace/names/foreign_names.hpp"
#include "trace/names/paddle_schema.hpp"

namespace opscope::exporters {
namespace paddle {
namespace {

using namespace trace::paddle;
using trace::Category;
using trace::Track;

// The whole dump is one message, and protobuf limits a message to 2 GiB.
constexpr size_t kMaxDumpSize = std::numeric_limits<int32_t>::max();

ProtoMessage leaf_of(const ProtoMessage& event) { return ProtoMessage().message(LeafField::kEvent, event); }

// Each thread's spans form one tree of nodes. Runtime calls are a separate kind of leaf, and device work hangs under
// the call that launched it. Protobuf accepts fields in any order, so each node is a message to which fields are
// appended as they arrive.
class Writer final : public trace::Consumer {
 public:
  Writer(const trace::Trace& trace, OutputFile& out) : start_wall_ns_(trace.start_wall_ns()), out_(out) {
    put(ProtoMessage().text(DumpField::kVersion, "1.0.2").number(DumpField::kSpanIndex, 0));
  }

  void process(const trace::Process& process) override {
    finish_process();
    pid_ = process.pid;
  }

  // Paddle identifies a tree by its thread id alone, so thread ids must be unique across processes.
  void track(const Track& track) override {
    const auto [tid, name] = labels_.add(track);
    Tree& tree = trees_[track.index];
    tree.place = {pid_, tid, start_wall_ns_};
    tree.name = name;
    tree.bare_root_size = add_node(tree, -1).message->message(NodeField::kEvent, root_event()).bytes().size();
  }

  void begin(const Track& track, const trace::Name& name, int64_t /*begin_ns*/,
             const trace::Details& details) override {
    Tree& tree = trees_[track.index];
    Open open{.node = innermost_node(tree), .in_work = !tree.open.empty() && tree.open.back().in_work};
    if (is_device_call(name.category)) {
      open.call = &add_call(open.node, static_cast<uint32_t>(details.correlation));
    } else if (is_device_work(name.category) && !open.in_work) {
      open.is_work = open.in_work = true;
    } else {
      open.node = add_node(tree, open.node.id);
    }
    tree.open.push_back(open);
  }

  void end(const Track& track, const trace::Span& span) override {
    Tree& tree = trees_[track.index];
    const Open open = tree.open.back();
    tree.open.pop_back();
    if (open.call != nullptr) {
      grow(open.call->message, LeafField::kEvent, runtime_event(tree.place, span, open.call->correlation));
    } else if (open.is_work) {
      Call& call = launcher_of(tree, span);
      grow(call.message, LeafField::kDeviceNodes, leaf_of(device_event(tree.place, track, span, call.correlation)));
    } else {
      grow(*open.node.message, NodeField::kEvent, host_event(tree.place, span));
      const trace::Frame* stack = span.details.stack;
      if (span.details.inputs.empty() && stack == nullptr) return;
      const std::string_view call_stack = stack != nullptr ? std::string_view(stacks_.of(*stack)) : "";
      grow(*open.node.message, NodeField::kSupplements, leaf_of(supplement_event(tree.place, span, call_stack)));
    }
  }

  void launch(const Track& track, const trace::Launch& launch) override {
    Tree& tree = trees_[track.index];
    launches_[launch.id] = {&tree, innermost_node(tree), tree.open.empty() ? nullptr : tree.open.back().call};
  }

  void allocation(const Track& track, const trace::Allocation& allocation) override {
    Tree& tree = trees_[track.index];
    memory_.push_back({innermost_node(tree).message, memory_event(tree.place, allocation), allocation.ns,
                       allocation.live_bytes, allocation.reserved_bytes, devices_.intern(allocation.device)});
    count_held(memory_.back().event.bytes().size());
  }

  void finish(const std::vector<trace::FileInfo>& file_infos) {
    finish_process();
    for (const auto& [key, value] : completeness_of(file_infos)) {
      const auto* flag = std::get_if<bool>(&value);
      put_info("opscope." + key, flag != nullptr ? fmt::to_string(*flag) : fmt::to_string(std::get<int64_t>(value)));
    }
    for (const auto& [key, value] : file_infos.front().metadata) {
      if (key.ends_with("Cpu Utilization")) put_info(key, value);
    }
    const trace::FileInfo all = analysis::combine(file_infos);
    for (const auto& [id, properties] : all.devices) {
      put(ProtoMessage().message(DumpField::kDevice, device_property(id, properties)));
    }
    out_.flush();
  }

 private:
  struct Node {
    int64_t id;
    ProtoMessage* message;
  };

  struct Call {
    ProtoMessage* node;
    uint32_t correlation;
    ProtoMessage message{};
  };

  struct Open {
    Node node;  // The span's node, or the enclosing node if the span is a runtime call or device work.
    Call* call = nullptr;
    bool is_work = false;
    bool in_work = false;
  };

  struct Tree {
    Place place{};
    std::string name;
    std::deque<ProtoMessage> nodes;  // The root comes first.
    size_t bare_root_size = 0;
    std::vector<Open> open;
  };

  struct Launched {
    Tree* tree;
    Node node;
    Call* call;
  };

  struct Memory {
    ProtoMessage* node;
    ProtoMessage event;
    int64_t ns;
    int64_t live_bytes;
    int64_t reserved_bytes;
    uint32_t device;
  };

  static Node root_of(Tree& tree) { return {0, &tree.nodes.front()}; }
  static Node innermost_node(Tree& tree) { return tree.open.empty() ? root_of(tree) : tree.open.back().node; }

  static Node add_node(Tree& tree, int64_t parent) {
    const auto id = static_cast<int64_t>(tree.nodes.size());
    return {id, &tree.nodes.emplace_back().number(NodeField::kId, id).number(NodeField::kParent, parent)};
  }

  // A call without a correlation id gets one that counts down from the top of the range, away from the vendor's ids.
  Call& add_call(Node node, uint32_t correlation) {
    return calls_.emplace_back(Call{node.message, correlation != 0 ? correlation : --last_own_correlation_});
  }

  // Returns the runtime call that launched `work`. If there is none, adds a call of zero length: at the launch if that
  // is known, and otherwise in the tree of the work's stream.
  Call& launcher_of(Tree& stream, const trace::Span& work) {
    static const trace::Name name{Category::kRuntimeCall, std::string(trace::kOwnLaunchName)};
    Launched launched{&stream, root_of(stream), nullptr};
    int64_t ns = work.begin_ns;
    if (const trace::Launch* launch = work.details.launch) {
      if (const auto found = launches_.extract(launch->id)) {
        launched = found.mapped();
        ns = launch->ns;
      }
    }
    if (launched.call != nullptr) return *launched.call;
    Call& call = add_call(launched.node, static_cast<uint32_t>(work.details.correlation));
    const trace::Span moment{name, ns, ns, false};
    grow(call.message, LeafField::kEvent, runtime_event(launched.tree->place, moment, call.correlation));
    return call;
  }

  void grow(ProtoMessage& message, uint32_t field, const ProtoMessage& part) {
    message.message(field, part);
    count_held(part.bytes().size());
  }

  void count_held(size_t bytes) {
    held_bytes_ += bytes;
    if (written_bytes_ + held_bytes_ <= kMaxDumpSize) return;
    throw Failure(
        "this export would be over 2 GiB, which Paddle cannot load; export a part of the trace with --steps, --from or "
        "--to, or use the perfetto format");
  }

  void attach_memory() {
    std::stable_sort(memory_.begin(), memory_.end(), [](const Memory& a, const Memory& b) { return a.ns < b.ns; });
    std::vector<std::pair<int64_t, int64_t>> peaks(devices_.size());
    for (Memory& memory : memory_) {
      auto& [live_bytes, reserved_bytes] = peaks[memory.device];
      live_bytes = std::max(live_bytes, memory.live_bytes);
      reserved_bytes = std::max(reserved_bytes, memory.reserved_bytes);
      add_peaks(memory.event, live_bytes, reserved_bytes);
      memory.node->message(NodeField::kMemory, leaf_of(memory.event));
    }
  }

  void put_tree(Tree& tree) {
    const auto framed = [](const ProtoMessage& node) { return ProtoMessage().message(TreeField::kNode, node); };
    size_t size = 0;
    for (ProtoMessage& node : tree.nodes) size += (node = framed(node)).bytes().size();
    const auto head = ProtoMessage().number(TreeField::kThread, tree.place.tid);
    put(ProtoMessage().header(DumpField::kTree, size, head.bytes()));
    for (const ProtoMessage& node : tree.nodes) put(node);
    put_info(std::to_string(tree.place.tid), tree.name);
  }

  void finish_process() {
    held_bytes_ = 0;
    for (; !calls_.empty(); calls_.pop_front()) calls_.front().node->message(NodeField::kCalls, calls_.front().message);
    attach_memory();
    for (auto& [index, tree] : trees_) {
      // Skip empty trees. Device work hangs under the launching thread's tree, so most streams' trees are empty.
      if (tree.nodes.size() > 1 || tree.nodes.front().bytes().size() > tree.bare_root_size) put_tree(tree);
    }
    trees_.clear();
    launches_.clear();
    memory_.clear();
    stacks_.next_process();
  }

  void put_info(std::string_view key, std::string_view value) {
    const auto info = ProtoMessage().text(InfoField::kKey, key).text(InfoField::kValue, value);
    put(ProtoMessage().message(DumpField::kExtraInfo, info));
  }

  void put(const ProtoMessage& fields) {
    written_bytes_ += fields.bytes().size();
    count_held(0);
    out_.put(fields.bytes());
  }

  int64_t start_wall_ns_;
  OutputBuffer out_;
  size_t written_bytes_ = 0;
  size_t held_bytes_ = 0;
  TrackLabels labels_;
  StackTexts stacks_;
  Interner devices_;
  uint32_t last_own_correlation_ = 0;

  uint32_t pid_ = 0;
  std::map<uint32_t, Tree> trees_;  // By track index.
  std::deque<Call> calls_;
  std::unordered_map<uint64_t, Launched> launches_;  // By launch id, until the launch's device work arrives.
  std::vector<Memory> memory_;
};

}  // namespace
}  // namespace paddle

std::vector<trace::FileInfo> write_paddle(trace::Trace& trace, OutputFile& out, const trace::Progress& progress) {
  trace.require_timeline();
  paddle::Writer writer(trace, out);
  auto file_infos = trace.read(writer, progress);
  writer.finish(file_infos);
  return file_infos;
}

}  // namespace opscope::exporters
