"""The virtual clock.

It holds every answer and every timer until the whole program is asleep and the store has nothing
to do. Then it moves to whichever is due first, and releases that one. docs/how-it-works.md has a
drawing.
"""

import asyncio
import contextlib
import functools
import math
import time
from collections.abc import Callable, Iterator

from gcsperf.service.costs import CostModel
from gcsperf.service.request import Connection, Request
from gcsperf.service.timeline import Event, Timeline
from gcsperf.simulation.bad_day import BadDay
from gcsperf.simulation.clock import hangs
from gcsperf.simulation.clock.bodies import Bodies
from gcsperf.simulation.clock.budget import EventBudget, Stretch
from gcsperf.simulation.clock.callers import ANY_THREAD, Callers, TimerCallers
from gcsperf.simulation.clock.estimate import Estimate, ProgramCpu
from gcsperf.simulation.clock.held import Held
from gcsperf.simulation.clock.outside import CannotTell, OutsideWaits
from gcsperf.simulation.clock.run_on import RunOn
from gcsperf.simulation.clock.timers import Timer, Timers
from gcsperf.simulation.clock.watcher import Watcher
from gcsperf.simulation.control import HAS_AN_ACCELERATOR, Clocking, Tally
from gcsperf.simulation.startup.gcsperf_hooks.table import SO_FAR, SPIN, TIMEOUT, Table
from gcsperf.store.clock import Pace
from gcsperf.store.recorder import Recorder
from gcsperf.tracing.spans import COMPUTE, SLEEP, Span

# A body that has not moved for this long is with a client that waits for another answer.
STALLED = 0.05
# A busy event loop polls as a spinner does. With no answer held, a thread may owe this many times
# before it is taken to be waiting for the time to pass, and charged.
FREE_SPINS = 200
# After computing for this many seconds at one instant, a program may be waiting for a deadline.
PREEMPT_AFTER = 1
REAL_TIMEOUT = "a client timed out by the real clock"
JUMPED_TO_TIMEOUT = "a timeout rang while the program waited for something outside the clock"

HasInput = Callable[[float], bool]
"""Waits that many real seconds at most, and returns whether the store has something to do."""


_mapped = functools.lru_cache(maxsize=1)(Table.map)  # A pass has thousands of blocks on one table.


class VirtualClock:
    """The clock of one block. The store's event loop calls `step` whenever it is idle."""

    def __init__(
        self, costs: CostModel, clocking: Clocking, recorder: Recorder, bad_day: BadDay | None
    ) -> None:
        """Raises OSError if the store cannot see the program's threads or its table."""
        self.costs = costs
        self.unclocked = ""
        """Why the clock was given up, if it was."""
        self.last_span = -1
        """The answer or the timer that was released last."""
        self.has_just_rung = False
        """Whether that was a timer."""
        self._bad_day = bad_day
        self._recorder = recorder
        self._table = _mapped(clocking.table)
        self._watcher = Watcher(clocking.roots, clocking.idle, clocking.conductor)
        self._timers = Timers(self._table)
        self._callers = Callers(self._table)
        self._outside = OutsideWaits(self._table, self._watcher, self._timers)
        self._timeline = Timeline(costs)
        self._cpu = ProgramCpu(self._table)
        self._estimate = Estimate(self._cpu.take)
        self._events = EventBudget(clocking.most_events)
        self._patience = clocking.patience
        self._stretch = Stretch(self._watcher.cpu_times)
        self._goes_on_in_doubt = clocking.goes_on_in_doubt
        self._doubt = ""
        self._timer_rang_amid_computing = False
        self._hang: hangs.Hang | None = None
        self._began = time.monotonic_ns()
        self._held = Held(self._timeline, self._table)
        self._bodies = Bodies(costs, self._estimate)
        self._timer_callers = TimerCallers(self._callers)
        self._quiet_at = 0.0
        self._busy = 0
        self._all_asleep: asyncio.Future[None] | None = None
        self._has_begun = False
        self._spins = 0
        self._run_on: RunOn | None = None

    @property
    def now(self) -> float:
        return self._timeline.now

    @property
    def serial_requests(self) -> int:
        return self._timeline.serial_requests

    @property
    def wall_time(self) -> Callable[[], float]:
        return self._table.wall_time

    @property
    def is_bad_day(self) -> bool:
        return self._bad_day is not None

    @property
    def is_waited_for(self) -> bool:
        """Whether it holds an answer, or the start or the end of its block."""
        return bool(
            self._held or self._all_asleep or (self._bad_day and self._bad_day.is_waited_for)
        )

    @property
    def is_running(self) -> bool:
        return not (self._busy or self.unclocked)

    async def begin(self, seed: int) -> None:
        """Returns when the whole program is asleep, and the time is 0."""
        self._timers.stop_the_time()
        self._table.so_far[:] = [0] * len(SO_FAR)
        await self._until_all_are_asleep()
        self._timers.restart_waits()
        self._cpu.take()
        if self._bad_day:  # Native clients draw their jitter from the system.
            self._table.random_seed, self._table.random_draws = seed + 2, 0
        self._has_begun = True

    async def end(self, runs_on: bool) -> Tally:
        """Ends the block. With `runs_on`, it first waits for the work that outlives the block."""
        may_have_broken_it = REAL_TIMEOUT if self._held.timed_out else ""
        if self._outside.has_just_timed_out:
            may_have_broken_it = JUMPED_TO_TIMEOUT
        self._estimate.wait(self._outside.take_seconds())
        self._estimate.end_stretch(self.now)
        estimated = max(self._estimate.furthest, self.now)
        computing = self._estimate.computing
        self._run_on = RunOn(self.now, self._timers.sleeps())
        if runs_on:
            await self._until_all_are_asleep()
        attempts = self._bad_day.attempts if self._bad_day else None
        return Tally(
            unclocked=HAS_AN_ACCELERATOR
            if self._table.has_accelerator
            else self._doubt or self.unclocked,
            may_have_broken_it=may_have_broken_it,
            quiet_at=self._quiet_at,
            estimated=estimated,
            computing=computing,
            timer_rang_amid_computing=self._timer_rang_amid_computing,
            attempts=attempts.count if attempts else 0,
            bytes_sent_again=attempts.bytes_sent_again if attempts else 0,
            warnings=tuple(
                f"{name} does not load gcsperf's library, as a static or Go program does not, or "
                "one that is started without LD_PRELOAD; its waits are real, and not modelled"
                for name in sorted(self._outside.without_the_library)
            )
            + tuple(dict.fromkeys(hangs.fates(self._table, self._began))),
        )

    async def _until_all_are_asleep(self) -> None:
        if not self.unclocked:
            self._all_asleep = asyncio.get_running_loop().create_future()
            await self._all_asleep

    async def arrive(self, request: Request) -> None:
        self.program_went_on()
        if self.unclocked:
            return
        sender = self._callers.sender_of(request)
        if request.caller == "[]" and sender and (self._recorder.has_room or self._bad_day):
            self._callers.ask(sender, ANY_THREAD, functools.partial(self._name_caller, request))
        if self._bad_day:
            await self._bad_day.wait_for_the_draw(request)

    def _name_caller(self, request: Request, caller: str) -> None:
        request.caller = caller
        self._recorder.name_caller(request.span, caller)

    def program_went_on(self) -> None:
        """Notes that the program has sent a request, or read the clock through the store."""
        try:
            if not (self._run_on or self.unclocked):
                self._outside.program_went_on()
                self._estimate.wait(self._outside.take_seconds())
        except CannotTell as error:
            self._cannot_tell(str(error))

    async def hold(self, request: Request) -> None:
        if self._held.is_sent_again_in_real_time(request):
            self.give_up(f"{REAL_TIMEOUT}, and tried again")
        self._events.count_request(request)
        self._stop_if_endless()
        if self.unclocked:
            return
        request.start = request.end = self.now
        # All were asleep until the last release, so that is what this request waited for.
        request.after = self.last_span if self.last_span < request.span else -1
        began = self._estimate.now(self._callers.sender_of(request))
        began -= self._bodies.take_computing_beside(request)
        try:
            await self._held.answer(request, began - self.now)
        finally:
            if self._bad_day:
                self._bad_day.attempts.note_end(request)
        if not request.is_abandoned:
            self._quiet_at = self.now
            self._bodies.last_answered = request.connection

    async def compute(self, seconds: float, caller: str, process: int) -> None:
        """Returns when that much declared computing is done."""
        if seconds and not self.unclocked:
            span = Span(COMPUTE, start=self.now, after=self.last_span, status=200)
            index = self._recorder.add(span, caller)
            await self._held.computing(seconds, index, self._estimate.now(process) - self.now)
            span.end = self.now

    def transfer(self, request: Request) -> contextlib.AbstractContextManager[Pace]:
        return self._bodies.transfer(request)

    @contextlib.contextmanager
    def busy(self) -> Iterator[None]:
        self._busy += 1
        try:
            yield
        finally:
            self._busy -= 1

    def step(self, has_input: HasInput) -> bool:
        """Moves on if the whole program is asleep. Returns whether it has done anything."""
        try:
            if self._table.has_accelerator:
                raise CannotTell(HAS_AN_ACCELERATOR)
            if self._is_all_asleep(has_input):
                self._bodies.last_answered = Connection()
                return self._move_on()
            self._outside.saw_one_awake()
            self._preempt()
            return False
        except CannotTell as error:
            self.give_up(str(error))
            return True

    def _is_all_asleep(self, has_input: HasInput) -> bool:
        if not self._watcher.are_asleep():
            return False
        # A body on its way may be with the kernel, which is no thread of the program's.
        for pause in (STALLED / 10, STALLED):
            if self._bodies.are_moving and (has_input(pause) or not self._watcher.are_asleep()):
                return False
        return not has_input(0)  # A request may have been sent just before its sender slept.

    def _preempt(self) -> None:
        """Deals with a program that computes for long, perhaps until something is due.

        Its clocks then pass with its CPU time, as real ones would. That is no modelled time.
        """
        if not self._stretch.look() or self._stretch.seconds < PREEMPT_AFTER:
            return
        if not self._has_begun:
            self._end_wait_for_sleep()
        elif not (self._held or (self._bad_day and self._bad_day.is_waited_for)):
            self._timer_rang_amid_computing |= self._timers.let_pass(self._stretch.take())
        if self.is_waited_for and self._stretch.seconds > self._patience:
            raise CannotTell(
                f"a thread did not sleep for {self._patience:g} s; if it was computing "
                "and not spinning, raise --perf-timeout"
            )

    def _cannot_tell(self, reason: str) -> None:
        """Drops the modelled time. A trial that is to be taken again still skips its sleeps."""
        if self._goes_on_in_doubt:
            self._doubt = self._doubt or reason
        else:
            self.give_up(reason)

    def _stop_if_hung(self) -> bool:
        """Ends a program that nothing can wake any more. Returns whether it has done anything."""
        if self._hang:  # All its threads have answered.
            self._fail(str(self._hang))
            return True
        family = self._watcher.family
        if self._outside.asleep_for < hangs.HUNG_AFTER or self._outside.without_the_library:
            return False
        if self._run_on or hangs.may_be_woken_from_outside(self._table, family):
            return False
        self._hang = hangs.Hang(self._table, self._callers, family)
        return True

    def _move_on(self) -> bool:
        if not self._has_begun:
            return self._end_wait_for_sleep()
        if self._callers.step():
            return True
        if self._bad_day and self._bad_day.is_waited_for:
            self._bad_day.draw(self.now)
            return True
        self._estimate.end_stretch(self.now)
        if not self._held and self._timers.forgive_spinners(self._spins < FREE_SPINS):
            self._spins += 1
            self._preempt()
            self._outside.woke_a_thread()
            return True
        timer = self._next_timer()
        if event := self._timeline.advance(timer.due if timer else math.inf):
            self._release(event)
            return True
        self._outside.saw_all_asleep()
        if not timer and self._stop_if_hung():
            return True
        if not self._held and self._timers.ring_ticks():
            return False
        if timer:
            return self._ring_when_allowed(timer)
        return not self._outside.may_still_send() and self._end_wait_for_sleep()

    def _end_wait_for_sleep(self) -> bool:
        if not self._all_asleep:
            return False
        self._all_asleep.set_result(None)
        self._all_asleep = None
        self._stretch.renew()
        return True

    def _next_timer(self) -> Timer | None:
        timer = self._timers.earliest()
        if timer and self._run_on:
            return timer if self._run_on.reaches(timer, self._quiet_at, bool(self._held)) else None
        return timer

    def _release(self, event: Event) -> None:
        held = self._held.take(event)
        self._note_release(held.span, self.now + held.lag)
        self._outside.woke_a_thread()
        self.has_just_rung = False
        self._spins = 0
        self._timer_callers.note_answer()
        held.released.set_result(None)

    def _note_release(self, span: int, estimated: float) -> None:
        self._held.note_move()
        self.last_span = span
        self._timers.publish(self.now, span)
        self._estimate.begin_stretch(estimated)
        self._stretch.renew()

    def _ring_when_allowed(self, timer: Timer) -> bool:
        if self._timers.drop_if_orphaned(timer):
            return True
        jump = 0 if self._held else max(timer.due - self.now, 0)
        if self._outside.may_still_send() if self._run_on else not self._outside.allow_timer(jump):
            waiting = self._outside.visible_wait()
            if waiting and self._outside.asleep_for > self._patience:
                raise CannotTell(f"{waiting} for over {self._patience:g} s, beside a timer")
            return False
        # Native threads and spinners set many timers beside a request. Those get no span.
        is_background = (self._held or self._run_on) and (timer.kind == SPIN or not timer.is_python)
        if is_background or not self._recorder.has_room:
            self._ring(timer, None)
        elif (caller := self._timer_callers.of(timer)) is not None:
            self._ring(timer, caller)
        return True

    def _ring(self, timer: Timer, caller: str | None) -> None:
        """Moves to the timer and wakes its thread. Without a `caller` it gets no span."""
        due = max(timer.due, self.now)
        self._outside.rang(timer, 0 if self._held else due - self.now)
        self._timeline.move_to(due)
        span = Span(SLEEP, start=timer.start, end=due, after=timer.after, status=200)
        index = self.last_span if caller is None else self._recorder.add(span, caller)
        was_set = self._estimate.when_set(timer.start, timer.is_sleep and timer.kind != SPIN)
        self._note_release(index, was_set + self._outside.take_seconds() + due - timer.start)
        self._timers.ring(timer.row)
        self.has_just_rung = True
        self._timer_callers.note_ring(timer, caller)
        if self._run_on:
            self._run_on.count_timer()
        elif not self._held.requests and timer.kind != SPIN:
            forked = (row.id for row in self._table.processes_since() if row.is_forked_after_grpc)
            is_suspect = timer.kind == TIMEOUT and timer.process in forked
            self._events.count_timer(caller or "[]", is_suspect)
            self._stop_if_endless()

    def _stop_if_endless(self) -> None:
        if (failure := self._events.failure) and not (self.unclocked or self._run_on):
            self._fail("\n  ".join([failure, *hangs.fates(self._table, 0, is_hung=True)]))

    def _fail(self, failure: str) -> None:
        self._table.failure = failure.encode(errors="replace")[:8191]
        self.give_up(failure)

    def give_up(self, reason: str) -> None:
        """Lets the program go on with no delays, and with real timers."""
        if self.unclocked:
            return
        self.unclocked = reason
        self._table.random_seed = 0
        self._timers.return_to_real_time()
        if self._bad_day:
            self._bad_day.release()
        self._held.release_all()
        self._end_wait_for_sleep()
        self._watcher.close()
