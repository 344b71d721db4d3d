"""Begins and ends the timed blocks of one port of the store, each on a clock of its own."""

import time

from msgspec.structs import replace

from gcsperf.service import counting
from gcsperf.service.bucket_types import BUCKET_TYPES
from gcsperf.service.costs import CostModel
from gcsperf.simulation.bad_day import BadDay
from gcsperf.simulation.clock import loop
from gcsperf.simulation.clock.virtual import VirtualClock
from gcsperf.simulation.control import Start, Tally
from gcsperf.store import wall_clock
from gcsperf.store.real_clock import RealClock
from gcsperf.store.recorder import Recorder
from gcsperf.store.service import Block, Service
from gcsperf.tracing.spans import Trace


class Blocks:
    """Switches a service from one block to the next."""

    def __init__(self, service: Service) -> None:
        self.trace = Trace()
        """The trace of the last block."""
        self.clock: VirtualClock | None = None
        """The virtual clock of the block under way, if it has one."""
        self._service = service
        self._start = Start("none")

    async def start(self, start: Start) -> str:
        """Begins a block. Returns why it cannot have the virtual clock, if that was asked for."""
        service = self._service
        self._stop_clock()
        self._start = start
        recorder = Recorder() if start.is_traced else Recorder(most=0)
        costs = CostModel.of(start.network, BUCKET_TYPES[start.bucket_type])
        if not start.clocking:
            await service.drain()
            wall_clock.source = time.time
            service.block = Block(RealClock(costs), recorder)
            return ""
        costs = costs if start.shares_limits else costs.without_shared_limits()
        bad_day = BadDay(start.faults, start.seed) if start.faults else None
        # The set-up's last requests may still be on their way, and are none of the block's.
        service.block = Block(RealClock())
        try:
            clock = self.clock = VirtualClock(costs, start.clocking, recorder, bad_day)
        except OSError as error:
            return f"the store cannot see the program's threads and timers ({error.strerror})"
        wall_clock.source = clock.wall_time
        loop.running().clocks.add(clock)
        await clock.begin(start.seed)
        service.block = Block(clock, recorder)
        return clock.unclocked

    async def stop(self, is_aborted: bool = False) -> Tally:
        """Ends the block. Unless the program has failed, waits for the work that outlives it."""
        service = self._service
        block = service.block
        if block is service.between_blocks:
            return Tally(counting.empty_counts(), 0)
        clock = self.clock
        ended_at, last_span = (clock.now, clock.last_span) if clock else (0, None)
        tally = await clock.end(runs_on=not is_aborted) if clock else Tally()
        self._stop_clock()
        is_modelled = clock is not None and not tally.unclocked
        if not (is_modelled or is_aborted):
            await service.drain()
        service.block = service.between_blocks
        block.close()
        self.trace = block.trace()
        self.trace.caveat = tally.unclocked
        self.trace.bucket_type = self._start.bucket_type
        self.trace.faults = str(self._start.faults or "")
        if is_modelled:
            self.trace.network = self._start.network
            self.trace.seconds = ended_at
            self.trace.estimated = tally.estimated
            self.trace.last_span = last_span
        warnings = tuple(filter(None, [block.warning, *tally.warnings]))
        return replace(tally, counts=block.counts, connections=block.connections, warnings=warnings)

    def _stop_clock(self) -> None:
        if self.clock:
            self.clock.give_up("the round has ended")
            loop.running().clocks.discard(self.clock)
            self.clock = None
