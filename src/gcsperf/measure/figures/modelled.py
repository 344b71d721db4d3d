"""The figures that the virtual clock gives."""

from msgspec.structs import replace

from gcsperf.declarations.figure import Figure, Tolerance
from gcsperf.measure.figures import counts

ROUND_TRIP = 0.03  # The seconds of a small request.


def _time(name: str, label: str) -> Figure:
    return Figure(
        name,
        "s",
        rule=Tolerance(0.02),
        label=label,
        price=1,
        takes_threshold=True,
        depends_on="network",
        group="model",
    )


def _count(
    name: str, label: str, group: str, rule: Tolerance = Tolerance(), price: float = 0
) -> Figure:
    return Figure(name, rule=rule, label=label, price=price, depends_on="network", group=group)


TIME = _time("modelled_time", "modelled time")
UNTIL_QUIET = _time("time_until_quiet", "time until quiet")
FIRST_ROUND_TIME = _time("first_round_time", "first round's time")
SERIAL_REQUESTS = _count("serial_requests", "serial requests", "model", price=ROUND_TRIP)
FIRST_ROUND_REQUESTS = _count("first_round_requests", "first round's requests", "counts")
# A pool may open one more while the last is still on its way back.
CONNECTIONS = _count("connections", "new connections", "resources", Tolerance(0.25, 1), ROUND_TRIP)
# Only a bad day has these two.
ATTEMPTS = _count("attempts_made", "attempts", "counts")
SENT_AGAIN = replace(
    _count("bytes_sent_again", "sent again", "counts", Tolerance(0.01), counts.TRANSFER_PRICE),
    unit="B",
)

FIGURES = (
    TIME,
    SERIAL_REQUESTS,
    UNTIL_QUIET,
    FIRST_ROUND_TIME,
    FIRST_ROUND_REQUESTS,
    CONNECTIONS,
    ATTEMPTS,
    SENT_AGAIN,
)
