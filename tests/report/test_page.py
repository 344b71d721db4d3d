import re
import sys

import pytest
from msgspec.structs import replace

from gcsperf.cli import main
from gcsperf.gate.outcomes import Verdict
from gcsperf.gate.results import writing
from gcsperf.gate.results.record import Identity
from gcsperf.gate.results.storage import Storage
from gcsperf.report import history, trends
from gcsperf.tracing import shape
from tests.browser import browsing
from tests.builders import clocked, in_series, row, run, trials

MARKUP = "</script><img src=x onerror=alert(1)>'\"<a href='https://x'>x</a>"
GCSFS, DATAFLUX = (f"perf/test_x.py::test_load[{name}-1]" for name in ("gcsfs", "dataflux"))


def variant(client):
    made = row(name=f"test_x.py::test[{client}-{MARKUP}]", identity=Identity("llama"))
    return replace(made, benchmark_fields={"params": {"client": client, "odd": MARKUP}})


@pytest.fixture
def folder(tmp_path):
    """Twelve nights. From the ninth on, one row makes many more requests."""
    for night in range(1, 13):
        is_bad = night >= 9
        taken = trials(
            4 if is_bad else 1, seed=night, download=637 if is_bad else 12, bytes_down=1e8
        )
        taken = [replace(trial, ranks=(0.5, 0.9)) for trial in taken]
        made = run(
            row(name=DATAFLUX, seed=night),
            variant("dataflux"),
            variant(MARKUP),
            replace(
                row(taken, name=GCSFS), trace=shape.brief(in_series(637 if is_bad else 12, MARKUP))
            ),
            kind="baseline" if night == 1 else "history",
            red=is_bad,
            versions={"gcsfs": "8" if is_bad else "7", "odd": MARKUP if night > 4 else ""},
            benchmark_fields={
                "datetime": f"2026-12-{night:02}T03:00:00+00:00",
                "commit_info": {"id": f"{night:x}" * 40},
            },
        )
        Storage(tmp_path / "runs").save("night", writing.encode(made))
    return tmp_path / "runs"


def test_the_worst_row_comes_first_with_the_run_that_it_moved_at(folder):
    (setup,) = trends.setups(history.load(folder))
    first = setup.trends[0]
    assert (first.judgement.row.name, first.judgement.verdict) == (GCSFS, Verdict.REGRESSED)
    assert first.entries[first.since].path.stem == "0009_night"
    assert {trend.judgement.verdict for trend in setup.trends[1:]} == {Verdict.UNCHANGED}


def save(folder, day, *rows, **fields):
    date = {"datetime": f"2026-12-{day:02}T03:00:00+00:00"}
    Storage(folder).save("night", writing.encode(run(*rows, benchmark_fields=date, **fields)))


def page_of(folder):
    assert main(["report", str(folder), "-o", str(folder / "report.html")]) == 0
    return (folder / "report.html").read_text()


def test_an_accepted_regression_is_not_red(tmp_path):
    save(tmp_path, 1, clocked(modelled_time=1))
    save(tmp_path, 2, clocked(modelled_time=2), kind="history", red=True)
    assert "1 of 1 rows regressed" in page_of(tmp_path)
    save(tmp_path, 3, clocked(modelled_time=2))
    assert "No row regressed" in page_of(tmp_path)
    assert "1 accepted" in page_of(tmp_path)


def test_a_run_is_never_judged_against_a_later_baseline(tmp_path):
    save(tmp_path, 1, clocked(modelled_time=2), profile={"ranks": "1"})
    save(tmp_path, 2, clocked(modelled_time=2), kind="history", profile={"ranks": "1"})
    save(tmp_path, 3, clocked(modelled_time=1), profile={"ranks": "2"})
    _, older = trends.setups(history.load(tmp_path))
    assert older.trends[0].judgement.verdict is Verdict.UNCHANGED


def test_a_row_has_one_history_over_machines_and_other_workloads_settings(tmp_path):
    save(tmp_path, 1, clocked(), versions={"gcsfs": "7"})
    many = {f"package{number}": "1" for number in range(50)}
    other = {"machine": {"cpu": "Another"}, "profile": {"fsdp.layers": "2"}}
    save(tmp_path, 2, clocked(), kind="history", versions=many | {"gcsfs": "8"}, **other)
    (setup,) = trends.setups(history.load(tmp_path))
    assert len(setup.trends[0].entries) == 2
    assert trends.changes(*setup.entries) == ["gcsfs 7 -> 8"]


def test_a_new_row_shows_its_finding_and_fix(tmp_path):
    save(tmp_path, 1, replace(clocked(), trace=shape.brief(in_series(637))))
    assert "small reads in series at train.py:3" in page_of(tmp_path)
    assert "fix: fetch the file in one request" in page_of(tmp_path)


def test_a_finding_gives_no_time_that_could_contradict_its_rows(tmp_path):
    save(tmp_path, 1, replace(clocked(modelled_time=2), trace=shape.brief(in_series(637))))
    assert re.search(r"train\.py:3 torch\.load: 9\d% of its slowest round", page_of(tmp_path))


def test_a_chart_marks_a_run_red_only_where_the_gate_found_that_row_red(tmp_path):
    def rows(first, second):
        # Its user lets the second row's time rise by half.
        patient = clocked(modelled_time=second, threshold=0.5)
        return clocked(modelled_time=first), replace(patient, name="b.py::b", test="b.py::b")

    save(tmp_path, 1, *rows(1, 1))
    save(tmp_path, 2, *rows(2, 1.2), kind="history", red=True)
    save(tmp_path, 3, *rows(1, 2), kind="history", red=True)
    (setup,) = trends.setups(history.load(tmp_path))
    reds = {trend.judgement.row.short_name: trend.reds for trend in setup.trends}
    assert reds == {"test_a": [False, True, False], "b": [False, False, True]}


def test_an_unreadable_run_is_named_and_the_rest_are_shown(folder, tmp_path, capsys):
    (folder / "0013_cut.json").write_text('{"benchmarks": [')
    page = tmp_path / "report.html"
    assert main(["report", str(folder), "-o", str(page)]) == 0
    assert "0013_cut.json is truncated" in capsys.readouterr().err
    assert "Left out: 0013_cut.json is truncated" in page.read_text()
    assert "1 of 4 rows regressed" in page.read_text()
    assert str(tmp_path) not in page.read_text()


def test_a_folder_without_runs_is_refused(tmp_path, capsys):
    assert main(["report", str(tmp_path), "-o", str(tmp_path / "report.html")]) == 4
    assert "holds no run" in capsys.readouterr().err


@pytest.mark.parametrize(("width", "scheme"), [(1280, "light"), (390, "dark")])
def test_in_a_browser(folder, tmp_path, width, scheme):
    path = tmp_path / "report.html"
    assert main(["report", str(folder), "-o", str(path)]) == 0
    with browsing(path, viewport={"width": width, "height": 900}, color_scheme=scheme) as page:
        worst = page.locator(".row").first
        for words in (
            "Since 0009_night (2026-12-09): gcsfs 7 → 8",
            "effect",
        ):
            assert worst.get_by_text(words).first.bounding_box()["y"] < 900
        if sys.version_info < (3, 14):  # Where ruptures has a build.
            assert "Change point at 0009_night (2026-12-09): time" in worst.inner_text()
            assert "gcsfs 7 → 8, commit 88888888 → 99999999" in worst.inner_text()
        assert worst.locator(".js-plotly-plot").count() == 4
        time = worst.locator(".js-plotly-plot").first
        assert "ccccccc" in time.text_content()
        assert time.locator(".trace").last.locator(".point").count() == 4  # The red runs.
        assert worst.locator(".waterfall").first.locator("i.critical").count() == 12
        assert worst.locator(".sizes > small").all_inner_texts() == [
            "64 KiB to 256 KiB",
            "4 MiB to 16 MiB",
        ]
        worst.locator(".rest summary").click()
        worst.locator(".rest figure", has_text="Peak memory").locator(".js-plotly-plot").wait_for()
        assert page.locator(".bars", has_text="fastest").count() >= 1
        for chart in page.locator(".js-plotly-plot").all():
            assert chart.locator(".xtitle, .ytitle").count() == 2
        odd = page.locator(".row", has=page.locator("code", has_text=MARKUP)).first
        odd.locator("summary").first.click()
        odd.locator(".js-plotly-plot").first.wait_for()
        assert page.locator("img, a").count() == 0
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        page.locator("input").fill("regressed")
        assert page.locator(".row:visible, section:visible").count() == 2
        assert page.locator("output").inner_text() == "1 of 4 rows match"
