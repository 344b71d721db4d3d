"""Describes a trace in words."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

from gcsperf.base import units
from gcsperf.report.text import layout, printable
from gcsperf.service import costs
from gcsperf.service.bucket_types import BUCKET_TYPES
from gcsperf.service.counting import is_refusal
from gcsperf.service.network import MODEL_ERROR
from gcsperf.service.request import KINDS
from gcsperf.tracing.evidence import Finding
from gcsperf.tracing.findings import LEAST_SHARE
from gcsperf.tracing.shape import Shape, Step
from gcsperf.tracing.spans import COMPUTE, MOST_SPANS, Caller, Trace

MOST_FINDINGS = 10
MOST_STEPS = 3
NO_REQUEST = (
    "no request was seen. If there were some, their client went elsewhere: it was given an "
    "endpoint of its own, or reads a mounted bucket"
)
NO_SITE = "a client that tells no call site"


def summary(trace: Trace, shape: Shape) -> list[str]:
    clock = f"modelled time on {trace.network}" if trace.network else "measured time"
    clock += f", under {trace.faults}" if trace.faults else ""
    lines = [f"{clock}: {units.value(trace.seconds, 's')}"]
    if trace.estimated:
        lines.append(
            f"estimated time, with this machine's computing: {units.seconds(trace.estimated)}"
        )
    if usage := trace.usage:
        lines.append(
            f"measured here: {units.seconds(usage.cpu_seconds)} of CPU time, "
            f"{units.value(usage.import_seconds, 's')} of it in imports; "
            f"peak memory {units.size(usage.peak_memory)}"
        )
    lines += _requests(trace, shape) if requests(trace) else _failures(trace) or [NO_REQUEST]
    lines += filter(None, [trace.caveat])
    if len(trace.spans) == MOST_SPANS:
        lines.append(
            f"summarized: past {MOST_SPANS:,} spans requests are only counted, "
            "so the path, the findings and the waterfall are of those before"
        )
    longest = [each for each in shape.path[:MOST_STEPS] if each.count]
    lines += [f"critical path: {step(each)} at {place(each)}" for each in longest]
    return [*map(printable, lines), *findings(shape)]


def findings(shape: Shape) -> list[str]:
    lines = []
    for number, finding in enumerate(shape.findings[:MOST_FINDINGS], 1):
        lines += [
            "",
            f"{number}. {finding.pattern}: {cost(finding, shape)}",
            f"   at {finding.place or NO_SITE}",
            f"   {finding.what}",
        ]
        lines += [f"   fix: {advice}"] if (advice := fix(finding, shape)) else []
    if shape.findings[MOST_FINDINGS:]:
        lines.append(f"and {len(shape.findings) - MOST_FINDINGS:,} smaller findings")
    return list(map(printable, lines or ["no findings"]))


def _requests(trace: Trace, shape: Shape) -> list[str]:
    counts = trace.counts
    kinds = ", ".join(count(counts[kind], kind) for kind in KINDS if counts.get(kind))
    read = units.size(counts.get("bytes_down", 0))
    written = units.size(counts.get("bytes_up", 0))
    prices = costs.CostModel(bucket_type=BUCKET_TYPES[trace.bucket_type])
    return [
        f"requests: {requests(trace):,} ({kinds}), at most {shape.in_flight:,} at once",
        *_failures(trace),
        f"bytes: {read} read, {written} written",
        f"cost: ${prices.dollars(counts):.6f} in requests, "
        f"and ${costs.egress_dollars(counts):.4f} if reads leave Google Cloud",
    ]


def _failures(trace: Trace) -> list[str]:
    lines = []
    if refused := trace.counts.get("refused_requests"):
        spans = [s for s in trace.spans if is_refusal(s.kind, s.status) and not s.is_failed]
        usual = Counter((span.kind, span.status) for span in spans).most_common(3)
        kinds = ", ".join(f"{count(n, kind)} with {status}" for (kind, status), n in usual)
        example = f", such as of {spans[0].name}" if spans else ""
        lines.append(f"failed: {refused:,} of those ({kinds}{example})")
    if failed := trace.counts.get("retries"):
        lines.append(f"besides, the service failed {failed:,} attempt(s)")
    if again := sum(span.sent_again for span in trace.spans):
        lines.append(f"{units.size(again)} sent again")
    return lines


def what_if(runs: Sequence[tuple[Mapping[str, str], int, Trace]]) -> list[str]:
    """Returns a table that compares runs, each given as its labels, exit code and trace."""
    table = [[*runs[0][0], "modelled time", "requests", "cost", ""]]
    for variant, code, trace in runs:
        prices = costs.CostModel(bucket_type=BUCKET_TYPES[trace.bucket_type])
        figures = [
            units.seconds(trace.seconds),
            f"{requests(trace):,}",
            f"${prices.dollars(trace.counts):.6f}",
        ]
        notes = [f"exited with {code}" if code else trace.caveat, *_failures(trace)]
        table.append([*variant.values(), *figures, "; ".join(filter(None, notes))])
    labels = len(runs[0][0])
    lines = layout(table, right=range(labels, labels + 3))
    return ["", *map(printable, lines), *_too_close_to_tell(runs)]


def _too_close_to_tell(runs: Sequence[tuple[Mapping[str, str], int, Trace]]) -> list[str]:
    """Returns a line for each set of runs that differ only in their type of bucket, if needed."""
    alike = defaultdict[str, dict[str, float]](dict)
    for variant, code, trace in runs:
        if "bucket" in variant and not code:
            follows_bucket = trace.network == BUCKET_TYPES[trace.bucket_type].network
            conditions = f"{'' if follows_bucket else trace.network} {trace.faults}".strip()
            alike[conditions][trace.bucket_type] = trace.seconds
    return [
        f"{conditions}: {line}" if conditions else line
        for conditions, seconds in alike.items()
        for line in within_the_models_error(seconds)
    ]


def within_the_models_error(seconds: Mapping[str, float]) -> list[str]:
    """Returns a line that names the types of bucket whose times the model cannot tell apart."""
    close = [
        f"{one} and {other}"
        for one, other in itertools.combinations(seconds, 2)
        if max(seconds[one], seconds[other]) <= MODEL_ERROR * min(seconds[one], seconds[other])
    ]
    if not close:
        return []
    return [
        f"too close to tell: {'; '.join(close)}. The difference is within the model's error, a "
        f"factor of {MODEL_ERROR}; `gcsperf network` measures your own buckets"
    ]


def requests(trace: Trace) -> int:
    return sum(trace.counts.get(kind, 0) for kind in KINDS)


def size_range(floor: int) -> str:
    low, high = (
        units.size(size).replace(".00", "").replace(".0", "") for size in (floor, 4 * floor)
    )
    return f"{low} to {high}" if floor else "under 1 KiB"


def count(number: int, kind: str) -> str:
    if kind == COMPUTE:
        return "declared computing"
    return f"{number:,} {kind}{'' if number == 1 or kind == 'other' else 's'}"


def step(step: Step) -> str:
    return f"{count(step.count, step.kind)} in {units.seconds(step.seconds)}"


def place(step: Step) -> str:
    known = Caller(step.site, step.call, within=step.within).place
    return known or ("a step" if step.kind == COMPUTE else NO_SITE)


def cost(finding: Finding, shape: Shape) -> str:
    seconds = units.seconds(finding.cost)
    total = units.value(shape.seconds, "s")
    clock = "modelled" if shape.is_modelled else "measured"
    if not finding.is_priced:
        return f"about {seconds} on top of {total} {clock}"
    return f"{seconds} of {total} {clock}"


def fix(finding: Finding, shape: Shape) -> str:
    """Returns the fix, with the total that it gave when it was run, or else with an estimate."""
    tried = finding.seconds_with_setting
    if tried is not None and tried < (1 - LEAST_SHARE) * shape.seconds:
        return f"set {finding.setting}; run so, the total is {units.value(tried, 's')} modelled"
    text = finding.fix
    if text and finding.is_priced and finding.is_promised:
        left = units.value(max(shape.seconds - finding.cost, 0), "s")
        text += f"; the new total would be about {left}"
    if finding.setting and tried is None:
        text += f"{'; or ' if text else ''}try {finding.setting}, as `gcsperf tune` does"
    return text
