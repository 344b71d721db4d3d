"""What a program spends without progress: events, and computing."""

import time
from collections.abc import Callable, Mapping

from gcsperf.service.request import Request
from gcsperf.tracing.spans import Caller

LOOK_EVERY = 0.02  # Real seconds.
SUSPECT_TIMER = 40  # It counts as this many others.


class EventBudget:
    """Finds a program that would never end. On the virtual clock it would never wait, either.

    Timers that ring with no request in flight, and requests that are made again after a pause or
    a failure, are no progress. A new request is, and renews the budget.
    """

    def __init__(self, most: int) -> None:
        self._most = most
        self._spent = 0
        self._seen: set[int] = set()
        self._has_paused = False
        self._repeated = ""
        self._last_caller = "[]"

    def count_timer(self, caller: str, is_suspect: bool = False) -> None:
        """`is_suspect` says that it is a timeout in a process that is liable to hang."""
        self._spent += SUSPECT_TIMER if is_suspect else 1
        self._has_paused = True
        self._last_caller = caller

    def count_request(self, request: Request) -> None:
        is_failure = request.fault.is_failure or request.status >= 400
        if hash(request.identity) not in self._seen:
            self._seen.add(hash(request.identity))
            self._spent = 0
            self._repeated = ""
        elif self._has_paused or is_failure:
            self._spent += 1
            self._repeated = f"the {request.kind} of {request.path}"
            self._last_caller = self._last_caller if self._has_paused else request.caller
        self._has_paused = False

    @property
    def failure(self) -> str:
        """Says where the program is stuck, once the budget is spent. Until then it is empty."""
        if self._spent <= self._most:
            return ""
        what = f"repeating {self._repeated}" if self._repeated else "with no request"
        place = Caller.parse(self._last_caller).place or "a line that is not known"
        return (
            f"the program does not seem to end: over {self._most:,} timers and retries have "
            f"passed, {what}, last at {place}; if it does end, raise --perf-timeout, which raises "
            "this limit too"
        )


class Stretch:
    """Measures the computing since the clock last moved. A busy machine does not lengthen it."""

    def __init__(self, cpu_times: Callable[[], Mapping[int, int]]) -> None:
        self._cpu_times = cpu_times
        self.renew()

    def renew(self) -> None:
        self._looked_at = time.monotonic()
        self._cpu: Mapping[int, int] | None = None
        self.seconds = 0.0
        self._taken = 0.0

    def look(self) -> bool:
        """Brings `seconds` up to date, unless it was just now. Returns whether it has."""
        now = time.monotonic()
        if now - self._looked_at < LOOK_EVERY:
            return False
        before, self._cpu = self._cpu, self._cpu_times()
        if before is not None:
            used = sum(max(cpu - before.get(pid, 0), 0) for pid, cpu in self._cpu.items())
            self.seconds += min(used / 1e9, now - self._looked_at)
        self._looked_at = now
        return True

    def take(self) -> float:
        """Returns the seconds that no earlier call has returned."""
        new, self._taken = self.seconds - self._taken, self.seconds
        return new
