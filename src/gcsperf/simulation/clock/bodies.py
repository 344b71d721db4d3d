"""Follows the bodies of requests and answers, which move at once and are charged afterwards."""

import contextlib
from collections.abc import Iterator

from gcsperf.service.costs import CostModel
from gcsperf.service.request import Connection, Request
from gcsperf.simulation.clock.estimate import Estimate
from gcsperf.store.clock import Pace


class Bodies:
    """Knows whether a body is on its way, and what the program computes meanwhile."""

    def __init__(self, costs: CostModel, estimate: Estimate) -> None:
        self.last_answered = Connection()
        self._costs = costs
        self._estimate = estimate
        self._receiving = 0
        self._beside_upload: dict[Request, float] = {}

    @property
    def are_moving(self) -> bool:
        return bool(self._receiving or self.last_answered.has_unsent_bytes())

    @contextlib.contextmanager
    def transfer(self, request: Request) -> Iterator[Pace]:
        """Lets a body move. On a network, the computing beside it would overlap its transfer."""

        async def pace(size: int) -> None:
            pass

        is_receiving = request.kind != "download"
        self._receiving += is_receiving
        computed_before = self._estimate.computed()
        try:
            yield pace
        finally:
            self._receiving -= is_receiving
            transfer_time = request.size / self._costs.rate(request.kind)
            beside = min(self._estimate.computed() - computed_before, transfer_time)
            if is_receiving:
                self._beside_upload[request] = beside
            else:
                self._estimate.hide(beside)

    def take_computing_beside(self, request: Request) -> float:
        """Returns the seconds of computing that this upload's transfer would have overlapped."""
        return self._beside_upload.pop(request, 0)
