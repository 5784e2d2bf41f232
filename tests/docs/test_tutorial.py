"""Follows docs/tutorial.md from the slow script to its fix, and checks what the page says at each step."""

import difflib
import re
from pathlib import Path

from docs import pages
from docs.shell import type_all
from support.commands import ROOT

TUTORIAL = "docs/tutorial.md"
SLOW, FIXED = ((ROOT / "examples" / name).read_text().splitlines() for name in ("slow_train.py", "fixed_train.py"))
MISTAKE = next(number for number, line in enumerate(SLOW, 1) if ".std(" in line)


def blocks(kind, page=TUTORIAL):
    return [block.text for block in pages.pieces(kind) if block.page == page]


def wording_of_first_finding(output):
    """The finding's words, without its measurements and line breaks."""
    finding = re.search(r"^1\. .*?(?=\n\n|\Z)", output, re.MULTILINE | re.DOTALL)[0]
    words = " ".join(finding.split()).replace("Measurements.", "")  # Python 3.10 does not name the class.
    return re.sub(r"[\d.,]+( [mun]?s\b)?", "#", words)


def test_the_commands_lead_to_the_mistake_and_confirm_its_fix():
    Path("examples").symlink_to(ROOT / "examples")
    printed = type_all(line for place, lines in pages.scripts().items() if place.startswith(TUTORIAL) for line in lines)

    explanation = printed["opscope explain slow.opscope"]
    assert re.search(r"^1\. \[.*?\] Data loading stalled the job", explanation, re.MULTILINE)
    for page in (TUTORIAL, "README.md"):
        (shown,) = [text for text in blocks("text", page) if "Evidence:" in text]
        assert wording_of_first_finding(shown) == wording_of_first_finding(explanation), page

    by_operator, by_line = (output for line, output in printed.items() if line.startswith("opscope summary"))
    assert "aten::std" in by_operator
    place = f"examples/slow_train.py:{MISTAKE} (__getitem__)"
    assert place in by_line and any(place in text for text in blocks("text"))

    assert re.search(r"faster +aten::std$", printed["opscope diff slow.opscope fixed.opscope"], re.MULTILINE)


def test_the_fix_on_the_page_is_the_difference_between_the_two_scripts():
    def changes(lines):
        return [line[0] + line[1:].strip() for line in lines if line.startswith(("+", "-"))]

    (shown,) = blocks("diff")
    assert changes(shown.splitlines()) == changes(difflib.ndiff(SLOW[1:], FIXED[1:]))  # Line 1 is the docstring.
