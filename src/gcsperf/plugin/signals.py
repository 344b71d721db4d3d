"""SIGTERM, as from a cancelled job or a deleted pod, must clean up as Ctrl-C does."""

import contextlib
import signal
import threading
from collections.abc import Callable, Iterator
from typing import Any

_ENDINGS = (signal.SIGTERM, signal.SIGHUP)


@contextlib.contextmanager
def _handled(numbers: tuple[int, ...], handler: Callable[[int, Any], None]) -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            for number in numbers:
                if signal.getsignal(number) not in (signal.SIG_IGN, None):  # As under nohup.
                    stack.callback(signal.signal, number, signal.signal(number, handler))
        yield


def ending_like_ctrl_c() -> contextlib.AbstractContextManager[None]:
    def interrupt(number: int, frame: object) -> None:
        raise KeyboardInterrupt(signal.Signals(number).name)

    return _handled(_ENDINGS, interrupt)


def ignored() -> contextlib.AbstractContextManager[None]:
    """For the clean-up, each of whose calls has a deadline."""
    return _handled((signal.SIGINT, *_ENDINGS), lambda number, frame: None)
