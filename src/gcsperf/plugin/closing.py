"""At the end of the session: one verdict, one file, one table."""

import dataclasses
import shlex
from collections.abc import Generator
from typing import Any

import pytest

from gcsperf.gate import timings, verdicts
from gcsperf.gate.findings import Verdict
from gcsperf.gate.outcome import COULD_NOT_JUDGE, FAILED, Outcome, likely_renamed
from gcsperf.gate.references import Reference
from gcsperf.plugin import stock
from gcsperf.plugin.context import ERROR, Context, Plan, is_dry
from gcsperf.plugin.hosts import InStep
from gcsperf.report import markdown, terminal
from gcsperf.results import reading, writing
from gcsperf.results.record import Row, Run
from gcsperf.results.storage import Storage

_COLOURS = {
    "REGRESSED": "red",
    "CANNOT JUDGE": "red",
    "inconclusive": "yellow",
    "missing": "yellow",
}


class Closing:
    def __init__(self, context: Context, in_step: InStep) -> None:
        self._context = context
        self._in_step = in_step
        self._outcome: Outcome | None = None
        self._table: list[str] = []
        self._rows: dict[str, list[Row]] = {}
        self._broken: set[str] = set()
        self._node_ids: dict[str, Any] = {}
        self._lines: list[str] = []

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if sent := getattr(report, "gcsperf", None):
            self._node_ids[sent["test"]] = report.nodeid
            rows = self._rows.setdefault(sent["test"], [])
            if report.when == "call":
                rows[:] = map(reading.decode_row, sent["rows"])
            if sent["is_broken"]:
                self._broken.add(sent["test"])

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        if sent := getattr(node, "workeroutput", {}).pop("gcsperf", None):
            self._context.plan = Plan(**sent["plan"])
            self._context.notes += sent["notes"]

    # Outermost, so that it comes before pytest-benchmark makes its own table.
    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> Generator[None, None, None]:
        context = self._context
        self._in_step.hand_in_notes(session)
        context.close()
        if context.is_worker:
            output = context.config.workeroutput  # type: ignore[attr-defined]
            output["gcsperf"] = {"plan": dataclasses.asdict(context.plan), "notes": context.notes}
        elif context.cluster.is_first and not is_dry(context.config):
            self._report(session)
        return (yield)

    def _report(self, session: pytest.Session) -> None:
        context = self._context
        is_said = session.exitstatus == pytest.ExitCode.USAGE_ERROR
        if any(note.startswith(ERROR) for note in context.notes):
            session.exitstatus = session.exitstatus or FAILED
        if context.plan.refusal:
            self._lines = [f"{ERROR}{context.plan.refusal}"]
            session.exitstatus = COULD_NOT_JUDGE
        elif self._rows and not context.asked.disabled:
            self._conclude(session)
        self._lines += [line for note in context.notes for line in terminal.wrap(note)]
        text = markdown.summary(self._outcome, self._lines, int(session.exitstatus))
        if context.plan.refusal and is_said:
            del self._lines[0]
        try:
            if context.plan.tests or context.plan.refusal or context.options.summary:
                markdown.publish(text, context.options.summary)
        except OSError as error:
            self._lines.append(f"{ERROR}the summary was not written: {error}")
            session.exitstatus = session.exitstatus or COULD_NOT_JUDGE

    def _conclude(self, session: pytest.Session) -> None:
        context, asked = self._context, self._context.asked
        order = {test: place for place, test in enumerate(context.plan.tests)}
        sound = sorted(self._rows.keys() - self._broken, key=lambda test: order.get(test, 0))
        rows = [row for test in sound for row in self._rows[test]]
        described = stock.describe_run(context.config, with_machine=asked.keeps_result)
        run = dataclasses.replace(context.run(), rows=tuple(rows), stock=described)
        compared, hosts = {}, context.cluster.place.hosts
        if asked.compare:
            outcome = self._judge(rows)
            session.exitstatus = session.exitstatus or outcome.exit_code
            # A broken test explains itself, and better than "nothing was compared" would.
            if rows or not self._broken:
                self._outcome = outcome
                self._table = [*terminal.table(outcome.judgements, hosts=hosts), ""]
                changes = terminal.changed_since(outcome.judgements, run)
                self._lines += terminal.evidence(outcome, changes) + self._advice(outcome)
            compared = {j.row.name: s for j in outcome.judgements if (s := j.reference.timings)}
        elif any(row.trials for row in rows):
            unjudged = [verdicts.Judgement(row, Reference()) for row in rows]
            self._lines += terminal.table(unjudged, is_compared=False, hosts=hosts)
            self._lines.append("not compared: add --benchmark-compare to judge these rows")
        self._lines += self._notes(rows)
        if asked.keeps_result:
            self._keep(session, run)
        stock.show(context.config, asked, rows, compared)

    def _judge(self, rows: list[Row]) -> Outcome:
        baselines, plan = self._context.baselines, self._context.plan
        judged = [verdicts.judge(row, baselines.reference(row), plan.rows) for row in rows]
        measured = {row.name for row in rows}
        absent = [
            verdicts.missing(stored.row)
            for stored in baselines.expected(self._context.profile)
            if stored.row.name not in measured
            and (
                stored.row.name in plan.gone
                or stored.row.test in self._rows.keys() - self._broken
                or (stored.row.test in plan.inapplicable and baselines.gates_timings(stored))
            )
        ]
        gone = [j for j in absent if j.row.name in plan.gone or self._rows.get(j.row.test)]
        is_strict = self._context.options.gate == "strict"
        return Outcome([*judged, *absent], is_strict, likely_renamed(gone, judged))

    def _advice(self, outcome: Outcome) -> list[str]:
        lines = []
        if outcome.on_counts_alone and self._context.options.gate != "counts":
            lines.append("to gate timings on this machine, run once with --benchmark-save=NAME")
        failed = [j.row.test for j in outcome.judgements if j.verdict is Verdict.REGRESSED]
        if failed:
            lines.append(f"rerun:   {shlex.join(self._rerun(failed[0]))}")
            lines.append(
                "accept:  the same with --benchmark-save=REASON in place of --benchmark-compare"
            )
        return lines

    def _rerun(self, test: str) -> list[str]:
        config, asked = self._context.config, self._context.asked
        node_id = self._node_ids[test]
        command = ["pytest", str(config.cwd_relative_nodeid(node_id))]
        if str(node_id) != test:  # The installed suite.
            command = ["gcsperf", "run", "-k", f"{test[5:].replace('::', ' and ')}"]
        for name, value in vars(config.option).items():
            if name.startswith("perf_") and name != "perf_keep" and value:
                for each in value if isinstance(value, list) else [value]:
                    command.append(f"--perf-{name.removeprefix('perf_')}={each}")
        if "storage" in asked.given:
            command.append(f"--benchmark-storage={asked.storage}")
        picked = f"={asked.compare}" if isinstance(asked.compare, str) else ""
        return [*command, f"--benchmark-compare{picked}"]

    def _notes(self, rows: list[Row]) -> list[str]:
        notes = []
        reasons = list(self._context.plan.inapplicable.values())
        for reason in dict.fromkeys(reasons):
            notes.append(f"{reasons.count(reason)} test(s) do not apply here: {reason}")
        if any("synthetic" in row.work.values() for row in rows):
            notes.append("data is synthetic, with the real set's shape, where none was given")
        busy = [r for r in rows if 2 * len(timings.undisturbed(r.trials)) < len(r.trials)]
        if busy and self._context.options.gate != "counts":
            notes.append(f"something else was using this machine during {len(busy)} row(s)")
            notes += ["save again when it is idle: this baseline is slow"] * bool(
                self._context.asked.save
            )
        if self._broken:
            first = min(self._broken)
            notes.append(f"{len(self._broken)} test(s) broke and have no row, such as {first}")
        return [line for note in notes for line in terminal.wrap(note)]

    def _keep(self, session: pytest.Session, run: Run) -> None:
        context, asked = self._context, self._context.asked
        if not run.rows:
            self._lines.append("nothing was measured, so nothing was saved")
            session.exitstatus = session.exitstatus or (COULD_NOT_JUDGE if asked.save else 0)
            return
        is_red = session.exitstatus != 0
        is_baseline = bool(asked.save) and not is_red
        measured = {row.name for row in run.rows}
        dropped = [
            stored.row.name
            for stored in context.baselines.expected(context.profile)
            if self._rows.get(stored.row.test) and stored.row.name not in measured
        ]
        run = dataclasses.replace(
            run,
            is_baseline=is_baseline,
            is_red=is_red,
            reason=asked.save or "",
            retired=(*context.plan.gone, *dropped) if is_baseline else (),
        )
        try:
            if name := asked.save or asked.autosave:
                path = Storage(asked.storage).save(name, self._document(run, asked.save_data))
                kind = "the baseline" if is_baseline else "history, not as a baseline"
                why = ", since the run went red" * (is_red and bool(asked.save))
                self._lines.append(f"saved as {kind}{why}: {self._shown(path)}")
            if asked.json:
                asked.json.parent.mkdir(parents=True, exist_ok=True)
                writing.write(asked.json, self._document(run, with_data=True))
                self._lines.append(f"wrote {self._shown(asked.json)}")
        except OSError as error:
            self._lines.append(f"{ERROR}the result was not saved: {error}")
            session.exitstatus = session.exitstatus or COULD_NOT_JUDGE

    def _document(self, run: Run, with_data: bool) -> dict[str, Any]:
        document = writing.jsonable(writing.encode(run))
        for entry in () if with_data else document["benchmarks"]:
            del entry["stats"]["data"]
        stock.let_hooks_update(self._context.config, run.rows, document)
        return dict(document)

    def _shown(self, path: Any) -> str:
        return str(path).removeprefix(f"{self._context.config.invocation_params.dir}/")

    @pytest.hookimpl(trylast=True)
    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        if self._lines:
            terminalreporter.section("gcsperf")
        for line in (*self._table, *self._lines):
            marks = {c: True for w, c in _COLOURS.items() if line.startswith(w) or line.endswith(w)}
            terminalreporter.write_line(line, **marks)
