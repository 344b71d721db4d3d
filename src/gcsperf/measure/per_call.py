"""Divides the figures of a round that repeats one call by the number of its calls."""

import dataclasses
from typing import Any

from msgspec.structs import replace

from gcsperf.measure.figures import leaks
from gcsperf.measure.trial import HostRound, Round

_LEAKS = {figure.name for figure in leaks.FIGURES}


def of(round: Round) -> Round:
    """Returns the round as one of its calls would be. Peaks stay as they are."""
    calls = next(reading.calls for host in round for reading in host.readings)
    return round if calls == 1 else [_of_a_host(host, calls) for host in round]


def _of_a_host(host: HostRound, calls: int) -> HostRound:
    def divided(owner: Any, *names: str) -> dict[str, Any]:
        return {name: share(getattr(owner, name)) for name in names}

    def share(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: share(each) for key, each in value.items()}
        return value and value / calls

    computed = host.computed
    functions = {
        rank: [
            replace(
                cost,
                bytecodes=cost.bytecodes // calls,
                cpu=cost.cpu / calls,
                memory_traffic=cost.memory_traffic // calls,
            )
            for cost in own
        ]
        for rank, own in computed.functions.items()
    }
    readings = [
        replace(
            reading,
            modelled=reading.modelled | share({reading.row: reading.modelled.get(reading.row)})
            if reading.row in reading.modelled
            else reading.modelled,
            serial_requests=share(reading.serial_requests),
            gauged=reading.gauged | share({k: v for k, v in reading.gauged.items() if k in _LEAKS}),
        )
        for reading in host.readings
    ]
    of_the_store = ("counts", "connections", "quiet_at", "estimated", "computing", "attempts")
    of_the_library = ("memory_traffic", "bytecodes", "syncs", "cpu", "instructions")
    return dataclasses.replace(
        host,
        readings=readings,
        tally=replace(host.tally, **divided(host.tally, *of_the_store, "bytes_sent_again")),
        computed=dataclasses.replace(
            computed, functions=functions, **divided(computed, *of_the_library)
        ),
    )
