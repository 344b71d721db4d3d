"""List the options, and each workload's settings at each size."""

import argparse
from dataclasses import fields

from gcsperf.cli.output import show
from gcsperf.settings import DECLARED
from gcsperf.workloads.settings import WORKLOADS


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--markdown", action="store_true", help="as the docs' tables")


def option_table() -> list[list[str]]:
    rows = [[f"--perf-{n}", _text(o["default"]), o["help"]] for n, o in DECLARED.items()]
    return [["option", "default", "meaning"], *rows]


def setting_table() -> list[list[str]]:
    rows = [
        [f"{workload}.{s.name}", *map(_text, s.metadata["sizes"].values()), s.metadata["help"]]
        for workload, kind in WORKLOADS.items()
        for s in fields(kind)
    ]
    return [["--perf-set", "smoke", "quick", "full", "meaning"], *rows]


def _text(value: object) -> str:
    if isinstance(value, tuple):
        return ",".join(map(str, value))
    return "-" if value is None else str(value).lower()


def markdown(table: list[list[str]]) -> str:
    head, *rows = table
    lines = [head, ["---"] * len(head), *([f"`{row[0]}`", *row[1:]] for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _columns(table: list[list[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in table)


def main(arguments: argparse.Namespace) -> int:
    layout = markdown if arguments.markdown else _columns
    show(layout(option_table()), "", layout(setting_table()))
    return 0
