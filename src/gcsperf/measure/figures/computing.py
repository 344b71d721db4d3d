"""What a round computes. It is counted and not timed, so that the machine does not enter."""

from gcsperf.declarations.figure import Figure, Tolerance

# The prices only decide whether a rise matters, and are those of a middling cloud machine.
BYTECODE_PRICE = 20e-9
COPY_PRICE = 0.5e-9  # To copy a byte into new memory counts twice, and so costs a nanosecond.
SYNC_PRICE = 2e-3
INSTRUCTION_PRICE = 0.3e-9

# 5% to the nearest percent: a loop that grows by 5% has a few fixed steps beside it.
_FIVE_PERCENT = Tolerance(0.045)
# The standard library and the compiler both change.
_ACROSS_PYTHONS = Tolerance(0.5)


BYTECODES = Figure(
    "bytecodes",
    rule=_FIVE_PERCENT,
    price=BYTECODE_PRICE,
    takes_threshold=True,
    depends_on="python",
    otherwise=_ACROSS_PYTHONS,
    group="computing",
    by_function="bytecodes",
)
MEMORY_TRAFFIC = Figure(
    "memory_traffic",
    "B",
    rule=_FIVE_PERCENT,
    label="allocated and copied",
    price=COPY_PRICE,
    takes_threshold=True,
    depends_on="python",  # Two versions differ too much for any tolerance to serve.
    group="computing",
    by_function="memory_traffic",
    # How a body happens to arrive decides whether a socket's reader copies it once more. An extra
    # copy of the program's own also allocates, and so counts twice.
    chance_part="bytes_down",
)
SYNCS = Figure(
    "syncs", label="calls of fsync", price=SYNC_PRICE, group="computing", by_function="cpu"
)
INSTRUCTIONS = Figure(
    "machine_instructions",
    rule=Tolerance(0.015),
    label="instructions",
    price=INSTRUCTION_PRICE,
    takes_threshold=True,
    depends_on="build",
    group="instructions",
    by_function="instructions",
)
COUNTED = (BYTECODES, MEMORY_TRAFFIC, SYNCS)
FIGURES = (*COUNTED, INSTRUCTIONS)
