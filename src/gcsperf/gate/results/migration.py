"""Brings a run of an earlier format to the newest shape. Nothing past this knows of formats."""

from collections.abc import Mapping
from typing import Any

from msgspec.structs import replace

from gcsperf.declarations.figure import Figure, Tolerance
from gcsperf.gate.results.record import Identity, Row, TrialRecord
from gcsperf.gate.results.run import FORMAT, Run
from gcsperf.service import counting

# Format 1 knew five workloads, and did not say which one a row belongs to.
_WORKLOADS = {
    "perf/test_lightning_checkpoint.py": "lightning",
    "perf/test_fsdp_checkpoint.py": "fsdp",
    "perf/test_llama_checkpoint.py": "llama",
    "perf/test_ddp_training.py": "ddp",
    "perf/test_jax_dataloader.py": "jax",
}
_DEFAULT_LAYERS = {"smoke": "(2,)", "quick": "(10,)", "full": "(10, 100, 1000)"}

# Earlier models took these. A run that has one gets its declaration, as for any package's figure.
# Its profile has lines and memory touched in the places of today's two counts.
_FORMER_FIGURES = (
    Figure(
        "python_lines",
        rule=Tolerance(0.045),
        label="Python lines",
        price=100e-9,
        by_function="bytecodes",
    ),
    Figure(
        "memory_touched",
        "B",
        rule=Tolerance(0.045, 2**22),
        label="memory touched",
        price=1e-9,
        by_function="memory_traffic",
    ),
    Figure(
        "first_round_bytecodes",
        rule=Tolerance(0.045),
        label="first round's bytecodes",
        price=20e-9,
    ),
    *(
        Figure(name, "s", rule=Tolerance(0.75, 0.005), label=label, of_rounds="least")
        for name, label in (("cpu_time", "CPU time"), ("first_round_cpu_time", "first CPU time"))
    ),
    Figure("cpu", "s", rule=Tolerance(2, 0.2), label="CPU time", by_function="cpu"),
    Figure("outside_waits", "s", rule=Tolerance(2, 0.2), label="real waits"),
    Figure("predicted_lines", rule=Tolerance(0.25, 1e6), label="predicted lines"),
)


def upgrade(run: Run, portable_passes: Mapping[str, Mapping[str, Any]]) -> Run:
    """`portable_passes` has each row's `portable` as the file has it, by the row's name."""
    if run.format == 1:
        run = _from_format_1(run)
    if run.format < 4:
        # The portable pass had a model of its own, which could differ from the timed trials'.
        rows = tuple(
            replace(row, model=2 if portable_passes[row.name].get("model") == 2 else 1)
            for row in run.rows
        )
        run = replace(run, rows=rows)
    if run.format < FORMAT:
        # From model 3 on, `cpu` is the computing in an estimate, and no figure of its own.
        is_old = any(row.model < 3 for row in run.rows)
        former = (each for each in _FORMER_FIGURES if is_old or each.name != "cpu")
        used = [each for each in former if any(row.has(each) for row in run.rows)]
        run = replace(run, figures=(*run.figures, *used))
    return replace(run, format=FORMAT)


def _from_format_1(run: Run) -> Run:
    profile = dict(run.profile)
    # Every profile held this setting. Now a profile holds only those that the user set.
    layers = profile.pop("layers", None)
    if layers not in (None, _DEFAULT_LAYERS.get(str(profile.get("size")))):
        profile["lightning.layers"] = layers
    return replace(run, profile=profile, rows=tuple(map(_row_from_format_1, run.rows)))


def _row_from_format_1(row: Row) -> Row:
    """There was no portable pass, and the timed trials had the counts."""
    kept = ("time", *counting.NAMES)
    counted = tuple(
        TrialRecord({name: values for name, values in trial.figures.items() if name in kept})
        for trial in row.trials
        if trial.counts
    )
    identity = Identity(workload=_WORKLOADS.get(row.file, ""))
    return replace(row, identity=identity, portable=replace(row.portable, trials=counted))
