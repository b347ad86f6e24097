"""Tell from all the cells of a text column what they hold, and convert them to that.

A column may be written in several *styles*, such as `1,234.5` and `1.234,5`. Each cell rules some out. If those that
are left give different values, the column could be read two ways, and that is an error.
"""

from collections.abc import Callable
from functools import partial
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from padcli.base.arrays import DType, boundaries
from padcli.columns.elements import IN_UTC
from padcli.formats.tables.cells import FLOATS, TEXT, Cells, Leaf, dtype_of_times, time_unit
from padcli.formats.tables.json_values import BadValueError
from padcli.formats.tables.nesting import cells_of
from padcli.formats.tables.text import ISO_DATE, LIKE_A_DATE, TIMES, is_like_a_date

Texts = Any  # an Arrow array of trimmed strings, in which an empty cell is null

_TRIED_FIRST = 256  # cells
_SPACES = "\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}'"  # that group thousands
MISSING = r"(?:NA|N/A|n/a|#N/A|NULL|null|None|<NA>|\\N)"  # among numbers and dates, and never among text
_NOT_FINITE = "(?i:nan|inf|infinity)"
_CLOCKS = ("", " %H:%M:%S", " %H:%M", " %I:%M:%S %p", " %I:%M %p")
_CLOCK = r"(?: \d\d?:\d\d(?::\d\d)?(?: [AP]M)?)?"
_ISO_CLOCK = r"[ T]\d\d:\d\d(?::\d\d(?:\.\d+)?)?"
_LIKE_A_NUMBER = rf"[+-]?(?:[\d.,][\d.,{_SPACES}]*(?:[eE][+-]?\d+)?|{_NOT_FINITE})"
LIKE_A_VALUE = rf"{_LIKE_A_NUMBER}|(?i:true|false|{LIKE_A_DATE})"  # a column with no such cell is text


class Style(NamedTuple):
    """One way to write the values of a column."""

    name: str  # for a message
    dtype: DType
    regex: str  # that each cell must match
    convert: Callable[[Texts], Any]

    def values(self, texts: Texts, known: Any = None) -> Any:
        """The texts as an Arrow array of its dtype, or None if some do not fit. A stricter style gave `known`."""
        surely_matches = known is not None and self.dtype == FLOATS  # as plain floats do, but not every ISO date
        if not surely_matches and self._first_mismatch(texts) is not None:
            return None
        if known is not None:
            return known
        try:
            values = self.convert(texts)
        except pa.ArrowInvalid:
            return None
        return values if values.null_count == texts.null_count else None

    def matches(self, texts: Texts) -> Any:
        return pc.match_substring_regex(texts, f"^(?:{self.regex})$")

    def _first_mismatch(self, texts: Texts) -> int | None:
        for first, stop in (0, _TRIED_FIRST), (_TRIED_FIRST, len(texts)):  # most styles fail at once
            if first < len(texts) and len(misses := pc.indices_nonzero(pc.invert(self.matches(texts[first:stop])))):
                return first + int(misses[0].as_py())
        return None

    def first_misfit(self, texts: Texts) -> int:
        """The position of the first text that does not fit, of which there must be one."""
        low, high = 0, self._first_mismatch(texts)
        if high is not None and (not high or self.values(texts[:high]) is not None):
            return high
        high = len(texts) - 1 if high is None else high
        while low < high:
            middle = (low + high) // 2
            low, high = (low, middle) if self.values(texts[low : middle + 1]) is None else (middle + 1, high)
        return low


def _as_numbers(dtype: DType, groups: str, point: str, texts: Texts) -> Any:
    if groups or point != ".":
        texts = pc.replace_substring(pc.replace_substring_regex(texts, f"[+{groups}]", ""), point, ".")
    return texts.cast(pa.from_numpy_dtype(dtype))


def _numbers(name: str, dtype: type, groups: str = "", point: str = ".") -> Style:
    """Numbers with these separators of thousands. Floats refuse an integer that they might round."""
    whole = rf"[1-9]\d?\d?(?:[{groups}]\d\d\d){{1,4}}|" if groups else ""
    regex = rf"[+-]?(?:{whole}\d+)" if groups else r"-?\d+"
    if dtype is np.float64:
        fraction, exponent = rf"[{point}]\d*", r"[eE][+-]?\d+"
        forms = rf"\d{{1,15}}|(?:{whole}\d+)(?:{fraction}(?:{exponent})?|{exponent})|[{point}]\d+(?:{exponent})?"
        regex = rf"[+-]?(?:{whole}{forms}|{_NOT_FINITE})"
    return Style(name, np.dtype(dtype), regex, partial(_as_numbers, np.dtype(dtype), groups, point))


def _as_iso_times(zone: str | None, texts: Texts) -> Any:
    if zone:
        texts = pc.replace_substring_regex(texts, " ?UTC$", "Z")
    try:
        return texts.cast(pa.timestamp("us", zone))
    except pa.ArrowInvalid:
        return texts.cast(pa.timestamp("ns", zone))


def _as_times(day_format: str, texts: Texts) -> Any:
    texts = pc.replace_substring_regex(texts, r"[/.-]|, ", " ")
    times = pc.coalesce(*(pc.strptime(texts, day_format + clock, "us", error_is_null=True) for clock in _CLOCKS))
    place = day_format.split().index("%d")
    days = pc.extract_regex(texts, rf"^(?:\S+ ){{{place}}}(?P<day>\d+)").flatten()[0].cast(pa.int64())
    return pc.if_else(pc.equal(pc.day(times), days), times, pa.nulls(len(times), times.type))  # 30 February rolls over


def _dates(name: str, regex: str, day_format: str) -> Style:
    return Style(name, TIMES, regex + _CLOCK, partial(_as_times, day_format))


INTEGER_STYLE, FLOAT_STYLE = _numbers("an integer", np.int64), _numbers("a decimal number", np.float64)
_COMMA_FLOATS = _numbers("a number with a decimal comma", np.float64, f".{_SPACES}", ",")
_POINT_FLOATS = _numbers("a number with a decimal point", np.float64, f",{_SPACES}")
_NUMBERS = (
    INTEGER_STYLE,
    _numbers("an integer", np.uint64),
    FLOAT_STYLE,
    _numbers("an integer with commas between thousands", np.int64, f",{_SPACES}"),
    _numbers("an integer with points between thousands", np.int64, f".{_SPACES}", ","),
    _POINT_FLOATS,
    _COMMA_FLOATS,
)
_BOOLEANS = Style("a boolean", np.dtype(bool), "(?i:true|false)", lambda texts: texts.cast(pa.bool_()))
_ZONE = r"(?:Z| ?UTC|[+-]\d\d:?(?:\d\d)?)"
ISO_STYLE = Style("a date", TIMES, f"{ISO_DATE}(?:{_ISO_CLOCK})?", partial(_as_iso_times, None))
_ZONED_STYLE = Style("a time", TIMES, ISO_DATE + _ISO_CLOCK + _ZONE, partial(_as_iso_times, "UTC"))
_YEAR_FIRST = _dates("a date", r"\d{4}[/-]\d\d?[/-]\d\d?", "%Y %m %d")
_DATES = (
    ISO_STYLE,
    _ZONED_STYLE,
    _YEAR_FIRST,
    _dates("day/month/year", r"\d\d?[/.-]\d\d?[/.-]\d{4}", "%d %m %Y"),
    _dates("month/day/year", r"\d\d?[/-]\d\d?[/-]\d{4}", "%m %d %Y"),
    _dates("a date", r"\d\d?[ -][A-Za-z]+[ -]\d{4}", "%d %b %Y"),
    _dates("a date", r"[A-Za-z]+ \d\d?, \d{4}", "%b %d %Y"),
)
STYLES = (*_NUMBERS, _BOOLEANS, *_DATES)
_STRICTER = {_YEAR_FIRST: ISO_STYLE, _POINT_FLOATS: FLOAT_STYLE}  # it gives the same values where both fit, and sooner


def as_texts(texts: list[str]) -> Any:
    """An Arrow array of strings. `pyarrow.array` would import pandas, which takes longer than a small job."""
    data = [text.encode() for text in texts]
    offsets = boundaries(np.fromiter(map(len, data), np.int64, len(data))).astype(np.int32)
    return pa.Array.from_buffers(pa.string(), len(data), [None, pa.py_buffer(offsets), pa.py_buffer(b"".join(data))])


def with_nulls(texts: Any, regex: str = "") -> Texts:
    """The strings, with a null for each empty one and each that the regex matches."""
    is_short = pc.min(pc.binary_length(texts)).as_py() in range(5 if regex else 1)
    if not is_short:
        return texts
    return pc.if_else(pc.match_substring_regex(texts, f"^(?:{regex})?$"), pa.nulls(len(texts), pa.string()), texts)


def typed_cells(texts: Any, leaf: Leaf, style: Style | None) -> Cells:
    """The cells of a column as this leaf. They are known to fit the style, or with none to be text or all null."""
    if leaf.dtype == TEXT:
        values = with_nulls(texts)
    elif style is None:
        values = pa.nulls(len(texts))
    else:
        values = style.convert(with_nulls(texts, MISSING))
        if leaf.times:
            values = values.cast(pa.timestamp(np.datetime_data(dtype_of_times(leaf.times))[0], values.type.tz))
        elif leaf.dtype == FLOATS:
            values = values.cast(pa.float64())  # which refuses to round
    return cells_of(pa.record_batch([values], ["value"]), leaf._replace(steps=("value",)))


def iso_cells(cells: Cells, leaf: Leaf) -> Cells:
    """Cells of text as the leaf's times. Raises `BadValueError` for a text that is no such ISO 8601 date."""
    texts = with_nulls(as_texts([text or "" for text in cells.values.tolist()]), MISSING)
    style, example = (_ZONED_STYLE, "10:00:00Z") if leaf.times.endswith(IN_UTC) else (ISO_STYLE, "10:00:00")
    if style.values(texts) is None:
        row = style.first_misfit(texts)
        raise BadValueError(row, f"has {texts[row].as_py()!r} among dates such as 2024-03-14T{example}")
    return typed_cells(texts, leaf, style)


class Cell(NamedTuple):
    """A cell that a message shows."""

    row: int
    text: str


class Verdict(NamedTuple):
    """What a column holds."""

    dtype: DType | None
    style: int | None = None  # its number among `STYLES`
    fault: tuple[int, str] | None = None  # the row of a cell that makes it unreadable, and what is wrong with that
    is_verbatim: bool = True  # whether its numbers print as they are written
    times: str = ""  # the unit of its dates, whose dtype is that of text


class Typing:
    """What the cells of one column allow so far."""

    def __init__(self) -> None:
        self.candidates: tuple[Style, ...] | None = None  # once it has a cell
        self.misfits: dict[Style, Cell] = {}  # the first cell that rules each out
        self.witnesses: dict[tuple[Style, Style], Cell] = {}  # a cell that two styles read differently
        self.is_verbatim = True
        self.times = TIMES  # or nanoseconds, once a cell needs them

    @property
    def fitting(self) -> list[Style]:
        return [style for style in self.candidates or () if style not in self.misfits]

    def add(self, cells: Any, first_row: int) -> None:
        """Take the next cells into account."""
        if self.candidates == ():
            return
        texts = with_nulls(cells, MISSING)
        if texts.null_count == len(texts):
            return
        if self.candidates is None:
            self.candidates = _candidates(texts)
        values: dict[Style, Any] = {}
        for style in self.fitting:
            if (converted := style.values(texts, values.get(_STRICTER.get(style, style)))) is None:
                at = style.first_misfit(texts)
                self.misfits[style] = Cell(first_row + at, texts[at].as_py())
            elif style is INTEGER_STYLE and _is_plain(converted, texts):
                return  # any other style of numbers reads these alike
            else:
                values[style] = converted
                if style.dtype == TIMES and converted.type.unit == "ns":
                    self.times = np.dtype("M8[ns]")
        self.is_verbatim = False
        for pair in combinations(values, 2):
            if pair not in self.witnesses and (row := _first_difference(values[pair[0]], values[pair[1]])) is not None:
                self.witnesses[pair] = Cell(first_row + row, texts[row].as_py())

    @property
    def decimal_mark(self) -> str | None:
        """The point or the comma, if the column can be read with only that one before its fractions."""
        fitting = [style for style in self.fitting if style.dtype.kind in "iuf"]
        if not fitting or any(style.dtype.kind != "f" for style in fitting):
            return None
        if _COMMA_FLOATS not in fitting:
            return "."
        return None if _POINT_FLOATS in fitting else ","

    def verdict(self, marks: set[str]) -> Verdict:
        """What the whole column holds. `marks` has the decimal marks that the rest of the file shows."""
        verdict = self._verdict(marks)
        if verdict.dtype != TIMES:
            return verdict
        is_zoned = verdict.style == STYLES.index(_ZONED_STYLE)
        return verdict._replace(dtype=TEXT, is_verbatim=True, times=time_unit(self.times, is_zoned))

    def _verdict(self, marks: set[str]) -> Verdict:
        if not self.candidates:
            return Verdict(None if self.candidates is None else TEXT)
        fitting = self.fitting
        if not fitting:
            row, text = max(self.misfits.values())
            what = "numbers" if self.candidates is _NUMBERS else "dates" if self.candidates is _DATES else "booleans"
            way = "Write them as in 2024-03-14 10:00:00" if what == "dates" else "Mend that cell, or empty it"
            problem = f"has {text!r}, unlike the {what} of its column. {way}"
            return Verdict(self.candidates[0].dtype, None, (row, problem), False)
        if marks == {"."} and FLOAT_STYLE in fitting:
            fitting = [fitting[0]]
        elif marks == {","} and _COMMA_FLOATS in fitting and FLOAT_STYLE not in fitting and _POINT_FLOATS in fitting:
            fitting = [_COMMA_FLOATS] if (_POINT_FLOATS, _COMMA_FLOATS) in self.witnesses else fitting
        for other in fitting[1:]:
            if cell := self.witnesses.get((fitting[0], other)):
                way = "as in 2024-03-14" if other.dtype == TIMES else "with decimal points and no other separators"
                problem = f"has {cell.text!r}, which may be {fitting[0].name} or {other.name}. Save the file {way}"
                if other.dtype != TIMES:
                    problem += ", and with commas between its cells"
                return Verdict(fitting[0].dtype, None, (cell.row, problem), False)
        return Verdict(fitting[0].dtype, STYLES.index(fitting[0]), None, self.is_verbatim)


def is_text(cells: Any) -> bool:
    """Whether a column that starts with these cells is text, whatever follows."""
    texts = with_nulls(cells, MISSING)
    return texts.null_count < len(texts) and not _candidates(texts)


def _candidates(cells: Texts) -> tuple[Style, ...]:
    """The styles of the kind of value that at least half of a column's first distinct cells are; none for text."""
    sample = cells.drop_null()[:256].unique()
    texts = sample.to_pylist()
    is_number = pc.match_substring_regex(sample, f"^{_LIKE_A_NUMBER}$")
    if 2 * sum(map(is_like_a_date, texts)) >= len(texts):
        return _DATES
    if 2 * pc.sum(is_number).as_py() >= len(texts):
        return _NUMBERS
    return (_BOOLEANS,) if 2 * pc.sum(_BOOLEANS.matches(sample)).as_py() > len(texts) else ()


def _is_plain(integers: Any, texts: Texts) -> bool:
    """Whether the integers print as they are written, and a float would hold each of them."""
    return bool(pc.max(pc.binary_length(texts)).as_py() <= 15 and integers.cast(pa.string()).equals(texts))


def _first_difference(ours: Any, theirs: Any) -> int | None:
    """The position of the first value that differs between two Arrow arrays. NaN equals NaN."""
    one, other = (array.cast(pa.int64()) if pa.types.is_timestamp(array.type) else array for array in (ours, theirs))
    one, other = (array.cast(pa.float64(), safe=False) for array in (one, other))
    positions = pc.indices_nonzero(pc.or_(pc.less(one, other), pc.greater(one, other)))
    return int(positions[0].as_py()) if len(positions) else None
