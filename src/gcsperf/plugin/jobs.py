"""Turns a test's call of `measure` into the job that is to be measured."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import pytest

from gcsperf.declarations import needs
from gcsperf.declarations.client import Client
from gcsperf.declarations.workload import Workload
from gcsperf.measure import TrialKind, figures, workarounds
from gcsperf.measure.backends import Backend
from gcsperf.measure.conditions import Conditions
from gcsperf.measure.on_ranks import OnRanks
from gcsperf.measure.ranks.group import ProcessGroup
from gcsperf.measure.task import Task
from gcsperf.plugin import items
from gcsperf.plugin.configuration import CONFIGURATION, Configuration
from gcsperf.plugin.resources import RESOURCES
from gcsperf.plugin.trial_loop import IS_TUNED
from gcsperf.plugin.variants import options_of
from gcsperf.studies.trials import Job


def job_for(
    item: pytest.Item,
    function: Callable[..., None] | str,
    arguments: dict[str, Any],
    group: ProcessGroup,
    bucket: Backend | None,
    rounds: int,
    is_judged: bool = False,
) -> Job:
    configuration = item.config.stash[CONFIGURATION]
    _check_group(group, configuration)
    declared = items.workload_of(item)
    workload = declared or Workload("")
    client = items.client_of(item) or Client("")
    every_figure = configuration.catalog.figures.values()
    task = Task(
        function,
        arguments,
        group,
        rounds,
        gauged=[figure for figure in every_figure if figure.gauge],
        patches=workarounds.patches_for(configuration.catalog.clients.values(), client),
        preload=[*workload.preload, *client.preload],
        reset=client.reset,
        has_workers=workload.has_workers,
    )
    options = options_of(item) if bucket else replace(options_of(item), faults=None)
    portable_rounds = options.faults.seeds if options.faults else rounds
    extra_time = 0.0
    if declared and not options.faults:
        portable_rounds = configuration.settings[declared.name].portable_rounds(rounds)
        extra_time = needs.extra_time(declared, items.case_of(item, declared), rounds)
        # The trial is the gate's unit of evidence, so time is better spent on more trials than on
        # more rounds.
        if is_judged and options.size != "full":
            task = replace(task, rounds=portable_rounds)
    resources = item.config.stash[RESOURCES]
    store = bucket or (None if resources.hosts.why_no_clock else resources.clock_store())
    is_shipped = items.is_in_the_suite(item)
    on_the_cpu = replace(group.of(group.size, "cpu"), sees_no_gpu=True)
    return Job(
        OnRanks(
            task, resources.launcher, resources.hosts, bucket, helpers=resources.others_children()
        ),
        Conditions(
            options,
            TrialKind.PORTABLE,
            store,
            counts_bytecodes=IS_TUNED not in item.config.stash,
            uses_the_store=bool(bucket),
            extra_time=extra_time,
        ),
        portable_rounds,
        has_counts=bool(bucket),
        portable_group=on_the_cpu if is_shipped else None,
        figures=[figure for figure in every_figure if figure not in figures.BUILT_IN],
    )


def _check_group(group: ProcessGroup, configuration: Configuration) -> None:
    hosts = configuration.place.hosts
    if group.size > 1 and group.size % hosts:
        raise ValueError(f"{group.size} ranks cannot be shared among {hosts} hosts")
    if group.device == "gpu" and group.size > configuration.devices.count * hosts:
        raise ValueError(f"{group.size} ranks need a GPU each; ask for fewer, or for device='cpu'")
