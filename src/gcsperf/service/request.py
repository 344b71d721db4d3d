"""Defines `Request`, which describes one request to the store, whichever protocol carried it.

A protocol's front fills it in. It is all that counting, tracing, faults, the cost model and both
clocks see of a request.
"""

from collections.abc import Callable
from dataclasses import dataclass, field

KINDS = ("upload", "download", "list", "stat", "delete", "other")


class Connection:
    """This class stands for a client's connection, or for one stream of it.

    The front that serves it reports when the client closes it.
    """

    def __init__(self, host: str = "", port: int = 0) -> None:
        self.host = host
        self.port = port
        """The port at the client's end."""
        self.number = 0
        """The connection's number, which is 0 until the store admits its first request."""
        self.is_closed = False

    def has_unsent_bytes(self) -> bool:
        return False


@dataclass(frozen=True)
class Fault:
    """A fault says what the store is to do wrong with one request."""

    status: int = 0
    """The error status to answer with, or 0 for none."""
    is_reset: bool = False
    """Whether to break the connection in the middle of the body."""
    takes_effect: bool = False
    """Whether a write is carried out even though it is answered with the error."""
    stall: float = 0
    """The number of seconds to wait before answering."""
    latency_factor: float = 1

    @property
    def is_failure(self) -> bool:
        return bool(self.status) or self.is_reset


@dataclass(eq=False, slots=True)
class Request:
    """A request records what a client asked for, and what happened to it in the store."""

    kind: str
    bucket: str = ""
    name: str = ""
    """The name of the object, or the prefix of a listing."""
    identity: str = ""
    """A key that tells this request from others, and stays the same when a client retries it."""
    connection: Connection = field(default_factory=Connection)
    is_first_on_connection: bool = False
    caller: str = "[]"
    """The `Caller` that made the request, as JSON, if the client runs with our hooks."""

    size: int = 0
    """The number of bytes in an upload's body or in a download's answer."""
    is_ranged: bool = False
    is_sign_in: bool = False
    """Whether it asks for a token. That takes as long as a stat, and is not billed."""
    is_layout_lookup: bool = False
    """Whether this is a stat that asks for the bucket's type."""
    offset: int = 0
    object_size: int = 0
    is_commit: bool = False
    """Whether this request creates an object: an upload's last request, a copy or a compose."""
    is_update: bool = False
    """Whether this request changes the attributes of an object."""
    is_finalizing: bool = False
    """Whether this request finalizes an appendable object."""
    is_continuation: bool = False
    """Whether this request continues an earlier one.

    That is so for a chunk of a resumable upload, a listing's later page and a step in an open
    stream.
    """
    stream: int = 0
    """The number of the gRPC stream that this opens or reads. A stream's ranges share its rate."""
    copied: int = 0
    """The number of bytes that the service copies for this request."""
    is_copied_far: bool = False
    """Whether those bytes go to another location or storage class."""
    calls: int = 1
    """The number of API calls in this request. Only a batch has more than one."""

    names: int = 0
    """The number of names in a listing's answer."""

    attempt: int = 1
    repeats: int = -1
    """The index of the span of the request that this one repeats on a bad day, or -1."""
    is_redone: bool = False
    """Whether this repeats a request that had succeeded.

    That happens when a client starts its whole operation again after another request failed.
    """
    sent_again: int = 0
    """The number of bytes that both this request and the one that it repeats carried."""
    fault: Fault = Fault()
    status: int = 0
    """The HTTP status of the answer. It stays 0 if the client did not wait for the answer."""
    is_abandoned: bool = False
    on_abandoned: Callable[["Request"], None] | None = None
    """The function that `abandon` calls. The clock that holds back the answer sets it."""

    start: float = 0
    """The time at which the request started. Both this and `end` are on the virtual clock."""
    end: float = 0
    latency: float = 0
    """The modelled time to its first byte on a good day, which the timeline sets."""
    span: int = -1
    """The index of this request's span in the trace."""
    after: int = -1
    """The index of the span that this request waited for: the one that ended as it was sent."""

    @property
    def path(self) -> str:
        return f"{self.bucket}/{self.name}"

    @property
    def is_write(self) -> bool:
        """Returns whether this request counts against the limits on writes."""
        return self.is_commit or self.is_update or self.kind == "delete"

    def abandon(self) -> None:
        """Tells the clock that the client has stopped waiting for the answer."""
        if self.on_abandoned:
            self.on_abandoned(self)
