"""The pytest plugin. Load it with `pytest_plugins = ["gcsperf.plugin"]`, or through the fixtures.

It has no entry point, so installing gcsperf changes no pytest run that does not ask for it.
"""

import contextlib

import pytest

from gcsperf.errors import UsageError
from gcsperf.plugin import signals, stock
from gcsperf.plugin.closing import Closing
from gcsperf.plugin.context import CONTEXT, Context
from gcsperf.plugin.planning import Planning
from gcsperf.settings import DECLARED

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
    try:
        context = config.stash[CONTEXT] = Context.load(config, stock.take_over(config))
    except UsageError as error:
        raise pytest.UsageError(str(error)) from None
    # Also on an xdist controller, whose workers clean up when it ends in order.
    (handlers := contextlib.ExitStack()).enter_context(signals.ending_like_ctrl_c())
    config.add_cleanup(handlers.close)
    config.add_cleanup(context.close)
    config.pluginmanager.register(Planning(context))
    config.pluginmanager.register(Closing(context))


@pytest.hookimpl(tryfirst=True)
def pytest_sessionstart(session: pytest.Session) -> None:
    stock.resume(session.config, session.config.stash[CONTEXT].asked)


def pytest_report_header(config: pytest.Config) -> list[str]:
    return config.stash[CONTEXT].header()
