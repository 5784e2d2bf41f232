#include "analysis/samples/blame.hpp"

#include <algorithm>

#include "analysis/user_line.hpp"
#include "base/text.hpp"

namespace opscope::analysis {
namespace blaming {
namespace {

using Words = std::initializer_list<std::string_view>;

bool is_one_of(std::string_view text, Words words) { return std::ranges::find(words, text) != words.end(); }

// torch.profiler stores paths without the folder of the packages, so a path may start at the package.
bool is_file(std::string_view path, Words endings) {
  return std::ranges::any_of(endings, [&](std::string_view ending) {
    return path.ends_with(ending) && (path.size() == ending.size() || path[path.size() - ending.size() - 1] == '/');
  });
}

bool is_in_folder(std::string_view path, std::string_view folder) {
  const size_t at = path.find(folder);
  return at != std::string_view::npos && (at == 0 || path[at - 1] == '/');
}

// A path in torch.profiler's traces starts at the package, so it looks like the user's. These are the usual ones.
CodeOwner owner_of_function(const trace::Function& function) {
  const std::string_view file = function.file;
  const std::string_view start = file.substr(0, file.find('/'));
  if (is_one_of(start,
                {"accelerate", "datasets", "deepspeed", "diffusers", "lightning", "numpy", "pandas", "peft", "PIL",
                 "pytorch_lightning", "safetensors", "tokenizers", "torchvision", "tqdm", "transformers", "triton"})) {
    return CodeOwner::kPackage;
  }
  const bool is_standard = is_one_of(
      start, {"asyncio",         "collections",  "concurrent", "contextlib.py", "copy.py",      "enum.py",
              "functools.py",    "http",         "importlib",  "inspect.py",    "json",         "logging",
              "multiprocessing", "os.py",        "pickle.py",  "queue.py",      "random.py",    "re",
              "runpy.py",        "selectors.py", "socket.py",  "subprocess.py", "threading.py", "traceback.py",
              "typing.py",       "weakref.py"});
  // Generated code, such as a dataclass's methods, belongs to whoever calls it.
  const bool is_generated = file == "<string>" && function.name.starts_with("__");
  return is_standard || is_generated ? CodeOwner::kPlatform : owner_of(file);
}

bool is_plumbing(const trace::Function& function) {
  const std::string_view name = function.name;
  if (is_in_folder(function.file, "torch/utils/data/")) return !mentions(name, "collate") && name != "pin_memory";
  // Before Python 3.11 the class is unknown, and the only __call__ in torchvision's container files is Compose's.
  const bool is_container =
      is_one_of(function.class_name, {"Compose", "Sequential"}) ||
      (function.class_name.empty() && name == "__call__" && mentions(function.file, "transforms"));
  return is_container || function.file.empty() || is_in_folder(function.file, "opscope/") ||
         mentions_any(name, {"wrap", "decorate", "_call_impl", "_bootstrap"}) ||
         is_one_of(name, {"inner", "<lambda>", "<module>", "__enter__", "__exit__", "__getitem__", "__getitems__",
                          "__iter__"}) ||
         is_file(function.file, {"contextlib.py", "functools.py", "runpy.py", "<frozen runpy>"}) ||
         (name == "run" && is_file(function.file, {"threading.py", "multiprocessing/process.py"}));
}

bool names_phase(std::string_view name) {
  return mentions_any(name, {"evaluat", "validation", "save", "checkpoint", "predict"}) && !mentions(name, "maybe");
}

// Functions whose own waits are waits for more work.
bool hands_out_work(const trace::Function& function) {
  const std::string_view name = function.name;
  const std::string_view file = function.file;
  return is_one_of(name, {"serve_forever", "_worker_loop", "_pin_memory_loop", "_feed"}) ||
         (name == "_run_once" && is_in_folder(file, "asyncio/")) || (name == "run" && is_in_folder(file, "anyio/")) ||
         (is_one_of(name, {"run", "run_forever", "run_until_complete"}) && is_in_folder(file, "asyncio/")) ||
         (is_one_of(name, {"_worker", "_process_worker"}) && is_in_folder(file, "concurrent/futures/")) ||
         (name == "worker" && is_file(file, {"multiprocessing/pool.py"})) ||
         (name == "accept" && is_file(file, {"socket.py"})) ||
         (name == "_shutdown" && is_file(file, {"threading.py"})) ||
         (name == "handle_one_request" && is_file(file, {"http/server.py"})) ||
         (name == "run" && is_in_folder(file, "gevent/hub"));
}

bool only_waits(const trace::Function& function) {
  return function.file == trace::kBuiltInFile ||
         is_file(function.file, {"selectors.py", "threading.py", "queue.py", "socket.py", "multiprocessing/queues.py",
                                 "multiprocessing/connection.py", "multiprocessing/synchronize.py"});
}

uint16_t inside_of(const trace::Function& function) {
  const std::string_view file = function.file;
  if (file.starts_with("<frozen importlib")) return Blamer::kImport;
  if (function.name == "fetch" && is_in_folder(file, "torch/utils/data/")) return Blamer::kFetch;
  if (function.name == "format_stack" && is_file(file, {"torch/fx/traceback.py"})) return Blamer::kFormatting;
  if (function.name == "_worker_loop" && is_in_folder(file, "torch/utils/data/")) return Blamer::kWorkerLoop;
  if (is_one_of(function.name, {"_get_iterator", "_shutdown_workers"}) && is_in_folder(file, "torch/utils/data/"))
    return Blamer::kWorkerRestart;
  if (is_file(file, {"subprocess.py"})) return Blamer::kSubprocess;
  if (function.name == "_call_impl" || is_in_folder(file, "torch/optim/")) return Blamer::kModel;
  if (function.name == "_engine_run_backward") return Blamer::kBackward;
  const bool copies = (function.name == "deepcopy" && is_file(file, {"copy.py"})) ||
                      is_file(file, {"pickle.py", "torch/serialization.py", "safetensors/torch.py"});
  return copies ? Blamer::kCopying : 0;
}

}  // namespace
}  // namespace blaming

Blamer::Traits Blamer::traits_of(const trace::Function& function) {
  const CodeOwner owner = blaming::owner_of_function(function);
  return {.is_users = owner == CodeOwner::kUser,
          .is_torch = owner == CodeOwner::kTorch || function.file == trace::kBuiltInFile,
          .is_plumbing = blaming::is_plumbing(function),
          .names_phase = owner == CodeOwner::kPackage && blaming::names_phase(function.name),
          .starts_process = function.name == "_bootstrap" && function.file.ends_with("multiprocessing/process.py"),
          .hands_out_work = owner != CodeOwner::kUser && blaming::hands_out_work(function),
          .only_waits = blaming::only_waits(function),
          .inside = blaming::inside_of(function)};
}

Blamer::Blamer(const trace::Samples& samples, std::vector<bool> loop) : samples_(samples), loop_(std::move(loop)) {
  traits_.reserve(samples.functions.size());
  for (const trace::Function& function : samples.functions) traits_.push_back(traits_of(function));
  facts_.resize(samples.frames.size());
  for (StackId frame = 1; frame < facts_.size(); ++frame) facts_[frame] = facts_of(frame);
}

Blamer::Facts Blamer::facts_of(StackId frame) const {
  const Traits& traits = traits_[samples_.frames[frame].function];
  if (traits.starts_process) return {};
  Facts facts = facts_[samples_.frames[frame].caller];
  facts.inside |= traits.inside;
  facts.awaits_work = traits.hands_out_work || (facts.awaits_work && traits.only_waits);
  if (traits.is_users) return {.user = frame, .inside = facts.inside};
  if (traits.is_plumbing) return facts;
  if (is_in_loop(frame) && !traits.is_torch && !traits.only_waits) {
    return {.user = facts.user, .is_under_framework = true, .awaits_work = facts.awaits_work, .inside = facts.inside};
  }
  if (facts.call == 0) facts.call = frame;
  if (facts.phase == 0 && traits.names_phase) facts.phase = frame;
  facts.innermost = frame;
  return facts;
}

Blame Blamer::blame(StackId stack) const {
  const Facts& facts = facts_[stack];
  if (facts.user != 0 && !facts.is_under_framework) return {facts.user, facts.call};
  const StackId frame = facts.phase != 0 ? facts.phase : (facts.call != 0 ? facts.call : stack);
  return {frame, facts.innermost != frame ? facts.innermost : 0};
}

CodeLocation Blamer::location_of(StackId frame) const {
  const trace::Function& function = samples_.function_of(frame);
  return {function.name, function.class_name, function.file, samples_.frames[frame].line};
}

}  // namespace opscope::analysis
