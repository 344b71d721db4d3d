"""Requests and bytes. They are exact on the virtual clock, and off it a client's races show."""

from gcsperf.declarations.figure import Figure, Tolerance

TRANSFER_PRICE = 10e-9  # One stream moves about 100 MB a second. A request's price is in dollars.

_EXACT = Tolerance()
_BYTES = Tolerance(0.01)  # A checkpoint holds its own path, whose length may differ.
_RACED = Tolerance(0.25, 5)  # A client may ask for a stat and a list at once, and cancel one.
_PREFETCHED = Tolerance(0.02)  # A prefetcher makes as many reads as it has time for.


def _count(name: str, label: str, off_the_clock: Tolerance, unit: str = "") -> Figure:
    return Figure(
        name,
        unit,
        rule=_BYTES if unit == "B" else _EXACT,
        label=label,
        depends_on="clock",
        otherwise=off_the_clock,
        group="counts",
        price=TRANSFER_PRICE if unit == "B" else 0,
    )


FIGURES = (
    _count("upload", "uploads", _EXACT),
    _count("download", "downloads", _PREFETCHED),
    _count("list", "lists", _RACED),
    _count("stat", "stats", _RACED),
    _count("delete", "deletes", _EXACT),
    _count("other", "other requests", _EXACT),
    _count("bytes_up", "uploaded", _BYTES, "B"),
    _count("bytes_down", "downloaded", _BYTES, "B"),
)
