"""Times and durations. A stored time is UTC at a fixed width, so that text order is time order."""

import re
from datetime import UTC, datetime, timedelta

UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}
LONGEST = timedelta(days=36500)


def stamp(moment: datetime) -> str:
    return moment.astimezone(UTC).isoformat(timespec="microseconds").replace("+00:00", "Z")


def from_seconds(seconds: int | str) -> str:
    """The stamp of a time as git prints it."""
    return stamp(datetime.fromtimestamp(int(seconds), UTC))


def moment(text: str) -> datetime:
    """Read an ISO 8601 time, also with slashes or unpadded numbers. No offset means UTC."""
    spelt = text.strip().upper()
    try:
        found = datetime.fromisoformat(spelt)
    except ValueError:
        spelt = re.sub(r"^(\d{4})[/.-](\d+)[/.-](\d+)", r"\1-\2-\3", spelt)
        spelt = re.sub(r"(?<=[-T ])(\d)(?!\d)", r"0\1", re.sub(r" ?(UTC|GMT)$", "Z", spelt))
        try:
            found = datetime.fromisoformat(re.sub(r" (?=[+-]\d|Z)", "", spelt))
        except ValueError:
            raise ValueError(
                f"{text[:40]!r} is not a time; write the year first, as in 2027-01-31 or 2027-01-31T09:00Z"
            ) from None
    if not 1900 < found.year < 9000:
        raise ValueError(f"the year {found.year} is out of range")
    return found if found.tzinfo else found.replace(tzinfo=UTC)


def span(text: str) -> timedelta:
    """Read a duration such as `90s`, `45m`, `24h` or `7d`."""
    match = re.fullmatch(r"(\d{1,10}(?:\.\d+)?) ?([smhdw])", text.strip().lower())
    seconds = float(match[1]) * UNITS[match[2]] if match else 0
    if not 0 < seconds <= LONGEST.total_seconds():
        raise ValueError(f"{text[:40]!r} is not a duration above zero, such as 90s, 45m, 24h or 7d")
    return timedelta(seconds=seconds)
