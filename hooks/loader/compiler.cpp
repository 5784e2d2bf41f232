#include "hooks/loader/compiler.hpp"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <iterator>
#include <sstream>

#include "base/environment.hpp"

namespace opscope::hooks {
namespace {

using Command = std::vector<std::string>;

std::vector<Command> compilers() {
  const std::string asked = environment_variable("CXX");
  if (access(asked.c_str(), X_OK) == 0) return {{asked}};
  std::istringstream words(asked);  // As in "ccache g++".
  const Command command{std::istream_iterator<std::string>(words), {}};
  if (!command.empty()) return {command};
  return {{"c++"}, {"g++"}, {"clang++"}};
}

// Libraries that are preloaded into the job must not be loaded into the compiler.
std::vector<char*> environment_without_preload() {
  std::vector<char*> variables;
  for (char** variable = environ; variable != nullptr && *variable != nullptr; ++variable) {
    if (!std::string_view(*variable).starts_with("LD_PRELOAD=")) variables.push_back(*variable);
  }
  variables.push_back(nullptr);
  return variables;
}

bool run(Command command, const std::filesystem::path& log) {
  std::vector<char*> words;
  for (std::string& word : command) words.push_back(word.data());
  words.push_back(nullptr);
  const std::vector<char*> environment = environment_without_preload();

  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  posix_spawn_file_actions_addopen(&files, STDOUT_FILENO, log.c_str(), O_WRONLY | O_CREAT | O_TRUNC, 0666);
  posix_spawn_file_actions_adddup2(&files, STDOUT_FILENO, STDERR_FILENO);

  // A compiler waits for its own children, which it cannot do if it inherits an ignored SIGCHLD.
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  sigset_t child_signal;
  sigemptyset(&child_signal);
  sigaddset(&child_signal, SIGCHLD);
  posix_spawnattr_setsigdefault(&attributes, &child_signal);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGDEF);

  pid_t child = 0;
  const int error = posix_spawnp(&child, words[0], &files, &attributes, words.data(), environment.data());
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&files);
  while (error == 0 && waitpid(child, nullptr, 0) < 0 && errno == EINTR) {
  }
  return error == 0;
}

}  // namespace

std::optional<std::string> run_compiler(const std::vector<std::string>& arguments, const std::filesystem::path& log) {
  for (Command& command : compilers()) {
    command.insert(command.end(), arguments.begin(), arguments.end());
    if (run(command, log)) return command.front();
  }
  return std::nullopt;
}

}  // namespace opscope::hooks
