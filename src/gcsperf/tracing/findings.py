"""Every pattern, ranked by what it costs."""

from gcsperf.tracing import computing, lookups, reads, sleeps, writes
from gcsperf.tracing.evidence import Evidence, Finding

LEAST_SHARE = 0.05
PATTERNS = (
    reads.small_reads_in_series,
    reads.bytes_read_twice,
    reads.bytes_read_by_every_rank,
    lookups.a_request_for_each_object,
    lookups.repeated_stats,
    lookups.a_client_for_each_call,
    sleeps.sleeps_on_the_critical_path,
    writes.an_upload_on_one_stream,
    writes.one_rank_does_the_work,
    writes.writes_to_one_name,
    computing.computing_outweighs_requests,
)


def find(evidence: Evidence) -> list[Finding]:
    least = LEAST_SHARE * evidence.trace.seconds
    found = (finding for pattern in PATTERNS for finding in pattern(evidence))
    return sorted(
        (each for each in found if each.cost >= max(least, 1e-6)), key=lambda finding: -finding.cost
    )
