"""The table in docs/architecture.md. The linker checks only a part of it, since any folder can include any header."""

import re
from pathlib import PurePosixPath

import pytest

from support.commands import ROOT

READING = ["trace/", "importers/", "analysis/", "exporters/"]
SHARED_WITH_COMMAND = ["plugin/options/", "plugin/control/client.hpp", "plugin/control/run_list.hpp"]
MAY_USE = {
    "base": [],
    "include": [],
    "recording": ["base/"],
    "hooks": ["base/", "recording/"],
    "plugin": ["base/", "hooks/", "recording/", *READING],
    "trace": ["base/", "recording/"],
    "importers": ["base/", "trace/"],
    "analysis": ["base/", "trace/"],
    "exporters": ["base/", "trace/", "analysis/"],
    "cli": ["base/", *READING, *SHARED_WITH_COMMAND],
}
LIBTORCH = ("ATen/", "c10/", "caffe2/", "kineto/", "torch/")


def includes(folder):
    """Each as its file, whether it is in quotes, and the header."""
    found = [
        (path.relative_to(ROOT).as_posix(), mark == '"', header)
        for path in sorted((ROOT / folder).rglob("*"))
        if path.suffix in (".cpp", ".hpp", ".c", ".h", ".in")
        for mark, header in re.findall(r'^\s*#\s*include\s*([<"])(.+?)[>"]', path.read_text(), re.MULTILINE)
    ]
    assert found
    return found


def is_allowed(source, quoted, header):
    if source.startswith("hooks/torch/"):  # It is compiled on its own, so it has only its neighbours.
        return (ROOT / "hooks/torch" / header).exists() if quoted else not (ROOT / header).exists()
    if header.startswith(LIBTORCH) or ".." in header:
        return False
    folder = PurePosixPath(source).parts[0]
    is_ours = PurePosixPath(header).parts[0] in MAY_USE
    return not is_ours or header.startswith((f"{folder}/", *MAY_USE[folder]))


@pytest.mark.parametrize("folder", MAY_USE)
def test_a_folder_includes_only_what_the_architecture_allows(folder):
    assert [include for include in includes(folder) if not is_allowed(*include)] == []


def test_the_core_takes_only_plain_data_from_the_libtorch_hooks():
    taken = {header for _, _, header in includes("hooks") + includes("plugin") if header.startswith("hooks/torch/")}
    assert taken and all(header.endswith("abi.hpp") for header in taken)
    in_them = [header for source, _, header in includes("hooks/torch") if source.endswith("abi.hpp")]
    assert [header for header in in_them if header.startswith(LIBTORCH)] == []
