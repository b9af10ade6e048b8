"""The order of frames that have names."""

import re
from collections.abc import Sequence

_NUMBER = re.compile(r"([-+]?)(\d+(?:\.\d+)?)")
_DATE = re.compile(r"(?<!\d)(?<!\d[./-])(\d\d?)([./-])(\d\d?)\2(\d{4}|\d\d)(?!\d)")
_DATE_ORDERS = (4, 3, 1), (4, 1, 3), (1, 3, 4)  # the groups that are the year, the month and the day


def in_order(names: Sequence[str]) -> list[str]:
    """By the numbers in them, which may have signs and decimals: tilt_-30, tilt_-2.5, tilt_0, tilt_10.

    Dates such as 02/03/2020 are read in the one way that is valid, or else in the way that `names` already follow.
    """
    if all(map(_DATE.search, names)):
        return _by_date(names)
    decimals = [number.partition(".")[2] for name in names for _, number in _NUMBER.findall(name) if "." in number]
    if len(set(map(len, decimals))) > 1 and (padded := [d for d in decimals if len(d) > 1 and d.endswith("0")]):
        name = next(name for name in names if f".{padded[0]}" in name)
        raise ValueError(f"the point in {name} may mark decimals or join two counters; give the numbers equal lengths")
    unsigned = {name[: match.start()] for name in names for match in _NUMBER.finditer(name) if match[1] != "-"}
    return sorted(names, key=lambda name: (_key(name, unsigned), name))


def are_numbered(names: Sequence[str]) -> bool:
    """Whether they differ only in their numbers."""
    return len({re.sub(r"[-+.\d]+", "0", name.casefold()) for name in names}) == 1


def _key(name: str, unsigned: set[str]) -> list[str | float]:
    """A hyphen after a letter or a digit only separates, unless another name has a number there without one."""
    key: list[str | float] = []
    done = 0
    for match in _NUMBER.finditer(name):
        before, number = name[: match.start()], float(match[2]) if "." in match[2] else int(match[2])
        is_negative = match[1] == "-" and (not before[-1:].isalnum() or before in unsigned)
        key, done = [*key, before[done:].casefold(), -number if is_negative else number], match.end()
    return [*key, name[done:].casefold()]


def _by_date(names: Sequence[str]) -> list[str]:
    readings, dates = [], [match for match in map(_DATE.search, names) if match]
    for year, month, day in _DATE_ORDERS:
        if all(0 < int(date[month]) <= 12 and 0 < int(date[day]) <= 31 for date in dates):
            spelt = {
                d.string: f"{d.string[: d.start()]}{d[year]}/{d[month]}/{d[day]}/{d.string[d.end() :]}" for d in dates
            }
            readings.append(sorted(names, key=lambda name: _key(spelt[name], set())))
    if list(names) in readings or not readings:
        return list(names) if readings else sorted(names, key=lambda name: _key(name, set()))
    if any(reading != readings[0] for reading in readings):
        raise ValueError(
            f"in dates like {names[0]}, the day and the month cannot be told apart; write them like 2020-01-31"
        )
    return readings[0]
