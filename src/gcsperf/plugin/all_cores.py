"""Runs the shipped suite on every core when it takes no timings, since load moves nothing else.

It is a plugin of its own, which the suite loads: a user's tests may not be fit to run side by side.
"""

import os
from collections.abc import Generator

import pytest

from gcsperf.base.errors import UsageError
from gcsperf.declarations.options import DECLARED, Options, load_options
from gcsperf.gate.results.storage import DEFAULT_FOLDER, Storage
from gcsperf.measure.load import lanes_that_fit
from gcsperf.measure.ranks.placement import is_launcher_variable
from gcsperf.plugin.configuration import is_dry, is_worker
from gcsperf.studies import steering


@pytest.hookimpl(wrapper=True)  # So that it comes before xdist reads its option.
def pytest_cmdline_main(config: pytest.Config) -> Generator[None, int, int]:
    workers = lanes_that_fit()
    try:
        if workers > 1 and _is_a_plain_run(config) and _takes_no_timings(config):
            config.option.numprocesses = workers
            config.option.dist = "worksteal"  # Tests of one file then share their imports.
    except UsageError:
        pass  # The main plugin meets the same error, and reports it.
    return (yield)


def _is_a_plain_run(config: pytest.Config) -> bool:
    """Returns whether one pytest runs a whole suite, with no -n, and nobody steers or debugs it."""
    option = config.option
    is_chosen = option.keyword or any("::" in str(word) for word in config.args)
    is_debugged = option.usepdb or option.capture == "no"
    is_steered = any(name == steering.VARIABLE or is_launcher_variable(name) for name in os.environ)
    has_no_n = getattr(option, "numprocesses", 0) is None and not option.tx
    return has_no_n and not (
        is_chosen or is_debugged or is_steered or is_dry(config) or is_worker(config)
    )


def _takes_no_timings(config: pytest.Config) -> bool:
    flags = {name: config.getoption(f"perf_{name}") for name in DECLARED}
    options = load_options(flags, os.environ, config.rootpath)
    if not _is_small_and_local(options):
        return False
    if not options.wants_timings:
        return True
    option = config.option
    is_kept = option.benchmark_save or option.benchmark_autosave or option.benchmark_json
    has_own_storage = option.benchmark_storage != "file://./.benchmarks"
    if (
        option.benchmark_compare is not True
        or options.gate == "strict"
        or is_kept
        or has_own_storage
    ):
        return False
    return not any(run.timings for run in Storage(config.rootpath / DEFAULT_FOLDER).load())


def _is_small_and_local(options: Options) -> bool:
    is_local = options.backend == "embedded" and not options.endpoint
    is_small = options.size != "full" and options.accelerator == "cpu" and not options.ranks
    return is_local and is_small and not options.against
