import pytest

from gcsperf.report import markdown
from tests.builders import concluded, row, run


def test_the_worst_row_comes_first_and_a_name_stays_text():
    odd = "test[`<b>|\n# x]"
    old, new = run(row(), row(name=odd)), run(row(), row(name=odd, download=9))
    lines = markdown.summary(concluded([old], new), ["``` <b>"]).splitlines()
    assert lines[:5] == ["## gcsperf: 1 of 2 rows regressed", "", "````text", "``` <b>", "````"]
    assert lines[8].startswith("| `` test[`<b>\\| # x] `` |")
    assert lines[8].endswith("| REGRESSED | downloads |")


@pytest.mark.parametrize(
    ("arguments", "headline"),
    [
        ([], "not compared"),
        (["--benchmark-compare"], "could not judge"),
        (["--perf-set=steps=0"], "could not judge"),
    ],
)
def test_a_run_that_compared_nothing_says_so_in_both_summaries(
    project, monkeypatch, arguments, headline
):
    (job := project.path / "job.md").write_text("earlier\n")
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(job))
    project.run("perf", "-k", "test_a", "--perf-summary=summary.md", *arguments)
    text = (project.path / "summary.md").read_text()
    assert text.startswith(f"## gcsperf: {headline}\n")
    assert job.read_text() == f"earlier\n{text}\n"
