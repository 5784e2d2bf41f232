"""Checks the dependency table in docs/architecture.md. The compiler cannot: any folder can include any header."""

import ast
import graphlib
import importlib.util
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
PACKAGE = ROOT / "plugin/python/opscope"


def includes(folder):
    """Every #include in the folder, as (including file, whether the header is in quotes, header)."""
    found = [
        (path.relative_to(ROOT).as_posix(), mark == '"', header)
        for path in sorted((ROOT / folder).rglob("*"))
        if path.suffix in (".cpp", ".hpp", ".c", ".h", ".in")
        for mark, header in re.findall(r'^\s*#\s*include\s*([<"])(.+?)[>"]', path.read_text(), re.MULTILINE)
    ]
    assert found
    return found


def is_allowed(source, quoted, header):
    if source.startswith("hooks/torch/"):  # This folder is compiled on its own, without the rest of the source.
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


def module_of(path):
    return ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__")


def imported_modules(path, modules):
    """The package's modules that this one imports anywhere, also inside functions and under TYPE_CHECKING."""
    names = []
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            origin = importlib.util.resolve_name("." * node.level + (node.module or ""), module_of(path.parent))
            names += [f"{origin}.{a.name}" if f"{origin}.{a.name}" in modules else origin for a in node.names]
    return modules.keys() & names


def test_the_python_modules_import_one_another_in_one_direction_only():
    modules = {module_of(path): path for path in PACKAGE.rglob("*.py")}
    imports = {name: imported_modules(path, modules) for name, path in modules.items()}
    assert {"opscope._native", "opscope._pandas"} <= imports["opscope._trace"]  # Both forms of import are seen.
    assert "opscope._watchers" in imports["opscope._drop_in.windows"]
    graphlib.TopologicalSorter(imports).prepare()  # Raises CycleError, which names the modules in the circle.


def test_the_http_server_is_only_in_the_command():
    assert {source for folder in MAY_USE for source, _, header in includes(folder) if header.startswith("event2/")} == {
        "cli/serve/http_server.cpp"
    }
