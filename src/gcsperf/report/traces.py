"""A trace in words, and what changed between two shapes."""

from collections import Counter
from collections.abc import Mapping, Sequence

from gcsperf import costs, units
from gcsperf.bucket_types import BUCKET_TYPES
from gcsperf.report import columns
from gcsperf.request import KINDS
from gcsperf.store.counting import is_refusal
from gcsperf.store.spans import COMPUTE, MOST_SPANS, Caller, Trace
from gcsperf.tracing.evidence import Finding
from gcsperf.tracing.shape import Shape, Sizes, Step

MOST_FINDINGS, MOST_STEPS = 10, 3
NO_REQUEST = (
    "no request was seen. If there were some, their client went elsewhere: it was given an "
    "endpoint of its own, or reads a mounted bucket"
)
PLAIN_GCSFS = (
    "gcsfs was given the store's plain address, where it sends no batch and asks for no layout; "
    "give it no endpoint_url, and it runs as in production"
)
NO_SITE = "a client that tells no call site"


def summary(trace: Trace, shape: Shape) -> list[str]:
    clock = f"modelled time on {trace.network}" if trace.network else "measured time"
    lines = [f"{clock}: {units.value(trace.seconds, 's')}"]
    if usage := trace.usage:
        lines.append(
            f"measured here: {units.seconds(usage.cpu_seconds)} of CPU time, "
            f"{units.value(usage.import_seconds, 's')} of it in imports; "
            f"peak memory {units.size(usage.peak_memory)} in the largest process"
        )
    lines += _requests(trace, shape) if requests(trace) else [NO_REQUEST]
    lines += filter(None, [trace.caveat])
    if len(trace.spans) == MOST_SPANS:
        lines.append(
            f"summarized: past {MOST_SPANS:,} spans requests are only counted, "
            "so the path, the findings and the waterfall are of those before"
        )
    lines += [f"critical path: {_step(s)} at {_place(s)}" for s in shape.path[:MOST_STEPS]]
    for number, finding in enumerate(shape.findings[:MOST_FINDINGS], 1):
        lines += [
            "",
            f"{number}. {finding.pattern}: {_cost(finding, shape)}",
            f"   at {finding.place or NO_SITE}",
            f"   {finding.what}",
            f"   fix: {_fix(finding, shape)}",
        ]
    if shape.findings[MOST_FINDINGS:]:
        lines.append(f"and {len(shape.findings) - MOST_FINDINGS:,} smaller findings")
    return list(map(printable, lines if shape.findings else [*lines, "no findings"]))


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
        lines.append(f"FAILED: {refused:,} of those were refused ({kinds}{example})")
    if failed := trace.counts.get("retries"):
        lines.append(f"besides, the service failed {failed:,} attempt(s)")
    return lines


def what_if(runs: Sequence[tuple[Mapping[str, str], int, Trace]]) -> list[str]:
    """Each run is what sets it apart, by column, then its exit code and its trace."""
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
    return ["", *map(printable, columns.aligned(table, right=range(labels, labels + 3)))]


def changes(old: Shape | None, new: Shape) -> list[str]:
    """For a row that regressed."""
    lines = []
    if old:
        pairs = {"reads": (old.reads, new.reads), "writes": (old.writes, new.writes)}
        moved = [f"{n} {_sizes(a)} -> {_sizes(b)}" for n, (a, b) in pairs.items() if a != b]
        if old.in_flight != new.in_flight:
            moved.append(f"at once {old.in_flight} -> {new.in_flight}")
        lines += [f"shape: {'; '.join(moved)}"] if moved else []
    steps = [(_counterpart(old, step), step) for step in new.path]
    # Measured times never repeat, and those of a baseline with no trace are not known.
    grown = [(a, b) for a, b in steps if not a or b.count > a.count or b.seconds > 1.02 * a.seconds]
    for before, step in grown[: 2 if old else 1]:
        was = f"{_step(before) if before else 'none'} -> " if old else ""
        lines.append(f"critical path at {_place(step)}: {was}{_step(step)}")
    for finding in new.findings:
        if grown or not old or finding.pattern not in [each.pattern for each in old.findings]:
            where = f"{finding.pattern} at {finding.place or NO_SITE}"
            lines += [f"{where}: {_cost(finding, new)}", f"fix: {_fix(finding, new)}"]
    return list(map(printable, lines))


def requests(trace: Trace) -> int:
    return sum(trace.counts.get(kind, 0) for kind in KINDS)


def size_range(floor: int) -> str:
    low, high = (
        units.size(size).replace(".00", "").replace(".0", "") for size in (floor, 4 * floor)
    )
    return f"{low} to {high}" if floor else "under 1 KiB"


def printable(text: str) -> str:
    """An object's name may hold a line break, or a command for the terminal."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def _counterpart(old: Shape | None, step: Step) -> Step | None:
    """Lines move with each edit, so the same call counts, and else the same kind."""
    alike = [each for each in old.path if each.kind == step.kind] if old else []
    return max(alike, key=lambda e: (e.site == step.site, e.call == step.call), default=None)


def _sizes(sizes: Sizes) -> str:
    if not any(sizes.values()):
        return "none"
    usual = max(sizes, key=sizes.__getitem__)
    return f"{sum(sizes.values()):,} ({sizes[usual]:,} of them {size_range(usual)})"


def count(number: int, kind: str) -> str:
    if kind == COMPUTE:
        return "declared computing"
    return f"{number:,} {kind}{'' if number == 1 or kind == 'other' else 's'}"


def _step(step: Step) -> str:
    return f"{count(step.count, step.kind)} in {units.seconds(step.seconds)}"


def _place(step: Step) -> str:
    place = Caller(step.site, step.call, within=step.within).place
    return place or ("a step" if step.kind == COMPUTE else NO_SITE)


def _cost(finding: Finding, shape: Shape) -> str:
    cost = units.seconds(finding.cost)
    total = units.value(shape.seconds, "s")
    clock = "modelled" if shape.is_modelled else "measured"
    if not finding.is_priced:
        return f"about {cost} on top of {total} {clock}"
    return f"{cost} of {total} {clock}"


def _fix(finding: Finding, shape: Shape) -> str:
    left = units.value(max(shape.seconds - finding.cost, 0), "s")
    return (
        f"{finding.fix}; the new total would be about {left}" if finding.is_priced else finding.fix
    )
