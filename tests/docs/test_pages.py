"""Runs what README.md and docs/ tell the reader to type. It reads the pages, so a new command needs no new test."""

import ast
import re
import runpy
import warnings
from pathlib import Path

import pytest

import opscope
from docs import pages
from docs.shell import ROWS, WORK, contents, type_all
from support import frameworks
from support.commands import ROOT, cli, counts, info, run

# Commands that need a build, a download or a GPU, each with the test or the make target that runs it.
INSTALLS = "tests/install/test_install.py"
RUN_ELSEWHERE = {
    r"pip (install|wheel) \.": f"{INSTALLS}::test_an_install_in_a_fresh_environment",
    r"cmake .*": f"{INSTALLS}::test_the_cmake_commands_of_the_docs",
    r"make demo": "tests/install/test_examples.py::test_the_demo_profiles_gpt2",
    r"make (test|lint)|\.ci/run": ".ci/run",
    r"python3 tests/gpu/check\.py.*": "make gpu-check",
    # docs/frameworks.md says which of these were run.
    r"OPSCOPE_REPLACE_TORCH_PROFILER=1 .+|curl -X POST \S+_profile": "by hand",
    r"make (dev|test-\w+|corpus|interop|fuzz|bench|format|gpu-wheel|gpu-check)( \w+=.*)?": "itself",
}
# A block in one of these languages is an excerpt of a file that other tests build and run.
EXCERPTS = {"cpp": "tests/docs/extending_test.cpp", "cmake": "examples/cpp/CMakeLists.txt"}
FAULTS = {
    "docs/recipes.md: My job crashed": "crash",
    "docs/recipes.md: My job hangs": "hang",
    "docs/recipes.md: One step in a thousand is slow": "slow step",
}

# Its sections depend on each other, so test_tutorial.py runs the page as a whole.
TUTORIAL = "docs/tutorial.md"

SCRIPTS = pages.scripts()
COMMANDS = sorted({*pages.inline_commands()}.union(*SCRIPTS.values()))


def runs_here(command):
    return not any(re.fullmatch(pattern, command) for pattern in RUN_ELSEWHERE)


SECTIONS = [place for place, lines in SCRIPTS.items() if any(map(runs_here, lines)) and not place.startswith(TUTORIAL)]


@pytest.mark.parametrize("place", SECTIONS)
def test_the_shell_blocks_of_a_section_work_in_order(place, files):
    type_all(filter(runs_here, SCRIPTS[place]), FAULTS.get(place, ""))


@pytest.mark.parametrize("command", list(filter(runs_here, pages.inline_commands())))
def test_a_command_in_the_text_works(command, files):
    type_all([command])


@pytest.mark.parametrize(("pattern", "runner"), RUN_ELSEWHERE.items())
def test_what_cannot_run_here_has_a_test_or_a_target(pattern, runner):
    commands = [command for command in COMMANDS if re.fullmatch(pattern, command)]
    assert commands, "the docs no longer have such a command"
    for command in [*commands, runner]:
        if command.startswith("make "):
            run("bash", "-c", f"{command} --dry-run", cwd=ROOT, env={"MAKEFLAGS": ""})
    if runner not in ("itself", "by hand") and not runner.startswith("make "):
        file, _, test = runner.partition("::")
        assert (f"def {test}" if test else "make test") in (ROOT / file).read_text()


def evaluate(code):
    """Runs code as a notebook does. Checks the files that the code exports, and returns its last line's value."""
    job = runpy.run_path("train.py")
    profile = opscope.profile()
    profile.path = "run.opscope"
    names = {"opscope": opscope, "profile": profile, "model": job["make_model"](), "batch": job["make_batch"]()}
    if "Trainer" in code:
        names |= frameworks.names_for(code)
    *statements, last = ast.parse(code).body
    if not isinstance(last, ast.Expr):
        statements, last = [*statements, last], ast.parse("None").body[0]
    with warnings.catch_warnings():
        warnings.simplefilter("error", RuntimeWarning)
        exec(compile(ast.Module(statements, []), "docs", "exec"), names)
        value = eval(compile(ast.Expression(last.value), "docs", "eval"), names)
    for path in re.findall(r'\.export\("(.*?)"', code):
        assert re.search(WORK, contents(path))
    return value


@pytest.mark.parametrize("block", pages.pieces("python"), ids=lambda block: block.place)
def test_a_python_block_shows_the_jobs_work(block, files, capsys, caplog):
    frameworks.send_lightnings_log_to(caplog)
    value = evaluate(block.text)
    shown = value._repr_html_() if isinstance(value, opscope.Trace) else str(value)
    assert re.search(f"{WORK}|mean of", "".join([*capsys.readouterr(), caplog.text, shown]))


@pytest.mark.parametrize("call", pages.inline_calls())
def test_a_call_in_the_text_works(call, files):
    path = None if re.match(r"opscope\.(start|profile)", call) else opscope.start("live.opscope")
    value = evaluate(call)
    if isinstance(value, opscope.Profile):
        with value:
            runpy.run_path("train.py")["train"]()
        assert counts(value.path)["aten::addmm"] > 0
    elif isinstance(value, opscope.Summary):
        assert re.search("|".join(ROWS.values()), value)
    elif isinstance(value, str):
        assert info(value)["format"] == "opscope"
    elif call.endswith("to_pandas()"):
        assert "aten::addmm" in set(value["name"])
    elif call.startswith("opscope.scope"):
        with value:
            pass
        opscope.stop()
        assert call.split('"')[1] in counts(path)


def test_every_block_is_of_a_kind_that_is_checked_or_is_no_code():
    kinds = {"heading", "link", "inline", "sh", "python", "sql", "text", *EXCERPTS}
    assert all(piece.kind in kinds or (piece.kind, piece.page) == ("diff", TUTORIAL) for piece in pages.PIECES)
    assert not [block for block in pages.pieces("text") if any(map(pages.COMMAND.match, block.text.splitlines()))]
    assert FAULTS.keys() <= SCRIPTS.keys()


@pytest.mark.parametrize("block", pages.pieces(*EXCERPTS), ids=lambda block: block.place)
def test_a_block_of_cpp_or_cmake_is_in_a_file_that_is_built(block):
    source = (ROOT / EXCERPTS[block.kind]).read_text()
    assert all(paragraph.strip() in source for paragraph in block.text.split("\n\n"))


def test_every_flag_that_the_text_names_exists():
    verbs = re.findall(r"^  (\w+)  ", cli("--help").stdout, re.MULTILINE)
    known = "".join(cli(verb, "--help").stdout for verb in verbs) + (ROOT / "benchmarks/run.py").read_text()
    named = {flag for span in pages.pieces("inline") for flag in re.findall(r"^--\w[\w-]*", span.text)}
    assert named and named <= set(re.findall(r"--\w[\w-]*", known))


def test_every_link_and_every_path_of_the_project_leads_somewhere():
    anchors = {
        ((ROOT / heading.page), re.sub(r"[^\w -]", "", heading.text).lower().replace(" ", "-"))
        for heading in pages.pieces("heading")
    }
    for link in pages.pieces("link"):
        if "://" not in link.text:
            file, _, anchor = link.text.partition("#")
            target = (ROOT / link.page).parent.joinpath(file or Path(link.page).name).resolve()
            assert (target, anchor) in anchors if anchor else target.exists(), link
    folders = "recording|hooks|plugin|trace|importers|analysis|exporters|cli|tests|examples|benchmarks|docs"
    for span in pages.pieces("inline"):
        assert not re.fullmatch(rf"({folders})/[\w/.]*", span.text) or (ROOT / span.text).exists(), span
