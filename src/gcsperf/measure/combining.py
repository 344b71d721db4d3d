"""Combines what each rank and host read in a round into one value of each figure."""

import operator
import statistics
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence

from gcsperf.declarations.figure import LARGEST, Figure
from gcsperf.measure.figures import computing, estimated, memory, modelled
from gcsperf.measure.messages import Reading
from gcsperf.measure.trial import Round
from gcsperf.service.request import KINDS
from gcsperf.tracing.profile import FunctionCost

Figures = dict[str, tuple[float, ...]]
"""For each figure's name, its value in each round."""


def readings(round: Round) -> list[Reading]:
    return [reading for host in round for reading in host.readings]


def times(round: Round) -> dict[str, float]:
    """Returns each row's time in a round. The slowest rank counts."""
    # Only the ranks of one pytest are known to share a clock. All were released together.
    of_hosts = [
        max(each.ended for each in host.readings) - min(each.began for each in host.readings)
        for host in round
        if host.readings
    ]
    first = readings(round)[0]
    found = {first.row: max(of_hosts) / first.calls}
    for reading in readings(round):
        for row, seconds in reading.parts.items():
            found[row] = max(seconds, found.get(row, 0))
    return {row: _trim(seconds) for row, seconds in found.items()}


def rank_times(rounds: Sequence[Round]) -> tuple[float, ...]:
    """Returns each rank's own time in its median round, or nothing for a single rank."""
    by_rank = zip(*map(readings, rounds), strict=True)
    medians = [statistics.median(reading.own_time for reading in own) for own in by_rank]
    return tuple(map(_trim, medians)) if len(medians) > 1 else ()


def counts(rounds: Sequence[Round]) -> Figures:
    found = defaultdict(list)
    for round in rounds:
        for name, count in _counts_of(round).items():
            found[name].append(count)
    return {name: tuple(values) for name, values in found.items()}


def _counts_of(round: Round) -> Counter[str]:
    total: Counter[str] = Counter()
    for host in round:
        total.update(host.tally.counts or {})
    return total


def gauged(rounds: Sequence[Round]) -> Figures:
    """Returns what each gauge read, summed over the ranks, if all of them have it."""
    found = defaultdict(list)
    for ranks in map(readings, rounds):
        for name in ranks[0].gauged:
            values = [rank.gauged[name] for rank in ranks if name in rank.gauged]
            if len(values) == len(ranks) and _are_storable(values):
                found[name].append(sum(values))
    return {name: tuple(values) for name, values in found.items()}


def declared(rounds: Sequence[Round], declarations: Sequence[Figure]) -> Figures:
    """Returns the declared figures that the workload reported. The worst rank counts."""
    found = {}
    for figure in declarations:
        worst = max if figure.worse == "higher" else min
        if not figure.gauge and (values := _reported(rounds, figure.name, worst)):
            found[figure.name] = values
    return found


def undeclared(rounds: Sequence[Round], declarations: Sequence[Figure]) -> Figures:
    taken = {figure.name for figure in declarations if not figure.gauge}
    names = (name for round in rounds for rank in readings(round) for name in rank.reported)
    found = {name: _reported(rounds, name, max) for name in dict.fromkeys(names)}
    return {name: values for name, values in found.items() if values and name not in taken}


def _reported(
    rounds: Sequence[Round], name: str, worst: Callable[[list[float]], float]
) -> tuple[float, ...]:
    found = []
    for ranks in map(readings, rounds):
        values = [rank.reported[name] for rank in ranks if name in rank.reported]
        if values and _are_storable(values):
            found.append(worst(values))
    return tuple(found)


def _are_storable(values: Iterable[float]) -> bool:
    return all(abs(value) <= LARGEST for value in values)  # NaN is not.


def timed_cpu(rounds: Sequence[Round]) -> Figures:
    """Returns the ranks' CPU time as `rank_cpu`, and with their children and the store as `cpu`."""
    of_all = [
        sum(max(host.cpu_after.ours - host.cpu_before.ours, 0) for host in round)
        / readings(round)[0].calls
        for round in rounds
    ]
    of_ranks = (sum(reading.cpu for reading in readings(round)) for round in rounds)
    return {"cpu": tuple(map(_trim, of_all)), "rank_cpu": tuple(map(_trim, of_ranks))}


def _with_the_first(first: str, later: str, values: Iterable[float]) -> Figures:
    """Returns the values of all rounds as two figures: the warm-up's, and the others'."""
    of_first, *of_later = values
    return {first: (of_first,), later: tuple(of_later)}


def is_counted(round: Round) -> bool:
    return readings(round)[0].is_counted


def _at_full_speed(all_rounds: Sequence[Round], seconds: Iterable[float]) -> list[float]:
    """Returns each round's seconds. Counting slows a round, so it takes a neighbour's if less."""
    found = list(seconds)
    for index in range(1, len(found)):
        if is_counted(all_rounds[index]):
            # A fast function's first call says nothing of the later ones, which it repeats.
            repeated = [
                at
                for at in range(index + 1, len(found))[:1]
                if readings(all_rounds[at])[0].calls > 1
            ]
            found[index] = min(found[at] for at in (index - 1, index, *repeated))
    return list(map(_trim, found))


def _estimate(times: Iterable[float], cpu: Iterable[float]) -> Figures:
    names = (estimated.FIRST_ROUND_TIME.name, estimated.TIME.name)
    first_cpu, later_cpu = (estimated.COMPUTING_IN[name] for name in names)
    return _with_the_first(*names, map(_trim, times)) | _with_the_first(first_cpu, later_cpu, cpu)


def estimated_time(all_rounds: Sequence[Round]) -> Figures:
    """Returns the virtual clock's estimates. That clock runs on one host only."""
    tallies = [round[0].tally for round in all_rounds]
    waits = [_modelled_time(readings(round)[0].row, round) or 0 for round in all_rounds]
    excess = (max(tally.estimated - wait, 0) for tally, wait in zip(tallies, waits, strict=True))
    times = map(operator.add, waits, _at_full_speed(all_rounds, excess))
    return _estimate(times, _at_full_speed(all_rounds, (each.computing for each in tallies)))


def really_delayed(all_rounds: Sequence[Round]) -> Figures:
    """Returns the measured times of a trial with real delays."""
    measured = [times(round)[readings(round)[0].row] for round in all_rounds]
    return {estimated.DELAYED_TIME.name: tuple(_at_full_speed(all_rounds, measured)[1:])}


def _cpu_time(round: Round) -> float:
    """Returns the CPU time of the ranks, and of their children where the library tells that."""
    return sum(host.computed.cpu or sum(each.cpu for each in host.readings) for host in round)


def unmodelled_part(found: Figures) -> Figures:
    """Returns the time of a part that was recorded from a plain number, as its estimate."""
    return {} if modelled.TIME.name in found else {estimated.TIME.name: found["time"]}


def counted(rounds: Sequence[Round], has_warm_up: bool) -> Figures:
    """Returns the figures of the rounds that counted bytecodes."""
    rounds = list(filter(is_counted, rounds))
    counts = tuple(sum(host.computed.bytecodes for host in round) for round in rounds)
    found: Figures = {computing.BYTECODES.name: counts}
    if has_warm_up:
        found[estimated.COUNTED_CPU_TIME.name] = tuple(_trim(_cpu_time(each)) for each in rounds)
    return found if rounds else {}


def resources(rounds: Sequence[Round]) -> Figures:
    """Returns what the gauges read, and what gcsperf's library counted."""
    found = gauged(rounds)
    computed = [[host.computed for host in round] for round in rounds]
    if all(host.has_library for hosts in computed for host in hosts):
        found[computing.SYNCS.name] = tuple(sum(host.syncs for host in hosts) for hosts in computed)
        found[computing.MEMORY_TRAFFIC.name] = tuple(
            sum(sum(host.memory_traffic.values()) for host in hosts) for hosts in computed
        )
    if peaks := found.get(memory.PORTABLE.name):
        of_children = (sum(host.children_memory for host in hosts) for hosts in computed)
        found[memory.PORTABLE.name] = tuple(map(sum, zip(peaks, of_children, strict=False)))
    return found


def instructions(rounds: Sequence[Round]) -> Figures:
    counts = tuple(sum(host.computed.instructions for host in round) for round in rounds)
    return {computing.INSTRUCTIONS.name: counts}


def functions(rounds: Sequence[Round]) -> list[FunctionCost]:
    """Returns what each Python function computed in the mean round."""
    of_ranks = (
        own for round in rounds for host in round for own in host.computed.functions.values()
    )
    return _in_the_mean_round((each for own in of_ranks for each in own), len(rounds))


def native_functions(rounds: Sequence[Round]) -> list[FunctionCost]:
    found = (each for round in rounds for host in round for each in host.computed.native_functions)
    return _in_the_mean_round(found, len(rounds))


def _in_the_mean_round(costs: Iterable[FunctionCost], rounds: int) -> list[FunctionCost]:
    by_name = defaultdict(list)
    for cost in costs:
        by_name[cost.function].append(cost)
    return [
        FunctionCost(
            name,
            max(parts, key=lambda part: part.cpu).call_site,
            bytecodes=sum(part.bytecodes for part in parts) // rounds,
            cpu=sum(part.cpu for part in parts) / rounds,
            memory_traffic=sum(part.memory_traffic for part in parts) // rounds,
            instructions=sum(part.instructions for part in parts) // rounds,
        )
        for name, parts in by_name.items()
    ]


def clocked_row(row: str, all_rounds: Sequence[Round], has_counts: bool) -> Figures:
    """Returns a row's modelled times. A part that was given a plain number has none."""
    first, *later = (_modelled_time(row, round) for round in all_rounds)
    seconds = tuple(each for each in later if each is not None)
    if len(seconds) < len(later):
        return {}
    found: Figures = {modelled.TIME.name: seconds}
    if first is not None:
        found[modelled.FIRST_ROUND_TIME.name] = (first,)
    if has_counts:
        found[modelled.SERIAL_REQUESTS.name] = tuple(
            max(reading.serial_requests for reading in readings(round)) for round in all_rounds[1:]
        )
    return found


def clocked_block(all_rounds: Sequence[Round], has_counts: bool) -> Figures:
    """Returns the virtual clock's figures of the whole block."""
    first, *rounds = all_rounds
    tallies = [round[0].tally for round in rounds]
    found: Figures = {}
    if has_counts:
        found[modelled.UNTIL_QUIET.name] = tuple(map(_time_until_quiet, rounds))
        found[modelled.CONNECTIONS.name] = tuple(tally.connections or 0 for tally in tallies)
        requests = sum(_counts_of(first)[kind] for kind in KINDS)
        found[modelled.FIRST_ROUND_REQUESTS.name] = (requests,)
    return found


def of_a_bad_day(rounds: Sequence[Round]) -> Figures:
    tallies = [round[0].tally for round in rounds]
    return {
        modelled.ATTEMPTS.name: tuple(tally.attempts for tally in tallies),
        modelled.SENT_AGAIN.name: tuple(tally.bytes_sent_again for tally in tallies),
    }


def without_the_first_round(found: Figures) -> Figures:
    """Drops the first round's figures. On a bad day one round has too much luck to be judged."""
    return {name: values for name, values in found.items() if not name.startswith("first_round")}


def _modelled_time(row: str, of_round: Round) -> float | None:
    seconds = [rank.modelled[row] for rank in readings(of_round) if row in rank.modelled]
    return round(max(seconds), 6) if seconds else None


def _time_until_quiet(of_round: Round) -> float:
    block = _modelled_time(readings(of_round)[0].row, of_round)
    return max(block or 0, round(of_round[0].tally.quiet_at, 6))


def probes(rounds: Sequence[Round]) -> tuple[float, ...]:
    of_rounds = ([probe for rank in readings(round) for probe in rank.probes] for round in rounds)
    return tuple(_trim(statistics.geometric_mean(seconds)) for seconds in of_rounds if seconds)


def others(rounds: Sequence[Round]) -> float:
    """Returns the share of its cores, 0 to 1, that other processes took on the busiest host."""
    ours: dict[int, float] = defaultdict(float)
    everyone = {}
    for early, late in zip(rounds[0], rounds[-1], strict=True):
        before = early.cpu_before
        after = late.cpu_after
        capacity = (after.at - before.at) * after.cores
        ours[early.host] += (after.ours - before.ours) / capacity
        if early.readings:
            everyone[early.host] = (after.everyone - before.everyone) / capacity
    most = max(0.0, *(busy - ours[host] for host, busy in everyone.items()))
    return round(min(most, 1.0), 3)


def _trim(value: float) -> float:
    return float(f"{value:.6g}")
