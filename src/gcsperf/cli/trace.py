"""Run any program against the embedded store, and say what its requests cost and what to fix."""

import argparse
import dataclasses
import functools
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
from gcsperf.cli import sources
from gcsperf.cli.common import project_root
from gcsperf.declarations import catalog
from gcsperf.declarations.options import Options, load_options
from gcsperf.report import traces
from gcsperf.service import faults
from gcsperf.service.bucket_types import BUCKET_TYPES
from gcsperf.service.network import network_name
from gcsperf.tracing import chrome, shape, steps
from gcsperf.tracing.shape import Shape
from gcsperf.tracing.spans import Trace

if TYPE_CHECKING:
    from gcsperf.measure.trial import Trial


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "gcsperf trace [options] -- COMMAND"
    add = parser.add_argument
    sources.add_argument(parser)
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
    add(
        "--mount",
        dest="mount_at",
        nargs="?",
        const=Path("/gcs"),
        type=Path,
        metavar="DIR",
        help="show every bucket as a folder under DIR (default: /gcs)",
    )
    add("--step-time", metavar="SECONDS", help="a training step's: says how long it waits for data")
    add("--steps", metavar="N", help="how many there are, for a loader that is no DataLoader")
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
    variants = _variants(arguments, options)
    if arguments.step_time is not None:
        arguments.step_time = parse_value(parsing.positive, arguments.step_time, "--step-time")
    if arguments.steps is not None:
        arguments.steps = parse_value(parsing.count, arguments.steps, "--steps")
    if arguments.steps and not arguments.step_time:
        raise UsageError("--steps needs the time of one; add --step-time=SECONDS")
    for folder in filter(None, [options.trace, arguments.output and arguments.output.parent]):
        folder.mkdir(parents=True, exist_ok=True)  # A bad folder must fail now, not after the run.
    if arguments.output and arguments.output.is_dir():
        raise UsageError(f"{arguments.output} is a folder; name a file for the page")

    runs, whole = _run(command, arguments, variants)
    first = runs[0]
    lines = _ending(first) + traces.summary(first.trace, whole)
    lines += _waiting_for_data(first.trace, arguments)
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
        labelled = zip(_labels(variants), runs, strict=True)
        lines += traces.what_if([(label, run.exit_code, run.trace) for label, run in labelled])
    if arguments.output:
        html = trace_page.render(first.trace, whole, lines)
        arguments.output.write_text(html, "utf-8", "replace")
        lines.append(f"wrote {arguments.output}")
    if options.trace:
        chrome.write(first.trace, options.trace / "trace.json")
        lines.append(f"wrote {options.trace / 'trace.json'}")
    print("", *lines, sep="\n", file=sys.stderr)
    if first.failure:
        return FAILED
    return first.exit_code if first.exit_code >= 0 else 128 - first.exit_code  # As in a shell.


def _variants(arguments: argparse.Namespace, options: Options) -> list[Options]:
    """Returns the options of each run: one for every combination of those that were given."""
    networks: list[str | None] = [
        parse_value(network_name, text, "--perf-network") for text in arguments.networks or ()
    ]
    bucket_types: list[str | None] = [
        parse_value(parsing.choice(*BUCKET_TYPES), name, "--perf-bucket-type")
        for text in arguments.bucket_types or ()
        for name in text.split(",")
    ]
    days: list[faults.Faults | None] = [
        parse_value(faults.parse, name, "--perf-faults")
        for text in arguments.bad_days or ()
        for name in faults.split(text)
    ]
    if days and options.backend == "gcs":
        raise UsageError("--perf-faults needs a local store; drop --perf-backend=gcs")
    if len(days) > 1:
        days.insert(0, None)
    return [
        dataclasses.replace(options, network=network, bucket_type=bucket_type, faults=day)
        for bucket_type in bucket_types or [options.bucket_type]
        for network in networks or [options.network]
        for day in days or [options.faults]
    ]


def _labels(variants: Sequence[Options]) -> list[dict[str, str]]:
    """Returns what sets each run apart from the others, by column."""
    every = [
        {
            "bucket": variant.bucket_kind.name,
            "network": variant.modelled_network,
            "day": str(variant.faults or "good"),
        }
        for variant in variants
    ]
    differing = [name for name in every[0] if len({labels[name] for labels in every}) > 1]
    return [{name: labels[name] for name in differing or ["network"]} for labels in every]


def _run(
    command: Sequence[str], arguments: argparse.Namespace, variants: Sequence[Options]
) -> "tuple[list[Trial], Shape]":
    """Returns a run for each variant, and the first one's shape with its settings tried."""
    # Imported here, so that the offline commands do not wait for an HTTP library to load.
    from gcsperf.measure import Pass
    from gcsperf.measure.command import Command
    from gcsperf.measure.conditions import Conditions
    from gcsperf.measure.run import run

    objects = list(map(sources.parse, arguments.sources))
    program = Command(command, objects, arguments.mount_at)
    clients = list(catalog.load().clients.values())
    is_watched = variants[0].backend == "gcs"
    if is_watched and (objects or arguments.networks or arguments.mount_at or len(variants) > 1):
        raise UsageError(
            "a real bucket is only watched; drop --from, --mount, --perf-network and "
            "--perf-bucket-type"
        )
    if not is_watched and (arguments.endpoint or arguments.backend not in (None, "embedded")):
        raise UsageError("trace starts its own store; to watch another, add --perf-backend=gcs")

    def run_once(program: Command, variant: Options) -> "Trial":
        seed = variant.faults.seed if variant.faults else 0
        conditions = Conditions(variant, Pass.PORTABLE, clients=clients, seed=seed, is_traced=True)
        trial = run(program, conditions)
        if arguments.step_time:
            steps.mark_steps(trial.trace, arguments.step_time)
        return trial

    runs = [run_once(program, variants[0])]
    if runs[0].exit_code or is_watched:
        return runs, shape.whole(runs[0].trace)
    again = dataclasses.replace(program, is_quiet=True)
    if arguments.step_time and not (arguments.steps or steps.has_steps(runs[0].trace)):
        print("gcsperf: running it again, with a step after each batch", file=sys.stderr)
        again = dataclasses.replace(again, step_time=arguments.step_time)
        runs = [run_once(again, variants[0])]
    for variant, labels in zip(variants[1:], _labels(variants)[1:], strict=True):
        print(f"gcsperf: running it again, on {', '.join(labels.values())}", file=sys.stderr)
        runs.append(run_once(again, variant))

    @functools.cache
    def seconds_with(setting: str) -> float:
        """Returns the modelled time with the setting, or infinity if that is no way out."""
        name, _, value = setting.partition("=")
        if os.environ.get(name) == value:
            return math.inf
        print(f"gcsperf: running it again, with {setting}", file=sys.stderr)
        trial = run_once(dataclasses.replace(again, variables={name: value}), variants[0])
        return math.inf if trial.exit_code or trial.failure else trial.trace.seconds

    whole = shape.whole(runs[0].trace)
    tried = (
        replace(each, seconds_with_setting=seconds_with(each.setting)) if each.setting else each
        for each in whole.findings
    )
    return runs, replace(whole, findings=tuple(tried))


def _waiting_for_data(trace: Trace, arguments: argparse.Namespace) -> list[str]:
    if steps.has_steps(trace):
        return [steps.waiting_in_words(trace)]
    if arguments.steps:
        return [steps.bounds_in_words(trace, arguments.step_time, arguments.steps)]
    if arguments.step_time:
        return [
            "no step was found, as the program uses no DataLoader; add --steps=N, or call "
            "gcsperf.clock.compute(SECONDS) for each"
        ]
    return []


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
        lines.append(traces.printable(f"the stream that writes {name} was never closed"))
    return lines + run.warnings
