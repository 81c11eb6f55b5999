"""Numbers in sentences."""

NEGLIGIBLE = 1e-13
"""A value this small beside its natural size is a few hundred roundings from zero, and is printed as zero."""


def counted(count: int, noun: str) -> str:
    """Return "1 feature" or "2 features"."""
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def rounded(value: float, scale: float) -> str:
    """Write a value to eight digits, and as 0 if it is only the rounding error of something of size `scale`."""
    return "0" if abs(value) <= NEGLIGIBLE * scale else f"{value:.8g}"
