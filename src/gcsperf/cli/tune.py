"""Find the settings under which a command or a test is fastest. Other arguments are pytest's."""

import argparse
import contextlib
import dataclasses
import math
import os
import shlex
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from gcsperf.base import parsing, processes, units
from gcsperf.base.errors import FAILED, INTERRUPTED, PASSED, UsageError
from gcsperf.base.parsing import parse_value
from gcsperf.cli.common import prepare_files, project_root
from gcsperf.declarations import catalog
from gcsperf.declarations.options import Options, load_options
from gcsperf.studies import script
from gcsperf.studies.script import Script
from gcsperf.studies.tuning import space
from gcsperf.studies.tuning.space import BUCKET_TYPE, Varied
from gcsperf.studies.tuning.tries import Limits

if TYPE_CHECKING:
    from gcsperf.studies.tuning.programs import Program
    from gcsperf.studies.tuning.tuner import Tuned, Tuner

MOST_TRIES = 2000
WORKER_MEMORY = 2 * 2**30
REAL_ROUNDS = 4  # A test's trial on a real bucket has a warm-up and three rounds.


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "gcsperf tune [--vary NAME=VALUES]... [options] (TESTS | -- COMMAND)"
    add = parser.add_argument
    add(
        "--vary",
        action="append",
        default=[],
        metavar="NAME=VALUES",
        help="A,B,C or LOW..HIGH, for a variable, a {NAME}, a setting or a parameter",
    )
    add("--perf-bucket-type", dest="bucket_types", help="flat, hns or rapid; several are varied")
    script.add_arguments(parser)
    add("--cores", metavar="N", help="for a command's estimated time (default: this machine's)")
    add("--max-memory", metavar="SIZE", help="such as 2GiB")
    add("--max-dollars", metavar="N", help="for the requests of one run")
    add("--runs-a-month", metavar="N", help="show dollars for a month")
    add("--tries", default="40", metavar="N", help="the most settings (default: 40)")
    add("--seed", default="0", metavar="N", help="of the search (default: 0)")
    add("--fresh", action="store_true", help="do not resume an interrupted search")
    add("--perf-faults", dest="faults", metavar="NAME", help="add the time on this bad day")
    add("--perf-network", dest="network", help="default: the bucket type's")
    add("--perf-size", dest="size", help="of the shipped workloads, as for a run")
    add("--perf-timeout", dest="timeout", metavar="SECONDS", help="after which a try has hung")
    add("--perf-backend", dest="backend", help="gcs also runs the few best on the real bucket")
    for name in ("bucket", "endpoint"):
        add(f"--perf-{name}", dest=name, help="with gcs, as for a run")
    add("--yes", action="store_true", help="agree to the cost of the runs on a real bucket")
    add("--json", type=Path, metavar="FILE", help="write the best, the front and every try there")
    add("-o", "--output", type=Path, metavar="FILE", help="write a page with the front")
    parser.set_defaults(for_pytest=[])


def main(arguments: argparse.Namespace) -> int:
    # Imported here, so that the offline commands do not wait for an HTTP library to load.
    from gcsperf.measure.load import usable_cores
    from gcsperf.report import tuning
    from gcsperf.studies.tuning.tuner import Tuner

    # The search runs on the embedded store, whatever a variable or the project's table says.
    local = {"backend": "embedded", "bucket": None, "endpoint": None}
    if arguments.bucket_types and "," not in arguments.bucket_types:
        local["bucket_type"] = arguments.bucket_types
    options = load_options(vars(arguments) | local, os.environ, project_root())
    options = dataclasses.replace(options, endpoint=None)
    real = _options_of_the_real_bucket(arguments)
    runs_a_month = arguments.runs_a_month and parse_value(
        parsing.positive, arguments.runs_a_month, "--runs-a-month"
    )
    prepare_files(arguments.json, arguments.output)
    workers = max(min(len(usable_cores()), processes.available_memory() // WORKER_MEMORY), 1)
    workers = 1 if arguments.mount_at else workers  # Each try mounts that folder.
    with contextlib.closing(Tuner(options, workers)) as tuner:
        try:
            program, todays_values, tuned = _search(arguments, options, tuner)
        except KeyboardInterrupt:
            print("gcsperf: stopped; the same command resumes the search", file=sys.stderr)
            return INTERRUPTED
        advice = tuning.Advice(tuned, program, todays_values, options, runs_a_month)
        print(*tuning.lines(advice), sep="\n", flush=True)
        try:
            if real and tuned.front and _is_agreed(tuned, arguments):
                advice = dataclasses.replace(advice, tuned=tuner.measure(program, tuned, real))
                print("", *tuning.measured_lines(advice), sep="\n")
        finally:  # The search is kept, whatever becomes of the runs on the real bucket.
            for file, form in (
                (arguments.json, tuning.as_json),
                (arguments.output, tuning.as_page),
            ):
                if file:
                    file.write_text(form(advice), "utf-8", "replace")
                    print(f"wrote {file}")
    return PASSED if tuned.front else FAILED


def _search(
    arguments: argparse.Namespace, options: Options, tuner: "Tuner"
) -> "tuple[Program, dict[str, str], Tuned]":
    """Returns the program, the values that its settings have today, and what the search found."""
    from rich.console import Console
    from rich.progress import Progress

    from gcsperf.studies.tuning import search
    from gcsperf.studies.tuning.journal import Journal
    from gcsperf.studies.tuning.programs import CommandLine, Tests

    varied = _varied(arguments)
    limits = _limits(arguments)
    budget = parse_value(_budget, arguments.tries, "--tries") - 1  # Today's is one of them.
    seed = parse_value(parsing.at_least(0), arguments.seed, "--seed") % 2**32
    search.require_optuna_if_needed(varied, budget)
    program = _program(arguments, varied)
    # A command cannot run with an empty place, so today's try fills each with its first value.
    needed = {
        each.name: os.environ.get(each.name, each.values[0])
        for each in varied
        if isinstance(program, CommandLine) and program.has_place_for(each.name)
    }
    began = time.time() - 0.1  # A file's time lags behind the clock by a few milliseconds.
    with Progress(console=Console(stderr=True), transient=True) as progress:
        task = progress.add_task("today's settings", total=None)
        today = tuner.run_once(program, needed)
        if isinstance(program, Tests):
            names = {
                "parameters": frozenset(today.parameters),
                "settings": frozenset(today.settings),
            }
            program = dataclasses.replace(program, **names)  # type: ignore[arg-type]
        if not arguments.vary:
            varied += _of_the_clients(today.agents)
        if not varied:
            why = today.result.failure or "none of its clients declares a setting to try"
            raise UsageError(f"{why}; name the program's own with --vary NAME=VALUES")
        search.require_optuna_if_needed(varied, budget)
        words = [*arguments.for_pytest, *arguments.after_dashes]
        journal = Journal(
            (words, arguments.sources, arguments.step_time, arguments.cores, options), words, began
        )
        if arguments.fresh or journal.is_outdated_by(today.result):
            journal.clear()
        elif journal.tries:
            progress.print(f"gcsperf: resuming after {len(journal.tries)} tries; --fresh would not")
        total = min(budget, space.combinations(varied))
        progress.update(
            task, description="trying settings", total=total, completed=len(journal.tries)
        )
        tuned = tuner.tune(
            program,
            today.result,
            varied,
            limits,
            budget,
            seed,
            journal,
            lambda: progress.advance(task),
        )
    journal.clear()
    values = {**os.environ, **today.settings, **today.parameters, **needed}
    values[BUCKET_TYPE] = options.bucket_kind.name
    return program, {each.name: values[each.name] for each in varied if each.name in values}, tuned


def _varied(arguments: argparse.Namespace) -> list[Varied]:
    varied = [parse_value(Varied.parse, text, "--vary") for text in arguments.vary]
    if "," in (arguments.bucket_types or ""):
        varied.append(
            parse_value(
                lambda text: Varied.parse(f"{BUCKET_TYPE}={text}"),
                arguments.bucket_types,
                BUCKET_TYPE,
            )
        )
    names = [each.name for each in varied]
    if twice := [name for name in names if names.count(name) > 1]:
        raise UsageError(f"--vary {twice[0]} is given twice; give all its values at once")
    return varied


def _budget(text: str) -> int:
    if not 2 <= parsing.integer(text) <= MOST_TRIES:
        raise ValueError(f"must be from 2 to {MOST_TRIES:,}")
    return int(text)


def _limits(arguments: argparse.Namespace) -> Limits:
    given = {
        "memory": (space.size, arguments.max_memory, "--max-memory"),
        "dollars": (
            lambda text: parsing.positive(text.lstrip("$")),
            arguments.max_dollars,
            "--max-dollars",
        ),
    }
    return Limits(
        **{name: parse_value(*how) if how[1] else math.inf for name, how in given.items()}
    )


def _program(arguments: argparse.Namespace, varied: Sequence[Varied]) -> "Program":
    from gcsperf.studies.tuning.programs import CommandLine, Tests

    words = arguments.after_dashes
    if script.is_a_command(words):
        if arguments.for_pytest:
            raise UsageError(
                f"{shlex.join(arguments.for_pytest)} is no option; see `gcsperf tune --help`"
            )
        cores = parse_value(parsing.count, arguments.cores, "--cores") if arguments.cores else 0
        return CommandLine(dataclasses.replace(Script.of(words, arguments).command(), cores=cores))
    tests = [*arguments.for_pytest, *(words[1:] if words[:1] == ["pytest"] else words)]
    if not tests:
        raise UsageError("name a test, or a command as in `gcsperf tune -- python loader.py`")
    if arguments.sources or arguments.mount_at or arguments.step_time or arguments.cores:
        raise UsageError(
            "--from, --mount, --step-time and --cores are for a command, which follows `--`"
        )
    return Tests(tests, [each.name for each in varied if each.name != BUCKET_TYPE])


def _of_the_clients(agents: Sequence[str]) -> list[Varied]:
    """Returns the settings that the clients with these User-Agents declare."""
    clients = (
        each for each in catalog.load().clients.values() if each.agent and each.agent in agents
    )
    return [Varied.of(*pair) for client in clients for pair in client.tunable.items()]


def _options_of_the_real_bucket(arguments: argparse.Namespace) -> Options | None:
    if arguments.backend in (None, "embedded"):
        if arguments.bucket or arguments.endpoint:
            raise UsageError("a real bucket is used only when told to; add --perf-backend=gcs")
        return None
    if arguments.backend != "gcs":
        raise UsageError(
            "`gcsperf tune` runs on the embedded store, or also on gcs; drop the other"
        )
    if arguments.bucket_types:
        raise UsageError(f"a real bucket has its own type; drop {BUCKET_TYPE}")
    flags = vars(arguments) | {"faults": None, "network": None}
    options = load_options(flags, os.environ, project_root())
    is_of_tests = not script.is_a_command(arguments.after_dashes)
    if arguments.bucket and not is_of_tests:
        raise UsageError("a command uses the buckets that it names itself; drop --perf-bucket")
    return options


def _is_agreed(tuned: "Tuned", arguments: argparse.Namespace) -> bool:
    """Says what the runs on the real bucket will cost, and returns whether the user agrees."""
    runs = tuned.worth_measuring
    is_of_tests = not script.is_a_command(arguments.after_dashes)
    rounds = REAL_ROUNDS if is_of_tests else 1
    besides = "a test's set-up is not counted"
    if not is_of_tests:
        besides = "the command will really read, write and delete the objects that it names"
    dollars = units.price(rounds * sum(each.dollars for each in runs))
    egress = units.price(rounds * sum(each.egress_dollars for each in runs))
    print(
        f"\n{len(runs)} run(s) on the real bucket will cost about {dollars} in requests, and "
        f"{egress} more if reads leave Google Cloud; {besides}"
    )
    if arguments.yes or (sys.stdin.isatty() and input("run them? [y/N] ").lower() in ("y", "yes")):
        return True
    print("they were not run; add --yes to agree")
    return False
