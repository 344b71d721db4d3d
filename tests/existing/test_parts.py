"""The pure parts of gating existing tests."""

import pytest
from msgspec.structs import replace

from gcsperf.gate.conclusion import conclude
from gcsperf.gate.references import Baselines
from gcsperf.gate.results.record import BLOCK, TEST
from gcsperf.plugin.existing import fence
from gcsperf.report.ending import Ending
from gcsperf.studies.sides import unreached
from gcsperf.tracing import call_sites
from gcsperf.tracing.spans import Caller, Span, Trace
from tests.builders import clocked, run

HTTP = ("core.py:507 _request", "core.py:540 _call")


def trace_of(*requests):
    callers = [Caller("core.py:507", stack=(*HTTP, frame, "t.py:3 test")) for _, frame in requests]
    spans = [Span(kind, "b/a", n, n, n + 1, n - 1) for n, (kind, _) in enumerate(requests)]
    return call_sites.with_telling_sites(Trace(spans, callers, seconds=len(spans), network="gcs"))


def test_a_librarys_one_http_call_gives_way_to_the_frames_that_differ():
    trace = trace_of(("stat", "core.py:10 _info"), ("download", "core.py:20 _cat"))
    assert [each.place for each in trace.callers] == ["core.py:10 _call", "core.py:20 _call"]


@pytest.mark.parametrize(
    "host", ["storage.googleapis.com", b"OAuth2.googleapis.com.", "google.com"]
)
def test_the_fence_refuses_googles_hosts_before_any_look_up(host):
    asked = []
    look_up = fence.guarded(lambda *given: asked.append(given))
    with pytest.raises(OSError, match=fence.REFUSAL):
        look_up(host, 443)
    look_up("notgoogle.com", 1)
    assert asked == [("notgoogle.com", 1)]


def test_a_changed_function_that_ran_is_not_listed(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    source = "class A:\n    def ran(self):\n        pass\n    async def idle(self):\n        pass\n"
    for name in ("a.py", "test_a.py"):
        (tmp_path / name).write_text(source)
    touched = ["a.py:1", "a.py:3", "a.py:5", "test_a.py:5", "gone.py:1"]
    assert unreached.changed_functions(touched, {"a.py A.ran"}) == ["a.py:4 A.idle"]


def test_a_thousand_regressed_tests_have_a_short_summary():
    def rows(downloads):
        one = replace(clocked(download=downloads), work={BLOCK: TEST})
        return [replace(one, name=f"t.py::test_{n}", test=f"t.py::test_{n}") for n in range(1000)]

    new = run(*rows(2))
    ending = Ending.of(conclude(new, Baselines([run(*rows(1))], new).references(new.rows)))
    assert ending.exit_code == 1
    assert len(ending.lines) < 40
    assert len(ending.summary.splitlines()) < 50
    assert any("and 999 more that moved alike" in line for line in ending.lines)
