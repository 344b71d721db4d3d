"""The networks that a local store can stand for."""

import re
from dataclasses import dataclass

from gcsperf import parsing


@dataclass(frozen=True)
class Network:
    """Seconds a request, and bytes a second for each stream. Zero means no limit."""

    latency: float = 0
    read_rate: float = 0
    write_rate: float = 0

    def __str__(self) -> str:
        for name, network in NETWORKS.items():
            if network == self:
                return name
        return (
            f"{self.latency * 1e3:g}ms,{self.read_rate / 1e6:g}MB/s,{self.write_rate / 1e6:g}MB/s"
        )


NETWORKS = {
    "lan": Network(0.005, 100e6, 100e6),
    "none": Network(),
    "gcs": Network(0.04, 200e6, 100e6),
}


def parse_network(text: str) -> Network:
    if text.lower() in NETWORKS:
        return NETWORKS[text.lower()]
    number = r"\s*(\d+(?:\.\d+)?)\s*"
    match = re.fullmatch(rf"{number}ms,{number}MB/s(?:,{number}MB/s)?", text)
    if not match:
        hint = parsing.suggest(text, NETWORKS)
        raise ValueError(f"unknown network; {hint} (or figures, such as 25ms,120MB/s)")
    latency, read, write = match.groups()
    return Network(float(latency) / 1e3, float(read) * 1e6, float(write or read) * 1e6)
