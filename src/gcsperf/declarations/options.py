"""Every option, declared once. Flags, variables, the config table and the docs come from here."""

import difflib
import re
import shlex
import tomllib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

from gcsperf.base import parsing
from gcsperf.base.errors import UsageError
from gcsperf.base.parsing import Location, parse_value
from gcsperf.service import faults as bad_days
from gcsperf.service.bucket_types import BUCKET_TYPES, BucketType
from gcsperf.service.faults import Faults
from gcsperf.service.network import Network, network_name, parse_network

SIZES = ("quick", "smoke", "full")
MAX_CONFIG_BYTES = 2**20
USUAL_DEADLINE = 600
# What existing job manifests call these options. Honoured on the gcs backend only.
MANIFEST_OPTIONS = {"CKPT_DIR_PATH": "bucket", "PROJECT": "project"}


def _option(default: str | None, parse: Callable[[str], object], help: str) -> Any:
    return field(
        default=None if default is None else parse(default),
        metadata={"parse": parse, "help": help, "default": default},
    )


@dataclass(frozen=True)
class Assignment:
    """One NAME=VALUE for a workload, and where the user wrote it."""

    name: str
    value: str
    source: str


@dataclass(frozen=True)
class Options:
    """The value of every option of a run."""

    backend: str = _option(
        "embedded", parsing.choice("embedded", "fake-gcs", "gcs"), "embedded, fake-gcs or gcs"
    )
    bucket: Location | None = _option(None, parsing.location, "gs://bucket/prefix to work under")
    bucket_type: str | None = _option(
        None, parsing.choice(*BUCKET_TYPES), "flat, hns or rapid; else flat, or a real bucket's own"
    )
    credentials: str = _option(
        "store",
        parsing.choice("store", "own"),
        "own lets yours through to a program on a local store",
    )
    project: str | None = _option(None, str, "the Google Cloud project, if not the credentials'")
    endpoint: str | None = _option(None, parsing.endpoint, "a running local store's URL")
    emulator: int | None = _option(
        None, parsing.port, "a local port, such as 4443, at which tests are to reach the store"
    )
    mount: Path = _option("/gcs", Path, "where gcsfuse has buckets mounted")
    accelerator: str = _option("cpu", parsing.choice("cpu", "gpu", "tpu"), "cpu, gpu or tpu")
    ranks: int | None = _option(
        None, parsing.count, "ranks on this host: 2 on CPU, one for each device otherwise"
    )
    size: str = _option("quick", parsing.choice(*SIZES), "quick, smoke or full")
    suite: str = _option("default", parsing.choice("default", "all"), "default, or all workloads")
    network: str | None = _option(
        None,
        network_name,
        "lan, none, gcs, rapid, figures or a file; else lan, and gcs for the model",
    )
    faults: Faults | None = _option(
        None, bad_days.parse, "a bad day: errors, tails, stalls or throttled, and :FIGURE=VALUE"
    )
    gate: str = _option(
        "auto", parsing.choice("auto", "portable", "strict"), "auto, portable or strict"
    )
    tests: bool = _option("false", parsing.boolean, "gate every ordinary test too")
    against: str | None = _option(None, parsing.ref, "a git ref to compare with, and no baseline")
    threshold: float | None = _option(
        None, parsing.threshold, "the smallest slowdown that fails: 10%, and 2% of modelled time"
    )
    trials: int | None = _option(None, parsing.count, "the most trials for a test")
    timeout: float | None = _option(
        None, parsing.positive, "a trial's deadline in seconds: by default it follows the size"
    )
    instructions: bool = _option("false", parsing.boolean, "count instructions, under valgrind")
    cause: bool = _option("yes", parsing.boolean, "no skips the trials that prove a red's cause")
    keep: bool = _option("false", parsing.boolean, "leave the run's objects for a look")
    summary: Path | None = _option(None, Path, "a file for the verdicts in Markdown")
    trace: Path | None = _option(None, Path, "a folder for each test's trace, for Perfetto")

    # Weakest source first, so that a later one overrides an earlier one.
    assignments: tuple[tuple[Assignment, ...], ...] = ()
    thresholds: Mapping[str, float] = field(default_factory=dict)
    from_manifest: tuple[str, ...] = ()
    store_variables: Mapping[str, str | None] = field(default_factory=dict)
    """The variables in which a store that the run starts is to differ. None unsets one."""

    @property
    def is_local(self) -> bool:
        return self.backend != "gcs" or self.endpoint is not None

    @property
    def wants_timings(self) -> bool:
        """Whether timed trials may be taken. A bad day has none, as its waits would be real."""
        return self.gate != "portable" and not self.faults

    @property
    def shaped_network(self) -> Network:
        return parse_network(self.timed_network)

    @property
    def timed_network(self) -> str:
        return self.network or ("rapid" if self.bucket_kind.is_zonal else "lan")

    @property
    def bucket_kind(self) -> BucketType:
        return BUCKET_TYPES[self.bucket_type or "flat"]

    @property
    def modelled_network(self) -> str:
        return self.network or self.bucket_kind.network

    @property
    def store(self) -> str:
        """The store's name in the work identity: a local stand-in must not gate a real bucket."""
        return "gcs at a local store" if self.backend == "gcs" and self.endpoint else self.backend

    @property
    def deadline(self) -> float:
        return self.timeout or (7200 if self.size == "full" else USUAL_DEADLINE)

    def threshold_for(self, row: str, marked: float | None = None) -> float | None:
        """Returns the threshold of the last pattern that matches the row, else the marked one."""
        for pattern, value in reversed(list(self.thresholds.items())):
            if re.search(".*".join(map(re.escape, pattern.split("*"))), row):
                return value
        return marked or self.threshold


DECLARED = {option.name: option.metadata for option in fields(Options) if option.metadata}


def flag_of(name: str) -> str:
    return "--perf-" + name.replace("_", "-")


def load_options(flags: Mapping[str, Any], environ: Mapping[str, str], root: Path) -> Options:
    """Reads the options. A flag wins, then a variable, then `root`'s pyproject.toml."""
    table = _read_table(root / "pyproject.toml")
    _refuse_misspelt_variables(environ)
    values: dict[str, Any] = {}
    for name, declared in DECLARED.items():
        variable = f"GCSPERF_{name.upper()}"
        for source, value in (
            (f"[tool.gcsperf] {name}", table.get(name)),
            (variable, environ.get(variable) or None),
            (flag_of(name), flags.get(name)),
        ):
            if value is not None:
                values[name] = parse_value(declared["parse"], value, source)
    _settle_backend(values, flags, environ)
    from_variable = parse_value(shlex.split, environ.get("GCSPERF_SET", ""), "GCSPERF_SET")
    return Options(
        **values,
        assignments=(
            _assignments(_flatten(_subtable(table, "set")), "[tool.gcsperf.set]"),
            _assignments(from_variable, "GCSPERF_SET"),
            _assignments(flags.get("set") or (), "--perf-set"),
        ),
        thresholds={
            pattern: parse_value(parsing.threshold, value, f"[tool.gcsperf.thresholds] {pattern}")
            for pattern, value in _subtable(table, "thresholds").items()
        },
    )


def _settle_backend(
    values: dict[str, Any], flags: Mapping[str, Any], environ: Mapping[str, str]
) -> None:
    if values.get("backend") == "fake-gcs" and values.get("bucket_type", "flat") != "flat":
        raise UsageError(
            f"fake-gcs-server has no {values['bucket_type']} buckets; use --perf-backend=embedded"
        )
    if "emulator" in values and ("endpoint" in values or values.get("backend") == "gcs"):
        raise UsageError(
            "--perf-emulator leads to a store that the run starts; drop it, or drop "
            "--perf-endpoint and --perf-backend=gcs"
        )
    if values.get("backend") != "gcs":
        if flags.get("bucket") and "endpoint" not in values:
            raise UsageError(
                "--perf-bucket would not be used, as this backend starts a local store; "
                "add --perf-backend=gcs"
            )
        return
    if "faults" in values:
        raise UsageError("--perf-faults needs a local store; use --perf-backend=embedded")
    if flags.get("network") and parse_network(values["network"]) != Network():
        raise UsageError("--perf-network shapes only a local store; drop it for --perf-backend=gcs")
    values["network"] = "none"
    for variable, name in MANIFEST_OPTIONS.items():
        if name not in values and environ.get(variable):
            values[name] = parse_value(DECLARED[name]["parse"], environ[variable], variable)
            values["from_manifest"] = (*values.get("from_manifest", ()), variable)


def _read_table(path: Path) -> dict[str, Any]:
    if not path.is_file():
        return {}
    if path.stat().st_size > MAX_CONFIG_BYTES:
        raise UsageError(f"{path} is over the limit of 1 MiB; is it the right file?")
    try:
        document = tomllib.loads(parsing.decode(path.read_bytes()))
    except (OSError, ValueError, RecursionError) as error:
        raise UsageError(f"{path} is not valid TOML: {error}") from None
    table = _subtable(_subtable(document, "tool"), "gcsperf")
    for key in table:
        if key not in (valid := [*DECLARED, "set", "thresholds"]):
            raise UsageError(f"[tool.gcsperf] has no key {key}; {parsing.suggest(key, valid)}")
    return table


def _subtable(table: dict[str, Any], name: str) -> dict[str, Any]:
    value = table.get(name, {})
    if not isinstance(value, dict):
        raise UsageError(f"{name} in pyproject.toml must be a table of NAME = VALUE")
    return value


def _flatten(table: dict[str, Any], prefix: str = "") -> list[str]:
    pairs = []
    for name, value in table.items():
        if isinstance(value, dict) and not prefix:
            pairs += _flatten(value, f"{name}.")
        else:
            text = ",".join(map(str, value)) if isinstance(value, list) else value
            pairs.append(f"{prefix}{name}={text}")
    return pairs


def _assignments(pairs: Sequence[str], source: str) -> tuple[Assignment, ...]:
    parts = [pair.partition("=") for pair in pairs]
    for name, equals, _ in parts:
        if not equals:
            raise UsageError(f"{source} {name}: write NAME=VALUE; `gcsperf settings` lists them")
    return tuple(Assignment(name.strip(), value, source) for name, _, value in parts)


def _refuse_misspelt_variables(environ: Mapping[str, str]) -> None:
    valid = [name.upper() for name in (*DECLARED, "set")]
    for variable in environ:
        name = variable.removeprefix("GCSPERF_")
        if name != variable and name not in valid:
            for nearest in difflib.get_close_matches(name, valid, n=1, cutoff=0.75):
                raise UsageError(f"{variable} is not an option; did you mean GCSPERF_{nearest}?")
