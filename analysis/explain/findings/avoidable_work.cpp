// The findings about a device that is busy with work that it need not do, or could do faster.
#include <fmt/ranges.h>

#include <algorithm>

#include "analysis/explain/findings/findings.hpp"
#include "analysis/kernels/device_peaks.hpp"
#include "analysis/wording.hpp"

namespace opscope::analysis {
namespace {

struct WorkRule {
  std::string_view kind;
  Place::Tag tag;
  unsigned percent;  // Of the device's work.
  std::string_view subject;
  std::string_view advice;
};

// docs/explain.md has the thresholds too.
constexpr auto kWorkRules = std::to_array<WorkRule>({
    {"float32_math", Place::kPlainFloat32, 10, "Float32 products and convolutions that use no tensor cores",
     "Run the model under torch.autocast() with bfloat16 or float16. On an A100 or later, "
     "torch.set_float32_matmul_precision(\"high\") allows TF32 with no other change. Both round more, so check the "
     "results."},
    {"elementwise_chains", Place::kFollowsElementWise, 5, "Element-wise kernels that follow one another",
     "Each of them reads and writes whole tensors. Fuse them with torch.compile, or use a fused operator or "
     "optimizer."},
    {"unfused_attention", Place::kBetweenAttentionProducts, 3, "The softmax and masks of attention that is not fused",
     "Use torch.nn.functional.scaled_dot_product_attention(), which never writes the scores to memory. In "
     "transformers, "
     "pass attn_implementation=\"sdpa\"."},
    {"layout_conversions", Place::kConvertsLayout, 3, "Conversions between the NCHW and NHWC layouts",
     "Convert the model and its inputs once, with .to(memory_format=torch.channels_last)."},
    {"pageable_copies", Place::kPageableCopy, 5, "Copies from or to pageable memory",
     "Use pinned memory, as with DataLoader(pin_memory=True), and copy with non_blocking=True."},
});

constexpr unsigned kSlowProductsPercent = 5;

class NamedTimes {
 public:
  void add(std::string_view name, double ns) {
    if (!name.empty()) ns_[shortened(name)] += static_cast<uint64_t>(ns);
  }

  // As in " Kernels: a (2.0 ms), b (1.0 ms)."
  std::string largest(std::string_view lead) const {
    constexpr size_t kListed = 3;
    std::vector<std::pair<std::string, uint64_t>> all(ns_.begin(), ns_.end());
    std::ranges::stable_sort(all, std::greater(), &std::pair<std::string, uint64_t>::second);
    std::vector<std::string> texts;
    for (const auto& [name, ns] : std::span(all).first(std::min(all.size(), kListed)))
      texts.push_back(fmt::format("{} ({})", name, format_duration(ns)));
    return texts.empty() ? "" : fmt::format(" {}: {}.", lead, fmt::join(texts, ", "));
  }

 private:
  std::map<std::string, uint64_t> ns_;
};

std::string work_message(std::string_view subject, uint64_t ns, const Observed& observed) {
  return fmt::format("{} take {} ({} of the device's work)", subject, format_duration(ns),
                     format_share(ns, static_cast<uint64_t>(observed.work_ns)));
}

void apply_work_rule(const WorkRule& rule, const Places& places, const Observed& observed,
                     std::vector<Finding>& findings) {
  Calls calls;
  std::map<TextId, double> by_kernel;
  NamedTimes kernels, operators, modules;
  for (PlaceId id = 0; id < observed.place_ns.size(); ++id) {
    const double ns = observed.place_ns[id];
    if (!places[id].has(rule.tag) || ns == 0) continue;
    calls.add({observed.place_counts[id], static_cast<uint64_t>(ns)});
    by_kernel[places[id].name] += ns;
    operators.add(places.text(places[id].called_operator), ns);
    modules.add(places.text(places[id].module), ns);
  }
  if (!reaches_percent(calls.total_ns, static_cast<uint64_t>(observed.work_ns), rule.percent)) return;
  for (const auto& [name, ns] : by_kernel) kernels.add(short_kernel_name(places.text(name)), ns);
  findings.push_back(
      {std::string(rule.kind), calls.total_ns, work_message(rule.subject, calls.total_ns, observed),
       fmt::format("The device ran {} of them.{}{}{}", format_count(calls.count), kernels.largest("The largest"),
                   operators.largest("Launched by"), modules.largest("In")),
       std::string(rule.advice)});
}

void find_slow_products(const Timeline& timeline, const Observed& observed, std::vector<Finding>& findings) {
  uint64_t total_ns = 0;
  NamedTimes products;
  for (PlaceId id = 0; id < observed.place_ns.size(); ++id) {
    const Place& place = timeline.places[id];
    if (!place.has(Place::kWork) || place.product == 0) continue;
    const Product& product = timeline.products[place.product];
    const double share = share_of_peak(timeline, product).value_or(1);
    if (share >= kSlowProductShare) continue;
    total_ns += static_cast<uint64_t>(observed.place_ns[id]);
    products.add(fmt::format("{} at {:.0f}%", product.text, 100 * share), observed.place_ns[id]);
  }
  if (!reaches_percent(total_ns, static_cast<uint64_t>(observed.work_ns), kSlowProductsPercent)) return;
  findings.push_back(
      {"slow_products", total_ns, work_message("Matrix products far below the device's peak", total_ns, observed),
       fmt::format("Each reaches less than {:.0f}% of what the {}'s arithmetic and memory allow for its sizes.{}",
                   100 * kSlowProductShare, peak_of(timeline.file_info)->model, products.largest("The largest")),
       "Make each size a multiple of 8, or better of 64, for example by padding the vocabulary. Join small products "
       "into "
       "one, or use a larger batch."});
}

}  // namespace

std::vector<Finding> find_avoidable_work(const Timeline& timeline, const Observed& observed) {
  std::vector<Finding> findings;
  for (const WorkRule& rule : kWorkRules) {
    if (rule.tag != Place::kPlainFloat32 || may_have_tensor_cores(timeline.file_info))
      apply_work_rule(rule, timeline.places, observed, findings);
  }
  find_slow_products(timeline, observed, findings);
  return findings;
}

}  // namespace opscope::analysis
