"""How a file lays out a trial. Users' scripts read these keys, so they must stay where they are."""

from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from gcsperf.gate.results.record import Amount, Positive, TrialRecord, Value
from gcsperf.service import counting

# The figures that have a key of their own, by that key.
_OWN_KEYS = {"times": "time", "cpu": "cpu", "memory": "memory", "device_memory": "device_memory"}


class _Stored(Struct, omit_defaults=True):
    times: Annotated[tuple[Positive, ...], Meta(min_length=1)]
    probes: tuple[Positive, ...] = ()
    cpu: tuple[Amount, ...] = ()
    memory: tuple[Amount, ...] = ()
    device_memory: tuple[Amount, ...] = ()
    counts: tuple[dict[str, Amount], ...] = ()
    figures: dict[str, tuple[Value, ...]] = {}
    others: Amount | None = None
    ranks: tuple[Amount, ...] = ()
    seed: int | None = None
    calls: Annotated[int, Meta(ge=1)] = 1
    parts: dict[str, dict[str, Value]] = {}


class _Trials(Struct):
    trials: tuple[_Stored, ...]


def read(entries: Any) -> tuple[TrialRecord, ...]:
    stored = msgspec.convert({"trials": entries}, _Trials)  # So that an error names the key.
    return tuple(_read_one(trial, place) for place, trial in enumerate(stored.trials))


def _read_one(stored: _Stored, place: int) -> TrialRecord:
    figures = dict(stored.figures)
    for key, name in _OWN_KEYS.items():
        if values := getattr(stored, key):
            figures[name] = values
    for name in dict.fromkeys(name for counts in stored.counts for name in counts):
        figures[name] = tuple(counts[name] for counts in stored.counts if name in counts)
    seed = place if stored.seed is None else stored.seed
    return TrialRecord(
        figures, stored.probes, stored.others, stored.ranks, seed, stored.calls, stored.parts
    )


def write(trials: tuple[TrialRecord, ...]) -> list[dict[str, Any]]:
    return [msgspec.to_builtins(_write_one(each, place)) for place, each in enumerate(trials)]


def _write_one(trial: TrialRecord, place: int) -> _Stored:
    elsewhere = (*_OWN_KEYS.values(), *counting.NAMES)
    return _Stored(
        times=trial.times,
        probes=trial.probes,
        cpu=trial.values("cpu"),
        memory=trial.values("memory"),
        device_memory=trial.values("device_memory"),
        counts=tuple(trial.counts),
        figures={name: values for name, values in trial.figures.items() if name not in elsewhere},
        others=trial.others,
        ranks=trial.ranks,
        seed=None if trial.seed == place else trial.seed,
        calls=trial.calls,
        parts=trial.parts,
    )
