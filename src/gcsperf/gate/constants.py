"""Every constant of the timing rule."""

RISK = 0.0005
FIRST_PAIRS = 4
MOST_PAIRS = 32
MOSTLY_COMPUTING = 0.5
