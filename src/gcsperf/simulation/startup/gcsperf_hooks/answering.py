"""A thread that tells the store which Python line is waiting.

A sleep or a request in native code cannot say so itself. The store asks by a signal, once every
thread is asleep, and reads the answer from the shared table. By another signal, the thread has its
process begin or end counting bytecodes.
"""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]
import _thread
import os
import sys
import warnings

from . import computing, native, sites

QUESTION_SIGNAL = _signal.SIGRTMAX - 3


def start() -> None:
    """Starts the thread, here and in every child that is forked from here."""
    # Python would warn of every fork because of this thread, which holds no lock.
    warnings.filterwarnings("ignore", "This process .* is multi-threaded", DeprecationWarning)
    _start_thread()
    os.register_at_fork(after_in_child=_start_thread)


@native.own_work
def _start_thread() -> None:
    # The thread inherits this mask, so it takes none of the program's own signals.
    before = _signal.pthread_sigmask(_signal.SIG_BLOCK, _signal.valid_signals())
    try:
        _thread.start_new_thread(_answer_for_ever, ())
    finally:
        _signal.pthread_sigmask(_signal.SIG_SETMASK, before)


def _answer_for_ever() -> None:
    native.this_process().answering_thread = _thread.get_native_id()
    while True:
        if _signal.sigwait({QUESTION_SIGNAL, computing.COUNTING_SIGNAL}) == QUESTION_SIGNAL:
            _answer(native.table.question)
        else:
            computing.follow_the_rank()


@native.own_work
def _answer(thread: int) -> None:
    frames = sys._current_frames()
    del frames[_thread.get_ident()]
    native.table.answer = sites.caller_of_wait(thread, frames).encode()
    native.table.answered = thread
