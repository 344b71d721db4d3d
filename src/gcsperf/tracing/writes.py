"""Finds wasteful ways of writing, and of sharing the work among ranks, in a trace."""

import statistics
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator

from gcsperf.base import units
from gcsperf.service.costs import NAME_BURST
from gcsperf.service.request import Request
from gcsperf.tracing.evidence import (
    LARGE,
    MANY,
    SMALL,
    STREAMS,
    Evidence,
    Finding,
    at_once,
    in_waves,
    such_as,
)
from gcsperf.tracing.spans import Span

WASTEFUL = 3  # It is wasteful to write at least this many times the bytes that are kept.
NEARLY_ALL = 0.9


def small_writes_in_series(evidence: Evidence) -> Iterator[Finding]:
    """Finds the call sites that write, copy or delete many small objects, one after another."""
    for place, spans in evidence.by_place(evidence.path):
        for kind, verb in (("upload", "write"), ("other", "copy"), ("delete", "delete")):
            writes = [s for s in spans if s.kind == kind and (s.is_commit or kind == "delete")]
            sizes = Counter({span.name: 0 for span in writes})
            own = [span for span in spans if span.kind == kind and span.name in sizes]
            for span in own:
                sizes[span.name] += span.size
            if len(sizes) < MANY or statistics.median(sizes.values()) >= SMALL:
                continue
            if evidence.are_in_series(writes):
                what = f"{len(sizes):,} objects, one after another{such_as(writes)}"
                fix = f"{verb} {at_once(len(sizes))}, with a thread pool or one call for them all"
                saving = evidence.saving(own, in_waves(evidence.share(own), len(sizes)))
                pattern = "small writes in series"
                yield Finding(pattern, what, place, saving, fix, is_of_many_objects=True)


def an_upload_on_one_stream(evidence: Evidence) -> Iterator[Finding]:
    """Finds the call sites that send a large object on a single stream."""
    for place, spans in evidence.by_place(s for s in evidence.path if s.kind == "upload"):
        sizes: Counter[str] = Counter()
        for span in spans:
            sizes[span.name] += span.size
        commits = Counter(span.name for span in spans if span.is_commit)
        large = {name: n for name, n in sizes.items() if n >= LARGE * max(commits[name], 1)}
        own = [span for span in spans if span.name in large]
        if own and evidence.are_in_series(span for span in own if span.size):
            # A multipart upload takes two requests more than separate objects do. One is counted.
            around = evidence.costs.latency(Request("upload"))
            parts = sum(
                around + evidence.costs.seconds("upload", n, STREAMS) for n in large.values()
            )
            what = f"{units.size(sum(large.values()))} sent on one stream{such_as(own)}"
            fix = f"send {STREAMS} parts at once, as a multipart upload or as separate objects"
            yield Finding("an upload on one stream", what, place, evidence.saving(own, parts), fix)


def one_rank_does_the_work(evidence: Evidence) -> Iterator[Finding]:
    """Finds the call sites at which one rank does nearly all the transfers."""
    trace = evidence.trace
    busy = defaultdict[int, float](float)
    for span in trace.spans:
        busy[trace.caller(span).rank] += span.seconds if span.size else 0
    if (ranks := evidence.ranks) < 2 or not any(busy.values()):
        return
    rank = max(busy, key=busy.__getitem__)
    if (share := busy[rank] / sum(busy.values())) < NEARLY_ALL:
        return
    moving = (span for span in evidence.path if span.size and trace.caller(span).rank == rank)
    for place, spans in evidence.by_place(moving):
        # If there are only a few requests, every rank would still make each of them for its share
        # of the bytes, so their latency is not saved.
        kept = 0 if len(spans) >= MANY else sum(map(evidence.latency, spans))
        what = f"rank {rank} of {ranks} does {share:.0%} of the transfers while the rest wait"
        fix = "give each rank its share, as a sharded checkpoint does"
        cost = evidence.saving(spans, kept + (evidence.share(spans) - kept) / ranks)
        yield Finding("one rank does the work", what, place, cost, fix)


def more_written_than_kept(evidence: Evidence) -> Iterator[Finding]:
    """Finds the call sites that write far more bytes than are kept.

    An object was written for nothing if it is deleted or overwritten before anything uses it.
    """
    trace = evidence.trace
    sending: dict[str, list[int]] = defaultdict(list)
    unused: dict[str, list[int]] = {}
    """The indexes of the uploads that made each object, by name, until the object is used."""
    discarded: list[int] = []
    for index, span in enumerate(trace.spans):
        if span.is_failed or span.status >= 400:
            continue
        if span.kind == "upload":
            sending[span.name].append(index)
        if span.is_commit and span.kind != "upload":
            # This is a copy or a compose. The trace does not name its sources, so any object may
            # have been used.
            unused.clear()
        elif span.is_commit or span.kind == "delete":
            earlier = unused.pop(span.name, [])
            # What is never written need not be deleted either.
            discarded += [*earlier, index] if earlier and span.kind == "delete" else earlier
            unused[span.name] = sending.pop(span.name, [])
        elif span.kind == "download":
            unused.pop(span.name, None)

    written = trace.counts.get("bytes_up", 0)
    kept = written - sum(trace.spans[index].size for index in discarded)
    if written < WASTEFUL * kept or not discarded:
        return
    on_path = [trace.spans[index] for index in discarded if index in evidence.on_path]
    for place, spans in evidence.by_place(span for span in on_path if span.kind == "upload"):
        names = {span.name for span in spans}
        deletes = [span for span in on_path if span.kind == "delete" and span.name in names]
        what = f"{units.size(written)} written to keep {units.size(kept)}{such_as(spans)}"
        fix = "write only the version that is kept; writing less often saves part of that"
        # The write that is kept has waited behind the others, for the limit on its name.
        wasted = set(map(id, spans))
        last = (s for s in evidence.path if s.is_commit and s.name in names and id(s) not in wasted)
        held_up = _held_up(evidence, last) if trace.network else []
        after = sum(_unhindered(evidence, span) for span in held_up)
        cost = evidence.saving([*spans, *deletes, *held_up], after)
        yield Finding("more written than kept", what, place, cost, fix)


def writes_to_one_name(evidence: Evidence) -> Iterator[Finding]:
    """Finds the objects that are written more often than the service's limit of once a second."""
    commits = defaultdict(list)
    for span in evidence.trace.spans:
        # A span's name ends in a slash if the object's name was not seen.
        if span.is_commit and not span.name.endswith("/"):
            commits[span.name].append(span)
    interval = evidence.costs.bucket_type.name_interval
    for name, spans in commits.items():
        if len(spans) <= NAME_BURST or not interval:
            continue
        what = f"{len(spans):,} writes to {name}, where the service takes one a second"
        fix = "give each write a name of its own, or write less often"
        place = evidence.place(spans[-1])
        if evidence.trace.network:
            held_up = _held_up(evidence, spans)
            saving = evidence.saving(held_up, sum(_unhindered(evidence, s) for s in held_up))
            yield Finding("writes to one name", what, place, saving, fix)
        else:  # Nothing delayed these writes, but the service would in the end.
            too_soon = (len(spans) - NAME_BURST) * interval - (spans[-1].end - spans[0].end)
            yield Finding("writes to one name", what, place, too_soon, fix, is_priced=False)


def _held_up(evidence: Evidence, uploads: Iterable[Span]) -> list[Span]:
    """Returns the uploads that a limit of the service has kept waiting."""
    return [span for span in uploads if span.seconds - _unhindered(evidence, span) > 1e-6]


def _unhindered(evidence: Evidence, span: Span) -> float:
    """Returns the seconds of an upload that no limit holds up, with its luck on a bad day."""
    bad_luck = span.stall + (span.latency_factor - 1) * span.latency
    return evidence.costs.seconds("upload", span.size) + bad_luck
