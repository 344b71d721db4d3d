import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gcsperf.base.parsing import Location
from gcsperf.declarations.options import Options
from gcsperf.measure import TrialKind
from gcsperf.measure.backends import filling
from gcsperf.measure.command import Command
from gcsperf.measure.conditions import Conditions
from gcsperf.measure.run import run
from gcsperf.service.bucket_types import FLAT
from gcsperf.service.costs import CostModel
from gcsperf.service.request import KINDS
from gcsperf.tracing import reads, shape
from gcsperf.tracing.spans import SLEEP, Caller, Span, Trace
from tests.cases import nightly
from tests.conftest import CLIENTS

PROGRAMS = Path(__file__).with_name("programs.py")
SIZES = {"large": 24 * 2**20, "huge": 96 * 2**20} | {f"small/{n}": 100 for n in range(24)}


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("data")
    (folder / "small").mkdir()
    for name, size in SIZES.items():
        (folder / name).write_bytes(bytes(size))
    return [(Location("any", "data"), filling.files_under(folder))]


def shape_of(data, *arguments):
    program = Command([sys.executable, str(PROGRAMS), *arguments], data)
    options = Options(network="gcs,connect=30ms" if "client_for_each_call" in arguments else "gcs")
    trial = run(program, Conditions(options, TrialKind.PORTABLE, clients=CLIENTS, is_traced=True))
    trace = trial.trace
    assert (trial.exit_code, trace.network, trace.caveat) == (0, options.network, "")
    return shape.whole(trace)


@pytest.mark.parametrize(
    ("program", "pattern"),
    [
        ("small_reads", "small reads in series"),
        nightly("small_objects", "small reads in series"),
        ("beside_steps", "small reads in series"),
        ("small_writes", "small writes in series"),
        ("polling", "sleeping"),
        ("read_twice", "bytes read twice"),
        nightly("every_rank", "bytes read by every rank"),
        ("each_object", "a request for each object"),
        ("repeated_stats", "repeated stats"),
        nightly("one_stream", "an upload on one stream"),
        ("client_for_each_call", "a client for each call"),
        nightly("one_rank", "one rank does the work"),
        nightly("one_download", "a download on one stream"),
        nightly("rewriting", "more written than kept"),
        ("one_name", "writes to one name"),
    ],
)
def test_a_program_earns_its_finding_at_its_line_and_the_fix_its_promised_total(
    data, program, pattern
):
    slow, fixed = shape_of(data, program), shape_of(data, program, "fixed")
    lines = PROGRAMS.read_text().splitlines()
    line = next(n for n, text in enumerate(lines, 1) if text.endswith(f"earns: {program}"))
    (first,) = (finding for finding in slow.findings if finding.pattern == pattern)
    assert pattern not in [finding.pattern for finding in fixed.findings]
    assert first.place.split()[0].endswith(f"programs.py:{line}")
    assert fixed.seconds == pytest.approx(slow.seconds - first.cost, rel=0.1)


@given(st.lists(st.tuples(st.integers(0, 30), st.integers(1, 10)), max_size=12))
def test_coverage_is_that_of_a_set_of_bytes(ranges):
    coverage, seen = reads._Coverage(), set()
    for offset, size in ranges:
        span, wanted = Span("download", offset=offset, size=size), set(range(offset, offset + size))
        assert coverage.held(span) == len(seen & wanted)
        coverage.add(span)
        seen |= wanted


STEPS = st.tuples(
    st.sampled_from([*KINDS, SLEEP]),
    st.integers(1, 30),  # The number of such spans.
    st.integers(1, 12),  # The number of names that they share.
    st.sampled_from([0, 10, 2**26]),
    st.sampled_from([0.001, 0.1, 25]),
    st.sampled_from([1, 1, 2, 5]),  # How far back the span is that each waits for.
    st.integers(0, 3),
    st.sampled_from([200, 200, 404, 503]),
)


@given(st.lists(STEPS, min_size=1, max_size=6), st.floats(0.3, 1))
def test_no_cost_exceeds_the_total_and_every_example_exists(steps, share_within_the_block):
    spans = []
    for kind, count, names, size, seconds, back, caller, status in steps:
        for number in range(count):
            after = max(len(spans) - back, -1)
            start = spans[after].end if after >= 0 else 0
            name = f"b/{'gone' if status > 200 else 'there'}{number % names}"
            span = Span(kind, name, caller, start, start + seconds, after, size, 0, size, status)
            span.is_commit = kind == "upload" and status == 200
            span.is_failed, span.stall = status == 503, 20 * (seconds > 20)
            spans.append(span)
    callers = [Caller(f"a.py:{n // 2}", rank=n % 2, ranks=2, client=n) for n in range(4)]
    counts = {"bytes_up": sum(span.size for span in spans if span.kind == "upload")}
    total = share_within_the_block * max(span.end for span in spans)
    for finding in shape.whole(Trace(spans, callers, counts, total, "gcs")).findings:
        assert "gone" not in finding.what.partition("such as")[2]
        assert not finding.is_priced or 0 <= finding.cost <= total * (1 + 1e-9)


def findings_of(spans, call="torch.load"):
    trace = Trace(spans, [Caller("train.py:3", call)], {}, spans[-1].end, "gcs")
    return {finding.pattern: finding for finding in shape.whole(trace).findings}


def test_a_few_reads_of_a_huge_file_are_not_told_to_fetch_all_of_it():
    spans = [
        Span("download", "any/a", 0, n / 25, (n + 1) / 25, n - 1, 2**16, n * 10**8, 10**10, 206)
        for n in range(100)
    ]
    assert "cat_ranges" in findings_of(spans)["small reads in series"].fix


def test_one_listing_is_not_promised_to_replace_many_full_ones():
    spans = [
        Span("list", f"any/{n}/", 0, n * 0.057, (n + 1) * 0.057, n - 1, status=200, names=1000)
        for n in range(50)
    ]
    assert "a request for each object" not in findings_of(spans)


def test_a_stall_is_not_blamed_on_the_limit_of_one_name():
    seconds = CostModel.of("gcs", FLAT).seconds("upload")
    spans, now = [], 0
    for stall in [0] * 11 + [20]:
        spans.append(Span(SLEEP, "", 0, now, now + 5, len(spans) - 1))
        start, now = now + 5, now + 5 + seconds + stall
        write = {"status": 200, "is_commit": True, "stall": stall}
        spans.append(Span("upload", "any/a", 0, start, now, len(spans) - 1, **write))
    assert "writes to one name" not in findings_of(spans)


def test_the_write_that_is_kept_is_promised_without_its_wait_behind_the_others():
    one = CostModel.of("gcs", FLAT).seconds("upload", 1)
    ends = [0, *(max((n + 1) * one, n - 9 + one) for n in range(14))]
    spans = [
        Span("upload", "any/a", 0, ends[n], ends[n + 1], n - 1, 1, status=200, is_commit=True)
        for n in range(14)
    ]
    trace = Trace(spans, [Caller("train.py:3", "pipe")], {"bytes_up": 14}, ends[-1], "gcs")
    found = {finding.pattern: finding for finding in shape.whole(trace).findings}
    assert ends[-1] - found["more written than kept"].cost == pytest.approx(one)
