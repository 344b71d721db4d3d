"""Pencil-and-paper answers, on a network where each request takes 40 ms."""

import statistics
from pathlib import Path

import pytest

from gcsperf.base.errors import WorkloadError
from gcsperf.measure import TrialKind
from gcsperf.measure.ranks.group import ProcessGroup
from gcsperf.tracing import shape
from tests.bad_days import clients

LINES = Path(clients.__file__).read_text().splitlines()
BACK_OFF = next(n for n, text in enumerate(LINES, 1) if text.endswith("# The back-off."))


@pytest.fixture
def under(run_trial):
    def run(faults, way, *given, workload=clients.run, **arguments):
        arguments |= {"way": way, "given": given} if way else {}
        network = "40ms,200MB/s"
        return run_trial(
            workload, kind=TrialKind.PORTABLE, network=network, faults=faults, **arguments
        )

    return run


def by_seed(measured, figure="modelled_time"):
    return list(measured.portable[""][0].values(figure))


def patterns(measured):
    return [finding.pattern for finding in shape.whole(measured.trace).findings]


def test_a_retry_loop_with_a_fixed_back_off(under):
    measured = under("errors", clients.one_by_one, 3)
    assert by_seed(measured) == pytest.approx([5 * (0.04 + 3 + 0.04)] * 7, abs=1e-4)
    assert by_seed(measured, "attempts_made") == [10] * 7
    (finding,) = shape.whole(measured.trace).findings
    assert finding.pattern == "a long back-off"
    assert finding.place == f"tests/bad_days/clients.py:{BACK_OFF}"
    assert finding.cost == pytest.approx(5 * (3 - 0.08), abs=1e-3)


@pytest.mark.parametrize(
    ("way", "given", "extra", "found"),
    [
        (clients.hedged, 0.5, 0.5, "a wait with no timeout"),
        (clients.with_a_timeout, 2, 2, "a wait with no timeout"),
    ],
)
def test_one_stall_in_five_costs_the_hedge_or_the_timeout(under, way, given, extra, found):
    measured = under("stalls", way, given)
    assert by_seed(measured) == pytest.approx([5 * 0.04 + extra] * 5, abs=1e-4)
    assert by_seed(measured, "attempts_made") == [6] * 5
    assert found not in patterns(measured)


def test_a_single_request_stalls_under_one_seed(under):
    measured = under("stalls", clients.one_by_one, 0, count=1)
    assert by_seed(measured) == pytest.approx([20.04, 0.04, 0.04, 0.04, 0.04], abs=1e-4)
    assert patterns(measured) == ["a wait with no timeout"]


def test_a_throttled_bucket_answers_at_its_rate(under):
    measured = under("throttled:rate=2,seeds=1", clients.one_by_one, 0.01, count=12)
    assert by_seed(measured) == pytest.approx([(12 - 2) / 2 + 0.04], abs=0.05)


def test_tails_have_their_median_and_their_percentile_whatever_the_names(under):
    first = under("tails:seeds=2", clients.all_at_once, count=60)
    latencies = [span.seconds for span in first.trace.spans if span.is_request]
    assert statistics.median(latencies) == pytest.approx(0.04, rel=0.2)
    assert statistics.quantiles(latencies, n=10)[-1] == pytest.approx(0.088, rel=0.3)
    assert "a batch waits for its slowest member" in patterns(first)
    assert by_seed(under("tails:seeds=2", clients.all_at_once, count=60, prefix="z")) == by_seed(
        first
    )


def test_half_of_the_writes_that_fail_have_taken_effect(under):
    measured = under("errors:seeds=2", None, workload=clients.writes_that_fail)
    assert by_seed(measured, "retries") == [12, 12]


def test_an_upload_that_starts_over_ends_and_its_bytes_are_counted(under):
    measured = under("errors:seeds=1", clients.starting_over)
    # Three chunks had arrived. Of the three that failed, one was cut off in the middle.
    assert by_seed(measured, "bytes_sent_again")[0] >= 5.5 * clients.CHUNK
    assert "a whole object sent again" in patterns(measured)


@pytest.mark.parametrize(
    ("day", "pattern", "slow", "fixed"),
    [
        ("errors", "a long back-off", (clients.one_by_one, 3), (clients.one_by_one, 0.08)),
        ("errors", "a whole object", (clients.starting_over,), (clients.starting_over, True)),
        ("stalls", "a wait with no", (clients.one_by_one, 0), (clients.with_a_timeout, 1)),
        ("stalls", "a batch waits", (clients.all_at_once,), (clients.all_hedged, 0.041)),
    ],
)
def test_a_fix_gives_the_total_that_was_promised(under, day, pattern, slow, fixed):
    before, after = (shape.whole(under(day, *way).trace) for way in (slow, fixed))
    (finding,) = (each for each in before.findings if each.pattern.startswith(pattern))
    assert after.seconds == pytest.approx(before.seconds - finding.cost, rel=0.1)


def test_each_request_meets_every_status_that_a_client_should_retry(under):
    measured = under("errors", clients.one_by_one, 0, count=7)
    statuses = {span.status for span in measured.trace.spans if span.is_failed}
    assert statuses >= {408, 429, 500, 502, 503, 504}


def test_ranks_that_retry_in_step(under):
    measured = under("errors:seeds=1", clients.one_by_one, 0.1, on=ProcessGroup(2, backend=None))
    assert "ranks retry in step" in patterns(measured)


def test_a_failure_gives_the_seed_and_the_request_that_was_never_retried(under):
    with pytest.raises(
        WorkloadError, match=r"(?s)under errors, with seed 0.*never retried at tests"
    ):
        under("errors", clients.giving_up)


def test_retrying_for_ever_ends_with_the_request(under, monkeypatch):
    monkeypatch.setattr("gcsperf.measure.simulation.MOST_EVENTS", 100)
    with pytest.raises(WorkloadError, match=r"does not seem to end.*repeating the stat of .*/a0-0"):
        under("errors:attempts=1000000000", clients.one_by_one, 3)


def test_gcsfs_retries_over_http_and_grpc(under):
    measured = under("errors", None, workload=clients.through_gcsfs)
    assert min(by_seed(measured, "retries")) >= 2
