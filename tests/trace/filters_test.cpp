#include <gtest/gtest.h>

#include "tests/support/event_log.hpp"
#include "trace/filters/clip.hpp"
#include "trace/filters/filter.hpp"
#include "trace/filters/retime.hpp"
#include "trace/filters/tee.hpp"

namespace opscope::tests {
namespace {

// One event of each kind. Those that have a time lie between `unit` and 9 times that.
void send_every_kind(trace::Sink& sink, int64_t unit = 1000) {
  const trace::Track track{0, 1, 0, "main"};
  const trace::Name name{trace::Category::kOperator, "op"};
  sink.process({1, "job"});
  sink.track(track);
  sink.begin(track, name, unit, trace::kNoDetails);
  sink.launch(track, {1, 1, 2 * unit, 0});
  sink.dependency(track, {3 * unit, trace::EventRecord{7}});
  sink.flow(track, {"fwdbwd", 1, true, 4 * unit});
  sink.allocation(track, {"cpu", 5 * unit, 0, 8, 8, 0});
  sink.instant(track, name, 6 * unit, trace::kNoDetails);
  sink.end(track, {name, unit, 7 * unit, false});
  sink.counter({"load", "%", 7 * unit, 50});
  sink.gap(track, {7 * unit, 8 * unit});
  sink.step(1, 9 * unit);
  sink.totals({name, 1, 0, 1, 1, 1, 1, 1, {}});
}

std::vector<LoggedEvent> every_kind(int64_t unit = 1000) {
  EventLog log;
  send_every_kind(log, unit);
  return log.events;
}

TEST(Filters, AFilterPassesOnEveryKindOfEvent) {
  EventLog log;
  trace::Filter filter(log);
  send_every_kind(filter);
  EXPECT_EQ(log.events, every_kind());
}

TEST(Filters, ATeeGivesEveryKindOfEventToEachSink) {
  EventLog first;
  EventLog second;
  trace::Tee tee({&first, &second});
  send_every_kind(tee);
  EXPECT_EQ(first.events, every_kind());
  EXPECT_EQ(second.events, every_kind());
}

TEST(Filters, ClipPassesOnEveryKindInsideItsWindowAndNoTimedEventOutside) {
  EventLog inside;
  trace::Clip wide(inside, {500, 10'000});
  send_every_kind(wide);
  EXPECT_EQ(inside.events, every_kind());

  EventLog outside;
  trace::Clip later(outside, {10'000, 20'000});
  send_every_kind(later);
  EXPECT_EQ(outside.events, (std::vector<LoggedEvent>{{"process", "job"}, {"totals", "op"}}));
}

TEST(Filters, RetimeMovesEveryKindOfEvent) {
  EventLog log;
  trace::Retime retime(log, {0, 0.5});
  send_every_kind(retime);
  EXPECT_EQ(log.events, every_kind(1500));
}

}  // namespace
}  // namespace opscope::tests
