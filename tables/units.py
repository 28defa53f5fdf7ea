"""The units that dashboards write after a number, and change from one row to the next."""

from typing import NamedTuple


class Unit(NamedTuple):
    base: str
    """The same in every file, so that models and jobs carry over from one export to the next."""
    scale: float


_DAY = 86_400_000
_DURATIONS = {"ns": 1e-6, "us": 1e-3, "μs": 1e-3, "ms": 1, "s": 1e3, "sec": 1e3, "second": 1e3}
_DURATIONS |= {"min": 6e4, "minute": 6e4, "h": 3.6e6, "hour": 3.6e6}
_DURATIONS |= {"d": _DAY, "day": _DAY, "week": 7 * _DAY, "year": 365 * _DAY}
_COUNTS = {"k": 1e3, "K": 1e3, "M": 1e6, "Mil": 1e6, "G": 1e9, "Bil": 1e9, "T": 1e12, "Tri": 1e12}
_PREFIXES = {"μ": 1e-6, "m": 1e-3, "": 1, "k": 1e3, "K": 1e3, "M": 1e6, "G": 1e9, "T": 1e12}
_PREFIXES |= {"P": 1e15} | {f"{letter}i": 1024.0 ** (n + 1) for n, letter in enumerate("KMGTP")}
_PREFIXED = ("B", "B/s", "b", "b/s", "bit", "bit/s", "bps", "p/s", "Hz", "W", "Wh", "V", "A")
_UNITS = {
    **{word + "s": Unit("ms", scale) for word, scale in _DURATIONS.items() if len(word) > 2},
    **{word: Unit("ms", scale) for word, scale in _DURATIONS.items()},
    **{p + base: Unit(base, scale) for p, scale in _PREFIXES.items() for base in _PREFIXED},
}
# A number with no unit cannot be placed among these.
CONVERTIBLE = {unit.base for unit in _UNITS.values()}


def unit_of(suffix: str) -> Unit:
    """Any other word is a unit of its own, as in 21 °C or 2.4K req/s."""
    count, _, rest = suffix.partition(" ")
    scale, rest = (_COUNTS[count], rest) if count in _COUNTS else (1, suffix)
    unit = _UNITS.get(rest, Unit(rest, 1))
    return Unit(unit.base, scale * unit.scale)


def is_symbol(suffix: str) -> bool:
    """Whether it is a known unit's short form."""
    is_known = suffix in _UNITS or suffix in _COUNTS or suffix.startswith("°") or "/" in suffix
    return is_known and not suffix.startswith(("day", "week", "year", "hour", "minute"))
