"""The code and the links in README.md and docs/."""

import itertools
import re
from dataclasses import dataclass

from markdown_it import MarkdownIt

from support.commands import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
PROGRAMS = r"opscope|make|pip|cmake|ctest|cc|git|python3?|pytest|torchrun|srun|sbatch|mpirun|valgrind|perf"
COMMAND = re.compile(rf"(\w+=\S+ )*(({PROGRAMS}) .+|\.ci/run|\./\w.*)")
CALL = re.compile(r"(opscope|profile)\.\w+\(.*\)")


@dataclass(frozen=True)
class Piece:
    page: str
    heading: str
    kind: str  # A block's language, or "indented", "inline", "link" or "heading".
    text: str

    @property
    def place(self):
        return f"{self.page}: {self.heading}"


def _pieces_of(path):
    page, heading = str(path.relative_to(ROOT)), ""
    for before, token in itertools.pairwise(MarkdownIt().enable("table").parse(path.read_text())):
        if before.type == "heading_open":
            heading = token.content
            yield Piece(page, heading, "heading", heading)
        if token.type in ("fence", "code_block"):
            yield Piece(page, heading, token.info or "indented", token.content)
        for child in token.children or []:
            if child.type == "code_inline":
                yield Piece(page, heading, "inline", child.content)
            if target := child.attrs.get("href") or child.attrs.get("src"):
                yield Piece(page, heading, "link", target)


PIECES = [piece for path in PAGES for piece in _pieces_of(path)]


def pieces(*kinds):
    return [piece for piece in PIECES if piece.kind in kinds]


def scripts():
    """The lines of each section's shell blocks, without comments. A line may depend on the lines before it."""
    found = {}
    for block in pieces("sh"):
        lines = [re.sub(r"(^|\s+)#.*", "", line) for line in block.text.replace("\\\n", "").splitlines()]
        found.setdefault(block.place, []).extend(filter(None, lines))
    return found


def _forms_of(synopsis):
    """Yields a command with none of its [optional] parts and with all of them, for each choice of either|or words."""
    for form in (re.sub(r" \[.*?\]", "", synopsis), re.sub(r"[][]", "", synopsis)):
        for words in itertools.product(*(word.split("|") if word != "|" else word for word in form.split())):
            yield " ".join(words)


def inline_commands():
    """The commands in running text and in tables, except those that are also in a shell block."""
    forms = {form for span in pieces("inline") if COMMAND.fullmatch(span.text) for form in _forms_of(span.text)}
    return sorted(forms.difference(*scripts().values()))


def inline_calls():
    return sorted({span.text for span in pieces("inline") if CALL.fullmatch(span.text)})
