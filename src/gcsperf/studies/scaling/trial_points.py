"""Turns a trial at one size into the point that curves are fitted to."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from gcsperf.measure import combining
from gcsperf.measure.figures import memory
from gcsperf.measure.trial import WARM_UP, Round, Trial
from gcsperf.service import costs as cost_model
from gcsperf.service.costs import CostModel
from gcsperf.studies.scaling.plan import Size
from gcsperf.studies.scaling.points import SOCKETS, WHOLE, Point, Series
from gcsperf.tracing import order
from gcsperf.tracing.spans import COMPUTE, Span, Trace

SMALLEST_CHUNK = 2**18  # The request that opens an upload has a body too, but a smaller one.
_SOCKET_FILES = ("asyncio/", "aiohttp/", "selectors.py", "socket.py", "ssl.py", "http/", "urllib3/")
_Sums = defaultdict[Series, defaultdict[str, float]]


def point_of(size: Size, ranks: int, result: Trial, costs: CostModel) -> Point:
    """Returns the point of the trial's mean round."""
    rounds = result.rounds[WARM_UP + 1 :]
    sums: _Sums = defaultdict(lambda: defaultdict(float))
    for trace in result.traces[WARM_UP + 1 :]:
        _add_requests(sums, trace)
        _add_streams(sums, trace)
        _add_critical_path(sums, trace, costs)
    for round in rounds:
        _add_memory(sums, round)
    _add_bytecodes(sums, rounds)
    values = {
        series: {key: total / len(rounds) for key, total in parts.items()}
        for series, parts in sums.items()
    }
    row = combining.readings(rounds[0])[0].row
    modelled = combining.clocked_row(row, result.rounds, False)["modelled_time"]
    real = combining.times(rounds[0])[row]
    return Point(size, ranks, values, sum(modelled) / len(modelled), real)


def computing_of(result: Trial) -> float:
    """Returns how far the estimated time of the trial's mean round exceeds its modelled time."""
    traces = result.traces[WARM_UP + 1 :]
    return sum(trace.estimated - trace.seconds for trace in traces) / len(traces)


def _key(trace: Trace, span: Span) -> str:
    return f"{span.kind} {trace.caller(span).place}".strip()


def _is_page(span: Span) -> bool:
    return span.kind == "list" and span.is_continuation


def _is_part(span: Span) -> bool:
    return span.kind == "upload" and span.size >= SMALLEST_CHUNK and not span.is_commit


def _add_requests(sums: _Sums, trace: Trace) -> None:
    requests: Counter[int] = Counter()
    moved: Counter[int] = Counter()
    for span in trace.spans:
        if not span.is_request or span.is_failed:
            continue
        key = _key(trace, span)
        if _is_part(span):
            sums[Series.PARTS][key] += 1
            sums[Series.PART_BYTES][key] += span.size
        else:
            sums[Series.PAGES if _is_page(span) else Series.REQUESTS][key] += 1
            requests[trace.caller(span).rank] += 1
        if span.size:
            sums[Series.BYTES][key] += span.size
            moved[trace.caller(span).rank] += span.size
        if span.names:
            sums[Series.NAMES][key] += span.names
        if span.is_commit:
            sums[Series.COMMITS][key] += 1
        if span.is_commit or span.kind == "delete":
            sums[Series.WRITES][WHOLE] += span.calls
    class_a, class_b = cost_model.billed_requests(trace.counts)
    sums[Series.CLASS_A][WHOLE] += class_a - sum(map(_is_page, trace.spans))
    sums[Series.CLASS_B][WHOLE] += class_b
    sums[Series.RANK_REQUESTS][WHOLE] += max(requests.values(), default=0)
    sums[Series.RANK_BYTES][WHOLE] += max(moved.values(), default=0)


def _add_streams(sums: _Sums, trace: Trace) -> None:
    for kind in ("download", "upload"):
        by_rank = defaultdict(list)
        for span in trace.spans:
            if span.kind == kind and span.size:
                by_rank[trace.caller(span).rank].append(span)
        if by_rank:
            most = max(order.InFlight(spans).most() for spans in by_rank.values())
            sums[Series.RANK_STREAMS][kind] += most


def _add_critical_path(sums: _Sums, trace: Trace, costs: CostModel) -> None:
    left = trace.seconds
    reached = 0.0
    for index in order.critical_path(trace):
        span = trace.spans[index]
        if span.is_failed:
            continue
        if not span.is_request:
            series = Series.DECLARED if span.kind == COMPUTE else Series.WAITING
            # A poll's sleep may have begun before the work that it waited for had ended.
            seconds = round(span.end - max(span.start, reached), 6)
            sums[series][_key(trace, span)] += seconds
            left -= seconds
        else:
            left -= (
                span.latency + costs.time_to_list(span.names) + span.size / costs.rate(span.kind)
            )
            if span.size:
                sums[Series.PATH_BYTES][span.kind] += span.size
            if not (_is_part(span) or _is_page(span)):
                sums[Series.PATH_REQUESTS][_key(trace, span)] += 1
                sums[Series.PATH_LATENCY][_key(trace, span)] += span.latency
        reached = span.end
    sums[Series.WAITING][WHOLE] += round(max(left, 0), 4)


def _add_memory(sums: _Sums, round: Round) -> None:
    readings = combining.readings(round)
    peaks = [reading.gauged.get(memory.PORTABLE.name, 0) for reading in readings]
    copied = round[0].computed.memory_traffic.values()
    sums[Series.PAYLOAD][WHOLE] += max(reading.payload or 0 for reading in readings)
    sums[Series.MEMORY][WHOLE] += sum(peaks) + round[0].computed.children_memory
    sums[Series.RANK_MEMORY][WHOLE] += max(peaks) + round[0].computed.children_memory / len(peaks)
    sums[Series.MEMORY_TRAFFIC][WHOLE] += sum(copied)
    sums[Series.RANK_MEMORY_TRAFFIC][WHOLE] += max(copied, default=0)


def _add_bytecodes(sums: _Sums, rounds: Sequence[Round]) -> None:
    for round in rounds:
        ranks = round[0].computed.functions.values()
        busiest = max(ranks, key=lambda own: sum(each.bytecodes for each in own), default=None)
        for functions in ranks:
            for function in functions:
                is_of_sockets = function.function.startswith(_SOCKET_FILES)
                key = SOCKETS if is_of_sockets else function.function
                sums[Series.BYTECODES][key] += function.bytecodes
                if functions is busiest:
                    sums[Series.RANK_BYTECODES][key] += function.bytecodes
