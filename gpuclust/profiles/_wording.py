"""Numbers, times and users' texts as they are shown."""

import math
from datetime import date, datetime, timedelta

_EPOCH = datetime(1970, 1, 1)
_SIGNS = ("$", "£", "¥", "₹")  # which stand before the amount


def quantity(value: float, unit: str = "", spread: float = math.nan) -> str:
    """Round to three digits, or to more where the column's `spread` is small beside its values."""
    if unit == "%":
        return f"{quantity(100 * value, '', 100 * spread)}%"
    size = min(abs(value), 10 * spread) if spread > 0 else abs(value)
    size = max(size, spread / 10) if spread > 0 else size or 100
    decimals = max(2 - math.floor(math.log10(size)), 0)
    if unit and decimals == 1 and unit != "days":
        decimals = 2  # cents
    if decimals > 8 or abs(value) >= 1e15:
        text = f"{value:z.3g}"
    else:
        is_year = not unit and abs(value) < 3000 and spread < 100
        text = f"{value:z{'' if is_year else ','}.{decimals}f}"
    if unit in _SIGNS:
        return f"-{unit}{text[1:]}" if text[0] == "-" else unit + text
    return f"{text} {unit}".strip()


def percent(share: float) -> str:
    """Round a share to whole percent, without making few look like none or most like all."""
    return "<1%" if 0 < share <= 0.005 else ">99%" if 0.995 <= share < 1 else f"{share:.0%}"


def moment(days: float, whole_days: bool) -> date | None:
    """Return days since 1970 as a date, or as a time to the millisecond. A gap gives None."""
    try:
        time = _EPOCH + timedelta(milliseconds=round(days * 86_400_000))
    except (ValueError, OverflowError):  # NaN, or a year that Python's calendar lacks
        return None
    return time.date() if whole_days else time


def place(latitude: float, longitude: float, radius_km: float) -> str:
    """Write degrees with their hemispheres, about as finely as the radius calls for."""
    decimals = 2 if radius_km >= 10 else 4
    north = f"{abs(latitude):.{decimals}f}°{'NS'[bool(latitude < 0)]}"
    return f"{north} {abs(longitude):.{decimals}f}°{'EW'[bool(longitude < 0)]}"


def one_line(text: str, longest: int) -> str:
    """Shorten a text, and take out line breaks and the codes that would steer a terminal."""
    plain = "".join(" " if c < " " or "\x7f" <= c <= "\x9f" else c for c in text[: 4 * longest])
    plain = " ".join(plain.split())
    return plain if len(plain) <= longest else plain[: longest - 1] + "…"
