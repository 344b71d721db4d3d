"""Shows how far a long run has come: which test, which trial and why, and the time left."""

import os
import sys
import time
from collections.abc import Sequence
from typing import Any

import pytest
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn

from gcsperf.gate.effort import Wanted
from gcsperf.gate.results.record import Row
from gcsperf.measure import TrialKind
from gcsperf.plugin.configuration import is_dry, is_worker

SECONDS_BETWEEN_DRAWINGS = 0.1
SECONDS_BETWEEN_LINES = 20  # In a log, where no bar can be drawn.
_FROM_A_WORKER = "gcsperf: "


def time_left(seconds_each: float, count: int) -> str:
    """Returns how long that many more tests will take, in words."""
    seconds = seconds_each * count
    return f"about {seconds / 60:.0f} min left" if seconds > 90 else f"about {seconds:.0f} s left"


class Display:
    """On a terminal, a bar in place of pytest's dots. Elsewhere, a line now and then."""

    def __init__(self, has_bar: bool) -> None:
        # It uses a copy of the descriptor, since pytest redirects the original during each test.
        self._stream = os.fdopen(os.dup(1 if has_bar else 2), "w")
        self._bar = Progress(
            BarColumn(bar_width=20),
            MofNCompleteColumn(),
            TextColumn("{task.description}", markup=False),
            console=Console(file=self._stream),
            auto_refresh=False,  # A refresh thread would use the CPU during the timed trials.
            transient=True,
            redirect_stdout=False,
            redirect_stderr=False,
        )
        self._task = self._bar.add_task("")
        self._has_bar = has_bar
        self._total = 0
        self._begun: set[str] = set()
        self._done = 0
        self._shown_at = time.monotonic()
        # The pace is taken from here on. Tests that were put off have a pace of their own.
        self._paced_from = (time.monotonic(), 0)
        self._is_past_the_pass = False

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        self._total = len(session.items)

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_node_collection_finished(self, ids: list[str]) -> None:
        self._total = len(ids)

    def pytest_runtest_logstart(self, nodeid: str, location: tuple[str, int | None, str]) -> None:
        if location[2].startswith(_FROM_A_WORKER):
            self.show(location[2].removeprefix(_FROM_A_WORKER))
        elif nodeid not in self._begun:
            self._begun.add(nodeid)
            self.show(nodeid.rpartition("::")[2], is_urgent=len(self._begun) == 1)
            if len(self._begun) == self._total and self._total - self._done > 1:
                self._is_past_the_pass = True
                self._paced_from = (time.monotonic(), self._done)

    def pytest_runtest_logfinish(self) -> None:
        self._done += 1

    def show(self, text: str, is_urgent: bool = True) -> None:
        """Shows what is running, unless something was shown only a moment ago."""
        now = time.monotonic()
        pause = (
            SECONDS_BETWEEN_DRAWINGS * (not is_urgent) if self._has_bar else SECONDS_BETWEEN_LINES
        )
        if now - self._shown_at < pause:
            return
        self._shown_at = now
        began, done_then = self._paced_from
        reached = self._done if self._is_past_the_pass else max(len(self._begun) - 1, self._done)
        if reached > done_then:
            text += f"; {time_left((now - began) / (reached - done_then), self._total - reached)}"
        if self._has_bar:
            self._bar.start()
            self._bar.update(
                self._task, total=self._total, completed=reached, description=text, refresh=True
            )
        else:
            print(f"\ngcsperf: {reached}/{self._total}, {text}", file=self._stream, flush=True)

    @pytest.hookimpl(wrapper=True)
    def pytest_report_teststatus(self) -> Any:
        category, letter, word = yield
        # Hide the dots only while the bar is there, since the final summary takes its words from
        # this hook too.
        return (category, "", "") if self._has_bar else (category, letter, word)

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionfinish(self) -> None:
        if self._has_bar:
            self._bar.stop()
        self._has_bar = False

    def pytest_unconfigure(self) -> None:
        self._stream.close()


DISPLAY = pytest.StashKey[Display]()


def begin(config: pytest.Config) -> None:
    """Installs the display. Its bar needs a terminal, the usual verbosity and captured output."""
    if is_worker(config) or is_dry(config):
        return
    is_wanted = config.get_verbosity() == 0 and config.getoption("capture") != "no"
    has_bar = is_wanted and sys.stdout.isatty()
    config.stash[DISPLAY] = Display(has_bar)
    config.pluginmanager.register(config.stash[DISPLAY])
    if has_bar:
        reporter: Any = config.pluginmanager.get_plugin("terminalreporter")
        reporter.showfspath = False
        reporter._show_progress_info = False


def show_trial(item: pytest.Item, rows: Sequence[Row], wanted: Wanted) -> None:
    """Shows which trial of the test is next, and why it is needed."""
    taken = 0
    for row in rows[:1] if rows and not rows[0].portable.is_only_the_pass else ():
        by_kind = {TrialKind.TIMED: row.trials, TrialKind.INSTRUCTIONS: row.instruction_trials}
        taken = len(by_kind.get(wanted.kind, row.portable.trials))
    text = f"{item.name}, {wanted.kind} trial {taken + 1}{f': {wanted.why}' if wanted.why else ''}"
    if DISPLAY in item.config.stash:
        item.config.stash[DISPLAY].show(text)
    elif is_worker(item.config) and item.config.get_verbosity() <= 0:
        # xdist passes this hook on to its controller at once.
        location = (*item.location[:2], _FROM_A_WORKER + text)
        item.ihook.pytest_runtest_logstart(nodeid=item.nodeid, location=location)
