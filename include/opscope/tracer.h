/* The interface for custom tracers. A custom tracer is a shared library that writes spans, counters and metadata on
 * tracks of its own.
 *
 * The library exports opscope_tracer_entry, and the user passes its path in the `tracers` option. It does not link
 * against opscope, and it is never unloaded. Within one version of this interface, structs only gain members at the
 * end. */
#ifndef OPSCOPE_TRACER_H
#define OPSCOPE_TRACER_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define OPSCOPE_TRACER_VERSION 1

/* Identifies a track, a counter or a clock. An id is valid until the process ends. */
typedef uint32_t opscope_id;

/* The host's clock: CLOCK_MONOTONIC, in nanoseconds. */
#define OPSCOPE_HOST_CLOCK 1

typedef enum opscope_span_kind {
  OPSCOPE_SPAN_OTHER = 0,  /* Spans of this kind may nest. */
  OPSCOPE_SPAN_KERNEL = 2, /* Kernels, copies and memsets count as device time. */
  OPSCOPE_SPAN_COPY = 3,
  OPSCOPE_SPAN_MEMSET = 4
} opscope_span_kind;

typedef struct opscope_argument {
  const char* key;
  const char* text; /* If it is NULL, the value is `number`. */
  int64_t number;
} opscope_argument;

/* A host thread and a moment on it, as returned by here(). */
typedef struct opscope_launch {
  uint32_t thread; /* 0 for none. */
  int64_t time;    /* In opscope's internal units. */
} opscope_launch;

typedef struct opscope_span {
  opscope_id track;
  opscope_span_kind kind;
  const char* name;
  opscope_id clock;
  int64_t begin_ns;
  int64_t end_ns;
  /* The operator or scope that was open at this launch gets the span's device time, and an arrow to the span. */
  opscope_launch launch;
  const opscope_argument* arguments;
  size_t argument_count;
} opscope_span;

/* The functions that opscope gives a tracer. Any thread may call them, at any time. They copy their arguments, and
 * never wait for the disk. Anything written before the first start() or after finish() is ignored. Spans may be
 * written late, and in any order. */
typedef struct opscope_tracer_host {
  uint32_t version;
  opscope_id (*device_track)(const char* name, uint32_t device, int64_t stream);
  opscope_id (*track)(const char* name);
  opscope_id (*counter)(const char* name, const char* unit);
  /* Registers a clock of the tracer's own. It must count nanoseconds at nearly the true rate, from any origin. */
  opscope_id (*clock)(const char* name);
  /* Calls read(context) to get that clock's time, and pairs it with the host's time. Call this at each start, and
   * about once a second. */
  void (*tie_clock)(opscope_id clock, int64_t (*read)(void* context), void* context);
  opscope_launch (*here)(void);

  void (*write_span)(const opscope_span* span);
  void (*write_sample)(opscope_id counter, opscope_id clock, int64_t ns, double value);
  void (*write_metadata)(const char* key, const char* value);
  /* Counts spans that the tracer had to drop. Every command that reads the recording reports them. */
  void (*count_lost)(uint64_t spans);
} opscope_tracer_host;

/* The functions that a tracer gives opscope. Any of them may be NULL. opscope calls them one at a time, except for
 * flush. They may call the functions of opscope_tracer_host, but no other function of opscope's. */
typedef struct opscope_tracer {
  uint32_t version; /* OPSCOPE_TRACER_VERSION */
  const char* name;
  /* Called before each recording, and may take a long time. Returns NULL, or an error message that makes the start
   * fail. `host` stays valid until the process ends. */
  const char* (*prepare)(const opscope_tracer_host* host);
  /* Called at each enable and each disable. The job waits until they return. */
  void (*start)(void);
  void (*stop)(void);
  /* Called before a snapshot, on any thread. Write the data that is ready. */
  void (*flush)(void);
  /* Called after the last stop, once for each prepare that succeeded. This is the last chance to write. If the
   * process ends while it records, stop and finish are called from an exit handler, possibly after the library's
   * static objects have been destroyed. */
  void (*finish)(void);
} opscope_tracer;

/* A forked child does not run custom tracers. */
__attribute__((visibility("default"))) const opscope_tracer* opscope_tracer_entry(void);

#ifdef __cplusplus
}
#endif

#endif
