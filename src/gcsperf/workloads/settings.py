"""Each workload's settings, with their value at each size."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

from gcsperf import parsing
from gcsperf.errors import UsageError
from gcsperf.parsing import Location, boolean, count, non_negative, positive
from gcsperf.results.identity import NOT_WORK
from gcsperf.settings import Assignment, Options, parse_value


def _setting(parse: Callable[[str], object], help: str, *values: object, **marks: object) -> Any:
    """One value serves every size; three are for smoke, quick and full."""
    smoke, quick, full = values * 3 if len(values) == 1 else values
    sizes = {"smoke": smoke, "quick": quick, "full": full}
    return field(metadata={"parse": parse, "help": help, "sizes": sizes, **marks})


def _folder(text: str) -> Path:
    if not (path := Path(text).expanduser().resolve()).is_dir():
        raise ValueError("is not a folder")
    return path


def _place(text: str) -> str:
    if text.startswith(("gs://", "gcs://")):
        return str(parsing.location(text))
    if not text or "://" in text:
        raise ValueError("must be a local folder or gs://bucket/folder")
    return str(Path(text).expanduser().resolve())


def _init_method(text: str) -> str:
    if not text.startswith(("env://", "tcp://", "file://")):
        raise ValueError("must be env://, tcp://HOST:PORT or file://PATH")
    return text


_ROUNDS = NOT_WORK | {"rounds": True}
_VOCABULARY = "words in the synthetic text"
_WIKITEXT = "a folder with WikiText-2 text"


@dataclass(frozen=True)
class Lightning:
    layers: tuple[int, ...] = _setting(
        parsing.counts, "a test for each depth", (2,), (10,), (10, 100, 1000), **NOT_WORK
    )
    vocabulary: int = _setting(count, _VOCABULARY, 500, 8000, 33278)
    steps: int = _setting(count, "rounds in a trial", 1, 2, 5, **_ROUNDS)
    save_only_latest: bool = _setting(boolean, "each save also deletes the one before", False)
    clear_kernel_cache: bool = _setting(boolean, "drop the page cache before each load", False)
    disable_multipart: bool = _setting(boolean, "Dataflux's plugin saves in one stream", False)
    wikitext_dir: Path | None = _setting(_folder, _WIKITEXT, None, **NOT_WORK)


@dataclass(frozen=True)
class Fsdp:
    num_layers: int = _setting(count, "the Transformer's depth", 1, 2, 10)
    vocabulary: int = _setting(count, _VOCABULARY, 500, 8000, 33278)
    min_epochs: int = _setting(parsing.at_least(0), "as in Trainer", 4)
    max_epochs: int = _setting(count, "as in Trainer", 5)
    max_steps: int = _setting(parsing.integer, "as in Trainer; 0 or less for no limit", 2, 3, 3)
    steps_per_save: int = _setting(count, "steps between checkpoints", 1)
    simulated_workload_duration: float = _setting(
        non_negative, "seconds that each forward pass sleeps", 0.02, 0.1, 1.0
    )
    num_save_calls: int = _setting(count, "fits, the rounds, in a trial", 1, 2, 3, **_ROUNDS)
    wikitext_dir: Path | None = _setting(_folder, _WIKITEXT, None, **NOT_WORK)


@dataclass(frozen=True)
class Llama:
    model: str = _setting(parsing.choice("7b", "13b", "70b"), "7b, 13b or 70b", "7b")
    scale: float = _setting(positive, "multiplies depth, widths and vocabulary", 0.03, 0.09, 1.0)
    optimizer: str | None = _setting(
        parsing.choice("sgd", "adamw"), "run only sgd or adamw", None, **NOT_WORK
    )
    sample_count: int = _setting(count, "rounds in a trial", 1, 2, 8, **_ROUNDS)


@dataclass(frozen=True)
class Ddp:
    epochs: int = _setting(count, "passes over the data", 2, 3, 20)
    batch_size: int = _setting(count, "samples a step on each rank", 128)
    learning_rate: float = _setting(positive, "Adam's", 0.001)
    samples: int = _setting(parsing.at_least(60), "synthetic images", 3000, 12000, 60000)
    jobs: int = _setting(count, "rounds in a trial", 1, 3, 3, **_ROUNDS)
    model_dir: str | None = _setting(_place, "where mnist.pt is left", None, **NOT_WORK)
    checkpoint_dir: str | None = _setting(_place, "where checkpoints go", None, **NOT_WORK)
    tensorboard_log_dir: str | None = _setting(_place, "where logs are left", None, **NOT_WORK)
    dist_backend: str = _setting(parsing.choice("gloo", "nccl"), "gloo, or on GPUs nccl", "gloo")
    init_method: str | None = _setting(_init_method, "as in init_process_group", None, **NOT_WORK)
    mnist_dir: Path | None = _setting(_folder, "a folder with MNIST's IDX files", None, **NOT_WORK)


@dataclass(frozen=True)
class Jax:
    epochs: int = _setting(count, "passes over the data", 2)
    max_steps: int = _setting(parsing.integer, "over all epochs; 0 or less for no limit", 0)
    local_batch_size: int = _setting(count, "rows a step on each host", 32)
    data_loader_num_workers: int = _setting(count, "in the variants with workers", 2, 2, 4)
    prefetch_factor: int = _setting(count, "batches that each worker reads ahead", 2)
    per_step_interval: float = _setting(non_negative, "seconds a step lasts", 0.005, 0.01, 0.1)
    files: int = _setting(count, "generated Parquet objects", 8, 8, 32)
    file_mib: float = _setting(positive, "the size of each", 0.25, 2.0, 64.0)
    loops: int = _setting(count, "rounds in a trial", 1, 2, 2, **_ROUNDS)
    parquet_url: Location | None = _setting(
        parsing.location, "your own Parquet objects, only ever read", None, **NOT_WORK
    )
    gcs_metrics_bucket: Location | None = _setting(
        parsing.location, "where each host leaves four CSV files", None, **NOT_WORK
    )
    run_name: str = _setting(str, "the CSV files' folder", "gcsperf", **NOT_WORK)


WORKLOADS: dict[str, type[Any]] = {
    "lightning": Lightning,
    "fsdp": Fsdp,
    "llama": Llama,
    "ddp": Ddp,
    "jax": Jax,
}


def from_manifest(environ: Mapping[str, str]) -> tuple[Assignment, ...]:
    """FSDP's settings as existing job manifests give them: upper-case variables."""
    names = (setting.name for setting in fields(Fsdp) if setting.name != "vocabulary")
    return tuple(
        Assignment(f"fsdp.{name}", environ[name.upper()], name.upper())
        for name in names
        if environ.get(name.upper())
    )


def manifest_mode(environ: Mapping[str, str]) -> str | None:
    """The FSDP variant that a job manifest picks."""
    if not environ.get("USE_ASYNC"):
        return None
    return "async" if parse_value(boolean, environ["USE_ASYNC"], "USE_ASYNC") else "sync"


DDP_FOLDERS = ("model_dir", "checkpoint_dir", "tensorboard_log_dir")


def in_buckets(settings: Mapping[str, Any]) -> list[Location]:
    """The folders outside the run's own that the settings ask to write to."""
    urls = [getattr(settings["ddp"], name) or "" for name in DDP_FOLDERS]
    folders = [parsing.location(url) for url in urls if url.startswith("gs://")]
    return folders + list(filter(None, [settings["jax"].gcs_metrics_bucket]))


def resolve(
    options: Options, environ: Mapping[str, str]
) -> tuple[dict[str, Any], dict[str, Assignment]]:
    """Each workload's settings, and the assignment behind each `workload.name` that was set."""
    declared = {
        f"{workload}.{setting.name}": setting.metadata
        for workload, kind in WORKLOADS.items()
        for setting in fields(kind)
    }
    winners: dict[str, Assignment] = {}
    manifest = from_manifest(environ)
    for source in (manifest, *options.assignments):
        # Within one source, a workload's own name beats the shared one.
        for given in sorted(source, key=lambda given: "." in given.name):
            keys = [key for key in declared if given.name in (key, key.partition(".")[2])]
            if not keys:
                raise UsageError(f"{given.source} {given.name}: {_no_such(given.name, declared)}")
            winners.update(dict.fromkeys(keys, given))
    values = {key: setting["sizes"][options.size] for key, setting in declared.items()}
    if options.gate == "counts":  # One round tells them.
        values |= {key: 1 for key, setting in declared.items() if setting.get("rounds")}
    if options.accelerator == "gpu":
        values["ddp.dist_backend"] = "nccl"
    for key, given in winners.items():
        blamed = given.source if given in manifest else f"{given.source} {given.name}"
        values[key] = parse_value(declared[key]["parse"], given.value, blamed)
    settings = {
        workload: kind(**{s.name: values[f"{workload}.{s.name}"] for s in fields(kind)})
        for workload, kind in WORKLOADS.items()
    }
    manifest_mode(environ)
    _check_together(settings["fsdp"], settings["ddp"], options)
    return settings, winners


def _no_such(name: str, declared: Mapping[str, object]) -> str:
    valid = declared if "." in name else [key.partition(".")[2] for key in declared]
    hint = parsing.suggest(name, valid)
    return f"no such setting; {hint if hint.endswith('?') else '`gcsperf settings` lists them'}"


def _check_together(fsdp: Fsdp, ddp: Ddp, options: Options) -> None:
    if 0 < fsdp.max_steps < fsdp.steps_per_save:
        raise UsageError(
            f"fsdp.max_steps={fsdp.max_steps} ends before the first checkpoint; "
            f"raise it to steps_per_save={fsdp.steps_per_save}"
        )
    if fsdp.min_epochs > fsdp.max_epochs:
        raise UsageError(
            f"fsdp.min_epochs={fsdp.min_epochs} is above max_epochs={fsdp.max_epochs}; lower it"
        )
    if ddp.dist_backend == "nccl" and options.accelerator != "gpu":
        raise UsageError("dist_backend=nccl needs a GPU for each rank; on the CPU use gloo")
