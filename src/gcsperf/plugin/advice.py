"""Builds the commands that a red run suggests."""

import argparse
import os
import shlex
from collections.abc import Mapping, Sequence

import pytest

from gcsperf.declarations.options import DECLARED
from gcsperf.gate.conclusion import Conclusion
from gcsperf.gate.outcomes import Verdict
from gcsperf.gate.references import Stored
from gcsperf.gate.results.record import MODEL
from gcsperf.plugin import items
from gcsperf.plugin.configuration import CONFIGURATION

ACCEPT = "--benchmark-save=accepted"
MOST_TESTS_NAMED = 10


def for_a_red_run(
    config: pytest.Config, conclusion: Conclusion, node_ids: Mapping[str, str]
) -> list[str]:
    """Returns the commands that rerun and accept a red run. `node_ids` has each test's node id."""
    failed = conclusion.having(Verdict.REGRESSED) + conclusion.having(Verdict.UNJUDGED)
    if not failed:
        return []
    compare = config.stash[CONFIGURATION].benchmark.compare
    picked = f"={compare}" if isinstance(compare, str) else ""
    tests = list(dict.fromkeys(judgement.row.test for judgement in failed))
    if any(judgement.row.is_shared for judgement in failed):  # Only its tests can select it.
        words = ["pytest", *_without_comparing(config)]
        return _commands([*words, f"--benchmark-compare{picked}"], [*words, ACCEPT])
    rerun = [*command_for(config, tests[:1], node_ids), f"--benchmark-compare{picked}"]
    if any(judgement.is_missing for judgement in failed):
        # A save of nothing but tests that have stopped measuring would be refused.
        tests = list(dict.fromkeys([*tests, *(row.test for row in conclusion.run.rows[:1])]))
    accept = [*command_for(config, tests, node_ids), ACCEPT]
    if len(tests) > MOST_TESTS_NAMED:
        accept = ["pytest", *_without_comparing(config), ACCEPT]
    if any(
        judgement.row.trials or judgement.row.is_plain or judgement.reference.timed
        for judgement in failed
    ):
        # Timings are compared only between runs with the same number of workers.
        workers = [f"-n{count}"] if (count := config.getoption("numprocesses", None)) else []
        rerun += workers
        accept += workers
    elif config.stash[CONFIGURATION].options.wants_timings:
        # The baseline that it replaces has no timings either.
        accept.append("--perf-gate=portable")
    return _commands(rerun, accept)


def _commands(rerun: Sequence[str], accept: Sequence[str]) -> list[str]:
    return [f"rerun:   {shlex.join(rerun)}", f"accept:  {shlex.join(accept)}"]


def for_a_bad_day(item: pytest.Item, error: Exception) -> str:
    """Returns the error of a test that broke on a bad day, with the command that repeats it."""
    test = items.name_of(item)
    command = command_for(item.config, [test], {test: item.nodeid})
    return f"{error}\n\nrepeat it: {shlex.join(command)}"


def for_outdated_baselines(config: pytest.Config, outdated: Sequence[Stored]) -> str:
    """Says that these baselines are of an earlier model, and gives the command that saves anew."""
    known = config.stash[CONFIGURATION]
    command = _without_comparing(config)
    if not any(map(known.baselines.gates_timings, outdated)) and known.options.gate != "portable":
        # The baselines that it replaces have no timings either.
        command.append("--perf-gate=portable")
    first = outdated[0]
    name = f" {first.run.path.name}" if first.run.path else ""
    return (
        f"the baseline{name} was measured by model {first.row.model}, and this gcsperf has model "
        f"{MODEL}, whose figures differ; on the code that it stands for, save a new one: "
        f"{shlex.join(['pytest', *command, f'--benchmark-save=model-{MODEL}'])}"
    )


def _without_comparing(config: pytest.Config) -> list[str]:
    """Returns this run's arguments, but for those that compare or save."""
    words = list(map(str, config.invocation_params.args))
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("--benchmark-compare", nargs="?")
    parser.add_argument("--benchmark-compare-fail", nargs="+")
    parser.add_argument("--benchmark-save")
    parser.add_argument("--benchmark-autosave", action="store_true")
    return parser.parse_known_args(words)[1]


def command_for(
    config: pytest.Config, tests: Sequence[str], node_ids: Mapping[str, str]
) -> list[str]:
    """Returns the command that runs those tests alone, with this run's options."""
    if config.option.perf_command:
        command = ["gcsperf", "run"]
    elif all(node_ids.get(test, test) == test for test in tests):
        command = ["pytest", *(_from_here(config, test) for test in tests)]
    else:  # They are of the installed suite, which `gcsperf run` finds by these names.
        command = ["gcsperf", "run", *tests]
    if command[0] == "pytest":
        command += [f"-p{name}" for name in config.option.plugins if name.startswith("gcsperf.")]
    for option, given in vars(config.option).items():
        if option.startswith("perf_") and option != "perf_keep" and given:
            flag = "--" + option.replace("_", "-")
            values = given if isinstance(given, list) else [given]
            declared = DECLARED.get(option.removeprefix("perf_"))
            is_a_switch = declared and declared["default"] == "false"
            command += [flag if is_a_switch else f"{flag}={value}" for value in values]
    benchmark = config.stash[CONFIGURATION].benchmark
    if "storage" in benchmark.given:
        command.append(f"--benchmark-storage={benchmark.storage}")
    return command


def _from_here(config: pytest.Config, test: str) -> str:
    file, _, name = test.partition("::")
    return f"{os.path.relpath(config.rootpath / file, config.invocation_params.dir)}::{name}"
