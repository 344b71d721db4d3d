"""Run any program against the embedded store, and say what its requests cost and what to fix."""

import argparse
import dataclasses
import os
import signal
import sys
from pathlib import Path

from gcsperf import parsing
from gcsperf.cli.common import project_root
from gcsperf.declarations import catalog
from gcsperf.errors import FAILED, UsageError
from gcsperf.network import network_name
from gcsperf.options import load_options
from gcsperf.parsing import Location, parse_value
from gcsperf.report import traces
from gcsperf.tracing import chrome, shape


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "gcsperf trace [options] -- COMMAND"
    add = parser.add_argument
    add(
        "--from",
        dest="sources",
        action="append",
        default=[],
        metavar="DIR=gs://BUCKET/PREFIX",
        help="fill the store from a local folder or file",
    )
    add("--perf-network", dest="networks", action="append", help="default: gcs; one run for each")
    add("--perf-backend", dest="backend", help="gcs only watches the program use its real bucket")
    add("--perf-endpoint", dest="endpoint", help="with gcs: a local store to point it at")
    add("--perf-timeout", dest="timeout", help="it may compute for a tenth of this without a pause")
    add("--perf-trace", dest="trace", metavar="DIR", help="write trace.json there, for Perfetto")
    add("-o", "--output", type=Path, metavar="FILE", help="write a page with the waterfall")
    add("command", nargs=argparse.REMAINDER, help=argparse.SUPPRESS)


def main(arguments: argparse.Namespace) -> int:
    # Here, so that the offline commands do not wait for an HTTP library to load.
    from gcsperf.backends import filling, traced
    from gcsperf.report import page

    options = load_options(vars(arguments), os.environ, project_root())
    command = arguments.command[1:] if arguments.command[:1] == ["--"] else arguments.command
    if not command:
        raise UsageError("name the program to trace, as in `gcsperf trace -- python train.py`")
    given = arguments.networks or [options.modelled_network]
    networks = [parse_value(network_name, text, "--perf-network") for text in given]
    sources = list(map(_source, arguments.sources))
    for folder in filter(None, [options.trace, arguments.output and arguments.output.parent]):
        folder.mkdir(parents=True, exist_ok=True)  # Found now, not after the run.
    if arguments.output and arguments.output.is_dir():
        raise UsageError(f"{arguments.output} is a folder; name a file for the page")
    program = traced.Program(command)
    clients = catalog.load().clients.values()
    others = []
    if options.backend == "gcs":
        if sources or arguments.networks:
            raise UsageError("a real bucket is only watched; drop --from and --perf-network")
        first = traced.watched(program, clients, options.endpoint)
    elif arguments.endpoint or arguments.backend not in (None, "embedded"):
        raise UsageError("trace starts its own store; to watch another, add --perf-backend=gcs")
    else:
        objects = [(to, filling.files_under(path)) for path, to in sources]
        variants = [dataclasses.replace(options, network=network) for network in networks]
        first = traced.on_the_store(program, clients, objects, variants[0])
        for variant in variants[1:] if first.exit_code == 0 else ():
            print(f"gcsperf: running it again, on {variant.network}", file=sys.stderr)
            again = dataclasses.replace(program, is_quiet=True)
            others.append(traced.on_the_store(again, clients, objects, variant))
    code, trace = first.exit_code, first.trace
    whole = shape.whole(trace)
    lines = [first.failure] if first.failure else _ending(code)
    lines += traces.summary(trace, whole)
    if options.backend != "gcs" and trace.counts.get("upload"):
        lines.append("what it wrote went to the embedded store, and is gone")
    lines += (
        traces.what_if([(run.exit_code, run.trace) for run in (first, *others)]) if others else []
    )
    if arguments.output:
        arguments.output.write_text(page.render_trace(trace, whole, lines), "utf-8", "replace")
        lines.append(f"wrote {arguments.output}")
    if options.trace:
        chrome.write(trace, options.trace / "trace.json")
        lines.append(f"wrote {options.trace / 'trace.json'}")
    print("", *lines, sep="\n", file=sys.stderr)
    if first.failure:
        return FAILED
    return code if code >= 0 else 128 - code  # As a shell has it.


def _source(text: str) -> tuple[Path, Location]:
    name, equals, url = text.rpartition("=gs://")
    if not (equals and name):
        raise UsageError(f"--from {text}: write DIR=gs://BUCKET/PREFIX")
    if not (path := Path(name).expanduser()).exists():
        raise UsageError(f"--from {text}: {name} does not exist")
    return path, parse_value(parsing.location, url, "--from")


def _ending(code: int) -> list[str]:
    how = f"was stopped ({signal.strsignal(-code)})" if code < 0 else f"exited with {code}"
    return [f"the program {how}; this is its trace so far"] if code else []
