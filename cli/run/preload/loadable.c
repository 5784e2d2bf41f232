#include "cli/run/preload/loadable.h"

#include <fcntl.h>
#include <limits.h>
#include <link.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* The linker's name for this file's own ELF header. */
extern const ElfW(Ehdr) __ehdr_start __attribute__((visibility("hidden"))); /* NOLINT(bugprone-reserved-identifier) */

static bool suits_file(int file) {
  ElfW(Ehdr) header;
  if (pread(file, &header, sizeof header, 0) != sizeof header || memcmp(header.e_ident, ELFMAG, SELFMAG) != 0)
    return true; /* A script. */
  if (header.e_ident[EI_CLASS] != __ehdr_start.e_ident[EI_CLASS] || header.e_machine != __ehdr_start.e_machine)
    return false;
  ElfW(Phdr) part;
  for (size_t at = 0; at < header.e_phnum; ++at) {
    if (pread(file, &part, sizeof part, (off_t)(header.e_phoff + at * sizeof part)) != sizeof part) break;
    if (part.p_type != PT_INTERP) continue;
    char loader[256] = "";
    return pread(file, loader, sizeof loader - 1, (off_t)part.p_offset) < 0 || !strstr(loader, "ld-musl");
  }
  return true; /* A static program ignores LD_PRELOAD, and its children may need it. */
}

static bool suits_path(const char* path) {
  const int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
  if (file < 0) return true;
  const bool suits = suits_file(file);
  close(file);
  return suits;
}

bool opscope_suits_program(const char* program, bool search) {
  if (!search || strchr(program, '/')) return suits_path(program);
  for (const char* folder = getenv("PATH"); folder && *folder;) {
    const size_t size = strcspn(folder, ":");
    char path[PATH_MAX];
    if (size + 1 + strlen(program) < sizeof path) {
      stpcpy(stpcpy(mempcpy(path, folder, size), size > 0 ? "/" : ""), program);
      if (access(path, X_OK) == 0) return suits_path(path);
    }
    folder += size + (folder[size] == ':');
  }
  return true;
}
