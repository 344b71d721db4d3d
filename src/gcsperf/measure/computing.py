"""Reads what the ranks and their children have computed in a block, in all and in each function."""

import operator
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from gcsperf.measure.children import ChildMemory
from gcsperf.measure.ranks import valgrind
from gcsperf.simulation.clock.estimate import ProgramCpu
from gcsperf.simulation.startup.gcsperf_hooks.function_table import FunctionTable
from gcsperf.simulation.startup.gcsperf_hooks.table import Table
from gcsperf.tracing.profile import FunctionCost

MOST_NATIVE_FUNCTIONS = 200

Counts = list[int]
"""For each function in turn: its bytecodes, its CPU nanoseconds, and the bytes that it moved."""


@dataclass
class Computed:
    """What one host's ranks computed in one block. All is 0 without gcsperf's library."""

    has_library: bool = False
    memory_traffic: dict[int, int] = field(default_factory=dict)
    """By rank, the bytes that it and its children allocated and copied."""
    functions: dict[int, list[FunctionCost]] = field(default_factory=dict)
    """By rank, what each Python function computed, in a traced round that counted bytecodes."""
    bytecodes: int = 0
    syncs: int = 0
    cpu: float = 0
    children_memory: int = 0
    native_functions: list[FunctionCost] = field(default_factory=list)
    instructions: int = 0


class ComputingMeter:
    """Takes the difference of the counts over a block. It is used while the ranks wait."""

    def __init__(
        self,
        table: Table | None,
        function_tables: Path | None,
        instruction_counts: Path | None,
        ranks: Sequence[int],
    ) -> None:
        self._table = table
        self._function_tables = function_tables
        self._instruction_counts = instruction_counts
        self._ranks = ranks
        self._mapped: dict[Path, FunctionTable] = {}

    def start(self) -> None:
        if self._instruction_counts:
            valgrind.take_counts(self._instruction_counts)  # Drops those of the set-up's children.
        elif self._table is not None:
            self._moved = _memory_traffic(self._table)
            self._syncs = sum(self._table.column("syncs"))
            self._functions = {path: table.counts() for path, table in self._tables().items()}
            self._children = ChildMemory(self._table, self._ranks)
            self._cpu = ProgramCpu(self._table)
            self._cpu.take()

    def read(self, names_functions: bool, without_killed: bool) -> Computed:
        """Returns the counts since the start.

        How far a child gets before a deadline kills it depends on the machine. `without_killed`
        leaves out the processes that the program has killed.
        """
        if self._instruction_counts:
            return _instructions(self._instruction_counts) if self._ranks else Computed()
        if self._table is None:
            return Computed()
        processes = self._table.processes_since()
        rank_of = {row.id: row.rank for row in processes}
        killed = {row.id for row in processes if without_killed and row.signalled and row.died_of}
        moved: Counter[int] = Counter()
        owners = self._table.column("process")
        for row, total in _memory_traffic(self._table).items():
            if owners[row] not in killed:
                moved[rank_of.get(owners[row], 0)] += total - self._moved.get(row, 0)
        changes = {
            path: self._changes(path)
            for path in self._tables()
            if self._table.processes[int(path.suffix[1:])].id not in killed
        }
        return Computed(
            has_library=True,
            memory_traffic={rank: max(size, 0) for rank, size in moved.items()},
            functions=self._functions_by_rank(changes) if names_functions else {},
            bytecodes=sum(sum(counts[::3]) for counts in changes.values()),
            syncs=sum(self._table.column("syncs")) - self._syncs,
            cpu=sum(self._cpu.take().values()),
            children_memory=self._children.peak(),
        )

    def _tables(self) -> dict[Path, FunctionTable]:
        """Returns each process's table of functions."""
        for path in self._function_tables.iterdir() if self._function_tables else ():
            if path not in self._mapped:
                self._mapped[path] = FunctionTable.map(str(path))
        return self._mapped

    def _changes(self, path: Path) -> Counts:
        """Returns what the block has added to each row of a table of functions."""
        counts = self._mapped[path].counts()
        before = self._functions.get(path, [])
        return [*map(operator.sub, counts, before), *counts[len(before) :]]

    def _functions_by_rank(self, changes: Mapping[Path, Counts]) -> dict[int, list[FunctionCost]]:
        found = defaultdict(list)
        for path, counts in changes.items():
            rank = int(path.name.partition(".")[0])
            for row, (bytecodes, cpu, moved) in enumerate(zip(*[iter(counts)] * 3, strict=True)):
                if bytecodes or cpu or moved:
                    name, call_site = self._mapped[path].description(row)
                    found[rank].append(FunctionCost(name, call_site, bytecodes, cpu / 1e9, moved))
        return dict(found)


def _memory_traffic(table: Table) -> dict[int, int]:
    """Returns the bytes that have been allocated and copied, by the thread's row."""
    pairs = zip(table.column("allocated"), table.column("copied"), strict=False)
    return {row: allocated + copied for row, (allocated, copied) in enumerate(pairs)}


def _instructions(folder: Path) -> Computed:
    counts = valgrind.take_counts(folder)
    largest = counts.most_common(MOST_NATIVE_FUNCTIONS)
    functions = [FunctionCost(name, instructions=count) for name, count in largest]
    return Computed(instructions=counts.total(), native_functions=functions)
