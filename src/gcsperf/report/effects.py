"""Describes the effect of a regression: which requests and waits grew between two traces."""

import re
from collections.abc import Iterator, Sequence

from gcsperf.base import units
from gcsperf.report import traces
from gcsperf.report.text import printable
from gcsperf.tracing.shape import Shape, Sizes, Step
from gcsperf.tracing.spans import COMPUTE, SLEEP

MOST_NAMED = 2
LEAST_RISE = 1.02
MANY_MORE = 1.5
LEAST_SHARE = 0.1  # A step is named only if it rose by this fraction of the largest rise.


def explain(old: Shape | None, new: Shape) -> list[str]:
    """Returns lines that say where a row got slower. `old` is None if its baseline has no trace."""
    if old is None:
        longest = (step for step in new.path[:1] if step.count)
        lines = [f"critical path at {traces.place(step)}: {traces.step(step)}" for step in longest]
    else:
        lines = [_in_words(before, step, old) for before, step in _that_grew(old, new)]
        if old.objects_read and new.objects_read >= MANY_MORE * old.objects_read:
            lines.append(
                f"it reads {new.objects_read:,} objects, where it read {old.objects_read:,}"
            )
        lines += _shape(old, new)
    return list(map(printable, lines))


def _that_grew(old: Shape, new: Shape) -> list[tuple[Step | None, Step]]:
    """Returns the steps that grew most, as pairs of the baseline's step and the new one.

    The steps whose time rose most come first.
    """
    grown = []
    for before, step in _paired(old.path, new.path):
        was_seconds = before.seconds if before else 0
        has_more = step.total > (before.total if before else 0) and (before is None or before.total)
        if before and _is_the_same_computing(before, step):
            continue
        # A step that the baseline did not keep took at most as long as the shortest that it did.
        if not (before or old.has_every_step) and old.path:
            was_seconds = old.path[-1].seconds
        is_slower = step.seconds > LEAST_RISE * was_seconds
        if is_slower or (has_more and (before or old.has_every_step)):
            grown.append((max(step.seconds - was_seconds, 0), before, step))
    grown.sort(key=lambda each: -each[0])
    largest = grown[0][0] if grown else 0
    return [(before, step) for rise, before, step in grown if rise >= LEAST_SHARE * largest][
        :MOST_NAMED
    ]


def _is_the_same_computing(before: Step, step: Step) -> bool:
    """Returns whether `step` is computing that became neither more frequent nor slower.

    Such a step can come onto the critical path just because the work beside it has changed.
    """
    if step.kind != COMPUTE or step.total > before.total:
        return False
    return step.seconds * before.count <= LEAST_RISE * before.seconds * step.count


def _paired(old: Sequence[Step], new: Sequence[Step]) -> Iterator[tuple[Step | None, Step]]:
    """Returns each new step, paired with its counterpart among the old steps or with None.

    Line numbers move with every edit, so it pairs the most similar steps of one kind, and uses each
    step only once.
    """
    candidates = [(before, step) for before in old for step in new if before.kind == step.kind]
    counterparts: dict[Step, Step] = {}
    for before, step in sorted(candidates, key=lambda pair: _distance(*pair)):
        if step not in counterparts and before not in counterparts.values():
            counterparts[step] = before
    return ((counterparts.get(step), step) for step in new)


def _distance(before: Step, step: Step) -> tuple[float, ...]:
    """Returns a sort key that is smaller the more alike two steps are."""
    old_file, _, old_line = before.site.rpartition(":")
    new_file, _, new_line = step.site.rpartition(":")
    is_untouched = (before.count, before.seconds, before.total) == (
        step.count,
        step.seconds,
        step.total,
    )
    return (
        before.call != step.call,
        old_file != new_file,
        not is_untouched,
        before.example != step.example,
        re.sub(r":\d+", "", before.within) != re.sub(r":\d+", "", step.within),
        abs(int(old_line) - int(new_line)) if old_line.isdecimal() and new_line.isdecimal() else 0,
    )


def _in_words(before: Step | None, step: Step, old: Shape) -> str:
    """Returns one line that says how a step changed from its counterpart in the baseline."""
    place = traces.place(step)
    example = f", such as of {step.example}" if step.example else ""
    if before is None and old.has_every_step:
        is_new_kind = all(each.kind != step.kind for each in old.path)
        is_request = step.kind not in (SLEEP, COMPUTE)
        what = "a new kind of request" if is_new_kind and is_request else "new"
        waited = f"; the program waits {units.seconds(step.seconds)}" if step.count else ""
        return f"{what} at {place}: {traces.count(step.total, step.kind)}{example}{waited}"
    was = traces.step(before) if before and before.count else "none"
    if before and step.total <= before.total and step.count > before.count:
        # An overlap is usually lost through a change in how a function is called, and not in the
        # function itself. So name the caller too.
        where = (
            f"{step.outer}, which leads to {place}" if step.outer and not before.count else place
        )
        return (
            f"a lost overlap at {where}: {traces.count(step.count - before.count, step.kind)} "
            f"ran beside other work, and now the program waits for them{example}; "
            f"on the critical path {was} -> {traces.step(step)}"
        )
    if before and before.total and step.total > before.total and step.kind not in (SLEEP, COMPUTE):
        counts = f"{before.total:,} -> {traces.count(step.total, step.kind)}"
        waited = f"; on the critical path {was} -> {traces.step(step)}" if step.count else ""
        return f"more requests at {place}: {counts}{example}{waited}"
    if before and was == traces.step(step):
        return f"more waits at {place}: {before.total:,} -> {traces.count(step.total, step.kind)}"
    return f"critical path at {place}: {was} -> {traces.step(step)}"


def _shape(old: Shape, new: Shape) -> list[str]:
    """Returns a line on any change in the sizes of reads and writes, or in their concurrency."""
    pairs = {"reads": (old.reads, new.reads), "writes": (old.writes, new.writes)}
    moved = [f"{name} {_change_of_sizes(a, b)}" for name, (a, b) in pairs.items() if a != b]
    if old.in_flight != new.in_flight:
        moved.append(f"at once {old.in_flight} -> {new.in_flight}")
    return [f"shape: {'; '.join(moved)}"] if moved else []


def _change_of_sizes(old: Sizes, new: Sizes) -> str:
    shown = [max(each, key=each.__getitem__, default=0) for each in (old, new)]
    if (shown[0], old.get(shown[0])) == (shown[1], new.get(shown[1])):
        # The commonest size is as it was, so show the one that grew most.
        shown = [max(new, key=lambda size: new[size] - old.get(size, 0), default=0)] * 2
    before, after = map(_sizes, (old, new), shown)
    return f"{before} -> {after}"


def _sizes(sizes: Sizes, shown: int) -> str:
    if not any(sizes.values()):
        return "none"
    return f"{sum(sizes.values()):,} ({sizes.get(shown, 0):,} of them {traces.size_range(shown)})"
