"""What one run of a program gives."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from gcsperf.base.errors import WorkloadError
from gcsperf.measure.computing import Computed
from gcsperf.measure.load import CpuReading
from gcsperf.measure.messages import Reading
from gcsperf.simulation.control import Tally
from gcsperf.tracing.spans import Trace

WARM_UP = 0  # The index of a workload's first round.


@dataclass
class HostRound:
    """What one host saw of one round."""

    host: int = 0
    readings: list[Reading] = field(default_factory=list)
    """What each of its ranks measured."""
    tally: Tally = Tally()
    cpu_before: CpuReading = CpuReading()
    cpu_after: CpuReading = CpuReading()
    computed: Computed = field(default_factory=Computed)


Round = Sequence[HostRound]


@dataclass
class Trial:
    """One run of a program, in fresh processes."""

    rounds: list[Round] = field(default_factory=list)
    """A workload's warm-up and its further rounds, or a command's only round."""
    traces: list[Trace] = field(default_factory=list)
    """The trace of each round, if the trial was traced."""
    unclocked: str = ""
    """Why the virtual clock was given up, if it was."""
    imported: dict[str, str] = field(default_factory=dict)
    """The file behind each module that rank 0 imported."""
    returned: Any = None
    """What rank 0 returned, if it ran an existing test."""
    parts: dict[str, dict[str, float]] = field(default_factory=dict)
    """For an ordinary test: the figures of its call, of its fixtures, and of what it shares."""
    exit_code: int = 0
    """A command's exit code, or minus the signal that ended it."""
    is_interrupted: bool = False
    """Whether Ctrl-C or SIGTERM came, and was passed on to the command."""
    failure: str = ""
    """Why gcsperf stopped a command, if it did."""
    unclosed_streams: Sequence[str] = ()
    """The objects that the program began to write over gRPC, and never closed."""

    @property
    def trace(self) -> Trace:
        """The trace of the last round."""
        return self.traces[-1]

    @property
    def warnings(self) -> list[str]:
        tallies = (host.tally for round in self.rounds for host in round)
        return list(dict.fromkeys(text for tally in tallies for text in tally.warnings))

    def require_closed_streams(self) -> None:
        """Raises WorkloadError if the program has left a stream open, and so may have lost data."""
        if streams := self.unclosed_streams:
            raise WorkloadError(
                f"{len(streams)} stream(s) were never closed, so what was not flushed is lost; "
                f"close the one that writes {streams[0]}"
            )


def round_name(index: int) -> str:
    return f"round{index:04}"  # All have one length, since checkpoints hold their own path.
