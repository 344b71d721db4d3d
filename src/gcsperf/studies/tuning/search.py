"""Decides which settings to try: Optuna finds a good region, and then its neighbours are tried."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from gcsperf.base.errors import UsageError
from gcsperf.studies.tuning import choosing, space
from gcsperf.studies.tuning.space import Settings, Varied
from gcsperf.studies.tuning.tries import Limits, Try

EXPLORING = 0.5  # The share of the budget that Optuna gets.
RANDOM_FIRST = 0.25  # The share of the budget with which it begins, at random.
ASKS_A_TRY = 10  # Optuna may name settings again, and is asked at most this often for each try.

RunAll = Callable[[Sequence[Settings]], list[Try]]


def require_optuna_if_needed(varied: Sequence[Varied], budget: int) -> None:
    """Raises UsageError if the search needs Optuna, and that is not installed."""
    if space.combinations(varied) > budget:
        try:
            import optuna  # noqa: F401
        except ImportError:
            raise UsageError(
                f"{space.combinations(varied):,} combinations are more than the tries, and a "
                "search needs Optuna; run `pip install optuna`, or raise --tries"
            ) from None


def search(
    varied: Sequence[Varied], limits: Limits, budget: int, seed: int, at_once: int, run: RunAll
) -> list[Try]:
    """Returns at most `budget` tries. `run` is given `at_once` settings at a time, or the grid."""
    names = [each.name for each in varied]
    if space.combinations(varied) <= budget:
        grid = itertools.product(*(each.values for each in varied))
        return run([dict(zip(names, values, strict=True)) for values in grid])
    tries = _explore(varied, limits, budget, seed, at_once, run)
    while room := min(at_once, budget - len(tries)):
        tried = [each.settings for each in tries]
        batch: list[Settings] = []
        for settings in _neighbours(varied, sorted(tries, key=limits.badness)):
            if settings not in tried and settings not in batch:
                batch.append(settings)
            if len(batch) == room:
                break
        if not batch:
            break
        tries += run(batch)
    return tries


def _explore(
    varied: Sequence[Varied], limits: Limits, budget: int, seed: int, at_once: int, run: RunAll
) -> list[Try]:
    import optuna

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    first = round(RANDOM_FIRST * budget)
    study = optuna.create_study(
        sampler=optuna.samplers.TPESampler(n_startup_trials=first, seed=seed)
    )

    def suggested(trial: Any, one: Varied) -> str:
        if one.is_ordered:
            return one.values[trial.suggest_int(one.name, 0, len(one.values) - 1)]  # type: ignore[no-any-return]
        return str(trial.suggest_categorical(one.name, one.values))

    wanted = max(round(EXPLORING * budget), 1)
    found: dict[tuple[str, ...], Try] = {}
    while len(found) < wanted and len(study.trials) < ASKS_A_TRY * wanted:
        trials = [study.ask() for _ in range(min(at_once, wanted - len(found)))]
        asked = [{one.name: suggested(trial, one) for one in varied} for trial in trials]
        keys = [tuple(settings.values()) for settings in asked]
        new = {key: settings for key, settings in zip(keys, asked, strict=True) if key not in found}
        found |= zip(new, run(list(new.values())), strict=True)
        for trial, key in zip(trials, keys, strict=True):
            study.tell(trial, limits.badness(found[key]))
    return list(found.values())


def _neighbours(varied: Sequence[Varied], best_first: Sequence[Try]) -> Iterator[Settings]:
    """Yields the settings around the best try, the nearest first, then those around the next."""
    unproven = [each for each in varied if not choosing.has_effect(each.name, best_first)]
    ordered = [each for each in varied if each.is_ordered]
    for here in (one.settings for one in best_first):
        for each in varied:
            yield from (here | change for change in _steps(each, here, 1))
        # A setting that has shown no effect yet may be on a plateau, so its ends are tried.
        for each in unproven:
            yield from (here | {each.name: end} for end in (each.values[0], each.values[-1]))
        # Along a limit, one setting can rise only if another falls.
        for one, other in itertools.combinations(ordered, 2):
            for first, second in itertools.product(_steps(one, here, 1), _steps(other, here, 1)):
                yield here | first | second
        for each in ordered:
            yield from (here | change for change in _steps(each, here, 2))


def _steps(one: Varied, here: Settings, distance: int) -> list[Settings]:
    """Returns the changes that move a setting so many values on. All words are one step apart."""
    place = one.values.index(here[one.name])
    return [
        {one.name: value}
        for number, value in enumerate(one.values)
        if (abs(number - place) if one.is_ordered else number != place) == distance
    ]
