"""The only reasons for which a figure may go uncompared. With none of them, its row is unjudged."""

import enum

from gcsperf.declarations.figure import Figure
from gcsperf.gate.comparison import Comparison
from gcsperf.gate.references import Reference
from gcsperf.gate.results.record import Row
from gcsperf.gate.results.run import Run
from gcsperf.measure import figures

SAVE = "--benchmark-save=NAME"


class Excuse(enum.Enum):
    """Why a figure was not compared, in the words of the summary."""

    NOT_IN_BASELINE = f"the baseline lacks them; save one with {SAVE}"
    OTHER_PYTHON = f"the baseline is of another version of Python; save one with {SAVE}"
    OTHER_BUILD = "they need --perf-instructions, and the baseline's build of Python and libc"
    NO_TIMING_BASELINE = "this machine has no timing baseline"
    NOT_TIMED = "the portable gate judges no timings"
    NO_CLOCK = "this kind of run has no virtual clock"


def excuse_for(figure: Figure, row: Row, run: Run, reference: Reference) -> Excuse | None:
    """Returns the excuse for not comparing a figure of the row or its baseline, if any."""
    baseline = reference.baseline_for(figure)
    if not figure.portable and not (baseline and (row.trials or row.is_plain)):
        return Excuse.NO_TIMING_BASELINE if run.timings else Excuse.NOT_TIMED
    if not (baseline and baseline.row.has(figure)):
        return Excuse.NOT_IN_BASELINE
    if row.is_plain:
        return None
    if not (figure.otherwise or Comparison(figure, baseline, row, run, reference).are_alike):
        return Excuse.OTHER_BUILD if figure.depends_on == "build" else Excuse.OTHER_PYTHON
    is_counted_by_the_library = figure in figures.computing.FIGURES
    is_of_the_library = figure.depends_on in ("network", "processor") or is_counted_by_the_library
    if is_of_the_library and not (row.has(figure) or row.portable.network):
        return Excuse.NO_CLOCK
    return None
