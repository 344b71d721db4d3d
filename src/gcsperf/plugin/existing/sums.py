"""Adds up the blocks of one row of an ordinary test, into a trial of one round."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import zip_longest

from gcsperf.gate.results.record import CALL, SHARED
from gcsperf.measure.computing import Computed
from gcsperf.measure.figures import computing, memory, modelled
from gcsperf.measure.messages import Reading
from gcsperf.measure.trial import HostRound, Trial
from gcsperf.plugin.existing.ledger import UNGATED
from gcsperf.service import counting
from gcsperf.service.request import KINDS
from gcsperf.simulation.control import Tally
from gcsperf.tracing.spans import Trace

_WAITING = (*KINDS, "bytes_up", "bytes_down", "modelled_time", "serial_requests", "connections")
# A part keeps a figure of its computing only if that is this large, since no rule sees less.
_LEAST = {
    "cpu": 1e-3,
    computing.BYTECODES.name: 1e-4 / computing.BYTECODE_PRICE,
    computing.MEMORY_TRAFFIC.name: 1e-4 / computing.COPY_PRICE,
    computing.SYNCS.name: 1,
    memory.PORTABLE.name: 2**20,
}


@dataclass
class Blocks:
    """The blocks of one row, and their traces if they have any."""

    rounds: list[HostRound] = field(default_factory=list)
    traces: list[Trace] = field(default_factory=list)

    @property
    def are_zeros(self) -> bool:
        """Whether they have no request and no wait."""
        return not any(
            _exact_figures(block).get(name) for block in self.rounds for name in _WAITING
        )


def by_row(trial: Trial) -> dict[str, Blocks]:
    found: dict[str, Blocks] = defaultdict(Blocks)
    for (block,), trace in zip_longest(trial.rounds, trial.traces):
        found[block.readings[0].row].rounds.append(block)
        found[block.readings[0].row].traces += [trace] if trace else []
    found.pop(UNGATED, None)
    return found


def as_a_trial(whole: Trial, own: Blocks, shared: Iterable[Blocks] = ()) -> Trial:
    """Returns the trial of one row. `shared` has the blocks of the other rows that it needed."""
    readings = [block.readings[0] for block in own.rounds]
    names = dict.fromkeys(name for reading in readings for name in reading.by_part)
    parts = {name: _added(each.by_part.get(name, {}) for each in readings) for name in names}
    parts = {name: _notable(figures) for name, figures in parts.items()}
    parts = {name: figures for name, figures in parts.items() if figures or name == CALL}
    parts = parts if parts.keys() - {CALL} else {}
    if needed := _notable(_added(_figures(block) for each in shared for block in each.rounds)):
        parts[SHARED] = needed
    longest = max(own.traces, key=lambda trace: len(trace.spans), default=None)
    return replace(
        whole,
        rounds=[[_merged(own.rounds)]],
        traces=[longest] if longest else [],
        parts=parts,
    )


def _added(several: Iterable[Mapping[str, float]]) -> dict[str, float]:
    total: Counter[str] = Counter()
    for figures in several:
        total.update(figures)
    return dict(total)


def _rough(value: float) -> float:
    """Returns three digits of a figure of computing, which is all that repeats."""
    short = float(f"{value:.3g}")
    return int(short) if short >= 100 else short


def _notable(figures: Mapping[str, float]) -> dict[str, float]:
    exact = {name: round(figures[name], 6) for name in _WAITING if figures.get(name)}
    large = (name for name, least in _LEAST.items() if figures.get(name, 0) >= least)
    return {
        name: int(value) if value == int(value) else value
        for name, value in (exact | {name: _rough(figures[name]) for name in large}).items()
    }


def _exact_figures(block: HostRound) -> dict[str, float]:
    reading = block.readings[0]
    return {
        **(block.tally.counts or {}),
        modelled.TIME.name: reading.modelled.get(reading.row, 0),
        modelled.SERIAL_REQUESTS.name: reading.serial_requests,
        modelled.CONNECTIONS.name: block.tally.connections or 0,
    }


def _figures(block: HostRound) -> dict[str, float]:
    return _exact_figures(block) | {
        "cpu": block.tally.computing,
        computing.BYTECODES.name: block.computed.bytecodes,
        computing.MEMORY_TRAFFIC.name: sum(block.computed.memory_traffic.values()),
        computing.SYNCS.name: block.computed.syncs,
    }


def _merged(blocks: Sequence[HostRound]) -> HostRound:
    """Returns one block that took as much as all of these."""
    readings = [block.readings[0] for block in blocks]
    tallies = [block.tally for block in blocks]
    computed = [block.computed for block in blocks]
    waits = [each.modelled[each.row] for each in readings if each.modelled]
    gauges = {name for each in readings for name in each.gauged}
    reading = Reading(
        ended=_rough(sum(each.ended - each.began for each in readings)),
        probes=[_rough(min(probe for each in readings for probe in each.probes))],
        device=readings[-1].device,
        modelled={"": sum(waits)} if waits else {},
        serial_requests=sum(each.serial_requests for each in readings),
        is_counted=any(each.is_counted for each in readings),
        cpu=sum(each.cpu for each in readings),
        gauged={
            name: _rough(max(each.gauged.get(name, 0) for each in readings)) for name in gauges
        },
    )
    quiet = (max(tally.quiet_at, wait) for tally, wait in zip(tallies, waits, strict=False))
    tally = Tally(
        counting.empty_counts() | _added(each.counts or {} for each in tallies),  # type: ignore[arg-type]
        sum(each.connections or 0 for each in tallies),
        quiet_at=sum(quiet),
        estimated=sum(each.estimated for each in tallies),
        computing=_rough(sum(each.computing for each in tallies)),
        attempts=sum(each.attempts for each in tallies),
        bytes_sent_again=sum(each.bytes_sent_again for each in tallies),
        warnings=tuple(text for each in tallies for text in each.warnings),
    )
    work = Computed(
        computed[0].has_library,
        {0: int(_rough(sum(sum(each.memory_traffic.values()) for each in computed)))},
        {0: [cost for each in computed for own in each.functions.values() for cost in own]},
        bytecodes=sum(each.bytecodes for each in computed),
        syncs=sum(each.syncs for each in computed),
        cpu=sum(each.cpu for each in computed),
        children_memory=max(each.children_memory for each in computed),
        native_functions=[cost for each in computed for cost in each.native_functions],
        instructions=sum(each.instructions for each in computed),
    )
    return HostRound(readings=[reading], tally=tally, computed=work)
