"""The file in which one process counts what each of its functions computes.

It is mapped into memory, so the counts survive a process that is killed, and pytest can read them
at the start and the end of each block.
"""

from __future__ import annotations

import ctypes
import mmap

FUNCTIONS = 2**17


class Row(ctypes.Structure):
    """What one function has computed. Its CPU time, in nanoseconds, and its bytes are sampled."""

    _fields_ = (("bytecodes", ctypes.c_int64), ("cpu", ctypes.c_int64), ("moved", ctypes.c_int64))


class FunctionTable(ctypes.Structure):
    """The whole table. Its file is sparse, so only the rows that are used take any room."""

    _fields_ = (
        ("used", ctypes.c_int64),
        ("rows", Row * FUNCTIONS),
        ("texts", ctypes.c_char * 512 * FUNCTIONS),
        # The weights of the functions' instructions. On the heap they would look like a leak.
        ("weights_used", ctypes.c_int64),
        ("weights", ctypes.c_char * (512 * FUNCTIONS)),
    )

    @classmethod
    def map(cls, path: str) -> FunctionTable:
        """Maps the table at that path, and makes it if there is none."""
        with open(path, "a+b") as file:
            file.truncate(ctypes.sizeof(cls))
            return cls.from_buffer(mmap.mmap(file.fileno(), ctypes.sizeof(cls)))

    def keep(self, weights: bytes) -> int:
        """Returns the address of a lasting copy of a function's weights, or 0 if none fits."""
        if self.weights_used + len(weights) > FunctionTable.weights.size:
            return 0
        address: int = ctypes.addressof(self) + FunctionTable.weights.offset + self.weights_used
        ctypes.memmove(address, weights, len(weights))
        self.weights_used += len(weights)
        return address

    def counts(self) -> list[int]:
        """Returns the three numbers of each row in turn."""
        return memoryview(self.rows).cast("B").cast("q")[: 3 * self.used].tolist()

    def bytecodes(self) -> int:
        return sum(memoryview(self.rows).cast("B").cast("q")[: 3 * self.used : 3])

    def describe(self, row: int, function: str, call_site: str) -> None:
        self.texts[row].value = f"{function}\n{call_site}".encode(errors="replace")[:511]

    def description(self, row: int) -> tuple[str, str]:
        """Returns the function's name, and a call site that leads to it if it was ever sampled."""
        function, _, call_site = self.texts[row].value.decode(errors="replace").partition("\n")
        return function, call_site
