"""Find the commit, or a package's release, that made tests slower. Other arguments are pytest's."""

import argparse
import itertools
import os
import shlex
import sys
from collections.abc import Iterator

from gcsperf.base.errors import UsageError, WorkloadError
from gcsperf.cli.common import add_storage_argument, one_run, project_root, storage_of
from gcsperf.declarations.client import installed
from gcsperf.declarations.options import load_options
from gcsperf.gate.conclusion import conclude
from gcsperf.gate.outcomes import Verdict
from gcsperf.gate.references import Baselines
from gcsperf.gate.results.run import Run
from gcsperf.report import markdown, terminal
from gcsperf.report.markdown import code
from gcsperf.report.text import wrap
from gcsperf.studies.sides import git
from gcsperf.studies.sides.bisection import Bisection, Found, Range, releases


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = (
        "gcsperf bisect (GOOD..BAD | PACKAGE GOOD BAD | --run RUN.json) [pytest's arguments]"
    )
    parser.add_argument("--run", metavar="RUN.json", help="a red run: try each changed package")
    parser.add_argument("--perf-summary", dest="summary", help="a file for the Markdown text")
    add_storage_argument(parser)
    parser.set_defaults(for_pytest=[])


def main(arguments: argparse.Namespace) -> int:
    options = load_options(vars(arguments), os.environ, project_root())
    words = arguments.for_pytest
    if arguments.run:
        storage = storage_of(arguments)
        run = one_run(storage, arguments.run)
        texts = list(_each_changed_package(run, storage.load(), words))
    else:
        among, rest = _range(words)
        texts = [_say(among, Bisection(among, rest).run(), rest)]
    markdown.publish("\n".join(texts), options.summary)
    return 0


def _range(words: list[str]) -> tuple[Range, list[str]]:
    """Returns the commits or releases that the first words name, and the remaining words."""
    names = list(itertools.takewhile(lambda word: not word.startswith("-"), words))
    if names and ".." in names[0]:
        good, _, bad = names[0].replace("...", "..").partition("..")
        return Range(git.between(good or "HEAD", bad or "HEAD")), words[1:]
    if names[1:] and git.commit_of(names[0]) and not installed(names[0]):
        return Range(git.between(*names[:2])), words[2:]
    if not names[2:]:
        raise UsageError(
            "name commits as GOOD..BAD, or a package, a good release and a bad one; "
            "see `gcsperf bisect -h`"
        )
    return releases(*names[:3]), words[3:]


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
    tests = {judgement.row.test for judgement in worse}
    cleared = []
    for package, good in changed.items():
        try:
            among = releases(package, good, run.versions[package])
            found = Bisection(among, for_pytest, tests).run()
        except (UsageError, WorkloadError) as error:
            cleared.append(f"{package}: {error}")
            print(cleared[-1], file=sys.stderr)
            continue
        yield _say(among, found, for_pytest)
    if len(cleared) == len(changed):
        print(headline := f"none of {len(changed)} changed package(s) explains the failure alone")
        yield f"## gcsperf: {headline}\n\n{markdown.block(cleared)}\n"


def _say(among: Range, found: Found, for_pytest: list[str]) -> str:
    worse = found.evidence.conclusion.having(Verdict.REGRESSED)
    evidence = [line for judgement in worse for line in terminal.explain(judgement)]
    evidence += wrap(found.evidence.imported)
    if changed := ", ".join(found.evidence.differences) or among.package:
        evidence += wrap([f"changed: {changed}"])
    if skipped := ", ".join(found.skipped):
        evidence += wrap([f"not judged, and so possibly first: {skipped}"])
    text = _bug_report(among, found, evidence, for_pytest)
    if among.package:
        headline = f"first bad release: {among.package} {found.first_bad}"
    else:
        headline = f"first bad commit: {found.first_bad} {git.subject(found.first_bad)}"
    print(headline, *evidence, "", text.rstrip("\n"), sep="\n")
    return text


def _bug_report(among: Range, found: Found, evidence: list[str], for_pytest: list[str]) -> str:
    good = found.last_good
    bad = found.first_bad
    run = found.evidence.conclusion.run
    command = ["gcsperf", "ab", "--a", among.spec(good), "--b", among.spec(bad)]
    setup = {**{key: run.profile[key] for key in ("backend", "network", "size")}, **run.machine}
    facts = {"Setup": setup, "Versions": run.versions, "Variables": run.variables}
    parts = [
        f"## Performance regression in {code(among.package) if among.package else 'commit'} {bad}",
        f"These benchmarks are worse with {bad} than with {good}. The two {among.noun}s took turns "
        "on one machine, each trial in fresh processes.",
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
