"""The ways a run can fail, each reported differently."""


class UsageError(Exception):
    """Bad input, said in one line that names the cause and the mend. Exit code 4."""


class WorkloadError(Exception):
    """A trial broke: a rank raised, died or hung, or the store went away. Fails one test."""


class ProofError(Exception):
    """A workload finished with the wrong result."""


def require(condition: object, message: str) -> None:
    """Fail the test, and record nothing, unless `condition` holds. `python -O` keeps it."""
    if not condition:
        raise ProofError(message)
