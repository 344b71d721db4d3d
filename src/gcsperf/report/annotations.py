"""Writes each red row as a workflow command, which GitHub Actions shows on the line at fault."""

import os
from urllib.parse import quote

from gcsperf.gate.conclusion import Conclusion
from gcsperf.gate.outcomes import Verdict
from gcsperf.report import reasons, terminal


def of(conclusion: Conclusion) -> list[str]:
    """Returns a command for each line at fault. Outside GitHub Actions it returns none."""
    if os.environ.get("GITHUB_ACTIONS") != "true":
        return []
    commands = []
    groups = terminal.by_line_at_fault(conclusion.having(Verdict.REGRESSED))
    for place, (first, *others) in groups.items():
        file, _, line = place.rpartition(":")
        if not os.path.isfile(file):  # Then the test's own file is the nearest place.
            file, line = first.row.file, "1"
        file = os.path.relpath(file or ".", os.environ.get("GITHUB_WORKSPACE", "."))
        more = f" and {len(others)} more" if others else ""
        title = f"gcsperf: {first.row.short_name}{more} regressed"
        message = _escaped("\n".join(reasons.in_brief(first)), "%\r\n")
        file, title = (_escaped(each, "%\r\n:,") for each in (file, title))
        commands.append(f"::error file={file},line={line},title={title}::{message}")
    return commands


def _escaped(text: str, special: str) -> str:
    return "".join(quote(each) if each in special else each for each in text)
