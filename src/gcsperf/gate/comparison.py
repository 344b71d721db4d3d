"""Defines a rule's input: one figure, as a row and its baseline have it."""

from dataclasses import dataclass

from gcsperf.declarations.figure import Figure
from gcsperf.gate.references import Reference, Stored
from gcsperf.gate.results.record import Row
from gcsperf.gate.results.run import Run


@dataclass(frozen=True)
class Comparison:
    """Holds one figure that both a row and its baseline have."""

    figure: Figure
    baseline: Stored
    new: Row
    new_run: Run
    reference: Reference

    @property
    def old(self) -> Row:
        return self.baseline.row

    @property
    def are_alike(self) -> bool:
        """Returns whether the two runs agree in what the figure depends on, such as the Python."""
        old, new = self.baseline.run, self.new_run
        match self.figure.depends_on:
            case "clock":
                are_clocked = self.old.portable.is_clocked and self.new.portable.is_clocked
                return are_clocked and self.old.portable.network == self.new.portable.network
            case "python":
                return old.python == new.python
            case "processor":
                return (old.python, old.machine.get("cpu")) == (new.python, new.machine.get("cpu"))
            case "build":
                return old.build == new.build
        return True
