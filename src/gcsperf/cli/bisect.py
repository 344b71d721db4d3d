"""Find the release of a package that made tests slower. Other arguments are pytest's."""

import argparse
import os
import shlex

from gcsperf.cli.common import project_root
from gcsperf.experiments.bisection import Bisection, Found, between
from gcsperf.gate.findings import Verdict
from gcsperf.options import load_options
from gcsperf.report import markdown, terminal
from gcsperf.report.markdown import code


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("package", metavar="PACKAGE")
    parser.add_argument("good", metavar="GOOD", help="a release without the regression")
    parser.add_argument("bad", metavar="BAD", help="a release with it")
    parser.add_argument("--perf-summary", dest="summary", help="a file for the Markdown text")
    parser.set_defaults(for_pytest=[])


def main(arguments: argparse.Namespace) -> int:
    options = load_options(vars(arguments), os.environ, project_root())
    package, for_pytest = arguments.package, arguments.for_pytest
    found = Bisection(package, between(package, arguments.good, arguments.bad), for_pytest).run()
    worse = found.evidence.conclusion.having(Verdict.REGRESSED)
    evidence = [line for judgement in worse for line in terminal.explain(judgement)]
    evidence += found.evidence.imported
    evidence += terminal.wrap([f"changed: {', '.join(found.evidence.differences) or package}"])
    if found.skipped:
        evidence += terminal.wrap(
            [f"not judged, and so possibly first: {', '.join(found.skipped)}"]
        )
    text = _bug_report(package, found, evidence, for_pytest)
    print(
        f"first bad release: {package} {found.first_bad}",
        *evidence,
        "",
        text.rstrip("\n"),
        sep="\n",
    )
    markdown.publish(text, options.summary)
    return 0


def _bug_report(package: str, found: Found, evidence: list[str], for_pytest: list[str]) -> str:
    good, bad, run = found.last_good, found.first_bad, found.evidence.conclusion.run
    command = ["gcsperf", "ab", "--a", f"{package}=={good}", "--b", f"{package}=={bad}"]
    setup = {**{key: run.profile[key] for key in ("backend", "network", "size")}, **run.machine}
    facts = {"Setup": setup, "Versions": run.versions, "Variables": run.variables}
    parts = [
        f"## Performance regression in {code(package)} {bad}",
        f"These benchmarks are worse with {bad} than with {good}. The two releases took turns on "
        "one machine, each trial in fresh processes.",
        markdown.block(evidence),
        markdown.rows(found.evidence.conclusion),
        "To reproduce it with gcsperf:",
        markdown.block([shlex.join([*command, *for_pytest])]),
        "\n".join(
            f"- {title}: {code(', '.join(f'{name} {value}' for name, value in values.items()))}"
            for title, values in facts.items()
            if values
        ),
    ]
    return "\n\n".join(parts) + "\n"
