#include "trace/steps/model_calls.hpp"

#include <algorithm>
#include <map>
#include <set>
#include <utility>

namespace opscope::trace {
namespace {

constexpr size_t kMaxModules = 100'000;
// Between two calls of generate(), at least this many more operators run than between two tokens.
constexpr uint64_t kMinSetUpOperators = 3;

// Returns the most frequent value, and how often it occurs. Of equally frequent ones, it returns the smallest.
std::pair<uint64_t, size_t> most_frequent(const std::vector<uint64_t>& values) {
  std::map<uint64_t, size_t> counts;
  for (const uint64_t value : values) ++counts[value];
  if (counts.empty()) return {};
  return *std::ranges::max_element(counts, {}, [](const auto& entry) { return entry.second; });
}

// Whether three quarters of the calls ran about the same number of operators.
bool are_alike(const std::vector<Repeat>& calls) {
  std::vector<uint64_t> sizes;
  for (size_t at = 1; at < calls.size(); ++at)
    sizes.push_back(calls[at].operators_before - calls[at - 1].operators_before);
  if (sizes.empty()) return false;
  std::ranges::sort(sizes);
  const uint64_t median = sizes[sizes.size() / 2];
  return 4 * std::ranges::count_if(sizes, [&](uint64_t size) { return 2 * size > median && size < 2 * median; }) >=
         3 * std::ssize(sizes);
}

}  // namespace

void ModuleCalls::enter(std::string_view module, const OuterOperator& call) {
  current_ = module.data();
  if (modules_.size() == kMaxModules && !by_address_.contains(current_)) return;
  const auto [entry, is_new] = by_address_.try_emplace(current_, modules_.size());
  if (is_new) modules_.push_back({{std::string(module), {}}});
  Module& own = modules_[entry->second];
  ++own.count;
  if (!own.is_kept) return;
  if (!own.repeats.calls.empty()) own.repeats.calls.back().end_ns = last_end_ns_;
  own.repeats.calls.push_back({call.begin_ns, call.end_ns, call.ordinal});
  if (++kept_ == kMaxRepeats / 4) thin_out();
}

// Of the modules that ran equally often, only the first can be chosen. Those that ran most often are dropped next.
void ModuleCalls::thin_out() {
  std::set<size_t> counts;
  kept_ = 0;
  for (Module& module : modules_) {
    module.is_kept = module.is_kept && counts.insert(module.count).second && kept_ + module.count < kMaxRepeats / 5;
    if (!module.is_kept) module.repeats.calls = {};
    kept_ += module.repeats.calls.size();
  }
}

bool ModuleCalls::are_few() const {
  const auto seldom = std::ranges::count_if(modules_, [](const Module& module) { return module.count < kMinRepeats; });
  return modules_.size() > kMinRepeats && 2 * seldom > std::ssize(modules_);
}

Repeats ModuleCalls::finish() {
  if (are_few()) return {};
  std::vector<uint64_t> counts;
  for (const Module& module : modules_) {
    if (module.count >= kMinRepeats) counts.push_back(module.count);
  }
  const auto first = std::ranges::find(modules_, most_frequent(counts).first, &Module::count);
  if (first == modules_.end() || !first->is_kept) return {};
  first->repeats.calls.back().end_ns = last_end_ns_;
  return std::move(first->repeats);
}

LanguageModelCalls::Role LanguageModelCalls::role_of(std::string_view name) {
  const auto is_any = [&](std::initializer_list<std::string_view> names) {
    return std::ranges::find(names, name) != names.end();
  };
  if (name == "aten::embedding") return Role::kEmbedding;
  if (name == "aten::cat") return Role::kAppend;
  if (is_any({"aten::linear", "aten::addmm", "aten::mm", "aten::matmul"})) return Role::kProduct;
  return is_any({"aten::argmax", "aten::multinomial", "aten::topk"}) ? Role::kChoice : Role::kOther;
}

void LanguageModelCalls::note(Role role, const OuterOperator& call, const Details& details) {
  if (is_full_) return;
  // A model may look up several embeddings before its first layer.
  if (role == Role::kEmbedding && (calls_.empty() || calls_.back().last_product != 0)) {
    Call& next = calls_.emplace_back(Call{call.begin_ns, call.ordinal});
    next.follows_scope = std::exchange(follows_scope_, false);
    if (details.inputs.size() > 1 && details.inputs[1].sizes.size() == 2) next.tokens = details.inputs[1].sizes[1];
    is_full_ = calls_.size() == kMaxRepeats;
  }
  if (calls_.empty()) return;
  Call& last = calls_.back();
  if (role == Role::kProduct) {
    last.last_product = call.ordinal;
    last.chooses = last.appends = false;
  }
  if (role == Role::kAppend) {
    last.has_cat = true;
    last.appends = last.chooses;
    return;
  }
  last.chooses |= role == Role::kChoice;
  last.end_ns = call.end_ns;
}

// An encoder, or an embedding of positions inside a layer, looks like a call that chooses no token.
void LanguageModelCalls::join_parts_of_one_token() {
  std::vector<Call> joined;
  for (const Call& call : calls_) {
    if (joined.empty() || joined.back().chooses) {
      joined.push_back(call);
      continue;
    }
    const Call start = std::exchange(joined.back(), call);
    Call& both = joined.back();
    std::tie(both.begin_ns, both.first, both.tokens, both.follows_scope) =
        std::tie(start.begin_ns, start.first, start.tokens, start.follows_scope);
  }
  calls_ = std::move(joined);
}

// Returns nothing if the calls do not look as if each continued the one before.
std::vector<bool> LanguageModelCalls::find_prefills() const {
  std::vector<uint64_t> bodies;
  std::vector<uint64_t> leads;  // The operators between the previous call's last product and this call.
  for (size_t at = 0; at < calls_.size(); ++at) {
    bodies.push_back(calls_[at].last_product - calls_[at].first);
    leads.push_back(at > 0 ? calls_[at].first - calls_[at - 1].last_product : ~uint64_t{0});
  }
  const auto most = [&](auto test) { return 2 * std::ranges::count_if(calls_, test) > std::ssize(calls_); };
  const auto [usual_body, usual_bodies] = most_frequent(bodies);
  const bool continues = most(&Call::appends) || most([](const Call& call) { return call.tokens == 1; }) ||
                         (most(&Call::has_cat) && bodies.front() != usual_body);
  if (!continues) return {};

  const uint64_t usual_lead = most_frequent(leads).first;
  const bool has_scope_per_token = most(&Call::follows_scope);
  std::vector<bool> prefills(calls_.size(), true);
  for (size_t at = 1; at < calls_.size(); ++at) {
    const Call& call = calls_[at];
    const int64_t grown = call.tokens - calls_[at - 1].tokens;  // Without a cache, each call reads all tokens again.
    prefills[at] = call.tokens > 0 ? call.tokens > 1 && grown != 1 && grown != 0
                                   : (leads[at] >= usual_lead + kMinSetUpOperators && !prefills[at - 1]) ||
                                         (bodies[at] != usual_body && 2 * usual_bodies > calls_.size()) ||
                                         (call.follows_scope && !has_scope_per_token);
  }
  return 2 * std::ranges::count(prefills, true) <= std::ssize(prefills) ? prefills : std::vector<bool>();
}

Repeats LanguageModelCalls::finish(bool is_training, std::vector<Generation>& generations) {
  std::erase_if(calls_, [](const Call& call) { return call.last_product == 0; });
  if (is_full_ || calls_.size() < kMinRepeats) return {};
  const bool chooses = !is_training && 4 * std::ranges::count_if(calls_, &Call::chooses) > std::ssize(calls_);
  if (chooses) join_parts_of_one_token();
  const std::vector<bool> prefills = chooses && calls_.size() >= kMinRepeats ? find_prefills() : std::vector<bool>();

  Repeats repeats{"aten::embedding", {}};
  for (size_t at = 0; at < calls_.size(); ++at) {
    Repeat& call = repeats.calls.emplace_back(Repeat{calls_[at].begin_ns, calls_[at].end_ns, calls_[at].first});
    if (prefills.empty()) continue;
    if (at + 1 < calls_.size() && !prefills[at + 1]) call.end_ns = calls_[at + 1].begin_ns;
    const auto ns = static_cast<uint64_t>(call.end_ns - call.begin_ns);
    if (prefills[at]) {
      call.role = Step::Role::kPrefill;
      generations.push_back({call.begin_ns, ns});
    } else {
      ++generations.back().later_tokens;
      generations.back().later_tokens_ns += ns;
    }
  }
  return !prefills.empty() || are_alike(repeats.calls) ? repeats : Repeats();
}

}  // namespace opscope::trace
