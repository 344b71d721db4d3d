"""The commands that a red run suggests."""

import os
import shlex
from collections.abc import Mapping

import pytest

from gcsperf.gate.conclusion import Conclusion
from gcsperf.gate.outcomes import Verdict
from gcsperf.plugin.configuration import CONFIGURATION


def for_a_red_run(
    config: pytest.Config, conclusion: Conclusion, node_ids: Mapping[str, str]
) -> list[str]:
    """`node_ids` has pytest's name for each test."""
    failed = conclusion.having(Verdict.REGRESSED) + conclusion.having(Verdict.UNJUDGED)
    if not failed:
        return []
    compare = config.stash[CONFIGURATION].benchmark.compare
    picked = f"={compare}" if isinstance(compare, str) else ""
    rerun = [*command_for(config, failed[0].row.test, node_ids), f"--benchmark-compare{picked}"]
    return [
        f"rerun:   {shlex.join(rerun)}",
        "accept:  the same with --benchmark-save=REASON in place of --benchmark-compare",
    ]


def command_for(config: pytest.Config, test: str, node_ids: Mapping[str, str]) -> list[str]:
    """Runs that test alone, with this run's options."""
    file, _, name = test.partition("::")
    if node_ids.get(test, test) == test:
        path = os.path.relpath(config.rootpath / file, config.invocation_params.dir)
        command = ["pytest", f"{path}::{name}"]
    else:  # It is of the installed suite.
        command = ["gcsperf", "run", "-k", test.partition("/")[2].replace("::", " and ")]
    for option, given in vars(config.option).items():
        if option.startswith("perf_") and option != "perf_keep" and given:
            flag = "--" + option.replace("_", "-")
            values = given if isinstance(given, list) else [given]
            command += [flag if value == "true" else f"{flag}={value}" for value in values]
    benchmark = config.stash[CONFIGURATION].benchmark
    if "storage" in benchmark.given:
        command.append(f"--benchmark-storage={benchmark.storage}")
    return command
