import json
import re
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from gcsperf.base.errors import UsageError
from gcsperf.gate.results import reading, storage, writing
from gcsperf.gate.results.record import MODEL, Row, TrialRecord
from gcsperf.gate.results.run import FORMAT, Run
from gcsperf.gate.results.storage import Storage
from tests.builders import row, run

TEXT = json.dumps(writing.encode(run(row())), indent=1)

times = st.lists(st.floats(1e-6, 1e4), min_size=1, max_size=4).map(tuple)
words = st.text(min_size=1, max_size=8)
table = st.dictionaries(words, st.integers(0, 2**50), max_size=3)
names = st.sampled_from(["cpu", "memory", "upload", "retries", "modelled_time"]) | words
values = st.lists(st.integers(0, 2**40) | st.floats(0, 1e9), min_size=2, max_size=2).map(tuple)
trial = st.builds(
    TrialRecord,
    figures=st.builds(
        lambda time, others: others | {"time": time}, times, st.dictionaries(names, values)
    ),
    probes=times | st.just(()),
    others=st.none() | st.floats(0, 1),
)
rows = st.builds(
    Row,
    name=words,
    test=words,
    stats=times.map(writing.summarize),
    trials=st.lists(trial, max_size=3).map(tuple),
    work=table,
    model=st.integers(1, MODEL),
    threshold=st.none() | st.floats(0.01, 5),
    payload=st.none() | st.integers(0, 2**45),
)
runs = st.builds(
    Run,
    rows=st.lists(rows, max_size=3, unique_by=lambda row: row.name).map(tuple),
    format=st.just(FORMAT),
    kind=st.sampled_from(["baseline", "history"]),
    timings=st.booleans(),
    red=st.booleans(),
    reason=st.text(),
    retired=st.lists(words).map(tuple),
    machine=table,
    versions=st.dictionaries(words, words),
)


@given(runs)
def test_what_is_written_reads_back_equal(tmp_path_factory, original):
    path = tmp_path_factory.getbasetemp() / "run.json"
    writing.write(path, writing.encode(original))
    assert reading.read(path) == replace(original, path=path)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"])
def test_a_file_as_windows_saves_it(tmp_path, encoding):
    (path := tmp_path / "run.json").write_bytes(TEXT.replace("\n", "\r\n").encode(encoding))
    assert reading.read(path) == run(row(), path=path)


def with_first(key, value):
    return re.sub(rf'("{key}": \[?\s*)[\d.]+', rf"\g<1>{value}", TEXT, count=1)


BAD = {
    "is truncated": TEXT[: len(TEXT) // 2],
    "is empty": "",
    "merge-conflict markers": f"<<<<<<< HEAD\n{TEXT}\n=======\n{TEXT}\n>>>>>>> theirs\n",
    "Git LFS pointer; run `git lfs pull`": "version https://git-lfs.github.com/spec/v1\nsize 1\n",
    "test_a: Expected `float` > 0.0 - at `$.stats.mean`": with_first("mean", "NaN"),
    "> 0.0 - at `$.trials[0].times[0]`": with_first("times", "NaN"),
    "`$.trials[0].times[0]`": with_first("times", "-1"),
    "`$.trials[0].probes[0]`": with_first("probes", "0"),
    ">= 0 - at `$.stats.min`": with_first("min", "-2"),
    "`$.stats.max`": with_first("max", "1e999"),
    "got `str` - at `$.trials[0].counts[0]": with_first("upload", '"5"'),
    f"format 99, newer than {FORMAT}; upgrade gcsperf": with_first("format", "99"),
    "nested deeper": '{"a":' * 100 + "1" + "}" * 100,
    "limit of 64": "[" * 10**6,
    "Expected `object`, got `array`": "[1]",
    "missing required field `benchmarks`": "{}",
    "2 rows named": json.dumps(writing.encode(run(row(), row()))),
}


@pytest.mark.parametrize("message", BAD)
def test_a_bad_baseline_is_refused_by_name_and_not_skipped(tmp_path, message):
    (tmp_path / "0001_good.json").write_text(TEXT)
    (tmp_path / "0002_bad.json").write_text(BAD[message])
    with pytest.raises(UsageError, match=rf"0002_bad.json .*{re.escape(message)}"):
        Storage(tmp_path).load()


def test_an_oversized_file_is_refused(tmp_path):
    with (path := tmp_path / "run.json").open("wb") as file:
        file.truncate(reading.MAX_BYTES + 1)
    with pytest.raises(UsageError, match="limit of 256 MiB"):
        reading.read(path)


def test_saves_at_once_all_survive_with_their_own_numbers(tmp_path):
    folder = Storage(tmp_path)
    with ThreadPoolExecutor(8) as pool:
        pool.map(lambda n: folder.save("same", writing.encode(run(reason=str(n)))), range(16))
    assert sorted(int(saved.reason) for saved in folder.load()) == list(range(16))
    assert [path.name[:4] for path in folder.paths()] == [f"{n:04}" for n in range(1, 17)]


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path, monkeypatch):
    (path := tmp_path / "run.json").write_text(TEXT)

    def full_disk(descriptor):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("os.fsync", full_disk)
    with pytest.raises(OSError, match="No space"):
        writing.write(path, {})
    assert (list(tmp_path.iterdir()), path.read_text()) == ([path], TEXT)


def test_a_killed_runs_lock_loses_no_save(tmp_path, monkeypatch):
    monkeypatch.setattr(storage, "STALE_LOCK", 0.1)
    (tmp_path / ".lock").write_text("1\nanother-host\n")
    assert reading.read(Storage(tmp_path).save("base", writing.encode(run(row())))).rows
    assert not (tmp_path / ".lock").exists()


def test_a_null_reads_as_an_absent_key():
    document = json.loads(TEXT)
    document["gcsperf"]["reason"] = document["commit_info"] = None
    document["benchmarks"][0]["extra_info"]["gcsperf"]["device"] = None
    assert reading.decode(document).rows == (row(),)
