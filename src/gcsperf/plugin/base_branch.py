"""Finds the regressions that a pull request accepts, by changing the baselines."""

import dataclasses
import os

import pytest
from msgspec.structs import replace

from gcsperf.base.errors import UsageError
from gcsperf.gate.conclusion import Accepted, Conclusion, conclude
from gcsperf.gate.outcomes import Verdict
from gcsperf.gate.references import Baselines
from gcsperf.gate.results import storage
from gcsperf.plugin.configuration import CONFIGURATION
from gcsperf.studies.sides import git

# Where GitHub Actions and GitLab CI name the branch that a change is to be merged into.
VARIABLES = ("GITHUB_BASE_REF", "CI_MERGE_REQUEST_TARGET_BRANCH_NAME")


def with_accepted_regressions(config: pytest.Config, conclusion: Conclusion) -> Conclusion:
    """Returns the conclusion with the rows that pass only as their baseline is the change's own."""
    known = config.stash[CONFIGURATION]
    branch = next(filter(None, map(os.environ.get, VARIABLES)), "")
    if not (branch and conclusion.is_compared and conclusion.run.rows):
        return conclusion
    try:
        commit = git.commit_of(f"origin/{branch}") or git.require_commit(branch)
        with git.folder_at(commit, known.benchmark.storage) as folder:
            of_the_base = Baselines(storage.Storage(folder).load(), conclusion.run)
    except UsageError as error:
        note = f"this cannot tell whether the change accepts a regression: {error}"
        return dataclasses.replace(conclusion, warnings=[*conclusion.warnings, note])
    # The new baseline has more trials than this run, and is what the branch will stand on.
    rows = []
    reasons = {}
    for judgement in conclusion.judgements:
        if not (judgement.is_missing or judgement.verdict is Verdict.REGRESSED):
            own = judgement.reference.portable
            rows.append(own.row if own else judgement.row)
            reasons[judgement.row.name] = own.run.reason if own else "its baseline was deleted"
    run = replace(conclusion.run, rows=tuple(rows))
    regressed = conclude(run, of_the_base.references(rows)).having(Verdict.REGRESSED)
    accepted = [Accepted(each, reasons[each.row.name]) for each in regressed]
    return dataclasses.replace(conclusion, accepted=accepted)
