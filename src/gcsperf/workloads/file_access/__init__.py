"""The everyday calls under every loader and checkpoint."""

from dataclasses import dataclass

from gcsperf import Traffic, Workload, parsing, setting
from gcsperf.declarations.workload import Case
from gcsperf.parsing import count

MIB = 2**20


@dataclass(frozen=True)
class Settings:
    small_objects: int = setting(16, "objects of 4 KiB", smoke=4, full=1000, parse=count)
    folders: int = setting(
        40, "in the wide folder, each with two objects", smoke=5, full=2000, parse=count
    )
    large_mib: int = setting(8, "the size of a large object", smoke=2, full=256, parse=count)
    large_objects: int = setting(8, "opened one after another", smoke=2, full=12, parse=count)
    threads: int = setting(8, "in the threaded variants", parse=parsing.at_least(2))
    repeats: int = setting(3, "rounds in a trial", smoke=1, parse=count, rounds=True)


def objects(own: Settings) -> dict[str, int]:
    sizes = {f"small/{number:05}": 4096 for number in range(own.small_objects)}
    for number in range(own.folders):
        sizes |= {f"wide/{number:05}/part.bin": 10, f"wide/{number:05}/part.json": 10}
    return sizes | {f"large/{number}": own.large_mib * MIB for number in range(own.large_objects)}


def _traffic(case: Case) -> Traffic:
    own: Settings = case.settings
    size = own.large_mib * MIB
    return Traffic(
        2 * own.small_objects + own.folders + 4 * own.large_mib, own.small_objects, size, size
    )


WORKLOAD = Workload(
    "files",
    Settings,
    is_optional=True,
    memory=lambda case: (case.settings.large_objects + 4) * case.settings.large_mib * MIB,
    traffic=_traffic,
    sized_by="large_mib",
)
