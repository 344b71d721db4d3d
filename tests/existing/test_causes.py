"""The proof of a red's cause: its search as a pure function, and then in a real repository."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from gcsperf.studies.causes import search
from gcsperf.studies.causes.proof import Prover, TrialCounter
from gcsperf.studies.causes.scratch import Scratch
from tests.builders import clocked, concluded, run


def prove(count, experiment):
    tried = []

    def counted(kept):
        tried.append(kept)
        return experiment(kept)

    proof = search.prove(count, counted, 0.1)
    return proof and set(proof.changes), len(tried)


@pytest.mark.parametrize("cause", range(30))
def test_one_of_thirty_changes_takes_seven_trials_besides_the_first(cause):
    found, trials = prove(30, lambda kept: float(cause in kept))
    assert (found, trials <= 7) == ({cause}, True)


@given(st.sets(st.integers(0, 19), min_size=2, max_size=2), st.booleans())
def test_two_changes_that_are_needed_together_are_both_named(pair, do_they_add_up):
    def experiment(kept):
        return len(pair & kept) / 2 if do_they_add_up else float(pair <= kept)

    assert prove(20, experiment)[0] == pair


@given(st.permutations(range(12)))
def test_a_pair_that_runs_only_together_is_never_blamed(order):
    cause, *pair = order[:3]

    def experiment(kept):
        return None if len(kept.intersection(pair)) == 1 else float(cause in kept)

    assert prove(12, experiment)[0] in ({cause}, None)


@given(st.sets(st.integers(0, 19), min_size=2, max_size=3))
def test_changes_that_are_each_enough_are_all_named(causes):
    assert prove(20, lambda kept: float(bool(causes & kept)))[0] == causes


def test_a_rise_that_no_change_explains_is_not_proved():
    assert prove(8, lambda kept: 1.0)[0] is None


def rows_of(folder):
    """Three rows, whose downloads follow from two constants in a file."""
    reads = {}
    exec((folder / "reads.py").read_text(), reads)
    downloads = {"a": reads["A"], "also a": reads["A"] + 1, "b": reads["B"]}
    return [
        replace(clocked(download=[n] * 3), name=name, test=name) for name, n in downloads.items()
    ]


def test_a_row_is_given_only_a_cause_that_restores_it_and_no_library_is_installed(
    repository, tmp_path, monkeypatch
):
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    repository.write("reads.py", "A = 1\n\nB = 1\n")
    commit = repository.commit("Read")
    libraries = [f"absent{number}" for number in range(5)]
    old = run(*rows_of(repository.path), versions=dict.fromkeys(libraries, "1"))
    repository.write("reads.py", "A = 5\n\nB = 5\n")
    new = run(*rows_of(repository.path), versions=dict.fromkeys(libraries, "2"))

    def remeasure(rows, side, takes_all_trials):
        return {row.name: row for row in rows_of(side.tree.folder)}

    prover = Prover(
        old, new, commit, repository.path / "baselines", tmp_path, remeasure, TrialCounter()
    )
    reds = concluded([old], new).judgements
    places = {name: cause.place for name, cause in prover.causes_of(reds).items()}
    assert places == {"a": "reads.py:1", "also a": "reads.py:1"}
    assert prover.causes_of(reds[2:])["b"].place == "reads.py:3"


def test_a_write_into_an_ignored_folder_stays_in_the_copy(repository, tmp_path):
    repository.write(".gitignore", ".venv\nout\n")
    repository.write("out/deep/kept", "mine")
    Scratch(repository.path, tmp_path / "copy", [])
    (tmp_path / "copy/out/deep/kept").write_text("a trial's")
    (tmp_path / "copy/out/new").touch()
    assert [path.read_text() for path in repository.path.glob("out/**/*") if path.is_file()] == [
        "mine"
    ]
    assert (tmp_path / "copy/.venv").is_symlink()


SETTINGS = "WORKERS = 8\n\nNAME = 'a'\n"
TEST = """
import os, urllib.request
from concurrent.futures import ThreadPoolExecutor
import settings

def write(number):
    url = f"{os.environ['STORAGE_EMULATOR_HOST']}/any/{settings.NAME}{number}"
    urllib.request.urlopen(urllib.request.Request(url, b"x", method="PUT")).close()

def test_write():
    with ThreadPoolExecutor(settings.WORKERS) as pool:
        list(pool.map(write, range(8)))
"""
CAUSE = "*cause   settings.py:1  WORKERS = 8 -> 1; undoing it gives modelled time *"


@pytest.mark.nightly
def test_a_constant_in_another_file_is_proved_wherever_a_red_is_shown(repository, monkeypatch):
    def gate(*words):
        return repository.pytest("-q", "test_it.py", "--perf-tests", "--perf-gate=portable", *words)

    repository.write("settings.py", SETTINGS)
    repository.write("test_it.py", TEST)
    repository.commit("Write")
    assert gate("--benchmark-save=base").ret == 0
    repository.commit("Save")
    repository.write("settings.py", SETTINGS.replace("8", "1").replace("'a'", "'b'"))
    before = repository.state()

    monkeypatch.setenv("GITHUB_ACTIONS", "true")
    summary = repository.pytester.path / "summary.md"
    result = gate("--benchmark-compare", f"--perf-summary={summary}")
    assert result.ret == 1
    result.stdout.fnmatch_lines(["::error file=settings.py,line=1,*", "REGRESSED *", CAUSE])
    assert sum(line.startswith("REGRESSED") for line in result.outlines) == 1
    assert "WORKERS = 8 -> 1" in summary.read_text()
    assert repository.state() == before

    assert "undoing" not in gate("--benchmark-compare", "--perf-cause=no").stdout.str()
    gate("--benchmark-save=accepted").stdout.fnmatch_lines([CAUSE])

    repository.write("test_it.py", TEST.replace("range(8)", "range(9)"))
    result = gate("--benchmark-compare")
    assert result.ret == 1
    result.stdout.fnmatch_lines(
        ["*not proved, as the baseline was saved beside uncom*", "*effect*"]
    )
