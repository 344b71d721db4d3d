"""The pytest plugin. Load it with `pytest_plugins = ["gcsperf.plugin"]`, or through the fixtures.

It has no entry point, so installing gcsperf changes no pytest run that does not ask for it.
"""

import contextlib
import os
from typing import Any

import pytest

from gcsperf.errors import UsageError
from gcsperf.experiments import TURNS
from gcsperf.gate.outcome import COULD_NOT_JUDGE
from gcsperf.plugin import hosts, signals, stock
from gcsperf.plugin.closing import Closing
from gcsperf.plugin.context import CONTEXT, ERROR, Context
from gcsperf.plugin.planning import Planning
from gcsperf.plugin.turns import Turns
from gcsperf.report import markdown
from gcsperf.settings import DECLARED, load_options

pytest_plugins = ["gcsperf.plugin.measuring"]


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("gcsperf")
    for name, declared in DECLARED.items():
        default = f" (default: {declared['default']})" if declared["default"] else ""
        help = (declared["help"] + default).replace("%", "%%")
        if declared["default"] == "false":
            group.addoption(f"--perf-{name}", action="store_const", const="true", help=help)
        else:
            group.addoption(f"--perf-{name}", metavar=name.upper(), help=help)
    group.addoption(
        "--perf-set",
        action="append",
        metavar="NAME=VALUE",
        help="change a workload's setting; `gcsperf settings` lists them",
    )


@pytest.hookimpl(tryfirst=True)
def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "perf_threshold(value): the slowdown that fails this test")
    config.addinivalue_line("markers", "workload(name): whose settings this test runs with")
    flags = {name: config.getoption(f"perf_{name}") for name in (*DECLARED, "set")}
    options = None
    try:
        options = load_options(flags, os.environ, config.rootpath)
        asked, cluster = stock.take_over(config), hosts.join(config, options)
        with cluster.agreeing():
            context = config.stash[CONTEXT] = Context.load(config, asked, options, cluster)
    except UsageError as error:
        with contextlib.suppress(OSError):  # Or an earlier run's summary would stand.
            summary = options.summary if options else flags["summary"]
            markdown.publish(markdown.summary(None, [f"{ERROR}{error}"], COULD_NOT_JUDGE), summary)
        raise pytest.UsageError(str(error)) from None
    # Also on an xdist controller, whose workers clean up when it ends in order.
    (handlers := contextlib.ExitStack()).enter_context(signals.ending_like_ctrl_c())
    config.add_cleanup(handlers.close)
    config.add_cleanup(context.close)
    config.pluginmanager.register(Planning(context))
    in_step = hosts.InStep(context)
    if cluster.place.size > 1:
        config.pluginmanager.register(in_step)
    config.pluginmanager.register(Closing(context, in_step))
    if descriptor := os.environ.pop(TURNS, None):
        config.pluginmanager.register(Turns(context, int(descriptor)))


@pytest.hookimpl(optionalhook=True)
def pytest_configure_node(node: Any) -> None:
    node.workerinput["gcsperf_machine"] = node.config.stash[CONTEXT].machine


@pytest.hookimpl(tryfirst=True)
def pytest_sessionstart(session: pytest.Session) -> None:
    stock.resume(session.config, session.config.stash[CONTEXT].asked)


def pytest_report_header(config: pytest.Config) -> list[str]:
    return config.stash[CONTEXT].header()
