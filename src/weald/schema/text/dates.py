"""Dates and times in their usual spellings, rewritten as ISO 8601 for Arrow to parse."""

import pyarrow as pa
import pyarrow.compute as pc

from weald.schema.text.cells import all_match, try_cast

MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_NAMED_MONTH = (
    "(?P<month>jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    r"|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)\.?"
)
_DAY, _MONTH, _YEAR = r"(?P<day>\d\d?)", r"(?P<month>\d\d?)", r"(?P<year>\d{4}|\d\d)"
_ZONE = r"(?:z|utc|[-+]\d\d(?::?\d\d)?)"
_TIME = (
    r"(?:(?:t|,? +)(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d(?:\.\d{1,6})?)0*)?"
    f" ?(?P<half>[ap]m)? ?(?P<zone>{_ZONE})?)?"
)
_MICROSECONDS_A_DAY = 86_400 * 10**6
# 1.2.10 is a version and 10-11-12 a code: a two-digit year needs slashes, or dd.mm.yy.
_NUMERIC = r"(?:\d\d?[-/.]\d\d?[-/.]\d{4}|\d\d?/\d\d?/\d\d|\d\d\.\d\d\.\d\d)(?:[t, ].*)?"

ORDERS = {
    "year first": rf"(?P<year>\d{{4}})[-/.]{_MONTH}[-/.]{_DAY}{_TIME}",
    "day first": f"{_DAY}[-/.]{_MONTH}[-/.]{_YEAR}{_TIME}",
    "month first": f"{_MONTH}[-/.]{_DAY}[-/.]{_YEAR}{_TIME}",
    "day, month name": rf"{_DAY}\.?[- /]?{_NAMED_MONTH}[- /]?{_YEAR}{_TIME}",
    "month name, day": f"{_NAMED_MONTH}[- /]{_DAY},?[- /]{_YEAR}{_TIME}",
}
NUMERIC_ORDERS = ("day first", "month first")
ANY_DATE = "|".join([_NUMERIC, *(ORDERS[name] for name in ORDERS if name not in NUMERIC_ORDERS)])

# 08:00-09:00 is a span, so only a time with seconds can have a zone.
ANY_TIME = rf"(?:[01]?\d|2[0-3]):[0-5]\d(?::[0-5]\d(?:\.\d+)? ?{_ZONE}?)? ?(?:[ap]m)?|24:00(?::00)?"

DATE, LOCAL_TIME, UTC_TIME = pa.date32(), pa.timestamp("us"), pa.timestamp("us", "UTC")


def parse_dates(text: pa.Array, order: str) -> pa.Array | None:
    """Dates, or timestamps if any cell has a time; None unless every cell is valid in `order`."""
    if order == "year first" and all_match(text[:1], r"\d{4}-.*"):
        for kind in (DATE, LOCAL_TIME, UTC_TIME):
            if (parsed := try_cast(text, kind)) is not None:
                return parsed
    if not all_match(text, ORDERS[order]):
        return None
    if order in NUMERIC_ORDERS and not all_match(text, _NUMERIC):
        return None
    # The cast comes last: Arrow's `ascii_lower` garbles a slice that has been cast.
    found = pc.extract_regex(pc.ascii_lower(text).cast(pa.string()), f"^{ORDERS[order]}$")
    parts = {field.name: part for field, part in zip(found.type, found.flatten(), strict=True)}
    days = _iso_days(parts, named_months="name" in order)
    if all_match(parts["hour"], ""):
        return try_cast(days, DATE)
    moments = pc.binary_join_element_wise(days, _iso_times(parts), "T")
    return try_cast(moments, LOCAL_TIME if all_match(parts["zone"], "") else UTC_TIME)


def parse_times(text: pa.Array) -> pa.Array | None:
    """Times of day as durations since midnight, in UTC if they have a zone; None unless all are."""
    if text.null_count == len(text) or not all_match(text, ANY_TIME):
        return None
    text = pc.replace_substring_regex(text, "^24", "00")
    moments = parse_dates(pc.utf8_replace_slice(text, 0, 0, "1970-01-02 "), "year first")
    if moments is None:
        return None
    passed = moments.cast(pa.int64())
    midnight = pc.multiply(pc.divide(passed, _MICROSECONDS_A_DAY), _MICROSECONDS_A_DAY)
    return pc.subtract(passed, midnight).cast(pa.duration("us"))


def _iso_days(parts: dict[str, pa.Array], named_months: bool) -> pa.Array:
    year, month = parts["year"], parts["month"]
    if named_months:
        position = pc.index_in(pc.utf8_slice_codeunits(month, 0, 3), pa.array(MONTHS))
        month = pc.add(position, 1).cast(pa.string())
    year = pc.replace_substring_regex(year, r"^(69|[7-9]\d)$", r"19\1")  # As POSIX has it.
    year = pc.replace_substring_regex(year, r"^(\d\d)$", r"20\1")
    return pc.binary_join_element_wise(year, _two_digits(month), _two_digits(parts["day"]), "-")


def _iso_times(parts: dict[str, pa.Array]) -> pa.Array:
    hour = _two_digits(parts["hour"]).cast(pa.int32())
    is_twelve = pc.equal(hour, 12)
    hour = pc.if_else(pc.and_(pc.equal(parts["half"], "am"), is_twelve), 0, hour)
    is_afternoon = pc.and_(pc.equal(parts["half"], "pm"), pc.less(hour, 12))
    hour = pc.if_else(is_afternoon, pc.add(hour, 12), hour).cast(pa.string())
    clock = [_two_digits(part) for part in (hour, parts["minute"], parts["second"])]
    zone = pc.replace_substring_regex(parts["zone"], "z|utc", "Z")
    return pc.binary_join_element_wise(pc.binary_join_element_wise(*clock, ":"), zone, "")


def _two_digits(text: pa.Array) -> pa.Array:
    return pc.ascii_lpad(text, 2, "0")
