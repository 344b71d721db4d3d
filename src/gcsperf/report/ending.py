"""Produces a comparison's output and exit code, for pytest, `--perf-against` and the commands."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from gcsperf.base.errors import COULD_NOT_JUDGE, FAILED, PASSED, UsageError
from gcsperf.gate.conclusion import Conclusion
from gcsperf.report import annotations, markdown, table, terminal


@dataclass(frozen=True)
class Ending:
    """Holds the final output of a comparison, and its exit code."""

    lines: Sequence[str]
    """The lines to print on the terminal."""
    summary: str
    """The same content in Markdown."""
    exit_code: int

    @classmethod
    def of(
        cls,
        conclusion: Conclusion,
        changes: Sequence[str] | None = None,
        advice: Sequence[str] = (),
        is_brief: bool = False,
        is_verbose: bool = False,
    ) -> "Ending":
        """Returns the ending for a conclusion.

        If `changes` is given, it replaces the list of what has changed since the baselines.
        With `is_brief`, the terminal leaves that list and the notes out of an uneventful run.
        With `is_verbose`, a red row has all its reasons.
        """
        last = [*advice, *terminal.doubts(conclusion)]
        background = terminal.background(conclusion, changes)
        whole = [*terminal.evidence(conclusion, background, is_verbose), *last]
        is_brief = is_brief and conclusion.is_uneventful
        evidence = [*terminal.evidence(conclusion), *last] if is_brief else whole
        has_table = conclusion.is_compared or conclusion.run.rows
        lines = [*table.lines(conclusion), "", *evidence] if has_table else evidence
        lines = [*annotations.of(conclusion), *lines]
        return cls(lines, markdown.summary(conclusion, whole), conclusion.exit_code)

    @classmethod
    def of_error(cls, error: Exception) -> "Ending":
        """Returns the ending for a comparison that stopped before it reached a conclusion."""
        code = COULD_NOT_JUDGE if isinstance(error, UsageError) else FAILED
        return cls([f"ERROR: {error}"], markdown.refusal(error), code)

    def published(self, path: Path | None) -> "Ending":
        """Writes the summary, and returns the ending to report.

        If the summary cannot be written, that ending says so, and the run does not pass.
        """
        try:
            markdown.publish(self.summary, path)
        except OSError as error:
            lines = [*self.lines, f"ERROR: the summary was not written: {error}"]
            code = COULD_NOT_JUDGE if self.exit_code == PASSED else self.exit_code
            return Ending(lines, self.summary, code)
        return self
