"""Defines the exit codes and the ways a run can fail, each of which is reported differently."""

import re

# The exit codes are the same as pytest's.
PASSED = 0
FAILED = 1
INTERRUPTED = 2
COULD_NOT_JUDGE = 4

# An upload's id is as secret as a token, because whoever has it can write the object.
_SECRETS = re.compile(
    r"(?i)(bearer +|upload_?id=|x-goog-signature=|ya29\.|"
    r"(?:access_token|refresh_token|id_token|client_secret|private_key|assertion)['\"]?\s*[=:]\s*['\"]?)"
    r"(?:-----BEGIN.*?END[ A-Z]*-----|[\w.~+/=%-]+)",
    re.DOTALL,
)


def redact(text: str) -> str:
    """Returns `text` with its tokens, keys and signatures hidden.

    This is needed because clients put request headers in their errors and logs.
    """
    return _SECRETS.sub(r"\1[redacted]", text)


def headline(error: BaseException) -> str:
    """Returns an exception's type and message as one short line, with secrets hidden."""
    words = " ".join(redact(str(error)[:4000]).split())
    return f"{type(error).__name__}: {words[:200]}".removesuffix(": ")


class UsageError(Exception):
    """The user's input is bad, and the command exits with code 4.

    The message is one line that names the cause and the fix.
    """


class WorkloadError(Exception):
    """A trial broke, which fails one test: a rank raised, died or hung, or the store went away."""

    def __init__(self, message: str) -> None:
        super().__init__(redact(message))


class ProofError(Exception):
    """A workload finished with the wrong result."""


def require(condition: object, message: str) -> None:
    """Fails the test, so that nothing is recorded, unless `condition` holds.

    Unlike an `assert`, this check still runs under `python -O`.
    """
    if not condition:
        raise ProofError(message)


class StoreError(WorkloadError):
    """A store has refused one of gcsperf's own calls, or has not answered it."""

    def __init__(self, message: str, status: int | None = None, said: str = "") -> None:
        super().__init__(message)
        self.status = status
        self.said = redact(said)
