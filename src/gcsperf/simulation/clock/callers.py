"""Finds out who made a request or set a timer in native code, which cannot say so itself."""

import functools
import signal
from collections.abc import Callable

import msgspec

from gcsperf.base import processes
from gcsperf.service.request import Request
from gcsperf.simulation.clock.timers import Timer
from gcsperf.simulation.startup.gcsperf_hooks.table import SPIN, Process, Table
from gcsperf.tracing.spans import Caller

ANY_THREAD = -1


class Callers:
    """Asks a process's answering thread which Python line is waiting, while all else is asleep."""

    def __init__(self, table: Table) -> None:
        self._table = table
        self._rows: dict[int, Process] = {}
        self._rows_seen = 0
        self._questions: dict[tuple[int, int], list[Callable[[str], None]]] = {}
        """By process and thread, the functions that are to get the answer."""
        self._asked: tuple[Process, int, list[Callable[[str], None]]] | None = None

    def sender_of(self, request: Request) -> int:
        """Returns the id of the process that sent a request, or 0 if that lacks the library."""
        row = self._table.connected_by[request.connection.port]
        return int(self._table.processes[row - 1].id) if row else 0

    def _row_of(self, pid: int) -> Process | None:
        for row in self._table.processes_since(self._rows_seen):
            self._rows_seen += 1
            self._rows[row.id] = row
        return self._rows.get(pid)

    def ask(self, pid: int, thread: int, on_answer: Callable[[str], None]) -> None:
        """Has `on_answer` called with a Caller in JSON, in one of the next calls of `step`."""
        self._questions.setdefault((pid, thread), []).append(on_answer)

    def step(self) -> bool:
        """Takes the last answer, and asks the next question. Returns whether it woke a thread."""
        table = self._table
        if self._asked:
            process, thread, waiting = self._asked
            self._asked = None
            # There is none if a thread sleeps with the GIL in hand.
            is_answered = table.answered == thread
            _tell(waiting, table.answer.decode() if is_answered else _without_a_line(process))
        while self._questions:
            (pid, thread), waiting = self._questions.popitem()
            row = self._row_of(pid)
            if row and row.answering_thread:
                table.question, table.answered = thread, 0
                self._asked = (row, thread, waiting)
                processes.signal_thread(pid, row.answering_thread, signal.SIGRTMAX - 3)
                return True
            _tell(waiting, _without_a_line(row) if row else "[]")
        return False


def _tell(waiting: list[Callable[[str], None]], caller: str) -> None:
    for on_answer in waiting:
        on_answer(caller)


def _without_a_line(process: Process) -> str:
    caller = Caller(rank=process.rank, ranks=process.ranks, process=process.id)
    return msgspec.json.encode(caller).decode()


class TimerCallers:
    """Finds the line that set a timer, just before the timer rings."""

    def __init__(self, callers: Callers) -> None:
        self._callers = callers
        self._answers: dict[Timer, str] = {}
        # A spinner is asked only once where it is: the question costs it the GIL, and time.
        self._spinning_at: dict[int, str] = {}

    def of(self, timer: Timer) -> str | None:
        """Returns the timer's caller. If that is not known yet, it asks and returns None."""
        if timer in self._answers:
            return self._answers[timer]
        if timer.kind == SPIN and timer.thread in self._spinning_at:
            return self._spinning_at[timer.thread]
        answered = functools.partial(self._answers.__setitem__, timer)
        self._callers.ask(timer.process, timer.thread, answered)
        self._callers.step()
        return None

    def note_ring(self, timer: Timer, caller: str | None) -> None:
        self._answers.clear()
        self._spinning_at.pop(timer.thread, None)
        if timer.kind == SPIN and caller is not None:
            self._spinning_at[timer.thread] = caller

    def note_answer(self) -> None:
        """Forgets every line, since the answer to a request may send any thread elsewhere."""
        self._answers.clear()
        self._spinning_at.clear()
