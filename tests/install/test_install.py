import os
import shutil
import sys
import sysconfig
import tarfile
from pathlib import Path

import pytest

from docs import pages
from support.commands import ROOT, TORCH, counts, run

NOT_INSTALLED = ("benchmarks", "examples", "tests")


def checkout():
    if not (ROOT / ".git").exists():
        pytest.skip("this is no git checkout")
    return ROOT


def source_folder():
    shutil.copytree(ROOT, "source", ignore=shutil.ignore_patterns("build", ".git"))
    return "./source"


def wheel():
    """The wheel that `make test-python` has packed, or else one that is built from the source distribution."""
    folder = os.environ.get("WHEEL_FOLDER")
    if not folder:
        folder = "dist"
        quick = {} if os.environ.get("ALL_INSTALLS") else {"SKBUILD_CMAKE_BUILD_TYPE": "None"}  # Unoptimised.
        run(sys.executable, "-m", "build", "--no-isolation", "--outdir", folder, ROOT, env=quick)
    (path,) = Path(folder).glob("*.whl")
    return path


def test_the_source_distribution_holds_every_file_that_the_build_reads():
    run(sys.executable, "-m", "build", "--sdist", "--no-isolation", "--outdir", "dist", ROOT)
    (sdist,) = Path("dist").glob("*.tar.gz")
    with tarfile.open(sdist) as archive:
        packed = {name.partition("/")[2] for name in archive.getnames()}
    folders = [path.parent for path in ROOT.glob("*/CMakeLists.txt") if path.parent.name not in NOT_INSTALLED]
    needed = {"CMakeLists.txt", "pyproject.toml", "README.md", "LICENSE"} | {
        path.relative_to(ROOT).as_posix()
        for folder in [*folders, ROOT / "cmake", ROOT / "include"]
        for path in folder.rglob("*")
        if path.is_file() and "__pycache__" not in path.parts
    }
    assert "cli/main.cpp" in needed and needed - packed == set()


not_in_ci = pytest.mark.skipif(not os.environ.get("ALL_INSTALLS"), reason="it is slow; run `make test-installs`")


@pytest.mark.parametrize(
    "source",
    [
        pytest.param(wheel, id="wheel"),
        pytest.param(source_folder, id="folder", marks=not_in_ci),
        pytest.param(lambda: f"git+file://{checkout()}", id="git", marks=not_in_ci),
    ],
)
def test_an_install_in_a_fresh_environment_reads_without_torch_and_records_with_it(source):
    venv = Path("fresh env").absolute()
    run(sys.executable, "-m", "venv", venv)
    run(venv / "bin/python", "-m", "pip", "install", source())

    sample = ROOT / "tests/data/format-1.opscope"
    assert "aten::neg" in run(venv / "bin/opscope", "summary", sample).stdout
    assert "torch     not installed" in run(venv / "bin/opscope", "doctor").stdout
    failure = run(venv / "bin/python", "-c", "import opscope; opscope.start()", status=1).stderr
    assert "opscope.Error: recording needs torch" in failure

    # The new environment borrows this torch, which is too large to install again.
    packages = Path(sysconfig.get_path("purelib", vars={"base": os.fspath(venv)}))
    (packages / "torch.pth").write_text(str(TORCH.parent))
    job = "import opscope, torch; torch.ones(1); print(opscope.__file__)"
    done = run(venv / "bin/opscope", "run", "-o", "run.opscope", "--", venv / "bin/python", "-c", job)
    assert done.stdout.startswith(str(venv)) and "preloaded" not in done.stderr
    assert counts("run.opscope")["aten::ones"] == 1


@not_in_ci
def test_the_cmake_commands_of_the_docs_install_a_command_that_reads():
    prefix = Path("prefix").absolute()
    script = "\n".join(pages.scripts()["docs/install.md: With CMake"]).replace("PREFIX", str(prefix))
    run("bash", "-ec", script, cwd=source_folder())
    assert "aten::neg" in run(prefix / "bin/opscope", "summary", ROOT / "tests/data/format-1.opscope").stdout
    assert Path(run(prefix / "bin/opscope", "doctor", "--library").stdout.strip()).is_relative_to(prefix)
    assert (prefix / "include/opscope/opscope.hpp").exists()
