/* opscope's C interface, for linking or for dlopen. Any thread may call any function, at any time.
 *
 * A function that can fail returns an opscope_status, and opscope_last_error() then says why.
 * A struct that opscope hands out may gain members at its end. */
#ifndef OPSCOPE_OPSCOPE_H
#define OPSCOPE_OPSCOPE_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#pragma GCC visibility push(default)

typedef enum opscope_status {
  OPSCOPE_OK = 0,
  OPSCOPE_FAILED = 1,
  OPSCOPE_BAD_USAGE = 2 /* An unknown option or a bad value. */
} opscope_status;

/* The message of this thread's latest failure. */
const char* opscope_last_error(void);
const char* opscope_version(void);

/* ---- Recording ---- */

/* Starts the process's one profiler. LibTorch must be loaded already. `output` may be NULL, for the default.
 * `options` is NULL, or "name=value" strings followed by NULL. */
opscope_status opscope_start(const char* output, const char* const* options);
opscope_status opscope_enable(void);
/* Disabling and stopping do nothing if no profiler is running. */
opscope_status opscope_disable(void);
opscope_status opscope_stop(void);
int opscope_is_enabled(void);
int opscope_is_running(void);

/* Ends a step and starts the next. Does nothing if no profiler is running. */
opscope_status opscope_step(void);
/* Writes a recording of this moment while the other threads run on. With NULL it goes beside the live recording.
 * `written`, unless it is NULL, receives its path, which lasts until this thread's next snapshot. */
opscope_status opscope_snapshot(const char* path, const char** written);

/* The recording's path and run index, from this thread's latest start or stop. "" and 0 if that stopped nothing. */
const char* opscope_run_path(void);
uint64_t opscope_run_index(void);
/* Stops only if the run with this index is the live one. */
opscope_status opscope_stop_run(uint64_t index);

/* A scope may end on any thread and in any order, once. Its key is 0 while disabled, which is fine to end. */
uint64_t opscope_scope_begin(const char* name, size_t size);
void opscope_scope_end(uint64_t key);

/* Names the track of the thread with this kernel id, in the live recording. */
opscope_status opscope_name_thread(uint32_t tid, const char* name);

/* ---- For language bindings ---- */

/* Starts as the OPSCOPE_* variables say, once per process. Loading this library after LibTorch does it too. */
void opscope_start_from_environment(void);
/* The value of OPSCOPE_PARENT with which spawned processes record beside this one, or "". It lasts as a path does. */
const char* opscope_child_variable(void);
/* In a forked child, makes a paused recording reachable for `opscope ctl`. Others start at their first operator. */
void opscope_after_fork(void);
/* A step that counts only until opscope_step() is called. Call it inside the optimizer's scope: it waits for its end.
 */
void opscope_optimizer_step(void);
/* In flight mode, takes a snapshot for an uncaught exception of this type. If it is fatal, a rerun keeps the
 * recording. */
void opscope_note_exception(const char* name, int fatal);
/* Names the exception that ends the run, as in "ValueError: bad shape". */
void opscope_describe_exception(const char* text);
/* Call these two just before raising a signal in this process, and before _exit. */
void opscope_note_own_signal(int signal);
void opscope_note_exit(int status);
/* Finishes the recording of a child that has been reaped, with the status that wait() gave. */
void opscope_note_child_ending(int pid, int wait_status);
/* A scope of a cooperative task, given by a number that is not 0. Another task's scopes are never its parents. */
uint64_t opscope_task_scope_begin(const char* name, size_t size, uint32_t task);
/* Tells of the process group that this process has joined: labels its recordings, and has collectives recorded. */
opscope_status opscope_set_rank(uint32_t rank, uint32_t world_size);
/* Stops as the end of the process does, for one that will end without running exit handlers. */
void opscope_stop_at_exit(void);

/* ---- Reading, which needs no LibTorch ---- */

typedef struct opscope_row {
  const char* name; /* Followed by a zero byte, and may hold some too. */
  size_t name_size;
  const char* category;
  uint64_t count, cut, total_ns, self_ns, min_ns, max_ns, mean_ns, p50_ns, p99_ns, device_ns;
  uint64_t samples; /* With a result's `sample`: the calls that were recorded. */
} opscope_row;

typedef struct opscope_result {
  const char* text;     /* What the command of the same name prints. */
  const char* json;     /* What it prints with --json. */
  const char* warnings; /* A line for each way in which the input is incomplete. */
  uint64_t spans, threads, dropped;
  int complete;
  size_t row_count; /* Of a summary. */
  /* Of a summary: 0, or the share of operator calls that were recorded. Operators' count and total_ns are then
   * estimates, and every self_ns is unknown and 0. */
  double sample;
} opscope_result;

/* `inputs` holds paths of files or folders, followed by NULL. Free a result with opscope_free(). `result` may be NULL,
 * and so may `by`, `sort` and `format`, for their defaults. A `top` of 0 keeps every row.
 * `part` is NULL, or strings such as "from=1s", "to=2s" and "steps=10-12", followed by NULL. */
opscope_status opscope_check(const char* const* inputs);
opscope_status opscope_info(const char* const* inputs, opscope_result** result);
opscope_status opscope_summary(const char* const* inputs, const char* const* part, const char* by, const char* sort,
                               size_t top, opscope_result** result);
opscope_status opscope_explain(const char* const* inputs, const char* const* part, opscope_result** result);
/* The counts in its result are those of `after`. */
opscope_status opscope_diff(const char* const* before, const char* const* after, const char* const* part,
                            const char* by, opscope_result** result);
opscope_status opscope_export(const char* const* inputs, const char* const* part, const char* output,
                              const char* format, opscope_result** result);
/* Checks that this process could record, building the operator hook if need be. */
opscope_status opscope_doctor(opscope_result** result);
/* The same, and builds the hooks that options, devices and ranks need. */
opscope_status opscope_build_hooks(opscope_result** result);

const opscope_row* opscope_result_row(const opscope_result* result, size_t index);
void opscope_free(opscope_result* result);

#pragma GCC visibility pop

#ifdef __cplusplus
}
#endif

#endif
