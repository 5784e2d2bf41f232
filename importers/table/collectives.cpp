// Finds the collectives in an imported file. Kineto shows one collective as up to three spans, each with some of its
// arguments: record_param_comms, an annotation such as "nccl:all_reduce" inside it, and a kernel. This file merges
// those parts into one trace::Collective. It attaches the result to the last part that is present, because that span
// lasts until the collective is complete.
#include <algorithm>
#include <unordered_map>

#include "base/text.hpp"
#include "importers/json/scanner.hpp"
#include "importers/json/value.hpp"
#include "importers/table/event_table.hpp"

namespace opscope::importers {
namespace {

constexpr std::string_view kCollectiveKey = "Collective name";

// Returns the text in lower case, with only its letters and digits.
std::string normalized(std::string_view text) {
  std::string out = lower_case(text);
  std::erase_if(out, [](char c) { return !is_digit(c) && (c < 'a' || c > 'z'); });
  return out;
}

// Returns the size of one element of a dtype spelt like "Float" or "c10::Half", or 0 if the dtype is unknown.
uint64_t element_bytes(std::string_view type) {
  // The first substring that matches decides, so the order matters.
  constexpr std::array<std::pair<std::string_view, uint64_t>, 17> kParts{{{"complexdouble", 16},
                                                                          {"complexfloat", 8},
                                                                          {"complex", 4},
                                                                          {"float8", 1},
                                                                          {"float4", 1},
                                                                          {"16", 2},
                                                                          {"half", 2},
                                                                          {"short", 2},
                                                                          {"64", 8},
                                                                          {"double", 8},
                                                                          {"long", 8},
                                                                          {"int8", 1},
                                                                          {"char", 1},
                                                                          {"byte", 1},
                                                                          {"bool", 1},
                                                                          {"float", 4},
                                                                          {"int", 4}}};
  const std::string name = normalized(type);
  for (const auto& [part, bytes] : kParts) {
    if (mentions(name, part)) return bytes;
  }
  return 0;
}

// Returns the collective operation in an annotation's or a kernel's name, spelt as record_param_comms spells it.
// Returns an empty string for any other name.
std::string operation_in(const trace::Name& name) {
  const std::string_view text = name.text;
  if (name.category == trace::Category::kKernel) {
    if (!text.starts_with("nccl") && !text.starts_with("rccl") && !text.starts_with("void nccl")) return "";
    const std::string_view rest = text.substr(text.find('_') + 1);
    const std::string operation = normalized(rest.substr(0, rest.find_first_of("_(<")));
    return operation == "reducescatter" ? "reduce_scatter" : operation;
  }
  for (const std::string_view backend : {"nccl:", "gloo:", "xccl:", "mpi:", "ucc:"}) {
    if (!text.starts_with(backend) || text.substr(backend.size()).starts_with(':')) continue;
    std::string operation(text.substr(backend.size(), text.find(' ') - backend.size()));
    for (const std::string_view split : {"all_reduce", "all_gather"}) {
      if (const size_t at = operation.find(split); at != std::string::npos) operation.erase(at + 3, 1);
    }
    return operation;
  }
  return "";
}

class CollectiveFinder {
 public:
  explicit CollectiveFinder(EventTable& table) : table_(table), arguments_(table.arguments) {
    for (const trace::Name& name : table.names) operations_.push_back(operation_in(name));
  }

  void find() {
    for (Row& row : table_.rows) {
      if (row.is_stream()) list_kernels(row);
    }
    for (Row& row : table_.rows) {
      for (uint32_t index = 0; !row.is_stream() && index < row.events.size();) {
        index = is_part(row.events[index]) ? add_call(row, index) : index + 1;
      }
    }
    for (const Kernel& kernel : kernels_) {
      if (!kernel.is_claimed) add(*kernel.row, kernel.event, {&kernel.row->events[kernel.event]});
    }
    for (Row& row : table_.rows) std::sort(row.collectives.begin(), row.collectives.end());
  }

 private:
  struct Kernel {
    Row* row;
    uint32_t event;
    bool is_claimed = false;
  };

  bool is_part(const Event& event) {
    if (!event.is_span() || event.category == trace::Category::kDeviceScope) return false;
    if (!operations_[event.name].empty()) return true;
    const uint32_t pattern = arguments_.pattern_of(event.arguments);
    if (pattern >= names_collective_.size()) names_collective_.resize(pattern + 1);
    if (!names_collective_[pattern]) {
      const std::string name = arguments_.text(event.arguments, kCollectiveKey);
      names_collective_[pattern] = !name.empty() && name != "wait" && name != "init";
    }
    return names_collective_[pattern] == true;
  }

  void list_kernels(Row& row) {
    for (uint32_t index = 0; index < row.events.size(); ++index) {
      if (!is_part(row.events[index])) continue;
      const auto launch = std::lower_bound(row.launches.begin(), row.launches.end(), Link{index, 0});
      if (launch != row.launches.end() && launch->event == index) kernel_by_launch_[launch->item] = kernels_.size();
      kernels_.push_back({&row, index});
    }
  }

  // Adds one collective, made of the span at `first` and the parts nested in it. Returns the index of the next event to
  // look at.
  uint32_t add_call(Row& row, uint32_t first) {
    const Event& call = row.events[first];
    std::vector<const Event*> parts{&call};
    uint32_t innermost = first;
    uint32_t after = first + 1;
    for (; after < row.events.size() && row.events[after].begin_ns < call.end_ns; ++after) {
      const Event& inner = row.events[after];
      if (!is_part(inner)) continue;
      // A second part of the same kind belongs to another collective, which overlaps this one or is coalesced with it.
      if (parts.size() == 2 || operations_[inner.name].empty() == operations_[call.name].empty()) break;
      parts.push_back(&inner);
      if (!operations_[inner.name].empty()) innermost = after;
    }
    Kernel* last = nullptr;
    for (auto launch = std::lower_bound(row.launches.begin(), row.launches.end(), Link{first, 0});
         launch != row.launches.end() && launch->event < after; ++launch) {
      const auto found = kernel_by_launch_.find(launch->item);
      if (found == kernel_by_launch_.end()) continue;
      last = &kernels_[found->second];
      last->is_claimed = true;
    }
    if (last == nullptr) {
      add(row, innermost, parts);
    } else {
      parts.push_back(&last->row->events[last->event]);
      add(*last->row, last->event, parts);
    }
    return after;
  }

  uint64_t bytes_of(const Event& part) const {
    if (const auto elements = arguments_.integer(part.arguments, "In msg nelems")) {
      return static_cast<uint64_t>(std::max<int64_t>(*elements, 0)) *
             element_bytes(arguments_.text(part.arguments, "dtype"));
    }
    const JsonValue shapes = json_from(arguments_.text(part.arguments, "Input Dims"));
    const JsonValue types = json_from(arguments_.text(part.arguments, "Input type"));
    uint64_t total = 0;
    for (size_t index = 0; index < shapes.items.size(); ++index) {
      uint64_t bytes = element_bytes(types.at(index).text);
      for (const JsonValue& size : shapes.items[index].items)
        bytes *= static_cast<uint64_t>(size.integer().value_or(0));
      total += bytes;
    }
    return total;
  }

  // Builds a collective and attaches it to `event`. Each field comes from the first part that has it.
  void add(Row& row, uint32_t event, const std::vector<const Event*>& parts) {
    const auto fact = [&](std::string_view key) {
      std::string text;
      for (const Event* part : parts) {
        if (text.empty()) text = arguments_.text(part->arguments, key);
      }
      return text;
    };
    trace::Collective collective;
    collective.name = fact(kCollectiveKey);
    collective.group = fact("Process Group Name");
    collective.group_size = static_cast<uint32_t>(parse_integer(fact("Group size")).value_or(0));
    if (const int64_t number = parse_integer(fact("Seq")).value_or(-1); number >= 0) collective.sequence = number;
    // A long list of ranks has "..." in place of its middle. Such a list counts as unknown.
    const JsonValue ranks = json_from(fact("Process Group Ranks"));
    for (const JsonValue& rank : ranks.items) {
      collective.ranks.push_back(static_cast<uint32_t>(rank.integer().value_or(-1)));
    }
    if (std::count(collective.ranks.begin(), collective.ranks.end(), ~uint32_t{0}) > 0) collective.ranks.clear();
    collective.bytes = static_cast<uint64_t>(parse_integer(fact("Collective bytes")).value_or(0));
    for (const Event* part : parts) {
      if (collective.name.empty()) collective.name = operations_[part->name];
      if (collective.bytes == 0) collective.bytes = bytes_of(*part);
    }
    row.collectives.push_back({event, static_cast<uint32_t>(table_.collectives.size())});
    table_.collectives.push_back(std::move(collective));
  }

  EventTable& table_;
  const ArgumentStore& arguments_;
  std::vector<std::string> operations_;                // The result of operation_in() for each name.
  std::vector<std::optional<bool>> names_collective_;  // By argument pattern: whether it names a collective.
  std::vector<Kernel> kernels_;
  std::unordered_map<uint32_t, size_t> kernel_by_launch_;
};

}  // namespace

void find_collectives(EventTable& table) { CollectiveFinder(table).find(); }

}  // namespace opscope::importers
