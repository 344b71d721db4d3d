"""Cloud Storage's list prices, in dollars, for Standard storage in one region."""

from collections.abc import Mapping

CLASS_A, CLASS_B = 0.005 / 1000, 0.0004 / 1000  # A request. Deletes are free.
EGRESS = 0.12 / 2**30  # A byte that is read from outside Google Cloud.


def classes(counts: Mapping[str, float]) -> tuple[float, float]:
    class_a = sum(counts.get(kind, 0) for kind in ("upload", "list", "other"))
    return class_a, counts.get("download", 0) + counts.get("stat", 0)


def of_requests(counts: Mapping[str, float]) -> float:
    class_a, class_b = classes(counts)
    return class_a * CLASS_A + class_b * CLASS_B


def of_egress(counts: Mapping[str, float]) -> float:
    return counts.get("bytes_down", 0) * EGRESS
