"""Find the release of a package that made tests slower. Other arguments are pytest's."""

import argparse
import os
import shlex
import sys
from collections.abc import Iterator

from gcsperf.cli.common import add_storage_argument, one_run, project_root, storage_of
from gcsperf.errors import UsageError, WorkloadError
from gcsperf.experiments.bisection import Bisection, Found, between
from gcsperf.gate.conclusion import conclude
from gcsperf.gate.outcomes import Verdict
from gcsperf.gate.references import Baselines
from gcsperf.options import load_options
from gcsperf.report import markdown, terminal
from gcsperf.report.markdown import code
from gcsperf.results.record import Run


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "gcsperf bisect (PACKAGE GOOD BAD | --run RUN.json) [pytest's arguments]"
    parser.add_argument("--run", metavar="RUN.json", help="a red run: try each changed package")
    parser.add_argument("--perf-summary", dest="summary", help="a file for the Markdown text")
    add_storage_argument(parser)
    parser.set_defaults(for_pytest=[])


def main(arguments: argparse.Namespace) -> int:
    options, words = load_options(vars(arguments), os.environ, project_root()), arguments.for_pytest
    if arguments.run:
        storage = storage_of(arguments)
        texts = list(_each_changed_package(one_run(storage, arguments.run), storage.load(), words))
    elif len(words) < 3 or any(word.startswith("-") for word in words[:3]):
        raise UsageError("name a package, a good release and a bad one; see `gcsperf bisect -h`")
    else:
        package, good, bad, *rest = words
        texts = [_say(package, Bisection(package, between(package, good, bad), rest).run(), rest)]
    markdown.publish("\n".join(texts), options.summary)
    return 0


def _each_changed_package(run: Run, stored: list[Run], for_pytest: list[str]) -> Iterator[str]:
    references = Baselines(stored, run).references(run.rows)
    if not (worse := conclude(run, references).having(Verdict.REGRESSED)):
        raise UsageError(f"no row of {run.path} is worse than its baseline, so nothing to bisect")
    bases = (each.run for j in worse for each in (j.reference.portable, j.reference.timed) if each)
    changed = {
        package: version
        for base in bases
        for package, version in base.versions.items()
        if run.versions.get(package, version) != version and package not in ("python", "gcsperf")
    }
    tests, cleared = {judgement.row.test for judgement in worse}, []
    for package, good in changed.items():
        try:
            versions = between(package, good, run.versions[package])
            found = Bisection(package, versions, for_pytest, tests).run()
        except (UsageError, WorkloadError) as error:
            cleared.append(f"{package}: {error}")
            print(cleared[-1], file=sys.stderr)
            continue
        yield _say(package, found, for_pytest)
    if len(cleared) == len(changed):
        print(headline := f"none of {len(changed)} changed package(s) explains the failure alone")
        yield f"## gcsperf: {headline}\n\n{markdown.block(cleared)}\n"


def _say(package: str, found: Found, for_pytest: list[str]) -> str:
    worse = found.evidence.conclusion.having(Verdict.REGRESSED)
    evidence = [line for judgement in worse for line in terminal.explain(judgement)]
    evidence += found.evidence.imported
    evidence += terminal.wrap([f"changed: {', '.join(found.evidence.differences) or package}"])
    if skipped := ", ".join(found.skipped):
        evidence += terminal.wrap([f"not judged, and so possibly first: {skipped}"])
    text = _bug_report(package, found, evidence, for_pytest)
    headline = f"first bad release: {package} {found.first_bad}"
    print(headline, *evidence, "", text.rstrip("\n"), sep="\n")
    return text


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
