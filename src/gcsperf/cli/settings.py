"""List the options, and each workload's settings at each size."""

import argparse

from gcsperf.declarations import catalog, settings
from gcsperf.declarations.options import DECLARED, flag_of
from gcsperf.report.text import layout


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--markdown", action="store_true", help="as the docs' tables")


def option_table() -> list[list[str]]:
    rows = [[flag_of(n), _text(o["default"]), o["help"]] for n, o in DECLARED.items()]
    return [["option", "default", "meaning"], *rows]


def setting_table() -> list[list[str]]:
    sizes = ("smoke", "quick", "full")
    rows = [["--perf-set", *sizes, "meaning"]]
    for workload in catalog.load().workloads.values():
        for setting in settings.declared(workload):
            defaults = (_text(settings.default_of(setting.field, size)) for size in sizes)
            rows.append([setting.key, *defaults, setting.mark("help") or ""])
    return rows


def _text(value: object) -> str:
    if isinstance(value, tuple):
        return ",".join(map(str, value))
    if isinstance(value, bool):
        return str(value).lower()
    return "-" if value is None else str(value)


def markdown(table: list[list[str]]) -> str:
    head, *rows = table
    lines = [head, ["---"] * len(head), *([f"`{row[0]}`", *row[1:]] for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def main(arguments: argparse.Namespace) -> int:
    tables = (option_table(), setting_table())
    print(
        *(markdown(t) if arguments.markdown else "\n".join(layout(t)) for t in tables), sep="\n\n"
    )
    return 0
