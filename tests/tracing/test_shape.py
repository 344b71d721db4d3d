import json
import random

import msgspec
import pytest
from msgspec.structs import replace

from gcsperf.gate.results import reading, writing
from gcsperf.measure import TrialKind
from gcsperf.report import reasons, traces
from gcsperf.store import recorder
from gcsperf.store.http import paths
from gcsperf.tracing import order, shape
from gcsperf.tracing.spans import Caller, Span, Trace
from tests.builders import clocked, in_series, judged


def test_a_failure_names_the_line_and_the_change_in_shape():
    old = replace(clocked(), trace=shape.brief(in_series(12, "train.py:2")))
    new = replace(clocked(modelled_time=30), trace=shape.brief(in_series(600)))
    stored = reading.decode_row(writing.jsonable(writing.encode_row(new)))
    assert stored.trace == new.trace
    assert reasons.in_full(judged(old, stored))[1:4] == [
        "effect  more requests at train.py:3 torch.load: 12 -> 600 downloads, such as of "
        "any/model; on the critical path 12 downloads in 600 ms -> 600 downloads in 30.0 s",
        "effect  shape: reads 12 (12 of them 4 MiB to 16 MiB) -> 600 (600 of them 64 KiB to "
        "256 KiB)",
    ]


@pytest.mark.parametrize("site", ["a.py:1", "模" * 200])
def test_what_a_baseline_keeps_is_under_2_kib_however_varied_the_trace(site):
    chance, kinds = random.Random(0), ["download", "upload", "stat", "list", "delete"]
    callers = [Caller(f"{site}{n}", site, n, 64) for n in range(64)]
    made = [
        Span(chance.choice(kinds), "b/o", n % 64, n, n + 1, n - 1, 2 ** (n % 40), status=200)
        for n in range(5000)
    ]
    brief = shape.brief(Trace(made, callers, {}, 5000, "gcs"))
    assert len(json.dumps(msgspec.to_builtins(brief))) < 2048
    assert sum(brief.reads.values()) == len([span for span in made if span.kind == "download"])


def test_the_critical_path_leaves_out_what_nobody_waited_for():
    trace = in_series(3)
    trace.spans.append(Span("download", start=0.1, end=9, after=1, status=206))
    trace.spans.append(Span("list", start=0.1, end=0.15, after=1, status=0))
    assert order.critical_path(trace) == [0, 1, 2]


def test_past_the_limit_requests_are_counted_and_the_summary_says_so(monkeypatch):
    monkeypatch.setattr(traces, "MOST_SPANS", 5)
    kept = recorder.Recorder(most=5)
    indexes = [kept.add(Span("stat"), "[]") for _ in range(7)]
    assert indexes == [0, 1, 2, 3, 4, -1, -1]
    trace = replace(kept.trace(), counts={"stat": 7})
    said = "\n".join(traces.summary(trace, shape.whole(trace)))
    assert "requests: 7" in said
    assert "summarized: past 5 spans" in said


def test_no_signature_or_upload_id_is_in_a_name():
    query = {"X-Goog-Signature": "SECRET", "upload_id": "SECRET"}
    assert paths.parse("GET", "/bucket/a%20b", query).path == "bucket/a b"
    assert paths.parse("PUT", "/upload/storage/v1/b/bucket/o", query).path == "bucket/"


def write_on_each_rank(rank):
    import gcsfs

    for round in rank.rounds():
        with round.timed():
            gcsfs.GCSFileSystem().pipe_file(str(round.folder / str(rank.index)), b"x")


def test_a_trace_names_each_ranks_line(run_trial):
    from gcsperf.measure.ranks.group import ProcessGroup

    group = ProcessGroup(2, backend=None)
    trace = run_trial(write_on_each_rank, on=group, kind=TrialKind.PORTABLE).trace
    callers = [trace.caller(span) for span in trace.spans if span.is_commit]
    line = write_on_each_rank.__code__.co_firstlineno + 5
    assert sorted((c.rank, c.place) for c in callers) == [
        (rank, f"tests/tracing/test_shape.py:{line} gcsfs.pipe_file") for rank in (0, 1)
    ]


def test_a_lost_filter_is_not_answered_with_the_fix_of_a_finding():
    def reading_objects(count):
        spans = [
            Span("download", f"any/{n}", 0, n / 20, (n + 1) / 20, n - 1, 1000, 0, 1000, 200)
            for n in range(count)
        ]
        trace = Trace(spans, [Caller("a.py:3", "polars")], {"download": count}, count / 20, "gcs")
        return replace(clocked(modelled_time=count / 20), trace=shape.brief(trace))

    said = reasons.in_full(judged(reading_objects(2), reading_objects(40)))
    assert "effect  it reads 40 objects, where it read 2" in said
    assert "fix:" not in " ".join(said)
