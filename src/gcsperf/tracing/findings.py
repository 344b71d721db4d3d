"""Looks for every wasteful pattern in a trace, and ranks the findings by their cost."""

from collections.abc import Iterable

from msgspec.structs import replace

from gcsperf.tracing import computing, fixes, idle, lookups, reads, retries, sleeps, writes
from gcsperf.tracing.evidence import Evidence, Finding

LEAST_SHARE = 0.05
PATTERNS = (
    idle.blocking_saves,
    reads.small_reads_in_series,
    reads.a_download_on_one_stream,
    reads.bytes_read_twice,
    reads.bytes_read_by_every_rank,
    lookups.a_request_for_each_object,
    lookups.repeated_stats,
    lookups.a_client_for_each_call,
    sleeps.sleeps_on_the_critical_path,
    writes.small_writes_in_series,
    writes.an_upload_on_one_stream,
    writes.one_rank_does_the_work,
    writes.more_written_than_kept,
    writes.writes_to_one_name,
    computing.computing_outweighs_requests,
    retries.requests_never_retried,
    retries.long_back_offs,
    retries.whole_objects_sent_again,
    retries.waits_with_no_timeout,
    retries.batches_that_wait_for_the_slowest,
    retries.ranks_retrying_in_step,
)


def find(evidence: Evidence) -> list[Finding]:
    """Returns the findings that cost enough to report or are risks, the costliest first."""
    least = max(LEAST_SHARE * evidence.trace.seconds, 1e-6)
    found = (finding for pattern in PATTERNS for finding in pattern(evidence))
    worth_telling = (each for each in found if each.cost >= least or each.is_a_risk)
    merged = _one_for_each_line(sorted(worth_telling, key=lambda finding: -finding.cost))
    fitted = (fixes.for_its_library(finding, evidence.trace.agents) for finding in merged)
    return sorted(fitted, key=lambda finding: -finding.cost)


def _one_for_each_line(found: Iterable[Finding]) -> list[Finding]:
    """Merges the findings that have the same pattern and call site, and adds up their costs.

    One line may show a pattern for several objects. `found` comes costliest first, so the costliest
    finding supplies the text for all.
    """
    first: dict[tuple[str, str], Finding] = {}
    for finding in found:
        key = (finding.pattern, finding.place)
        known = first.get(key)
        first[key] = replace(known, cost=known.cost + finding.cost) if known else finding
    return list(first.values())
