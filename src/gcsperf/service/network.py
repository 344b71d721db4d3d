"""Defines `Network`, the table of what requests cost in time, and reads one from text or a file."""

import re
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any

from gcsperf.base import parsing

# The share of its network card's speed that a host reaches. bench/prices.py fits it.
CARD_SHARE = 0.6
# The factor by which the model may be off against the service. bench/README.md has the method.
MODEL_ERROR = 2
LARGEST_FILE = 2**20
_SCALES = {"ms": 1e-3, "MB/s": 1e6, "Gbps": 1e9 / 8}
_NUMBER = r"\s*(\d+(?:\.\d+)?)\s*"


def _figure(unit: str) -> Any:
    return field(default=0, metadata={"unit": unit})


@dataclass(frozen=True)
class Network:
    """A network holds latencies in seconds and rates in bytes a second.

    Zero means no delay or no limit, unless the figure's own docstring names another to stand in.
    """

    latency: float = _figure("ms")
    """The latency of a stat, a delete, an empty listing and any other request without a figure."""
    read_rate: float = _figure("MB/s")
    """The rate of one stream that reads. `write_rate` is that of one that writes."""
    write_rate: float = _figure("MB/s")
    download: float = _figure("ms")
    """The latency of a download, or else `latency`."""
    upload: float = _figure("ms")
    """The latency of a request that creates an object, or else `latency`."""
    connect: float = _figure("ms")
    """The time that is added to the first request on a connection."""
    host_read: float = _figure("MB/s")
    """The rate that all of a host's downloads share. `host_write` is for its uploads."""
    host_write: float = _figure("MB/s")
    chunk: float = _figure("ms")
    """The latency of an upload's other requests, such as a chunk or a flush, or else `upload`."""
    finalize: float = _figure("ms")
    """The time that finalizing adds to the last flush of an appendable object."""
    open_stream: float = _figure("ms")
    """The latency of opening a gRPC stream to read an object, or else `latency`."""
    range_read: float = _figure("ms")
    """The latency of a read on such a stream, or else `download`."""
    full_page: float = _figure("ms")
    """The time that 1,000 names add to a page of a listing."""
    copy_rate: float = _figure("MB/s")
    """The rate of a copy or a compose within one location and storage class."""
    rename: float = _figure("ms")
    """The time that 1,000 objects add to the renaming of a real folder."""

    def with_card(self, rate: float) -> "Network":
        """Returns the network of a host whose card carries so many bytes a second."""
        most = CARD_SHARE * rate
        read, write = (min(own or most, most) for own in (self.host_read, self.host_write))
        return replace(self, host_read=read, host_write=write)

    def spelled(self) -> dict[str, str]:
        """Returns each figure that is set, with its unit."""
        return {name: _spell(name, value) for name in UNITS if (value := getattr(self, name))}

    def figures(self) -> str:
        """Returns the network as `parse_network` reads it."""
        first = [_spell(name, getattr(self, name)) for name in _UNNAMED]
        rest = [f"{name}={text}" for name, text in self.spelled().items() if name not in _UNNAMED]
        return ",".join(first + rest)

    def __str__(self) -> str:
        return next((name for name, each in NETWORKS.items() if each == self), self.figures())


UNITS = {figure.name: figure.metadata["unit"] for figure in fields(Network)}
_UNNAMED = ("latency", "read_rate", "write_rate")


def _spell(name: str, value: float) -> str:
    unit: str = UNITS[name]
    return f"{value / _SCALES[unit]:.6f}".rstrip("0").removesuffix(".") + unit


def _with_figures(network: Network, given: Mapping[str, object]) -> Network:
    """Returns the network with the given figures, or raises a ValueError that names a bad one."""
    units = UNITS | {"card": "Gbps"}
    values = {}
    for name, text in given.items():
        if name not in units:
            raise ValueError(f"has no figure {name}; {parsing.suggest(name, units)}")
        if not (found := re.fullmatch(rf"{_NUMBER}{units[name]}\s*", str(text), re.IGNORECASE)):
            raise ValueError(f"write {name}=NUMBER{units[name]}")
        values[name] = float(found[1]) * _SCALES[units[name]]
    card = values.pop("card", 0)
    network = replace(network, **values)
    return network.with_card(card) if card else network


def read_file(path: Path) -> Network:
    """Returns the network in a TOML file, or raises a ValueError that names the cause."""
    try:
        if path.stat().st_size > LARGEST_FILE:
            raise ValueError("is over the limit of 1 MiB; is it the right file?")
        table = tomllib.loads(parsing.decode(path.read_bytes()))
    except OSError as error:
        raise ValueError(f"cannot be read ({error.strerror})") from None
    except (tomllib.TOMLDecodeError, UnicodeError, RecursionError) as error:
        raise ValueError(f'is not valid TOML ({error}); write each as latency = "25ms"') from None
    sources = table.pop("sources", {})
    for name, text in sources.items() if isinstance(sources, dict) else ():
        if name not in table or re.fullmatch(rf"{_NUMBER}[A-Za-z/]*", str(text)):
            raise ValueError(f"has {name} under [sources]; put each figure above that line")
    network = _with_figures(Network(), table)
    if missing := [name for name in _UNNAMED if name not in table]:
        raise ValueError(f'lacks {missing[0]}; add {missing[0]} = "NUMBER{UNITS[missing[0]]}"')
    return network


def as_file(network: Network, sources: Mapping[str, str]) -> str:
    """Returns the text of a file that `read_file` reads, with where each figure comes from."""
    figures = network.spelled()
    lines = [f'{name} = "{text}"' for name, text in figures.items()]
    lines += ["", "[sources]", *(f'{name} = "{sources[name]}"' for name in figures)]
    return "\n".join(lines) + "\n"


TABLES = Path(__file__).with_name("networks")
NETWORKS = {
    "lan": Network(0.005, 100e6, 100e6, host_read=5000e6, host_write=3500e6),
    "none": Network(),
    "gcs": read_file(TABLES / "gcs.toml"),
    "rapid": read_file(TABLES / "rapid.toml"),
}


def network_name(text: str) -> str:
    """Returns a network's name, or its figures in their usual spelling.

    A file is read here, once. Baselines and other processes get its figures, and not its path.
    """
    if text.lower().endswith(".toml"):
        return read_file(Path(text).expanduser()).figures()
    return text.lower() if text.lower() in NETWORKS else parse_network(text).figures()


def parse_network(text: str) -> Network:
    """Parses a network's name or its first figures, and then any `NAME=VALUE` that follow."""
    name, _, rest = text.partition(",")
    if name.lower() in NETWORKS:
        network = NETWORKS[name.lower()]
    elif match := re.fullmatch(rf"{_NUMBER}ms,{_NUMBER}MB/s(?:,{_NUMBER}MB/s)?(?:,(.+))?", text):
        latency, read, write, rest = match.groups("")
        network = Network(float(latency) * 1e-3, float(read) * 1e6, float(write or read) * 1e6)
    else:
        hint = parsing.suggest(name, NETWORKS)
        raise ValueError(
            f"unknown network; {hint} (or figures, such as 25ms,120MB/s, or a .toml file)"
        )
    pairs = (word.strip().partition("=") for word in rest.split(",") if rest)
    return _with_figures(network, {figure: value for figure, _, value in pairs})
