"""The pytest process's part in a trial. It acts wherever the ranks meet, while they wait."""

import contextlib
import logging
import time
from collections.abc import Callable, Sequence
from typing import Any

from msgspec.structs import replace

from gcsperf.base.errors import WorkloadError
from gcsperf.measure import messages
from gcsperf.measure.computing import ComputingMeter
from gcsperf.measure.load import CpuReading
from gcsperf.measure.ranks.hosts import Hosts
from gcsperf.measure.ranks.ranks import Ranks
from gcsperf.measure.simulation import Simulation
from gcsperf.measure.trial import HostRound, Trial, round_name
from gcsperf.simulation.clock.watcher import Watcher

log = logging.getLogger(__name__)

LONGEST_SETTLING = 1  # The CPU seconds for which a thread that never sleeps is waited for.


class Conductor:
    """Leads one trial's ranks through their rounds."""

    def __init__(
        self,
        ranks: Ranks,
        hosts: Hosts,
        simulation: Simulation,
        meter: ComputingMeter,
        empty_round_folder: Callable[[str], None],
        roots: Sequence[int],
    ) -> None:
        """The program is the processes under the `roots`."""
        self._roots = roots
        self.ranks = ranks
        self._hosts = hosts
        self._simulation = simulation
        self._meter = meter
        self._empty_round_folder = empty_round_folder
        self._trial = Trial()
        self._round = HostRound(hosts.place.host)
        self._is_counting = False

    @property
    def round_index(self) -> int:
        return len(self._trial.rounds)

    def run_on(self, order: object) -> Trial:
        """Gives an order to ranks that have finished and wait for one. Returns the new rounds."""
        self._trial = Trial()
        self.ranks.renew_deadline()
        self.ranks.release(order)
        return self.run()

    def run(self) -> Trial:
        while True:
            own = self.ranks.meet()
            arrived = self._of_all_hosts(own)
            answer = None
            match arrived[0]:
                case messages.Finished(imported, returned):
                    self._trial.returned = returned
                    return self._finish(imported)
                case messages.Gathering():
                    answer = [message.pickled for message in arrived]
                case messages.Settling():
                    self._wait_until_the_ranks_sleep()
                case messages.Starting(is_warm_up):
                    self._begin_block(is_warm_up)
                case messages.Stopped():
                    self._end_block(own)
                case messages.RoundEnded():
                    self._end_round(own)
            self.ranks.release(answer)

    def _of_all_hosts(self, own: list[messages.Message]) -> list[Any]:
        gathered = self._hosts.gather(own, list[messages.Message])
        arrived = [message for of_host in gathered for message in of_host]
        points = [type(message).__name__ for message in arrived]
        if len(set(points)) > 1:
            raise WorkloadError(f"the ranks are at {points}; each must time the same rounds")
        return arrived

    def _wait_until_the_ranks_sleep(self) -> None:
        """Lets other threads finish, such as one that closes a client which was just dropped."""
        with contextlib.suppress(OSError), contextlib.closing(Watcher(self.ranks.pids)) as watcher:
            give_up = sum(watcher.cpu_times().values()) + LONGEST_SETTLING * 1e9
            quiet_looks = 0
            while quiet_looks < 2 and sum(watcher.cpu_times().values()) < give_up:
                if quiet_looks and self._simulation.store:
                    self._simulation.store.requests_seen()  # It has then answered what they sent.
                quiet_looks = quiet_looks + 1 if watcher.are_asleep() else 0
                time.sleep(0 if quiet_looks else 5e-4)

    def _begin_block(self, is_warm_up: bool) -> None:
        simulation = self._simulation
        # Off the virtual clock a warm-up gives no figure, so it need not wait for the network.
        conditions = simulation.conditions
        needs_the_store = simulation.is_clocked or conditions.options.faults
        self._is_counting = bool(needs_the_store) or not is_warm_up
        if self._is_counting:
            simulation.begin_block(self.round_index, self._roots, self.ranks.forkservers)
        if conditions.is_portable:
            self._meter.start()
        else:
            self._round.cpu_before = CpuReading.now()
        self._hosts.gather(None)  # No host's ranks start until every host is counting.

    def _end_block(self, stopped: Sequence[messages.Stopped]) -> None:
        simulation = self._simulation
        conditions = simulation.conditions
        if not conditions.is_portable:
            self._round.cpu_after = CpuReading.now()
        if self._is_counting:
            self._round.tally = simulation.end_block()
            simulation.check()
        simulation.require_the_clock_on_a_bad_day()
        if self._is_counting and conditions.is_traced and simulation.store:
            trace = simulation.store.trace()
            ended = max((message.modelled or 0 for message in stopped), default=0)
            self._trial.traces.append(replace(trace, seconds=ended) if ended else trace)
        if conditions.is_portable:
            # This has the work that outlived the block too.
            self._round.computed = self._meter.read(
                conditions.is_traced, without_killed=self._round.tally.timer_rang_amid_computing
            )

    def _end_round(self, ended: Sequence[messages.RoundEnded]) -> None:
        name = round_name(self.round_index)
        log.info("%s has ended: %s", name, self._round.tally)
        self._round.readings = [message.reading for message in ended]
        self._trial.rounds.append(self._hosts.gather(self._round, HostRound))
        self._round = HostRound(self._round.host)
        self._empty_round_folder(name)

    def _finish(self, imported: dict[str, str]) -> Trial:
        store = self._simulation.store
        self._trial.unclosed_streams = store.unclosed_streams() if store else ()
        self._trial.imported = imported
        self._trial.unclocked = self._simulation.unclocked
        return self._trial
