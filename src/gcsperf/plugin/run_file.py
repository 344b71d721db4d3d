"""Stores a run, as --benchmark-save, --benchmark-autosave and --benchmark-json ask."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import pytest
from msgspec.structs import replace

from gcsperf.base.errors import PASSED
from gcsperf.gate.conclusion import Conclusion, Events
from gcsperf.gate.references import Baselines, oldest_first
from gcsperf.gate.results import writing
from gcsperf.gate.results.run import Run
from gcsperf.gate.results.storage import SELECTION, Storage
from gcsperf.plugin import benchmark_plugin
from gcsperf.plugin.configuration import CONFIGURATION
from gcsperf.report import review


class Kept(NamedTuple):
    """Holds the lines that tell what was stored, and any refusal."""

    lines: Sequence[str] = ()
    refusal: str = ""
    """Why nothing was stored, if that must fail the run."""


def keep(config: pytest.Config, conclusion: Conclusion, events: Events, has_tests: bool) -> Kept:
    benchmark = config.stash[CONFIGURATION].benchmark
    if conclusion.run.rows:
        try:
            return Kept(_write(config, conclusion, events))
        except OSError as error:
            return Kept(refusal=f"the result was not saved: {error}")
    if not (benchmark.keeps_result and has_tests) or benchmark.disabled:
        return Kept()
    nothing = "nothing was measured, so nothing was saved"
    return Kept(refusal=nothing) if benchmark.save else Kept([nothing])


def _write(config: pytest.Config, conclusion: Conclusion, events: Events) -> list[str]:
    benchmark = config.stash[CONFIGURATION].benchmark
    storage = Storage(benchmark.storage)
    run = replace(conclusion.run, red=conclusion.exit_code != PASSED)
    if benchmark.save and not run.red:
        retired = tuple(row.name for row in (*events.gone, *events.unmeasured))
        run = replace(run, kind="baseline", retired=retired)
        earlier = storage.load()
        run = review.with_its_changes(run, earlier)
        run = _with_its_selection(config, run, earlier)
    lines = ["this baseline changes:", *run.changes] if run.changes else []
    if name := benchmark.save or benchmark.autosave:
        path = storage.save(name, _document(config, run, benchmark.save_data))
        kind = "the baseline" if run.is_baseline else "history, not as a baseline"
        why = ", since the run went red" if run.red and benchmark.save else ""
        lines.append(f"saved as {kind}{why}: {_shown(config, path)}")
    if run.is_baseline:
        lines.append(f"rewrote {_shown(config, review.rewrite(storage))}; commit both")
    if run.selection and (file := storage.folder / SELECTION).exists():
        text = "\n".join([*run.selection, ""])
        if file.read_text(errors="replace") != text:
            file.write_text(text)
            lines.append(f"rewrote {_shown(config, file)}, which chooses the workflow's tests")
    if benchmark.json:
        benchmark.json.parent.mkdir(parents=True, exist_ok=True)
        writing.write(benchmark.json, _document(config, run, with_data=True))
        lines.append(f"wrote {_shown(config, benchmark.json)}")
    return lines


def _with_its_selection(config: pytest.Config, run: Run, earlier: Sequence[Run]) -> Run:
    """Returns a baseline with the arguments that chose its tests, unless it has left some out."""
    known = config.stash[CONFIGURATION]
    # The workflow gates what the last such baseline chose, whatever the options of this one.
    chosen = [each for each in oldest_first(earlier) if each.is_baseline and each.selection]
    profile = chosen[-1].profile if chosen else run.profile
    gated = {
        each.row.name
        for each in Baselines(earlier, run).expected(profile)
        if not each.row.is_shared
    }
    option = config.option
    is_repeatable = not (option.ignore_glob or getattr(option, "lf", False))
    if not (is_repeatable and gated <= {*run.retired, *(row.name for row in run.rows)}):
        return run
    is_named = config.args_source is pytest.Config.ArgsSource.ARGS
    here, root = config.invocation_params.dir, config.rootpath
    words = [os.path.relpath(here / word, root) for word in config.args if is_named]
    if option.perf_command or any(
        word.startswith("..") for word in words
    ):  # As under `gcsperf run`.
        return run
    words += [f"-k={option.keyword}"] * bool(option.keyword)
    words += [f"-m={option.markexpr}"] * bool(option.markexpr)
    words += [f"--deselect={each}" for each in option.deselect or ()]
    words += [f"--ignore={os.path.relpath(here / each, root)}" for each in option.ignore or ()]
    words += ["--perf-tests"] * known.options.tests
    words += ["--benchmark-only"] * known.benchmark.only
    words += [f"--perf-emulator={known.options.emulator}"] * bool(known.options.emulator)
    return replace(run, selection=tuple(words or ["."]))


def _document(config: pytest.Config, run: Run, with_data: bool) -> dict[str, Any]:
    document = writing.jsonable(writing.encode(run))
    if not with_data:
        for entry in document["benchmarks"]:
            del entry["stats"]["data"]
    benchmark_plugin.let_hooks_update(config, run.rows, document)
    return dict(document)


def _shown(config: pytest.Config, path: Path) -> str:
    return str(path).removeprefix(f"{config.invocation_params.dir}/")
