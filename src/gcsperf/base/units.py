"""Formats figures for people to read, usually as three digits and a unit."""

_ORDERS = {
    -1: "falling",
    0: "constant",
    0.1: "logarithmic",
    0.5: "a square root",
    1: "linear",
    1.1: "n log n",
    2: "quadratic",
    3: "cubic",
}


def _digits(value: float) -> str:
    return (
        f"{value:.0f}" if value >= 99.95 else f"{value:.1f}" if value >= 9.995 else f"{value:.2f}"
    )


def seconds(value: float) -> str:
    """Formats a duration, such as "12.3 ms"."""
    for unit, scale in (("s", 1.0), ("ms", 1e-3), ("us", 1e-6)):
        if value >= scale * 0.9995:
            return f"{_digits(value / scale)} {unit}"
    return f"{_digits(value * 1e9)} ns"


def size(value: float) -> str:
    """Formats a number of bytes, such as "1.50 MiB"."""
    for unit, scale in (("TiB", 2**40), ("GiB", 2**30), ("MiB", 2**20), ("KiB", 2**10)):
        if value >= scale:
            return f"{_digits(value / scale)} {unit}"
    return f"{value:.0f} B"


def change(ratio: float) -> str:
    """Formats a ratio as a percentage, such as "+12%", or from double upwards as "2.5x"."""
    if ratio >= 1000:
        return ">999x"
    if ratio >= 1.995:
        return f"{ratio:.1f}x" if ratio < 9.95 else f"{ratio:.0f}x"
    return f"{round((ratio - 1) * 100):+d}%"


def between(low: float, high: float) -> str:
    """Formats a range of seconds, or a single duration if both ends read the same."""
    return " to ".join(dict.fromkeys([value(low, "s"), value(high, "s")]))


def order(growth: float) -> str:
    """Returns the name of an order of growth, such as "linear".

    `growth` is the power to which the size is raised, plus 0.1 for a logarithmic factor.
    """
    return _ORDERS.get(round(growth, 1), f"to the power {growth:g}")


def value(amount: float, unit: str) -> str:
    """Formats an amount in the way that suits its unit."""
    if unit == "order":
        return order(amount)
    if unit in ("s", "B") and amount > 0:
        return seconds(amount) if unit == "s" else size(amount)
    if abs(amount) >= 1e4:
        text = f"{amount:,.0f}"
    else:
        text = f"{amount:.0f}" if float(amount).is_integer() else f"{amount:.4g}"
    return f"{text} {unit}".strip()


def price(amount: float) -> str:
    """Formats an amount of dollars, with four decimals if it is under ten cents."""
    return f"${amount:,.2f}" if amount >= 0.1 else f"${amount:.4f}"
