"""Printing for commands that have more to do than print."""

import os
import sys


def show(*lines: str) -> None:
    """A reader that leaves early, as `head` does, changes neither the work nor the exit code."""
    try:
        print(*lines, sep="\n", flush=True)
    except BrokenPipeError:
        with open(os.devnull, "w") as nowhere:
            os.dup2(nowhere.fileno(), sys.stdout.fileno())
