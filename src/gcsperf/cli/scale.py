"""Predict a test's time and cost on many ranks, from a few. Other arguments are pytest's."""

import argparse
import dataclasses
import sys
from collections.abc import Sequence
from pathlib import Path

import msgspec

from gcsperf.base import parsing
from gcsperf.base.errors import COULD_NOT_JUDGE, FAILED, INTERRUPTED, PASSED, UsageError, redact
from gcsperf.base.parsing import parse_value
from gcsperf.cli.common import prepare_files
from gcsperf.report import predictions
from gcsperf.report.predictions import Predicted
from gcsperf.service import faults
from gcsperf.service.bucket_types import BUCKET_TYPES
from gcsperf.service.costs import CostModel
from gcsperf.studies import script, steering
from gcsperf.studies.scaling.exchange import Answer
from gcsperf.studies.scaling.growth import Growth
from gcsperf.studies.scaling.plan import RANKS, Axis, Plan
from gcsperf.studies.scaling.prediction import predict
from gcsperf.studies.scaling.timing import Cluster

SUITE = "perf/test_scale.py"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "gcsperf scale --ranks=2,4,8 --to=4096 [options] [TESTS | -- COMMAND]"
    add = parser.add_argument
    add("--ranks", metavar="SIZES", help="the numbers of ranks to run on (default: 2,4,8)")
    add("--to", metavar="RANKS", help="the number to predict for (default: 1024)")
    add(
        "--grow",
        action="append",
        default=[],
        metavar="NAME=SIZES:TARGET",
        help="grow a setting or a test's parameter; alone, unless --ranks or --to is given",
    )
    add("--ranks-per-host", default="8", metavar="N", help="default: 8")
    add("--interval", default="1800", metavar="SECONDS", help="between saves (default: 1800)")
    add("--write-rate", metavar="N", help="writes a second that the bucket takes")
    add("--read-rate", metavar="N", help="reads a second that the bucket takes")
    add("--egress-quota", metavar="GBPS", help="gigabits a second that the project may read")
    add(
        "--perf-bucket-type",
        dest="bucket_types",
        action="append",
        default=[],
        help="flat, hns or rapid; rows for each",
    )
    add("--json", type=Path, metavar="FILE", help="write the predictions there")
    add("-o", "--output", type=Path, metavar="FILE", help="write a page with the curves")
    parser.set_defaults(for_pytest=[])


def main(arguments: argparse.Namespace) -> int:
    plan = _plan(arguments)
    quotas = _quotas(arguments)
    ranks_per_host = parse_value(parsing.count, arguments.ranks_per_host, "--ranks-per-host")
    interval = parse_value(parsing.positive, arguments.interval, "--interval")
    bucket_types = [
        parse_value(parsing.choice(*BUCKET_TYPES), name, "--perf-bucket-type")
        for text in arguments.bucket_types
        for name in text.split(",")
    ]
    prepare_files(arguments.json, arguments.output)

    options = [[f"--perf-bucket-type={name}"] for name in bucket_types] or [[]]
    answers = [each for own in options for each in measure(plan, [*arguments.for_pytest, *own])]
    rows = []
    refusals = [f"{answer.test}: {answer.failure}" for answer in answers if answer.failure]
    is_unfitted = any(answer.is_unfitted for answer in answers)
    for answer in (answer for answer in answers if not answer.failure):
        bucket_type = dataclasses.replace(BUCKET_TYPES[answer.bucket_type], **quotas)  # type: ignore[arg-type]
        day = faults.parse(answer.faults) if answer.faults else None
        costs = CostModel.of(answer.network, bucket_type)
        cluster = Cluster(costs, ranks_per_host, day, interval)
        growth = Growth(answer.plan, answer.points)
        try:
            prediction = predict(growth, cluster, answer.is_memory_known)
            rows.append(Predicted(answer.test, growth, cluster, prediction, answer.checked_at))
        except UsageError as error:
            refusals.append(f"{answer.test}: {error}")
            is_unfitted = True

    print(*predictions.lines(rows, refusals), sep="\n")
    _write(arguments, rows, refusals)
    if any(answer.is_broken for answer in answers):
        return FAILED
    return COULD_NOT_JUDGE if is_unfitted or not rows else PASSED


def _plan(arguments: argparse.Namespace) -> Plan:
    axes = [parse_value(Axis.parse, text, "--grow") for text in arguments.grow]
    if any(axis.name == RANKS for axis in axes):
        raise UsageError("--grow is for settings; grow the ranks with --ranks and --to")
    if arguments.ranks or arguments.to or not axes:
        target = parse_value(parsing.count, arguments.to or "1024", "--to")
        sizes = arguments.ranks or "2,4,8"
        axes.append(
            parse_value(lambda text: Axis.of(RANKS, text.split(","), target), sizes, "--ranks")
        )
    return parse_value(lambda _: Plan(tuple(axes)), " ".join(arguments.grow), "--grow")


def _quotas(arguments: argparse.Namespace) -> dict[str, float]:
    """Returns the quotas that the user gave, by the names of a BucketType's fields."""
    given = {
        "writes_a_second": (arguments.write_rate, "--write-rate", 1),
        "reads_a_second": (arguments.read_rate, "--read-rate", 1),
        "egress_quota": (arguments.egress_quota, "--egress-quota", 1e9 / 8),
    }
    return {
        field: parse_value(parsing.positive, text, flag) * unit
        for field, (text, flag, unit) in given.items()
        if text is not None
    }


def measure(plan: Plan, arguments: Sequence[str]) -> list[Answer]:
    program = steering.program_for(arguments, prefers_own_tests=True)
    is_named = script.is_in(arguments) or any(word.startswith("perf/test_") for word in arguments)
    tests = [SUITE] if program[-1] == "run" and not is_named else []
    command = [*program, *tests, *arguments, "--perf-gate=portable"]
    done = steering.ask(command, steering.Orders(scale=plan), Answer, shows_errors=True)
    found, code = done.answers, done.exit_code
    if found and code in (PASSED, FAILED):
        return found
    if code == COULD_NOT_JUDGE:
        raise UsageError("nothing is predicted")  # pytest has said why.
    print(redact(done.said[-3000:]), file=sys.stderr)
    if code == INTERRUPTED and found:
        raise KeyboardInterrupt
    raise UsageError(
        "nothing is predicted: only a test that uses `measure`, or `-- COMMAND` with {RANKS} in "
        "it, can be run on more ranks"
    )


def _write(
    arguments: argparse.Namespace, rows: Sequence[Predicted], refusals: Sequence[str]
) -> None:
    if arguments.json:
        document = msgspec.json.encode(predictions.document(rows, refusals))
        arguments.json.write_bytes(msgspec.json.format(document) + b"\n")
        print(f"wrote {arguments.json}")
    if arguments.output:
        from gcsperf.report import scale_page

        arguments.output.write_text(scale_page.render(rows, refusals), "utf-8", "replace")
        print(f"wrote {arguments.output}")
