"""Run any program against the embedded store, and say what its requests cost and what to fix."""

import argparse
import dataclasses
import functools
import json
import math
import os
import signal
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace

from gcsperf.base import parsing
from gcsperf.base.errors import FAILED, UsageError
from gcsperf.base.parsing import parse_value
from gcsperf.cli import trace_variants
from gcsperf.cli.common import prepare_files, project_root
from gcsperf.declarations import catalog
from gcsperf.declarations.options import Options, load_options
from gcsperf.report import idle as idle_report
from gcsperf.report import traces
from gcsperf.report.text import printable
from gcsperf.studies import script
from gcsperf.studies.script import Script
from gcsperf.tracing import chrome, idle, shape
from gcsperf.tracing.shape import Shape
from gcsperf.tracing.spans import Trace

if TYPE_CHECKING:
    from gcsperf.measure.trial import Trial
_NUMBERS = {
    "steps": parsing.count,
    "cores": parsing.count,
    "accelerator_price": lambda text: parsing.positive(text.lstrip("$")),
    "failure_every": parsing.duration,
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "gcsperf trace [options] -- COMMAND"
    add = parser.add_argument
    script.add_arguments(parser)
    add("--perf-network", dest="networks", action="append", help="default: gcs; one run for each")
    add(
        "--perf-bucket-type",
        dest="bucket_types",
        action="append",
        help="flat, hns or rapid; one run for each",
    )
    add(
        "--perf-faults",
        dest="bad_days",
        action="append",
        metavar="NAME",
        help="errors, tails, stalls or throttled; with several, the good day and one run for each",
    )
    add("--steps", metavar="N", help="how many there are, where none is found")
    add("--accelerator-price", metavar="DOLLARS", help="of the whole job's, for an hour")
    add("--failure-every", metavar="TIME", help="such as 8h: gives the best interval of saves")
    add("--cores", metavar="N", help="for estimated time (default: this machine's)")
    add("--json", type=Path, metavar="FILE", help="write the steps and the idle times there")
    add("--perf-credentials", dest="credentials", help="own lets yours through to the program")
    add("--perf-backend", dest="backend", help="gcs only watches the program use its real bucket")
    add("--perf-endpoint", dest="endpoint", help="with gcs: a local store to point it at")
    add("--perf-timeout", dest="timeout", help="it may compute for a tenth of this without a pause")
    add("--perf-trace", dest="trace", metavar="DIR", help="write trace.json there, for Perfetto")
    add("-o", "--output", type=Path, metavar="FILE", help="write a page with the waterfall")
    add("command", nargs=argparse.REMAINDER, help=argparse.SUPPRESS)


def main(arguments: argparse.Namespace) -> int:
    from gcsperf.report import trace_page

    options = load_options(vars(arguments), os.environ, project_root())
    command = arguments.command[1:] if arguments.command[:1] == ["--"] else arguments.command
    if not command:
        raise UsageError("name the program to trace, as in `gcsperf trace -- python train.py`")
    variants = trace_variants.of(arguments, options)
    traced = Script.of(command, arguments)
    for name, parse in _NUMBERS.items():
        if (text := getattr(arguments, name)) is not None:
            setattr(arguments, name, parse_value(parse, text, f"--{name.replace('_', '-')}"))
    if arguments.steps and not traced.step_time:
        raise UsageError("--steps needs the time of one; add --step-time=SECONDS")
    prepare_files(arguments.output, arguments.json, options.trace and options.trace / "trace.json")

    runs, whole = _run(traced, arguments, variants)
    first = runs[0]
    is_whole = not (first.exit_code or first.is_interrupted or first.failure or first.unclocked)
    idleness = idle.of(first.trace) if is_whole else None
    if first.failure:  # No advice fits a program that has hung.
        whole = replace(whole, findings=())
    lines = _ending(first)
    if idleness:
        lines += idle_report.lines(idleness, arguments.accelerator_price, arguments.failure_every)
    lines += traces.summary(first.trace, whole)
    lines += [] if idleness else _without_steps(first, is_whole, traced, arguments)
    if whole.findings:
        lines.append(
            "to try the program's own settings: gcsperf tune --vary NAME=VALUES -- COMMAND"
        )
    if options.backend != "gcs" and first.trace.counts.get("upload"):
        lines.append("what it wrote went to the embedded store, and is gone")
    for run in runs[1:]:
        if run.trace.faults:
            lines += ["", f"under {run.trace.faults}:", *_ending(run)]
            lines += traces.findings(shape.whole(run.trace))
    if len(runs) > 1:
        labelled = zip(trace_variants.labels_of(variants), runs, strict=True)
        lines += traces.what_if([(label, run.exit_code, run.trace) for label, run in labelled])
    if arguments.output:
        html = trace_page.render(first.trace, whole, lines, idleness)
        arguments.output.write_text(html, "utf-8", "replace")
        lines.append(f"wrote {arguments.output}")
    if arguments.json:
        arguments.json.write_text(_as_json(first.trace, idleness, arguments.failure_every))
        lines.append(f"wrote {arguments.json}")
    if options.trace:
        chrome.write(first.trace, options.trace / "trace.json")
        lines.append(f"wrote {options.trace / 'trace.json'}")
    print("", *lines, sep="\n", file=sys.stderr)
    if first.failure:
        return FAILED
    return first.exit_code if first.exit_code >= 0 else 128 - first.exit_code  # As in a shell.


def _run(
    traced: Script, arguments: argparse.Namespace, variants: Sequence[Options]
) -> "tuple[list[Trial], Shape]":
    """Returns a run for each variant, and the first one's shape with its settings tried."""
    # Imported here, so that the offline commands do not wait for an HTTP library to load.
    from gcsperf.measure import TrialKind
    from gcsperf.measure.command import Command
    from gcsperf.measure.conditions import Conditions

    program = dataclasses.replace(traced.command(), cores=arguments.cores or 0)
    clients = list(catalog.load().clients.values())
    is_watched = variants[0].backend == "gcs"
    if is_watched and (
        traced.sources or arguments.networks or arguments.mount_at or len(variants) > 1
    ):
        raise UsageError(
            "a real bucket is only watched; drop --from, --mount, --perf-network and "
            "--perf-bucket-type"
        )
    if not is_watched and (arguments.endpoint or arguments.backend not in (None, "embedded")):
        raise UsageError("trace starts its own store; to watch another, add --perf-backend=gcs")

    def run_once(program: Command, variant: Options) -> "tuple[Trial, Command]":
        seed = variant.faults.seed if variant.faults else 0
        conditions = Conditions(
            variant, TrialKind.PORTABLE, clients=clients, seed=seed, is_traced=True
        )
        return script.run_with_steps(program, conditions, traced.step_time)

    first, again = run_once(program, variants[0])
    runs = [first]
    if first.exit_code or first.is_interrupted or is_watched:
        return runs, shape.whole(first.trace)
    again = dataclasses.replace(again, is_quiet=True)
    for variant, labels in zip(variants[1:], trace_variants.labels_of(variants)[1:], strict=True):
        print(f"gcsperf: running it again, on {', '.join(labels.values())}", file=sys.stderr)
        runs.append(run_once(again, variant)[0])

    @functools.cache
    def seconds_with(setting: str) -> float:
        """Returns the modelled time with the setting, or infinity if that is no way out."""
        name, _, value = setting.partition("=")
        if os.environ.get(name) == value:
            return math.inf
        print(f"gcsperf: running it again, with {setting}", file=sys.stderr)
        trial, _ = run_once(dataclasses.replace(again, variables={name: value}), variants[0])
        return math.inf if trial.exit_code or trial.failure else trial.trace.seconds

    whole = shape.whole(runs[0].trace)
    tried = (
        replace(each, seconds_with_setting=seconds_with(each.setting)) if each.setting else each
        for each in whole.findings
    )
    return runs, replace(whole, findings=tuple(tried))


def _without_steps(
    run: "Trial", is_whole: bool, traced: Script, arguments: argparse.Namespace
) -> list[str]:
    """Returns why there is no idle share, if one was asked for."""
    if not (traced.step_time or arguments.accelerator_price or arguments.failure_every):
        return []
    if not is_whole:
        return ["there is no idle share, as the program did not run to its end on the clock"]
    if not traced.step_time:
        return ["there is no idle share without the time of a step; add --step-time=SECONDS"]
    if arguments.steps:
        return [idle_report.bounds(run.trace, traced.step_time, arguments.steps)]
    return [idle_report.NO_STEP]


def _as_json(trace: Trace, idleness: idle.Idle | None, between_failures: float | None) -> str:
    interval = None
    if idleness and idleness.saves and between_failures:
        interval = idleness.best_interval(between_failures)
    document = {
        "modelled_seconds": trace.seconds if trace.network else None,
        "counts": trace.counts,
        "steps": idleness.steps if idleness else 0,
        "idle": idleness and idleness.seconds,
        "save_every_seconds": interval,
    }
    return json.dumps(document, indent=1) + "\n"


def _ending(run: "Trial") -> list[str]:
    """Returns what went wrong with the run, if anything did."""
    lines = []
    code = run.exit_code
    if run.failure:
        lines.append(run.failure)
    elif code:
        how = f"was stopped ({signal.strsignal(-code)})" if code < 0 else f"exited with {code}"
        lines.append(f"the program {how}; this is its trace so far")
    if lines and run.trace.faults:
        lines.append("the same command repeats this, since the faults follow from the seed")
    for name in run.unclosed_streams:
        lines.append(printable(f"the stream that writes {name} was never closed"))
    return lines + run.warnings
