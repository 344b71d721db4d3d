"""The markers that run a test on other kinds of bucket, and the options that result for it."""

from dataclasses import replace

import pytest

from gcsperf import parsing
from gcsperf.bucket_types import BUCKET_TYPES
from gcsperf.errors import UsageError
from gcsperf.options import Options
from gcsperf.plugin.configuration import CONFIGURATION

BUCKET_TYPE = "perf_bucket_type"
"""The marker, and the parameter that it adds when it names several."""

FIXED_TYPE = pytest.StashKey[str]()
"""Of a bucket whose type the run cannot choose, once that is known."""


@pytest.hookimpl(trylast=True)
def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    marker = metafunc.definition.get_closest_marker(BUCKET_TYPE)
    if marker and len(marker.args) > 1:
        metafunc.fixturenames.append(BUCKET_TYPE)
        metafunc.parametrize(BUCKET_TYPE, marker.args)


def marked_bucket_type(item: pytest.Item) -> str | None:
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
    options = item.config.stash[CONFIGURATION].options
    of_the_run = item.config.stash.get(FIXED_TYPE, options.bucket_type)
    return replace(options, bucket_type=marked_bucket_type(item) or of_the_run)


def why_not(item: pytest.Item) -> str | None:
    """Why the store cannot give the test the bucket that it is marked for."""
    is_fake = item.config.stash[CONFIGURATION].options.backend == "fake-gcs"
    fixed = "flat" if is_fake else item.config.stash.get(FIXED_TYPE, None)
    wanted = marked_bucket_type(item)
    if wanted and fixed and wanted != fixed:
        return f"the bucket's type is {fixed}, and not {wanted}"
    return None
