"""JSON saved as UTF-16 reads as Python's own decoder reads it, also where the text is not valid."""

import json
from collections import Counter
from pathlib import Path

import pytest

from support.commands import cli

NAMES = ["\U0001f600" * 21, "\u4e2d" * 40, "high \ud83d alone", "low \ude00 alone", "\ud83d\ud83d\ude00\ude00"]


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("shift", [0, 1])  # With one of the two, a read ends between the halves of a pair.
def test_pairs_survive_the_end_of_a_read_and_lone_surrogates_are_replaced(encoding, shift):
    names = ["\U0001f600" * 200] * 500 + NAMES
    events = [{"ph": "X", "name": name, "pid": 1, "tid": 1, "ts": 10 * n, "dur": 1} for n, name in enumerate(names)]
    data = ("\ufeff" + " " * shift + json.dumps(events, ensure_ascii=False)).encode(encoding, "surrogatepass")
    Path("trace.json").write_bytes(data)
    expected = Counter(event["name"] for event in json.loads(data.decode("utf-16", "replace")))
    rows = json.loads(cli("summary", "trace.json", "--json").stdout)["rows"]
    assert {row["name"]: row["count"] for row in rows} == expected
