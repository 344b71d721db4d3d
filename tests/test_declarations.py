"""A stranger's package, and what is refused of one."""

import re
import sys
import tomllib
from importlib import metadata
from pathlib import Path

import pytest

from gcsperf.base.errors import UsageError
from gcsperf.declarations import catalog, needs
from gcsperf.declarations.options import Options
from gcsperf.declarations.workload import Case
from tests import warm
from tests.conftest import CATALOG, SUITE

ROOT = Path(__file__).parents[1]
PAGE = (ROOT / "docs/extending.md").read_text()
EXAMPLE = dict(re.findall(r"`(\S+)`:\n\n```\w+\n(.*?)```", PAGE, re.DOTALL))


def install(folder, name, entry_points):
    """What `pip install` leaves of a package, besides its modules."""
    (info := folder / f"{name}-1.0.dist-info").mkdir()
    (info / "METADATA").write_text(f"Name: {name}\nVersion: 1.0\n")
    lines = (f"{key} = {value}\n" for key, value in entry_points.items())
    (info / "entry_points.txt").write_text("[gcsperf]\n" + "".join(lines))


def test_the_docs_package_adds_a_workload_a_client_and_a_figure(pytester, monkeypatch):
    assert sum(text.count("\n") for text in EXAMPLE.values()) < 60
    for name, text in EXAMPLE.items():
        (pytester.path / name).write_text(text)
    declared = tomllib.loads(EXAMPLE["pyproject.toml"])["project"]["entry-points"]["gcsperf"]
    install(pytester.path, "shards", declared)
    pytester.run("gcsperf", "settings").stdout.fnmatch_lines(["shards.shards * 2 * 8 * 64 *"])
    options = ("--perf-gate=portable", "--perf-set=shards=3", "--perf-set=kib=64")
    assert warm.run(pytester, *options, "--benchmark-save=base").ret == 0
    monkeypatch.setenv("SHARDS_LEVEL", "0")
    comparing = ("--benchmark-compare", "--benchmark-autosave", "--perf-summary=out.md")
    result = warm.run(pytester, *options, *comparing)
    assert result.ret == 1
    result.stdout.fnmatch_lines(
        [
            "row * requests * compression *",
            " test_write[[]http] * 3 * 0.9* x * REGRESSED *",
            "*compression 2.* x -> 0.9*",
            "changed since *: SHARDS_LEVEL unset -> 0",
        ]
    )
    assert "| compression |" in (pytester.path / "out.md").read_text()
    # The runs are judged and shown without the package.
    (pytester.path / "shards-1.0.dist-info/entry_points.txt").unlink()
    assert pytester.run("gcsperf", "report").ret == 0
    assert re.search(r"compression 2\.\d+ x → 0\.9", (pytester.path / "report.html").read_text())


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("import absent", "ModuleNotFoundError: No module named 'absent'"),
        ("raise ValueError('one\\ntwo')", "ValueError: one two"),
        ("IT = [Client('gcsfs')]", "gcsperf has a client named gcsfs too"),
        ("IT = [Workload('a'), Workload('a')]", "theirs has a workload named a too"),
        ("IT = Figure('time')", "gcsperf has a figure named time too"),
        ("IT = Figure('a', worse='up')", "Invalid enum value 'up'"),
        ("IT = Client('a', packages='abc')", "packages of a must be a tuple"),
        ("IT = 'a'", "'a' is no Workload, Client or Figure"),
        ("size: int = setting('8', '')", "the setting a.size has the default '8'"),
        ("size: int = setting(8, '', full=1.5)", "the setting a.size has the default 1.5"),
        ("size: bytes = setting(b'', '')", "needs setting(parse=...)"),
        ("size: int", "the setting a.size has no default"),
    ],
)
def test_a_bad_declaration_is_one_line_naming_the_package(tmp_path, monkeypatch, source, message):
    if source.startswith("size"):
        source = f"@dataclass\nclass S:\n    {source}\nIT = Workload('a', S)"
    header = "from dataclasses import dataclass\nfrom gcsperf import *\n"
    (tmp_path / "theirs.py").write_text(header + source)
    install(tmp_path, "theirs", {"any": "theirs:IT"})
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "theirs", raising=False)
    with pytest.raises(UsageError, match=rf"^the package theirs .*{re.escape(message)}.*$"):
        catalog.collect(metadata.entry_points(group="gcsperf"))
    sys.modules.pop("theirs", None)


def test_an_unknown_client_is_refused_before_anything_starts(project):
    marks = "[pytest.mark.workload('llama'), pytest.mark.parametrize('client', ['gcfs'])]"
    project.write(
        SUITE.replace("process):", "process, client):") + f"\nimport pytest\npytestmark = {marks}\n"
    )
    result = project.run("perf")
    assert result.ret == 4
    result.stderr.fnmatch_lines(["ERROR: no client is named gcfs; did you mean gcsfs?"])


def test_on_python_3_13_only_dataflux_does_not_apply(monkeypatch):
    monkeypatch.setattr("platform.python_version", lambda: "3.13.1")
    llama, case = CATALOG.workload("llama"), Case(None, {}, Options(), ranks=2)
    reasons = [needs.why_not(llama, CATALOG.client(n), case) for n in ("dataflux_raw", "gcsfs")]
    assert reasons == ["dataflux needs Python <3.13, and this is 3.13.1", None]


@pytest.mark.parametrize("folder", ["plugin", "measure", "gate", "report", "cli", "studies"])
def test_the_instrument_names_no_workload_and_no_client(folder):
    own = {*CATALOG.workloads, *CATALOG.clients, "layers", "parquet", "mnist"}
    plain_words = {"files", "weights", "streaming", "buckets", "scale", "bad_day"}
    names = "|".join(own - plain_words)
    # These write the first benchmark, know versions and old formats, or start frameworks.
    exempt = {
        "init.py",
        "installing.py",
        "proof.py",
        "starter",
        "results",
        "ranks",
        "backends",
        "__pycache__",
    }
    source = ROOT / "src/gcsperf"
    paths = [path.relative_to(source) for path in (source / folder).rglob("*.*")]
    assert paths
    for path in paths:
        if not exempt.intersection(path.parts):
            assert not re.findall(names, (source / path).read_text(), re.IGNORECASE), path
