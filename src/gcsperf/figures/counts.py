"""Requests and bytes, which the backend counts."""

from gcsperf.declarations.figure import Counted, Figure

_RACED = Counted(0.25, 5)  # A client may race a stat against a list, and cancel the loser.
_BYTES = Counted(0.01, 1024)  # Checkpoints hold their own path.

FIGURES = (
    Figure("upload", rule=Counted(), label="uploads"),
    Figure("download", rule=Counted(), label="downloads"),
    Figure("list", rule=_RACED, label="lists"),
    Figure("stat", rule=_RACED, label="stats"),
    Figure("delete", rule=Counted(), label="deletes"),
    Figure("other", rule=Counted(), label="other requests"),
    Figure("bytes_up", "B", rule=_BYTES, label="uploaded"),
    Figure("bytes_down", "B", rule=_BYTES, label="downloaded"),
)
