"""A Consumer ignores the events that it does not override, so one that passed events on would drop the others."""

import re
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
CONSUMER = re.compile(r"^(?:class|struct) (\w+)[^{;]*\bConsumer\b[^{;]*\{(.*?)^\};", re.MULTILINE | re.DOTALL)


def consumers_that_hold_a_sink(source):
    return [name for name, body in CONSUMER.findall(source) if re.search(r"\bSink\s*[&*]", body)]


def test_no_consumer_holds_another_sink():
    folders = ("trace", "importers", "analysis", "exporters", "plugin", "cli")
    sources = [path.read_text() for folder in folders for path in (ROOT / folder).rglob("*.[ch]pp")]
    assert any(CONSUMER.search(source) for source in sources)
    found = [name for source in sources for name in consumers_that_hold_a_sink(source)]
    assert not found, "derive these from trace::Filter"


def test_the_check_finds_a_consumer_that_passes_events_on():
    source = "class Leaky final : public trace::Consumer {\n  trace::Sink& next_;\n};\n"
    assert consumers_that_hold_a_sink(source) == ["Leaky"]
