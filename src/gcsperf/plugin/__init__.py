"""The pytest plugin, which `pytest_gcsperf` loads with the fixtures when a run asks for it.

PYTEST_DONT_REWRITE, since a rank imports it before its own pytest starts.
"""

import argparse
import contextlib
import dataclasses
import os
from typing import Any

import msgspec
import pytest

from gcsperf.base import logs, signals
from gcsperf.base.errors import UsageError
from gcsperf.declarations.options import DECLARED, flag_of, load_options
from gcsperf.measure import workarounds
from gcsperf.measure.ranks.cluster import Cluster
from gcsperf.measure.ranks.placement import Placement
from gcsperf.plugin import (
    benchmark_plugin,
    configuration,
    doctor,
    growth_runs,
    hooks,
    item_results,
    launched,
    measure_fixture,
    parameters,
    progress,
    run_plan,
    variants,
)
from gcsperf.plugin.against import Against
from gcsperf.plugin.configuration import CONFIGURATION
from gcsperf.plugin.existing.protocol import ExistingTests
from gcsperf.plugin.existing.session import INNER
from gcsperf.plugin.resources import RESOURCES, Resources
from gcsperf.plugin.session_end import SessionEnd
from gcsperf.plugin.steered.scale import ScaleCommand
from gcsperf.plugin.steered.tune import TuneCommand
from gcsperf.plugin.steered.turns import Turns
from gcsperf.report.ending import Ending
from gcsperf.studies import script, steering
from gcsperf.studies.sides import messages


def pytest_addhooks(pluginmanager: pytest.PytestPluginManager) -> None:
    pluginmanager.add_hookspecs(hooks)


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("gcsperf")
    for name, declared in DECLARED.items():
        default = f" (default: {declared['default']})" if declared["default"] else ""
        help = (declared["help"] + default).replace("%", "%%")
        if declared["default"] == "false":
            group.addoption(flag_of(name), action="store_const", const="true", help=help)
        else:
            group.addoption(flag_of(name), metavar=name.upper(), help=help)
    parameters.add_option(parser)
    group.addoption(script.OPTION, help=argparse.SUPPRESS)
    group.addoption("--perf-doctor", action="store_true", help="as `gcsperf doctor`")
    group.addoption(
        "--perf-set",
        action="append",
        metavar="NAME=VALUE",
        help="change a workload's setting; `gcsperf settings` lists them",
    )


@pytest.hookimpl(tryfirst=True)
def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "perf_threshold(value): the slowdown that fails this test")
    config.addinivalue_line("markers", "perf_bucket_type(*names): the kinds of bucket to run on")
    config.addinivalue_line("markers", "perf_faults(*names, **figures): a row for each bad day")
    config.addinivalue_line("markers", "perf_scale(ranks, to, grow): a row that gates its growth")
    config.addinivalue_line("markers", "workload(name): whose settings this test runs with")
    flags = {name: config.getoption(f"perf_{name}") for name in (*DECLARED, "set")}
    if config.pluginmanager.is_registered(INNER):
        return _configure_an_inner_session(config, flags)
    cleanups = contextlib.ExitStack()
    config.add_cleanup(cleanups.close)
    if config.get_verbosity() > 0:
        cleanups.enter_context(logs.shown())
    orders = steering.take_orders()
    turns = Turns(orders.turns) if orders and orders.turns else None
    summary = flags["summary"]
    try:
        options = load_options(flags, os.environ, config.rootpath)
        if orders:
            options = dataclasses.replace(
                options, store_variables=orders.store_variables, cause=False
            )
        if config.option.perf_command:
            options = configuration.for_a_command(options)
        if orders or configuration.is_dry(config):
            options = dataclasses.replace(options, against=None)
        summary = options.summary
        benchmark = benchmark_plugin.take_over(config)
        if orders and orders.rerun:
            options, benchmark = configuration.for_a_rerun(options, benchmark, orders.rerun)
        hosts = launched.join(config, options)
        with hosts.checking():
            config.stash[CONFIGURATION] = configuration.load(
                config, options, benchmark, hosts.place, is_a_side=bool(turns)
            )
        resources = config.stash[RESOURCES] = Resources(config.stash[CONFIGURATION], hosts)
        if turns:
            turns.begin(config)
        ending = Against(config, options.against) if options.against else SessionEnd(config)
        is_gating = benchmark.compare or benchmark.keeps_result or config.getoption("tx", None)
        if orders and (orders.scale or orders.tune) and is_gating:
            command = "scale" if orders.scale else "tune"
            raise UsageError(
                f"`gcsperf {command}` compares and saves nothing, and takes no -n; drop that"
            )
        if orders and orders.scale:
            config.pluginmanager.register(ScaleCommand(config, orders))
        if orders and orders.tune:
            config.pluginmanager.register(TuneCommand(config, orders))
    except UsageError as error:
        if turns:
            turns.send(messages.Refused(str(error)))
        # Otherwise an earlier run's summary would remain.
        Ending.of_error(error).published(summary)
        raise pytest.UsageError(str(error)) from None
    # Also on an xdist controller, whose workers clean up when it ends in order.
    cleanups.enter_context(signals.ending_like_ctrl_c())
    config.add_cleanup(resources.close)
    # Collecting a test may import a client.
    for patch in workarounds.patches_for(config.stash[CONFIGURATION].catalog.clients.values()):
        patch()
    existing = ExistingTests(config)
    for plugin in (
        variants,
        parameters,
        run_plan,
        growth_runs,
        measure_fixture,
        item_results,
        existing,
        ending,
    ):
        config.pluginmanager.register(plugin)
    if config.option.perf_doctor:
        config.pluginmanager.register(doctor)
    if isinstance(hosts, Cluster):
        config.pluginmanager.register(launched.InStep(resources, hosts))


def _configure_an_inner_session(config: pytest.Config, flags: dict[str, Any]) -> None:
    """Gives the fixtures their settings. Such a session only runs tests for the user's pytest."""
    options = load_options(flags, os.environ, config.rootpath)
    benchmark = benchmark_plugin.take_over(config)
    known = configuration.load(config, options, benchmark, Placement(), is_inner=True)
    config.stash[CONFIGURATION] = known
    for plugin in (variants, parameters, measure_fixture):
        config.pluginmanager.register(plugin)


@pytest.hookimpl(optionalhook=True)
def pytest_configure_node(node: Any) -> None:
    known = node.config.stash[CONFIGURATION]
    node.workerinput["gcsperf_machine"] = (
        known.run.machine,
        msgspec.structs.astuple(known.devices),
    )


@pytest.hookimpl(tryfirst=True)
def pytest_sessionstart(session: pytest.Session) -> None:
    if session.config.pluginmanager.is_registered(INNER):
        return
    known = session.config.stash[CONFIGURATION]
    benchmark_plugin.resume(session.config, known.benchmark)
    is_gating = known.benchmark.compare or known.benchmark.keeps_result
    if (is_gating or not known.options.wants_timings) and not known.options.against:
        progress.begin(session.config)


@pytest.hookimpl(tryfirst=True)
def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    """Outside `measure`, another plugin's `bucket` or `settings` wins over gcsperf's fixture."""
    definitions = metafunc._arg2fixturedefs
    for name, every in definitions.items() if "measure" not in definitions else ():
        others = [each for each in every if not each.func.__module__.startswith("gcsperf.")]
        definitions[name] = others or every


def pytest_report_header(config: pytest.Config) -> list[str]:
    return config.stash[CONFIGURATION].header()
