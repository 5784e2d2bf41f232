/* A custom tracer for a toy device, which has one queue and a clock of its own.
 *
 *   cc -shared -fPIC -I"$(opscope doctor --prefix)/include" toy_device.c -o toy_device.so
 *   opscope run --tracers toy_device.so -- python job.py
 *
 * The job calls toy_device_run(), from one thread, to give the device work. */
#define _POSIX_C_SOURCE 200809L /* NOLINT(bugprone-reserved-identifier): for clock_gettime. */
#include <opscope/tracer.h>
#include <time.h>

static const opscope_tracer_host* host;
static opscope_id queue, backlog, device_clock;
static int tracing;
static int64_t busy_until_ns, tied_ns;

/* The toy device's clock is one day ahead of the host's. */
static int64_t read_device_clock(void* unused) {
  (void)unused;
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (now.tv_sec + 86400) * 1000000000 + now.tv_nsec;
}

static void tie(void) {
  host->tie_clock(device_clock, read_device_clock, NULL);
  tied_ns = read_device_clock(NULL);
}

static const char* prepare(const opscope_tracer_host* given) {
  host = given;
  queue = host->device_track("toy:0 queue", 0, 0);
  backlog = host->counter("toy backlog", "ns");
  device_clock = host->clock("toy:0");
  return NULL;
}

static void start(void) {
  host->write_metadata("toy_firmware", "1.0");
  tie();
  tracing = 1;
}

static void stop(void) {
  tracing = 0;
  tie();
}

__attribute__((visibility("default"))) void toy_device_run(const char* name, int64_t duration_ns) {
  const opscope_launch launch = tracing ? host->here() : (opscope_launch){0, 0};
  const int64_t now_ns = read_device_clock(NULL);
  const int64_t begin_ns = busy_until_ns > now_ns ? busy_until_ns : now_ns;
  busy_until_ns = begin_ns + duration_ns;
  if (!tracing) return;

  const opscope_argument waited = {"waited_ns", NULL, begin_ns - now_ns};
  const opscope_span span = {queue, OPSCOPE_SPAN_KERNEL, name, device_clock, begin_ns, busy_until_ns, launch, &waited,
                             1};
  host->write_span(&span);
  host->write_sample(backlog, device_clock, now_ns, (double)(busy_until_ns - now_ns));
  if (now_ns - tied_ns > 1000000000) tie();
}

const opscope_tracer* opscope_tracer_entry(void) {
  static const opscope_tracer tracer = {OPSCOPE_TRACER_VERSION, "toy device", prepare, start, stop, NULL, NULL};
  return &tracer;
}
