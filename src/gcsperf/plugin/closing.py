"""At the end of the session: one conclusion, one file, one table."""

import dataclasses
import os
import shlex
from collections.abc import Generator
from pathlib import Path
from typing import Any

import msgspec
import pytest
from msgspec.structs import replace

from gcsperf.errors import FAILED, PASSED
from gcsperf.experiments.provenance import SAME_CODE
from gcsperf.gate.conclusion import Conclusion, Events
from gcsperf.gate.outcomes import Verdict
from gcsperf.plugin import hosts, stock
from gcsperf.plugin.configuration import CONFIGURATION, is_dry, is_worker
from gcsperf.plugin.judging import Result, conclude_on
from gcsperf.plugin.planning import PLAN, Plan, planned_run
from gcsperf.plugin.resources import RESOURCES
from gcsperf.report import markdown, table, terminal
from gcsperf.results import reading, writing
from gcsperf.results.record import Row, Run
from gcsperf.results.storage import Storage

_COLOURS = {
    "red": ("REGRESSED", "UNJUDGED", "CANNOT JUDGE", SAME_CODE, terminal.IN_DOUBT),
    "yellow": ("inconclusive", "missing"),
}


class WorkerOutput(msgspec.Struct, frozen=True):
    plan: Plan
    notes: list[str]
    errors: list[str]


class Closing:
    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._known, self._resources = config.stash[CONFIGURATION], config.stash[RESOURCES]
        self._results: dict[str, Result] = {}
        self._node_ids: dict[str, str] = {}
        self._failed_verdicts = 0
        self._lines: list[str] = []

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if sent := getattr(report, "gcsperf", None):
            result = msgspec.convert(sent, Result)
            self._node_ids[result.test] = str(report.nodeid)
            if report.when != "teardown" or result.failure:  # Of a rerun, the last attempt stands.
                self._results[result.test] = result
            if report.failed and result.failure != "broken":
                self._failed_verdicts += 1

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        if sent := getattr(node, "workeroutput", {}).pop("gcsperf", None):
            output = msgspec.convert(sent, WorkerOutput)
            if not self._config.stash.get(PLAN, Plan()).refusal:
                self._config.stash[PLAN] = output.plan
            self._resources.notes += output.notes
            self._resources.errors += output.errors

    # Outermost, so that it comes before pytest-benchmark makes its own table.
    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> Generator[None, None, None]:
        config, resources = self._config, self._resources
        hosts.hand_in_notes(session, resources)
        resources.close()
        plan = config.stash.get(PLAN, Plan())
        if is_worker(config):
            output = WorkerOutput(plan, resources.notes, resources.errors)
            config.workeroutput["gcsperf"] = msgspec.to_builtins(output)  # type: ignore[attr-defined]
        elif resources.cluster.is_first and not is_dry(config):
            session.exitstatus = self._finish(session, plan).exit_code
        return (yield)

    def _finish(self, session: pytest.Session, plan: Plan) -> Conclusion:
        config, benchmark, summary = (
            self._config,
            self._known.benchmark,
            self._known.options.summary,
        )
        order = {test: place for place, test in enumerate(plan.tests)}
        results = sorted(self._results.values(), key=lambda result: order.get(result.test, 0))
        rows = [reading.decode_row(entry) for result in results for entry in result.entries]
        events = self._events(session, plan, rows)
        described = stock.describe_run(config, benchmark.keeps_result) if rows else {}

        def with_refusal(text: str) -> Conclusion:
            refused = dataclasses.replace(events, refusals=[*events.refusals, text])
            return conclude_on(config, rows, refused, stock=described)

        conclusion, kept = conclude_on(config, rows, events, stock=described), []
        try:
            if rows:
                kept = self._keep(conclusion, events)
            elif benchmark.keeps_result and results and not benchmark.disabled:
                kept = ["nothing was measured, so nothing was saved"]
                conclusion = with_refusal(kept.pop()) if benchmark.save else conclusion
        except OSError as error:
            conclusion = with_refusal(f"the result was not saved: {error}")
        lines = [*terminal.evidence(conclusion), *self._advice(conclusion), *kept]
        lines += terminal.doubts(conclusion)
        try:
            if plan.tests or plan.refusal or summary:
                markdown.publish(markdown.summary(conclusion, lines), summary)
        except OSError as error:
            conclusion = with_refusal(f"the summary was not written: {error}")
            lines = [*terminal.evidence(conclusion), *kept]
        is_plain = not (conclusion.is_compared or any(not row.is_plain for row in rows))
        if session.exitstatus != pytest.ExitCode.USAGE_ERROR:  # Which pytest says itself.
            self._lines = lines if is_plain else [*table.lines(conclusion), "", *lines]
        timed = {j.row.name: j.reference.timed for j in conclusion.judgements if j.reference.timed}
        stock.show(config, benchmark, rows, timed)
        return conclusion

    def _events(self, session: pytest.Session, plan: Plan, rows: list[Row]) -> Events:
        baselines, measured = self._known.baselines, {row.name for row in rows}
        gone, skipped = [], []
        for stored in baselines.expected(planned_run(self._config).profile):
            row, result = stored.row, self._results.get(stored.row.test)
            if row.name in measured or (result and result.failure == "broken"):
                continue
            if row.name in plan.gone or (result and result.entries):
                gone.append(row)
            elif result or (row.test in plan.inapplicable and baselines.gates_timings(stored)):
                skipped.append(row)
        status = int(session.exitstatus)
        if plan.refusal or (status == FAILED and 0 < session.testsfailed == self._failed_verdicts):
            status = PASSED
        return Events(
            gone=gone,
            skipped=skipped,
            broken=sorted(r.test for r in self._results.values() if r.failure == "broken"),
            errors=self._resources.errors,
            refusals=[plan.refusal] if plan.refusal else [],
            notes=[*plan.notes, *self._resources.notes],
            status=status,
        )

    def _advice(self, conclusion: Conclusion) -> list[str]:
        failed = conclusion.having(Verdict.REGRESSED) + conclusion.having(Verdict.UNJUDGED)
        if not failed:
            return []
        config, benchmark, test = self._config, self._known.benchmark, failed[0].row.test
        file, _, name = test.partition("::")
        file = os.path.relpath(config.rootpath / file, config.invocation_params.dir)
        command = ["pytest", f"{file}::{name}"]
        if self._node_ids[test] != test:  # The installed suite.
            command = ["gcsperf", "run", "-k", test.partition("/")[2].replace("::", " and ")]
        for name, value in vars(config.option).items():
            if name.startswith("perf_") and name != "perf_keep" and value:
                for each in value if isinstance(value, list) else [value]:
                    command.append(f"--perf-{name.removeprefix('perf_')}={each}")
        if "storage" in benchmark.given:
            command.append(f"--benchmark-storage={benchmark.storage}")
        picked = f"={benchmark.compare}" if isinstance(benchmark.compare, str) else ""
        return [
            f"rerun:   {shlex.join([*command, f'--benchmark-compare{picked}'])}",
            "accept:  the same with --benchmark-save=REASON in place of --benchmark-compare",
        ]

    def _keep(self, conclusion: Conclusion, events: Events) -> list[str]:
        benchmark, lines, is_red = self._known.benchmark, [], conclusion.exit_code != PASSED
        run = replace(conclusion.run, red=is_red)
        if benchmark.save and not is_red:
            run = replace(run, kind="baseline", retired=tuple(row.name for row in events.gone))
        if name := benchmark.save or benchmark.autosave:
            path = Storage(benchmark.storage).save(name, self._document(run, benchmark.save_data))
            kind = "the baseline" if run.is_baseline else "history, not as a baseline"
            why = ", since the run went red" if is_red and benchmark.save else ""
            lines.append(f"saved as {kind}{why}: {self._shown(path)}")
        if benchmark.json:
            benchmark.json.parent.mkdir(parents=True, exist_ok=True)
            writing.write(benchmark.json, self._document(run, with_data=True))
            lines.append(f"wrote {self._shown(benchmark.json)}")
        return lines

    def _document(self, run: Run, with_data: bool) -> dict[str, Any]:
        document = writing.jsonable(writing.encode(run))
        for entry in () if with_data else document["benchmarks"]:
            del entry["stats"]["data"]
        stock.let_hooks_update(self._config, run.rows, document)
        return dict(document)

    def _shown(self, path: Path) -> str:
        return str(path).removeprefix(f"{self._config.invocation_params.dir}/")

    @pytest.hookimpl(trylast=True)
    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        write_section(terminalreporter, self._lines)


def write_section(reporter: pytest.TerminalReporter, lines: list[str]) -> None:
    if any(lines):
        reporter.section("gcsperf")
        for line in lines:
            marks = {c: line.startswith(w) or line.endswith(w) for c, w in _COLOURS.items()}
            reporter.write_line(line, **marks)
