"""The networks, types of bucket and bad days on each of which `gcsperf trace` runs a program."""

import argparse
import dataclasses
from collections.abc import Sequence

from gcsperf.base import parsing
from gcsperf.base.errors import UsageError
from gcsperf.base.parsing import parse_value
from gcsperf.declarations.options import Options
from gcsperf.service import faults
from gcsperf.service.bucket_types import BUCKET_TYPES
from gcsperf.service.network import network_name


def of(arguments: argparse.Namespace, options: Options) -> list[Options]:
    """Returns the options of each run: one for every combination of those that were given."""
    networks: list[str | None] = [
        parse_value(network_name, text, "--perf-network") for text in arguments.networks or ()
    ]
    bucket_types: list[str | None] = [
        parse_value(parsing.choice(*BUCKET_TYPES), name, "--perf-bucket-type")
        for text in arguments.bucket_types or ()
        for name in text.split(",")
    ]
    days: list[faults.Faults | None] = [
        parse_value(faults.parse, name, "--perf-faults")
        for text in arguments.bad_days or ()
        for name in faults.split(text)
    ]
    if days and options.backend == "gcs":
        raise UsageError("--perf-faults needs a local store; drop --perf-backend=gcs")
    if len(days) > 1:
        days.insert(0, None)
    return [
        dataclasses.replace(options, network=network, bucket_type=bucket_type, faults=day)
        for bucket_type in bucket_types or [options.bucket_type]
        for network in networks or [options.network]
        for day in days or [options.faults]
    ]


def labels_of(variants: Sequence[Options]) -> list[dict[str, str]]:
    """Returns what sets each run apart from the others, by column."""
    every = [
        {
            "bucket": variant.bucket_kind.name,
            "network": variant.modelled_network,
            "day": str(variant.faults or "good"),
        }
        for variant in variants
    ]
    differing = [name for name in every[0] if len({labels[name] for labels in every}) > 1]
    return [{name: labels[name] for name in differing or ["network"]} for labels in every]
