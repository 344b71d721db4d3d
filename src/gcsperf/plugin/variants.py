"""Implements the markers that add rows for other bucket types, for bad days and at scale."""

from dataclasses import replace

import pytest

from gcsperf.base import parsing
from gcsperf.base.errors import UsageError
from gcsperf.declarations.options import Options
from gcsperf.plugin.configuration import CONFIGURATION
from gcsperf.service import faults
from gcsperf.service.bucket_types import BUCKET_TYPES
from gcsperf.service.faults import Faults

BUCKET_TYPE = "perf_bucket_type"
"""The name of the marker, and of the parameter that it adds when it names several types."""

FAULTS = "perf_faults"
"""The name of the marker and of its parameter.

For the day without faults the parameter is None, and the test keeps its own name.
"""
SCALE = "perf_scale"
"""The name of the marker and of its parameter, which is true for the row that predicts."""
FIXED_TYPE = pytest.StashKey[str]()
"""The key of the bucket's type. It is set once the type is known, if the run cannot choose it."""


@pytest.hookimpl(trylast=True)
def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    marker = metafunc.definition.get_closest_marker(BUCKET_TYPE)
    if marker and len(marker.args) > 1:
        metafunc.fixturenames.append(BUCKET_TYPE)
        metafunc.parametrize(BUCKET_TYPE, marker.args)
    if markers := list(metafunc.definition.iter_markers(FAULTS)):
        names = dict.fromkeys(str(name) for each in markers for name in each.args or [""])
        metafunc.fixturenames.append(FAULTS)
        metafunc.parametrize(FAULTS, [pytest.param(None, id=pytest.HIDDEN_PARAM), *names])
    if metafunc.definition.get_closest_marker(SCALE):
        metafunc.fixturenames.append(SCALE)
        metafunc.parametrize(SCALE, [False, True], ids=[pytest.HIDDEN_PARAM, "scale"])


def marked_faults(item: pytest.Item) -> Faults | None:
    """Returns the bad day that this variant of a test is marked for, if any.

    A marker's keyword arguments set figures. Each applies to those of the marker's bad days that
    have such a figure.
    """
    name = (item.callspec.params if hasattr(item, "callspec") else {}).get(FAULTS)
    if name is None:
        return None
    marker = next(each for each in item.iter_markers(FAULTS) if name in map(str, each.args or [""]))
    named = (faults.FIGURES.get(str(each).partition(":")[0], ()) for each in marker.args)
    of_any = {figure for figures in named for figure in figures}

    def parse(text: str) -> Faults:
        day = faults.parse(text)
        of_others = of_any - set(faults.FIGURES[day.name])
        own = {key: value for key, value in marker.kwargs.items() if key not in of_others}
        return faults.with_figures(day, own)

    return parsing.parse_value(parse, name, f"{item.name}: {FAULTS}")


def marked_bucket_type(item: pytest.Item) -> str | None:
    """Returns the bucket type that this variant of a test is marked for, if any."""
    marker = item.get_closest_marker(BUCKET_TYPE)
    if marker is None:
        return None
    if not marker.args:
        raise UsageError(
            f"{item.name}: {BUCKET_TYPE} takes one or more of {', '.join(BUCKET_TYPES)}"
        )
    params = item.callspec.params if hasattr(item, "callspec") else {}
    name = params.get(BUCKET_TYPE, marker.args[0])
    valid = parsing.choice(*BUCKET_TYPES)
    return str(parsing.parse_value(valid, name, f"{item.name}: {BUCKET_TYPE}"))


def options_of(item: pytest.Item) -> Options:
    """Returns the run's options, with the bucket type and the faults that apply to this test."""
    options = item.config.stash[CONFIGURATION].options
    of_the_run = item.config.stash.get(FIXED_TYPE, options.bucket_type)
    fixtures = getattr(item, "fixturenames", ())
    has_bucket = "bucket" in fixtures or "measure" not in fixtures  # Other tests name their own.
    return replace(
        options,
        bucket_type=marked_bucket_type(item) or of_the_run,
        faults=marked_faults(item) or (options.faults if has_bucket else None),
    )


def why_not(item: pytest.Item) -> str | None:
    """Returns why this run cannot give a test what its markers ask for, or None if it can."""
    known = item.config.stash[CONFIGURATION]
    if marked_faults(item) and (known.options.backend == "gcs" or known.place.size > 1):
        return "a bad day needs a local store, and all ranks under one pytest"
    is_grown = hasattr(item, "callspec") and item.callspec.params.get(SCALE)
    is_embedded_cpu = known.options.backend == "embedded" and known.options.accelerator == "cpu"
    if is_grown and (known.place.size > 1 or not is_embedded_cpu):
        return "a prediction needs the embedded store, and CPU ranks under one pytest"
    is_fake = known.options.backend == "fake-gcs"
    fixed = "flat" if is_fake else item.config.stash.get(FIXED_TYPE, None)
    wanted = marked_bucket_type(item)
    if wanted and fixed and wanted != fixed:
        return f"the bucket's type is {fixed}, and not {wanted}"
    return None
