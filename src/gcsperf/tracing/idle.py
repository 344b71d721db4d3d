"""Splits the time in which the accelerator is idle by what it waits for."""

import itertools
import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from gcsperf.base import units
from gcsperf.tracing import order
from gcsperf.tracing.evidence import Evidence, Finding
from gcsperf.tracing.sleeps import LAUNCHERS
from gcsperf.tracing.spans import COMPUTE, SLEEP, Span, Trace

START, DATA, SAVES, OTHER = KINDS = ("start", "data", "saves", "other")
FOUND_BY_THE_HOOKS = "each "  # How the `within` of a step that gcsperf has added begins.
BLOCKING_SAVE = "a blocking save"
_IN_A_THREAD = "copy the state to the CPU, and write that copy in a thread"
_ASYNC_CALLS = {
    "checkpoint.async_save": "wait for its future only before the next save",
    "torch.distributed.checkpoint": "call torch.distributed.checkpoint.async_save",
    "torch.save": f"call torch.distributed.checkpoint.async_save; or {_IN_A_THREAD}",
    "lightning.": "pass Trainer(plugins=[AsyncCheckpointIO()])",
    "orbax.": "use an AsyncCheckpointer, and wait for it only at the end",
    "transformers.": "",
}


class Idle(NamedTuple):
    """What a job's accelerator did, in modelled seconds."""

    whole: float
    steps: int
    step_time: float
    found_at: str
    """How the steps were found."""
    seconds: dict[str, float]
    """The idle time of each kind."""
    places: dict[str, list[str]]
    """For each kind, the call site with most of it, and the next if that has a fifth."""
    saves: int
    saving: float
    """How long a save is under way, whether or not a step waits for it."""

    @property
    def share(self) -> float:
        return sum(self.seconds.values()) / self.whole

    @property
    def is_saving_in_turn(self) -> bool:
        """Whether saves hold up the steps for nearly all their time."""
        return bool(self.saves) and self.seconds[SAVES] > 0.9 * self.saves * self.saving

    def best_interval(self, between_failures: float) -> float:
        """Returns the seconds between saves that lose least, by Young's formula with Daly's terms.

        It is never less than a save takes. The job must have saved.
        """
        cost = self.seconds[SAVES] / self.saves
        best = math.sqrt(2 * cost * (between_failures + self.seconds[START])) - cost
        return max(best, self.saving)

    def share_lost(self, interval: float, between_failures: float) -> float:
        """Returns the share of time that goes to saves, to restarts and to work done again."""
        cost = self.seconds[SAVES] / self.saves
        redone = (interval + cost) / 2 + self.seconds[START]
        return min(cost / (interval + cost) + redone / between_failures, 1)


def mark_steps(trace: Trace, step_time: float) -> None:
    """Marks each sleep in the user's code that lasts `step_time` as a step of computing."""
    for span in trace.spans:
        if span.kind == SLEEP and math.isclose(span.seconds, step_time, rel_tol=1e-4):
            span.kind = COMPUTE if trace.caller(span).site else SLEEP


def has_steps_twice(trace: Trace) -> bool:
    """Returns whether gcsperf has added steps to a program that has its own."""
    steps = (trace.caller(span) for span in trace.spans if span.kind == COMPUTE)
    return len({caller.within.startswith(FOUND_BY_THE_HOOKS) for caller in steps}) > 1


def of(trace: Trace) -> Idle | None:
    """Returns how the accelerator was idle, or None if the trace has no step."""
    if not (steps := _steps(trace)):
        return None
    kinds = _Kinds(trace)
    awaited = order.awaitable(trace.spans)
    last = order.critical_path(trace)[-1]
    seconds = dict.fromkeys(KINDS, 0.0)
    places: dict[str, Counter[str]] = defaultdict(Counter)
    reached = 0.0
    for index in (*steps, None):
        until = trace.seconds if index is None else trace.spans[index].start
        is_first = index == steps[0]
        left = max(until - reached, 0)
        for at in order.path_to(last if index is None else index, trace, awaited, reached):
            span = trace.spans[at]
            if (waited := min(span.end, until) - reached) > 0:
                kind = START if is_first else kinds.of(span)
                seconds[kind] += waited
                if not (caller := trace.caller(span)).within.startswith(LAUNCHERS):
                    places[kind][caller.place] += waited  # type: ignore[assignment]
                reached += waited
                left -= waited
        seconds[START if is_first else OTHER] += max(left, 0)
        reached = until if index is None else max(reached, trace.spans[index].end)
    first = trace.spans[steps[0]]
    caller = trace.caller(first)
    is_added = caller.within.startswith(FOUND_BY_THE_HOOKS)
    saves = list(_saves([s for s in trace.spans if s.start >= first.start], kinds, first.seconds))
    return Idle(
        trace.seconds,
        len(steps),
        sum(trace.spans[index].seconds for index in steps) / len(steps),
        caller.within if is_added else f"the program's own, at {caller.site}",
        {kind: round(each, 6) for kind, each in seconds.items()},
        {kind: _main_places(own) for kind, own in places.items()},
        len(saves),
        sum(saves) / len(saves) if saves else 0,
    )


def _main_places(seconds: Counter[str]) -> list[str]:
    (first, _), *others = seconds.most_common(2)
    return [first, *(place for place, own in others if 5 * own >= seconds.total() and place)]


def _steps(trace: Trace) -> list[int]:
    """Returns the index of each step, on the rank that was the last to begin it."""
    by_rank = defaultdict(list)
    for index, span in enumerate(trace.spans):
        if span.kind == COMPUTE and span.end <= trace.seconds + 1e-6:
            by_rank[trace.caller(span).rank].append(index)
    # A rank whose data has run out takes no further step, and the others go on.
    of_all = ({*each} - {None} for each in itertools.zip_longest(*by_rank.values()))
    return [max(sorted(each), key=lambda index: trace.spans[index].start) for each in of_all]


class _Kinds:
    """Tells whether a span is for data or for a save: by its object, its folder or its line."""

    def __init__(self, trace: Trace) -> None:
        self._trace = trace
        self._of_name: dict[str, set[str]] = defaultdict(set)
        self._of_site: dict[str, set[str]] = defaultdict(set)
        written = {span.name for span in trace.spans if span.kind == "upload"}
        for span in trace.spans:
            if span.kind in ("upload", "download") and span.size:
                kind = SAVES if span.name in written else DATA
                self._of_site[trace.caller(span).site].add(kind)
                for name in _from_its_own_up(span.name):
                    self._of_name[name].add(kind)

    def of(self, span: Span) -> str:
        if span.kind in ("upload", "delete"):
            return SAVES
        near = (self._of_name.get(name, ()) for name in _from_its_own_up(span.name))
        site = self._trace.caller(span).site
        clues = (*near, self._of_site.get(site, ()) if site and span.kind != COMPUTE else ())
        return next((kind for clue in clues if len(clue) == 1 for kind in clue), OTHER)


def _from_its_own_up(name: str) -> Iterator[str]:
    """Yields a name, and then those of its folders but for the bucket."""
    name = name.rstrip("/")
    while "/" in name:
        yield name
        name = name.rpartition("/")[0]


def _saves(spans: Sequence[Span], kinds: _Kinds, step_time: float) -> Iterator[float]:
    """Yields how long each save was under way. A pause as long as a step ends one."""
    groups: list[list[Span]] = []
    end = -math.inf
    for span in sorted(spans, key=lambda span: span.start):
        if span.is_request and kinds.of(span) == SAVES:
            if span.start - end > 0.99 * step_time:
                groups.append([])
            groups[-1].append(span)
            end = max(end, span.end)
    for group in groups:
        if any(span.kind == "upload" for span in group):
            yield max(span.end for span in group) - group[0].start


def blocking_saves(evidence: Evidence) -> Iterator[Finding]:
    """Finds saves that the steps wait for, from their first request to their last."""
    idle = of(evidence.trace)
    if not (idle and idle.is_saving_in_turn and idle.steps > idle.saves):
        return
    place = idle.places[SAVES][0]
    fix = next((fix for call, fix in _ASYNC_CALLS.items() if call in place), _IN_A_THREAD)
    what = f"{idle.saves:,} save(s) of {units.seconds(idle.saving)}, beside which no step runs"
    yield Finding(BLOCKING_SAVE, what, place, idle.seconds[SAVES], fix, is_promised=False)
