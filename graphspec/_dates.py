"""Dates that come as text."""

import datetime
import math
import re
from collections.abc import Collection
from contextlib import suppress

_DATE = re.compile(r"(\d{1,4})([-./])(\d\d?)\2(\d{1,4})(?:[ T](.+))?")
looks_like_date = _DATE.fullmatch
ORDERS = "ymd", "dmy", "mdy"


def seconds_of(day: datetime.date) -> float:
    """Since 1970. A time with no zone is taken for UTC."""
    time = datetime.datetime.fromisoformat(day.isoformat())
    return time.replace(tzinfo=time.tzinfo or datetime.UTC).timestamp()


def read_date(text: str, order: str) -> float:
    """In seconds, or NaN for "". The year must have four digits."""
    if not text:
        return math.nan
    found = _DATE.fullmatch(text)
    parts = dict(zip(order, found.group(1, 3, 4))) if found else {}
    if found and len(parts["y"]) == 4:
        with suppress(ValueError):
            day = datetime.date(*(int(parts[letter]) for letter in "ymd"))
            time = datetime.time.fromisoformat(re.sub(r"^\d:", r"0\g<0>", found[5] or "00"))
            return seconds_of(datetime.datetime.combine(day, time))
    raise ValueError(f"{text!r} is not a date in the order {'-'.join(order)}")


def orders_of(texts: Collection[str]) -> list[str]:
    """The orders of day, month and year in which all of these are dates."""
    orders = []
    for order in ORDERS:
        with suppress(ValueError):
            for text in texts:
                read_date(text, order)
            orders.append(order)
    is_dotted = all("." in text[:3] for text in texts if text)  # then the day is first by custom
    return orders[:1] if is_dotted else orders
