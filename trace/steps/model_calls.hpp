// Finds the calls of a model on one thread, from its outermost operators.
//
// A model's call has no span of its own. But with `modules`, most modules run once in each call, so the first of those
// marks its begin. A language model needs no modules, because each call begins with an embedding.
#pragma once

#include <string_view>
#include <unordered_map>

#include "trace/steps/repeats.hpp"

namespace opscope::trace {

class ModuleCalls {
 public:
  // Call it for each forward operator that lies in a module.
  void add(std::string_view module, const OuterOperator& call) {
    if (module.data() != current_) enter(module, call);
    last_end_ns_ = call.end_ns;
  }
  // Whether many modules ran, but most of them too seldom for their calls to be steps.
  bool are_few() const;
  Repeats finish();

 private:
  struct Module {
    Repeats repeats;
    size_t count = 0;
    bool is_kept = true;
  };

  [[gnu::noinline]] void enter(std::string_view module, const OuterOperator& call);
  void thin_out();

  std::vector<Module> modules_;  // In the order in which they first ran.
  // A source keeps one copy of each path, so the address identifies it.
  std::unordered_map<const char*, size_t> by_address_;
  const char* current_ = nullptr;
  int64_t last_end_ns_ = 0;
  size_t kept_ = 0;
};

class LanguageModelCalls {
 public:
  enum class Role : uint8_t { kOther, kEmbedding, kProduct, kChoice, kAppend };

  static Role role_of(std::string_view operator_name);

  void add(Role role, const OuterOperator& call, const Details& details) {
    if (role != Role::kOther) note(role, call, details);
  }
  // Call it when an outermost scope begins.
  void note_scope() { follows_scope_ = true; }

  // Whether the model was called too seldom for its calls to be steps, although they hold most of the `operators`.
  bool are_few(uint64_t operators) const {
    return !calls_.empty() && calls_.size() < kMinRepeats &&
           calls_.back().last_product > calls_.front().first + operators / 2;
  }
  // If the calls generate text, it also appends to `generations`. Each call then lasts until the next token's begins.
  Repeats finish(bool is_training, std::vector<Generation>& generations);

 private:
  struct Call {
    int64_t begin_ns;
    uint64_t first;  // The ordinals of its first operator and of its last matrix product.
    uint64_t last_product = 0;
    int64_t end_ns = 0;
    int64_t tokens = 0;  // The length of its input, or 0 if the trace has no shapes.
    bool follows_scope = false;
    bool chooses = false;  // After the last product, something like argmax ran.
    bool appends = false;  // After that, a tensor was extended.
    bool has_cat = false;
  };

  [[gnu::noinline]] void note(Role role, const OuterOperator& call, const Details& details);
  void join_parts_of_one_token();
  std::vector<bool> find_prefills() const;

  std::vector<Call> calls_;
  bool follows_scope_ = false;
  bool is_full_ = false;
};

}  // namespace opscope::trace
