"""Values as text, with as many digits as their noise leaves meaningful."""

import math
from decimal import Decimal
from functools import lru_cache
from typing import SupportsFloat, TypeGuard

Number = int | float | Decimal

# Sides that differ by less than this share read better as one ± figure, the larger.
_LOPSIDED = 0.2
# A float holds no more digits than this.
_FLOAT_DIGITS = 15


def is_number(value: object) -> TypeGuard[Number]:
    return isinstance(value, Number) and not isinstance(value, bool)


def plain(value: object) -> str:
    """Spell a value as SQL shells do.

    >>> plain([None, True, Decimal("1E-8"), {"a": "b"}])
    '[NULL, true, 0.00000001, {a: b}]'
    """
    match value:
        case str():
            return value
        case bool():
            return "true" if value else "false"
        case int() | float():
            return str(value)
        case None:
            return "NULL"
        case Decimal():
            return f"{value:f}"
        case bytes():
            return f"\\x{value.hex()}"
        case list() | tuple():
            return f"[{', '.join(map(plain, value))}]"
        case dict():
            return "{" + ", ".join(f"{plain(k)}: {plain(v)}" for k, v in value.items()) + "}"
    return str(value)


def figure(number: SupportsFloat, digits: int = 9) -> str:
    """Round to significant digits, with an exponent only for extremes.

    >>> figure(314553.2, 2), figure(0.1 + 0.2), figure(1e-7), figure(1e15), figure(math.inf)
    ('310000', '0.3', '1e-7', '1e15', '∞')
    """
    if math.isinf(float(number)):
        return "∞" if float(number) > 0 else "-∞"
    rounded = Decimal(f"{float(number):.{digits}g}")
    return f"{rounded:f}" if -5 < rounded.adjusted() < 12 else f"{rounded:e}".replace("+", "")


def cost(epsilon: float, delta: SupportsFloat = 0, accounting: str = "basic") -> str:
    """
    >>> cost(0.5), cost(0.5, 1e-7), cost(0.5, 0, "zcdp")
    ('ε = 0.5', 'ε = 0.5, δ = 1e-7', 'ε = 0.5 (ρ = 0.125)')
    """
    rho = f" (ρ = {figure(epsilon**2 / 2, 4)})" if accounting == "zcdp" else ""
    return f"ε = {figure(epsilon)}{rho}" + (f", δ = {figure(delta)}" if delta else "")


def with_margin(value: object, interval: tuple[float, float] | None) -> tuple[str, str]:
    """Return a cell's value and its margin. The value ends at the margin's second digit.

    >>> with_margin(44.79713, (44.59, 45.01))
    ('44.80', '± 0.21')
    >>> with_margin(2, (0, 8))
    ('2', '+6/-2')
    """
    if interval is None or not is_number(value) or not math.isfinite(value):
        return plain(value), ""
    centre = float(value)
    sides = f"{centre - interval[0]:.2g}", f"{interval[1] - centre:.2g}"
    margin, places = _margin(sides, isinstance(value, int))
    if isinstance(value, int):
        return str(value), margin
    if isinstance(value, Decimal):
        scale = -int(value.as_tuple().exponent)
        return f"{value:z.{max(0, scale if places is None else min(places, scale))}f}", margin
    if places is None:
        return figure(value, 3 if "∞" in margin else _FLOAT_DIGITS), margin
    if places > _FLOAT_DIGITS - _exponent(centre) - 1:
        return figure(value, _FLOAT_DIGITS), margin
    return f"{value:z.{places}f}", margin


@lru_cache(maxsize=2**16)  # once rounded, the cells of a large result share few margins
def _margin(rounded_sides: tuple[str, str], whole: bool) -> tuple[str, int | None]:
    """Return a margin's text, and the decimal places that it leaves meaningful, if it has any."""
    below, above = (math.inf if side == "nan" else max(0.0, float(side)) for side in rounded_sides)
    wider = max(below, above)
    if min(below, above) >= wider * (1 - _LOPSIDED):
        text = f"± {_side(wider, whole)}"
    else:
        text = f"+{_side(above, whole)}/-{_side(below, whole)}"
    sides = [side for side in (below, above) if 0 < side < math.inf]
    return text, max(0, 1 - _exponent(max(sides))) if sides else None


def _side(width: float, whole: bool) -> str:
    """Keep a trailing zero beside a fraction, so that 325.6 ± 3.0 ends where its value does."""
    return f"{width:#.2g}" if 1e-4 <= width < 10 and not whole else figure(width, 2)


def _exponent(number: float) -> int:
    return math.floor(math.log10(abs(number))) if number else 0
