"""gcsperf's entry point in pytest, which loads the plugin only for a run that asks for it.

It lies outside the package, so that every other run imports nothing more than this file.
"""

import os
import re

import pytest

_TABLE = re.compile(rb"^\s*\[\s*tool\s*\.\s*gcsperf\b", re.MULTILINE)


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config, args: list[str]) -> None:
    project = early_config.rootpath / "pyproject.toml"
    has_a_table = project.is_file() and _TABLE.search(project.read_bytes())
    has_a_variable = any(name.startswith(("GCSPERF_", "_GCSPERF_ORDERS")) for name in os.environ)
    if has_a_table or has_a_variable or _has_an_option(args):
        early_config.pluginmanager.import_plugin("gcsperf.fixtures")


def _has_an_option(arguments: list[str]) -> bool:
    flags = {str(word).partition("=")[0] for word in arguments}
    if not any(flag.startswith("--perf-") for flag in flags):
        return "--help" in flags
    from gcsperf.declarations.options import DECLARED, flag_of

    # Another plugin's options may begin in the same way.
    return not flags.isdisjoint(map(flag_of, (*DECLARED, "set", "parameter", "doctor")))
