/* opscope's C interface, for linking or for dlopen. Any thread may call any function, at any time.
 *
 * A function that can fail returns an opscope_status, and opscope_last_error() then says why.
 * Later versions may add members at the end of a struct that opscope returns. */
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
/* Writes a snapshot, which is a recording of the run up to this moment, while the other threads keep running. If
 * `path` is NULL, the snapshot goes beside the running recording. Unless `written` is NULL, it receives the
 * snapshot's path, which is valid until this thread's next snapshot. */
opscope_status opscope_snapshot(const char* path, const char** written);

/* The recording's path and the run's index, from this thread's latest start or stop. They are "" and 0 after a stop
 * that found no running profiler. */
const char* opscope_run_path(void);
uint64_t opscope_run_index(void);
/* Stops the profiler only if the running run has this index. */
opscope_status opscope_stop_run(uint64_t index);

/* A scope is a named span around your own code. End it exactly once, with the key that its begin returned, on any
 * thread and in any order. While the profiler is disabled the key is 0, and ending that key does nothing. */
uint64_t opscope_scope_begin(const char* name, size_t size);
void opscope_scope_end(uint64_t key);

typedef enum opscope_value_type { OPSCOPE_INTEGER, OPSCOPE_REAL, OPSCOPE_BOOLEAN, OPSCOPE_TEXT } opscope_value_type;

/* A fact about one call of a scope, such as a request's id. `type` says which member holds the value. */
typedef struct opscope_scope_argument {
  const char* key;
  opscope_value_type type;
  int64_t integer; /* Also for a boolean. */
  double real;
  const char* text;
  size_t text_size;
} opscope_scope_argument;

/* Begins a scope with arguments, which are copied. Together they may take 4 KiB. */
uint64_t opscope_scope_begin_with(const char* name, size_t size, const opscope_scope_argument* arguments, size_t count);

/* Names a thread's track in the running recording. `tid` is the kernel's thread id, as from gettid(). */
opscope_status opscope_name_thread(uint32_t tid, const char* name);

/* ---- For language bindings ---- */

/* Starts the profiler if the OPSCOPE_* variables ask for it, at most once per process. Loading this library after
 * LibTorch has the same effect. */
void opscope_start_from_environment(void);
/* Returns the value of OPSCOPE_PARENT that makes spawned processes record beside this one, or "" if no profiler is
 * running. The string is valid until this thread calls the function again. */
const char* opscope_child_variable(void);
/* Call this in a forked child. If the profiler is paused, it starts the child's run so that `opscope ctl` can reach
 * it. Otherwise the child's run starts at its first operator. */
void opscope_after_fork(void);
/* Marks a step for an optimizer. Such steps count only until the job calls opscope_step(). Call it inside the
 * optimizer's scope: the step is marked when that scope ends. */
void opscope_optimizer_step(void);
/* Reports an uncaught exception whose type is `name`. In flight mode, this takes a snapshot. If the exception is
 * `fatal`, a rerun of the job keeps the recording instead of replacing it. */
void opscope_note_exception(const char* name, int fatal);
/* Names the exception that ends the run, as in "ValueError: bad shape". */
void opscope_describe_exception(const char* text);
/* Call the first just before raising a signal in this process, and the second just before _exit. The recording then
 * says how the process ended. */
void opscope_note_own_signal(int signal);
void opscope_note_exit(int status);
/* Finishes the recording of a child that has been reaped, with the status that wait() gave. */
void opscope_note_child_ending(int pid, int wait_status);
/* Begins a scope that belongs to a cooperative task, such as an asyncio task. `task` is any number but 0 that
 * identifies the task. The scope never nests inside another task's scopes. */
uint64_t opscope_task_scope_begin(const char* name, size_t size, uint32_t task);
/* The same, with arguments. Unless `outer_key` is NULL, this thread now works for the new scope, and the binding
 * promises to call opscope_work_for() whenever that changes. `outer_key` then points to the key of the task's scope
 * around the new one, or to 0. */
uint64_t opscope_task_scope_begin_with(const char* name, size_t size, const opscope_scope_argument* arguments,
                                       size_t count, uint32_t task, const uint64_t* outer_key);
/* Says that this thread now works for the task's scope with this key, or with 0, for none. */
void opscope_work_for(uint64_t key);
/* Reports that this process has joined a process group. Its recordings get the rank, and collectives are recorded. */
opscope_status opscope_set_rank(uint32_t rank, uint32_t world_size);
/* Stops the profiler as a normal exit would. Use it in a process that will end without running exit handlers. */
void opscope_stop_at_exit(void);

/* ---- Reading, which needs no LibTorch ---- */

typedef struct opscope_row {
  const char* name; /* Ends with a zero byte, but may also contain some: use name_size. */
  size_t name_size;
  const char* category;
  uint64_t count, cut, total_ns, self_ns, min_ns, max_ns, mean_ns, p50_ns, p99_ns, device_ns;
  uint64_t samples; /* If the result's `sample` is not 0: the number of calls that were recorded. */
} opscope_row;

typedef struct opscope_result {
  const char* text;     /* What the command of the same name prints. */
  const char* json;     /* What that command prints with --json. */
  const char* warnings; /* A line for each way in which the input is incomplete. */
  uint64_t spans, threads, dropped;
  int complete;
  size_t row_count; /* The number of rows, for a summary. */
  /* For a summary: the share of operator calls that were recorded, or 0 if the recording is not sampled. In a
   * sampled recording, an operator's count and total_ns are estimates, and every self_ns is 0 because it is unknown. */
  double sample;
} opscope_result;

/* `inputs` holds paths of files or folders, followed by NULL. Free a result with opscope_free(). `result` may be NULL,
 * and so may `by`, `sort` and `format`, for their defaults. A `top` of 0 keeps every row.
 * `part` is NULL, or strings such as "from=1s", "to=2s", "steps=10-12" and "unit=request", followed by NULL. */
opscope_status opscope_check(const char* const* inputs);
opscope_status opscope_info(const char* const* inputs, opscope_result** result);
opscope_status opscope_summary(const char* const* inputs, const char* const* part, const char* by, const char* sort,
                               size_t top, opscope_result** result);
opscope_status opscope_explain(const char* const* inputs, const char* const* part, opscope_result** result);
/* `speed_ups` holds strings such as "aten::mm=2", and `causes` strings such as "data_loading". Each is NULL, or ends
 * with NULL. */
opscope_status opscope_whatif(const char* const* inputs, const char* const* part, const char* const* speed_ups,
                              const char* const* causes, opscope_result** result);
/* The counts in its result are those of `after`. */
opscope_status opscope_diff(const char* const* before, const char* const* after, const char* const* part,
                            const char* by, opscope_result** result);
/* Like opscope_diff(), but each path in `before` and `after` is a run of its own. */
opscope_status opscope_diff_runs(const char* const* before, const char* const* after, const char* const* part,
                                 const char* by, size_t top, opscope_result** result);
opscope_status opscope_export(const char* const* inputs, const char* const* part, const char* output,
                              const char* format, opscope_result** result);
/* Checks that this process could record, and builds the operator hook if it is missing. */
opscope_status opscope_doctor(opscope_result** result);
/* Like opscope_doctor(), but also builds the hooks that other options, devices and distributed jobs need. */
opscope_status opscope_build_hooks(opscope_result** result);

const opscope_row* opscope_result_row(const opscope_result* result, size_t index);
void opscope_free(opscope_result* result);

#pragma GCC visibility pop

#ifdef __cplusplus
}
#endif

#endif
