"""Finds wasteful ways of reading in a trace."""

import bisect
import statistics
from collections import Counter, defaultdict
from collections.abc import Container, Iterator

from gcsperf.base import units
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

FOOTER = 2**16  # A reader of Parquet begins with this many of a file's last bytes.

AS_CAT_FILE = ", as in BytesIO(fs.cat_file(path))"
AS_CAT_RANGES = ", as fs.cat_ranges does"
FETCH_WHOLE = f"fetch it in one request and parse it in memory{AS_CAT_FILE}"


def small_reads_in_series(evidence: Evidence) -> Iterator[Finding]:
    """Finds the call sites that make many small reads, one after another."""
    for place, spans in evidence.by_place(evidence.path):
        reads = [span for span in spans if span.kind == "download" and span.size]
        if len(reads) < MANY or statistics.median(read.size for read in reads) >= SMALL:
            continue
        if not evidence.are_in_series(reads):
            continue
        sizes = {read.name: read.object_size for read in reads}
        mean = units.size(statistics.fmean(read.size for read in reads))
        objects = f"{len(sizes):,} objects" if len(sizes) > 1 else reads[0].name
        what = f"{len(reads):,} reads of {objects}, one after another, mean {mean}"
        # Opening an object looks it up. After the fix, those lookups either run in parallel too or
        # are not needed, so their time counts here.
        lookups = [span for span in evidence.path if _looks_up(span, sizes)]
        own = [*reads, *lookups]
        if len(sizes) >= MANY:
            fix = f"read {at_once(len(sizes))}, with a thread pool or one call for them all"
            saving = evidence.saving(own, in_waves(evidence.share(own), len(sizes)))
            yield Finding(
                "small reads in series", what, place, saving, fix, is_of_many_objects=True
            )
            continue
        together = evidence.saving(reads, in_waves(evidence.share(reads), len(reads)))
        fetching = sum(evidence.costs.seconds("download", size) for size in sizes.values())
        whole = evidence.saving([*reads, *{span.name: span for span in lookups}.values()], fetching)
        if whole > together / 2:
            yield Finding("small reads in series", what, place, whole, FETCH_WHOLE)
        else:
            fix = f"read the ranges {at_once(len(reads))}{AS_CAT_RANGES}"
            yield Finding("small reads in series", what, place, together, fix)


def _looks_up(span: Span, names: Container[str]) -> bool:
    return span.kind in ("stat", "list") and span.name.rstrip("/") in names


def a_download_on_one_stream(evidence: Evidence) -> Iterator[Finding]:
    """Finds the call sites that read a large object on a single stream."""
    large = (span for span in evidence.path if span.kind == "download" and span.size >= SMALL)
    for place, spans in evidence.by_place(large):
        sizes: Counter[str] = Counter()
        for span in spans:
            sizes[span.name] += span.size
        own = [span for span in spans if min(sizes[span.name], span.object_size) >= LARGE]
        if own and evidence.are_in_series(own):
            names = {span.name for span in own}
            size = sum(sizes[name] for name in names)
            parts = sum(evidence.costs.seconds("download", sizes[name], STREAMS) for name in names)
            # To be cut into ranges, an object must be looked up for its size.
            looked_up = {span.name for span in evidence.path if span.kind == "stat"}
            parts += len(names - looked_up) * evidence.costs.seconds("stat")
            what = f"{units.size(size)} read on one stream{such_as(own)}"
            fix = f"read {STREAMS} ranges at once{AS_CAT_RANGES}"
            yield Finding("a download on one stream", what, place, evidence.saving(own, parts), fix)


class _Coverage:
    """This class tracks which parts of an object were read, as the sorted edges of the ranges."""

    def __init__(self) -> None:
        self._edges: list[int] = []

    def held(self, span: Span) -> int:
        """Returns how many of the span's bytes had already been read."""
        inside = self._edges[slice(*self._places(span))]
        edges = [span.offset, *inside, span.offset + span.size]
        first = 1 - self._places(span)[0] % 2
        return sum(edges[n + 1] - edges[n] for n in range(first, len(edges) - 1, 2))

    def add(self, span: Span) -> None:
        left, right = self._places(span)
        ends = ((left, span.offset), (right, span.offset + span.size))
        self._edges[left:right] = [edge for place, edge in ends if place % 2 == 0]

    def _places(self, span: Span) -> tuple[int, int]:
        edges = self._edges
        return bisect.bisect_left(edges, span.offset), bisect.bisect(edges, span.offset + span.size)


def bytes_read_twice(evidence: Evidence) -> Iterator[Finding]:
    """Finds bytes that one rank reads again, with no write to the object in between."""
    trace = evidence.trace
    again = defaultdict[str, int](int)
    on_path = defaultdict(list)
    kept = defaultdict[str, float](float)
    read: dict[str, dict[int, _Coverage]] = defaultdict(lambda: defaultdict(_Coverage))
    footers: dict[tuple[str, int], Span] = {}
    for index, span in enumerate(trace.spans):
        if span.is_commit:
            read.pop(span.name, None)
        if span.kind != "download" or not span.size or span.repeats >= 0:
            continue
        rank = trace.caller(span).rank
        coverage = read[span.name][rank]
        held = coverage.held(span)
        # A library that reads a footer and then a column inside it leaves its user nothing to keep.
        footer = footers.pop((span.name, rank), None)
        if span.size <= FOOTER and span.offset + span.size == span.object_size:
            footers[span.name, rank] = span
        if footer and footer.caller == span.caller and span.size < footer.size:
            footers[span.name, rank] = footer
        elif held:
            again[place := evidence.place(span)] += held
            if index in evidence.on_path:
                on_path[place].append(span)
                repeated = _transfer(evidence, span) * held / span.size
                kept[place] += 0 if held == span.size else span.seconds - repeated
        coverage.add(span)
    for place, spans in on_path.items():
        what = f"{units.size(again[place])} read again{such_as(spans)}"
        fix = "keep what was read, in memory or on a local disk"
        yield Finding("bytes read twice", what, place, evidence.saving(spans, kept[place]), fix)


def bytes_read_by_every_rank(evidence: Evidence) -> Iterator[Finding]:
    """Finds the call sites at which all ranks read the same bytes."""
    if (ranks := evidence.ranks) < 2:
        return
    read: dict[str, dict[int, _Coverage]] = defaultdict(lambda: defaultdict(_Coverage))
    for span in evidence.trace.spans:
        if span.kind == "download" and span.size:
            read[span.name][evidence.trace.caller(span).rank].add(span)
    common = (s for s in evidence.path if s.kind == "download" and len(read[s.name]) == ranks)
    for place, spans in evidence.by_place(span for span in common if span.size):
        shared = [(s, min(each.held(s) for each in read[s.name].values())) for s in spans]
        # If there are many reads, a rank would make only its share of them. If there are few, it
        # would still wait for each one, and save only transfer time.
        is_many = len(spans) >= MANY
        time = sum(
            (span.seconds if is_many else _transfer(evidence, span)) * size / span.size
            for span, size in shared
        )
        size = units.size(sum(size for _, size in shared))
        what = f"each of {ranks} ranks reads the same {size}{such_as(spans)}"
        fix = "let each rank read its share, and pass it to the others if they need it"
        saving = evidence.saving(spans, evidence.share(spans) - time * (1 - 1 / ranks))
        yield Finding("bytes read by every rank", what, place, saving, fix)


def _transfer(evidence: Evidence, span: Span) -> float:
    """Returns the seconds that a request took beyond its latency."""
    return span.seconds - evidence.latency(span)
