"""Ignores a broken pipe, so that a reader such as `head` changes neither work nor exit code."""

import contextlib
import os
import sys
from collections.abc import Iterator
from typing import Any, TextIO


class _IgnoringBrokenPipe:
    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def write(self, text: str) -> int:
        try:
            self._stream.write(text)
            self._stream.flush()
        except BrokenPipeError:
            with open(os.devnull, "w") as nowhere:
                os.dup2(nowhere.fileno(), self._stream.fileno())
        return len(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


@contextlib.contextmanager
def outliving_readers() -> Iterator[None]:
    with (
        contextlib.redirect_stdout(_IgnoringBrokenPipe(sys.stdout)),
        contextlib.redirect_stderr(_IgnoringBrokenPipe(sys.stderr)),
    ):
        yield
