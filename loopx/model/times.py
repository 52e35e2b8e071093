"""Times and durations. A stored time is UTC at a fixed width, so that text order is time order."""

import re
from datetime import UTC, datetime, timedelta

UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}
LONGEST = timedelta(days=36500)


def stamp(moment: datetime) -> str:
    """A time in the form in which it is stored."""
    return moment.astimezone(UTC).isoformat(timespec="microseconds").replace("+00:00", "Z")


def from_seconds(seconds: int | str) -> str:
    """The stored form of a Unix time, such as a commit's."""
    return stamp(datetime.fromtimestamp(int(seconds), UTC))


def moment(text: str) -> datetime:
    """Read an ISO 8601 time, also with slashes or unpadded numbers. No offset means UTC."""
    typed = text.strip().upper()
    try:
        parsed = datetime.fromisoformat(typed)
    except ValueError:
        try:
            parsed = datetime.fromisoformat(_as_iso(typed))
        except ValueError:
            raise ValueError(
                f"{text[:40]!r} is not a time; write the year first, as in 2027-01-31 or 2027-01-31T09:00Z"
            ) from None
    if not 1900 < parsed.year < 9000:
        raise ValueError(f"the year {parsed.year} is out of range")
    if parsed.tzinfo is None:
        return parsed.replace(tzinfo=UTC)
    return parsed


def _as_iso(typed: str) -> str:
    """Rewrite a time such as `2027/1/31 9:00 UTC` in ISO 8601."""
    with_dashes = re.sub(r"^(\d{4})[/.-](\d+)[/.-](\d+)", r"\1-\2-\3", typed)
    with_zone = re.sub(r" ?(UTC|GMT)$", "Z", with_dashes)
    padded = re.sub(r"(?<=[-T ])(\d)(?!\d)", r"0\1", with_zone)
    return re.sub(r" (?=[+-]\d|Z)", "", padded)  # no space may come before the offset


def span(text: str) -> timedelta:
    """Read a duration such as `90s`, `45m`, `24h` or `7d`."""
    match = re.fullmatch(r"(\d{1,10}(?:\.\d+)?) ?([smhdw])", text.strip().lower())
    seconds = 0.0
    if match:
        number, unit = match.groups()
        seconds = float(number) * UNITS[unit]
    if not 0 < seconds <= LONGEST.total_seconds():
        raise ValueError(f"{text[:40]!r} is not a duration above zero, such as 90s, 45m, 24h or 7d")
    return timedelta(seconds=seconds)
