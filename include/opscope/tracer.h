/* How to add a tracer to opscope: a shared library that writes spans, counters and metadata on tracks of its own.
 *
 * The library exports opscope_tracer_entry, and the `tracers` option names it. It links nothing of opscope's, and is
 * never unloaded. Within a version of this interface, its structs only gain members at their ends. */
#ifndef OPSCOPE_TRACER_H
#define OPSCOPE_TRACER_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define OPSCOPE_TRACER_VERSION 1

/* Tracks, counters and clocks are named by numbers, which last as long as the process. */
typedef uint32_t opscope_id;

/* The host's clock: CLOCK_MONOTONIC, in nanoseconds. */
#define OPSCOPE_HOST_CLOCK 1

typedef enum opscope_span_kind {
  OPSCOPE_SPAN_OTHER = 0,  /* These may nest. */
  OPSCOPE_SPAN_KERNEL = 2, /* These three count as device time. */
  OPSCOPE_SPAN_COPY = 3,
  OPSCOPE_SPAN_MEMSET = 4
} opscope_span_kind;

typedef struct opscope_argument {
  const char* key;
  const char* text; /* If it is NULL, the value is `number`. */
  int64_t number;
} opscope_argument;

/* A place on the host, from here(). */
typedef struct opscope_launch {
  uint32_t thread; /* 0 for none. */
  int64_t time;    /* It means nothing outside opscope. */
} opscope_launch;

typedef struct opscope_span {
  opscope_id track;
  opscope_span_kind kind;
  const char* name;
  opscope_id clock;
  int64_t begin_ns;
  int64_t end_ns;
  opscope_launch launch; /* The operator or scope that was open there gets its device time, and an arrow to it. */
  const opscope_argument* arguments;
  size_t argument_count;
} opscope_span;

/* Any thread may call these, at any time. They copy what they are given, and never wait for the disk. What is written
 * before the first start or after the finish is ignored. Spans may come late, and in any order. */
typedef struct opscope_tracer_host {
  uint32_t version;
  opscope_id (*device_track)(const char* name, uint32_t device, int64_t stream);
  opscope_id (*track)(const char* name);
  opscope_id (*counter)(const char* name, const char* unit);
  /* A clock of the tracer's own, which counts nanoseconds from anywhere, at nearly the right rate. */
  opscope_id (*clock)(const char* name);
  /* Calls read(context) for that clock's time, and notes when. Do so at each start, and every second or so. */
  void (*tie_clock)(opscope_id clock, int64_t (*read)(void* context), void* context);
  opscope_launch (*here)(void);

  void (*write_span)(const opscope_span* span);
  void (*write_sample)(opscope_id counter, opscope_id clock, int64_t ns, double value);
  void (*write_metadata)(const char* key, const char* value);
  /* For spans that the tracer could not keep. Every reader reports them. */
  void (*count_lost)(uint64_t spans);
} opscope_tracer_host;

/* Any function may be NULL. They are called one at a time, but for flush. None may call opscope's other functions. */
typedef struct opscope_tracer {
  uint32_t version; /* OPSCOPE_TRACER_VERSION */
  const char* name;
  /* Before each recording. It may take long. Returns NULL, or a message that fails the start. `host` lasts. */
  const char* (*prepare)(const opscope_tracer_host* host);
  /* At each enable and disable. The job waits for these. */
  void (*start)(void);
  void (*stop)(void);
  /* Before a snapshot, on any thread: write what is ready. */
  void (*flush)(void);
  /* After the last stop, once for each prepare that succeeded: the last chance to write. If the process ends while it
   * records, these two come from an exit handler, perhaps after the library's static objects are gone. */
  void (*finish)(void);
} opscope_tracer;

/* A forked child does not run custom tracers. */
__attribute__((visibility("default"))) const opscope_tracer* opscope_tracer_entry(void);

#ifdef __cplusplus
}
#endif

#endif
