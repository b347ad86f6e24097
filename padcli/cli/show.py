"""What `padcli show` prints: an overview of an output, or the rows of one sequence, with a bar for each row."""

import math
import shlex
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from itertools import cycle, islice
from typing import NamedTuple

import numpy as np

from padcli.base.words import counted, some
from padcli.cli import summary
from padcli.jobs import show as job
from padcli.jobs.show import Kept, Place, Run, StoredRow, Vector
from padcli.outputs.reader import OutputReader

_COLUMNS = 80
_BAR = 32
_FIELDS_SHOWN = 16
_AXES_SHOWN = 4
_RUNS_SHOWN = 4
_TARGET_RUNS_SHOWN = 32
_ROWS_WITH_VALUES = 3  # of more than these, only the first and the last have their values shown
_LEAST_TEXT = 16  # the room that a line's last cell has, however long the names before it are
_NO_VALUES = Vector((), 0, np.empty(0))


class Marks(NamedTuple):
    """The characters of a bar."""

    data: str
    other: str  # a neighbouring piece of a packed row
    padding: str


def _marks() -> Marks:
    return Marks("█", "▒", "·") if summary.prints_unicode() else Marks("#", "=", ".")


def of_output(output: OutputReader, out: str, everything: bool) -> str:
    """The overview: what `pad` said of the output, and some of its rows."""
    manifest = output.manifest
    axes = _shown_axes(output, everything)
    lines = _wrapped([f"{out}: {summary.contents(manifest)}"])
    lines += _field_lines(output, everything)
    lines += _wrapped([*summary.outcome_lines(manifest, axes), *_filler_lines(output)])
    rows = [job.read_row(output, place) for place in job.sample_places(output)]
    ids = job.ids_if_few(output)
    marks = _marks()
    data = f"{marks.data} and {marks.other} pieces" if output.settings.packed else f"{marks.data} data"
    for axis in axes:
        title = f"{len(rows)} of {counted(manifest.rows, 'row')} on axis {axis} ({data}, {marks.padding} padding):"
        lines += ["", *_wrapped([title]), *_row_table(output, rows, axis, ids)]
    lines += _hidden_axes(output, axes)
    lines += ["", f"For one sequence: padcli show {shlex.quote(out)} --sequence {rows[0].pieces[0].sequence}"]
    return _text(lines)


def of_sequence(output: OutputReader, sequence: int, everything: bool) -> str:
    """Where a sequence's rows are, what was cut from it, and its values."""
    found = job.find(output, sequence)
    title = f"Sequence {sequence}" + (f" (id {output.ids[sequence]})" if output.ids else "")
    if not found.places:
        reasons = " or ".join(output.manifest.dropped_by)
        return _text(_wrapped([f"{title} is in no row. It was dropped by {reasons}."]))
    count = len(found.places)
    chosen = range(count) if everything else job.at_both_ends(count, job.FIRST_ROWS, job.LAST_ROWS)
    rows = [job.read_row(output, found.places[at]) for at in chosen]
    axes = _shown_axes(output, everything)
    facts = [f"{title} is in {counted(count, 'row')}."]
    facts += [f"Axis {axis}: {_loss(found.kept[axis])}." for axis in axes]
    if output.settings.shorten:
        facts.append(f"These lengths are those after shorten, which may have cut {some(output.settings.shorten)}.")
    if any(axis.tolerance for axis in output.settings.axes.values()):
        facts.append("These lengths are those after tolerance, which may have trimmed the ends.")
    lines = _wrapped(facts)
    marks = _marks()
    data = f"{marks.data} this sequence, {marks.other} others" if output.settings.packed else f"{marks.data} data"
    which = "On" if len(rows) == count else f"The first {job.FIRST_ROWS} and the last {job.LAST_ROWS} rows on"
    for axis in axes:
        lines += ["", *_wrapped([f"{which} axis {axis} ({data}, {marks.padding} padding):"])]
        lines += _row_table(output, rows, axis, None, sequence)
    lines += _hidden_axes(output, axes)
    with_values = rows if everything or count <= _ROWS_WITH_VALUES else [rows[0], rows[-1]]
    for row in with_values:
        where = ", ".join(f"{noun} {number}" for noun, number in _coordinates(output, row.place).items())
        lines += ["", f"Values in {where}, without padding:", *_value_lines(output, row, sequence)]
        lines += _wrapped(_target_lines(output, row, sequence, everything))
    if len(with_values) < count:
        lines += ["", f"Add --all for the values in all {count:,} rows."]
    return _text(lines)


def _text(lines: Iterable[str]) -> str:
    return "\n".join(map(_printable, lines))


def _printable(text: str) -> str:
    """The text with escapes for control characters, which an id may hold and a terminal would obey."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)


def _wrapped(sentences: Iterable[str]) -> list[str]:
    """The sentences as lines that fit. No name or path is broken."""
    wrapper = textwrap.TextWrapper(_COLUMNS, subsequent_indent="  ", break_long_words=False, break_on_hyphens=False)
    return [line for sentence in sentences for line in wrapper.wrap(_printable(sentence))]


def _shown_axes(output: OutputReader, everything: bool) -> list[str]:
    axes = list(output.manifest.axes)
    return axes if everything else axes[:_AXES_SHOWN]


def _hidden_axes(output: OutputReader, shown: list[str]) -> list[str]:
    hidden = list(output.manifest.axes)[len(shown) :]
    return ["", *_wrapped([f"Add --all for the other axes: {some(hidden)}."])] if hidden else []


def _field_lines(output: OutputReader, everything: bool) -> list[str]:
    """A line for each field, with the range of each size that differs among the parts."""
    names = list(output.settings.fields)
    shown = names if everything else names[:_FIELDS_SHOWN]
    table = []
    for name in shown:
        arrays = [part.arrays[name] for part in output.parts]
        sizes = [(min(column), max(column)) for column in zip(*(array.shape for array in arrays))]
        shape = ", ".join(str(low) if low == high else f"{low} to {high}" for low, high in sizes)
        comma = "," if len(sizes) == 1 else ""
        axes = ", ".join(output.settings.fields[name].ragged.values())
        table.append((name, arrays[0].dtype, f"({shape}{comma})", f"on {axes}" if axes else "no axis"))
    lines = summary.columns(table)
    if len(shown) < len(names):
        lines.append(f"  and {counted(len(names) - len(shown), 'more field')}, which --all lists")
    return lines


def _batch_size(output: OutputReader, part: int) -> int:
    """The rows in each of a part's batches, or 1 if there are no batches."""
    field = next(iter(output.settings.fields))
    return math.prod(output.parts[part].arrays[field].shape[1 : output.leading])


def _filler_lines(output: OutputReader) -> list[str]:
    filler = sum(-part.rows % _batch_size(output, number) for number, part in enumerate(output.parts))
    return [f"Short batches are completed by {counted(filler, 'filler row')}."] if filler else []


def _coordinates(output: OutputReader, place: Place) -> dict[str, int]:
    """A row's part, if there are folders for them, and its index in that part's arrays."""
    coordinates = {} if output.parts[place.part].path == "." else {"part": place.part}
    if not output.settings.batch.batched:
        return coordinates | {"row": place.row}
    batch, row = divmod(place.row, _batch_size(output, place.part))
    return coordinates | {"batch": batch, "row": row}


def _row_table(
    output: OutputReader, rows: list[StoredRow], axis: str, ids: list[str] | None, sequence: int | None = None
) -> list[str]:
    """A line for each row: where it is, its bar, and which sequences it holds, or which elements of `sequence`."""
    widths = [output.parts[row.place.part].widths[axis] for row in rows]
    places, shares = [list(_coordinates(output, rows[0].place))], [["data/width"]]
    for row, width in zip(rows, widths):
        places.append([str(number) for number in _coordinates(output, row.place).values()])
        length = sum(piece.spans[axis].length for piece in row.pieces if sequence in (None, piece.sequence))
        shares.append([f"{length}/{width}"])
    befores, afters = summary.columns(places, right=True), summary.columns(shares, right=True)
    taken = len(befores[0]) + len(afters[0]) + 4  # with the gaps around them
    most_cells = max(min(_BAR, _COLUMNS - taken - _LEAST_TEXT), _BAR // 2)
    widest = max(*widths, 1)
    cells_each = most_cells // widest or most_cells / widest  # whole cells for each element, if a row is narrow enough
    bars = [_bar(_stretches(row, axis, width, sequence), round(width * cells_each)) for row, width in zip(rows, widths)]
    bar_width = max(map(len, bars))
    room = max(_COLUMNS - taken - bar_width, _LEAST_TEXT)
    if sequence is not None:
        ends = ["elements", *(_elements(row, axis, sequence) for row in rows)]
    elif output.settings.packed:
        ends = ["sequences", *(_packed_sequences(row, room) for row in rows)]
    else:
        ends = ["sequence (id)" if ids else "sequence", *(_holder(output, row, axis, ids, room) for row in rows)]
    lines = []
    for before, bar, after, end in zip(befores, ["", *bars], afters, ends):
        start = f"{before}  {bar:{bar_width}}{after}  "
        first, *rest = textwrap.wrap(end, room, break_long_words=False, break_on_hyphens=False)
        lines += [start + first, *(" " * len(start) + line for line in rest)]
    return lines


def _stretches(row: StoredRow, axis: str, width: int, sequence: int | None) -> list[tuple[str, int]]:
    """The mark and the length of each stretch of a row, from the left. None is empty."""
    marks = _marks()
    pieces = [piece for piece in row.pieces if piece.spans[axis].length]
    stretches = [(marks.padding, pieces[0].spans[axis].left)] if pieces else []
    for piece, mark in zip(pieces, cycle((marks.data, marks.other))):
        if sequence is not None:
            mark = marks.data if piece.sequence == sequence else marks.other
        length = piece.spans[axis].length
        if stretches[-1][0] == mark:
            length += stretches.pop()[1]
        stretches.append((mark, length))
    stretches.append((marks.padding, width - sum(length for _, length in stretches)))
    return [(mark, length) for mark, length in stretches if length]


def _bar(stretches: list[tuple[str, int]], cells: int) -> str:
    """The stretches to scale. Each takes at least a cell, so that a little padding or a short piece shows."""
    marks, width = _marks(), sum(length for _, length in stretches)
    cells = max(cells, min(len(stretches), 3))
    if len(stretches) > cells:  # too many pieces to draw each, so stripes stand for them
        padding = sum(length for mark, length in stretches if mark == marks.padding)
        striped = max(cells - math.ceil(padding * cells / width), 1)
        return "".join(islice(cycle((marks.data, marks.other)), striped)).ljust(cells, marks.padding)
    bar, end = "", 0
    for number, (mark, length) in enumerate(stretches, 1):
        end += length
        stop = min(round(end * cells / width), cells - (len(stretches) - number))
        bar += mark * max(stop - len(bar), 1)
    return bar


def _holder(output: OutputReader, row: StoredRow, axis: str, ids: list[str] | None, room: int) -> str:
    """A row's sequence, with where its window starts, and with as much of its id as fits."""
    (piece,) = row.pieces
    runs = piece.spans[axis].runs
    start = f" from {runs[0][0]}" if runs and (runs[0][0] or output.settings.in_windows(axis)) else ""
    if ids is None:
        return f"{piece.sequence}{start}"
    name = _printable(ids[piece.sequence])
    room -= len(f"{piece.sequence} (){start}")
    if len(name) > room:  # ids differ most at their ends
        name = "..." + name[len(name) - max(room - 3, 0) :]
    return f"{piece.sequence} ({name}){start}"


def _packed_sequences(row: StoredRow, room: int) -> str:
    numbers = [str(piece.sequence) for piece in row.pieces]
    texts = (some(numbers, most) for most in range(min(len(numbers), room), 0, -1))
    return next((text for text in texts if len(text) <= room), counted(len(numbers), "piece"))


def _elements(row: StoredRow, axis: str, sequence: int) -> str:
    """Which of the sequence's elements a row holds, and where they start if that is not at the row's start."""
    span = next(piece.spans[axis] for piece in row.pieces if piece.sequence == sequence)
    if not span.length:
        return "none"
    return (_slices(span.runs) or "some") + (f" at {span.left}" if span.left else "")


def _slices(runs: Sequence[Run]) -> str:
    return some((f"{first}:{stop}" for first, stop in runs), _RUNS_SHOWN)


def _loss(kept: Kept) -> str:
    """What a sequence lost on an axis, in words."""
    if kept.original is None:
        held = counted(kept.elements, "element")
        return f"{held} kept. It may have been longer, which a packed output does not record"
    if kept.elements == kept.original:
        return f"{counted(kept.original, 'element')}, nothing cut"
    if not kept.runs and kept.elements:
        return f"{kept.original - kept.elements:,} of {counted(kept.original, 'element')} cut, from all over"
    edges = [0, *(edge for run in kept.runs for edge in run), kept.original]
    gaps = [(first, stop) for first, stop in zip(edges[::2], edges[1::2]) if first < stop]
    return f"{kept.original - kept.elements:,} of {counted(kept.original, 'element')} cut ({_slices(gaps)})"


def _value_lines(output: OutputReader, row: StoredRow, sequence: int) -> list[str]:
    """For each field, its shape in the row, and a line for each of its first and last vectors."""
    piece = next(piece for piece in row.pieces if piece.sequence == sequence)
    labels, vectors = [], []
    for name in output.settings.fields:
        values = job.read_values(output, row.place, piece, name)
        label = [name, str(values.shape) if values.shape else ""]
        for vector in values.vectors or [_NO_VALUES]:
            labels.append(label)
            vectors.append(vector)
            label = ["", ""]
    starts = summary.columns(labels)
    indent = max(map(len, starts)) + 2
    room = max(_COLUMNS - indent, _LEAST_TEXT)
    return [start.ljust(indent) + _abridged(vector, room) for start, vector in zip(starts, vectors)]


def _target_lines(output: OutputReader, row: StoredRow, sequence: int, everything: bool) -> Iterator[str]:
    """For each labelled field, how many targets the sequence has in the row, and where."""
    piece = next(piece for piece in row.pieces if piece.sequence == sequence)
    for name in output.settings.fields:
        if targets := job.read_targets(output, row.place, piece, name):
            slices = [f"{first}:{stop}" for first, stop in targets.runs]
            where = f", at {some(slices, len(slices) if everything else _TARGET_RUNS_SHOWN)}" if slices else ""
            within = " of those kept" if slices and not targets.are_in_sequence else ""
            yield f"Field {name} has {counted(targets.number, 'target')} among {targets.labels:,}{where}{within}."


def _abridged(vector: Vector, room: int) -> str:
    """As many of a vector's first and last values as fit."""
    lead = f"[{', '.join(map(str, vector.position))}] " if vector.position else ""
    spec = ".5g" if vector.values.dtype.kind in "fc" else ""
    words = [format(value, spec) if spec else str(value) for value in vector.values]
    text = lead + (" ".join(words) or "empty")
    if len(words) == vector.length and (len(text) <= room or len(words) <= 2):
        return text
    for count in range(len(words) - 1, 1, -1):
        last = count // 2
        text = lead + " ".join([*words[: count - last], "...", *words[-last:]])
        if len(text) <= room:
            break
    return text
