"""`padcli.batches`: batches that are painted from the sources as they are asked for."""

import math
import os
import shutil
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property, partial
from multiprocessing.util import Finalize
from typing import Any, ClassVar
from weakref import WeakValueDictionary

import numpy as np

from padcli.base.arrays import Array, Ints, Shape, as_bytes, index_in_run
from padcli.base.stamps import blaming_changes
from padcli.base.words import some
from padcli.columns.copy import MisfitError, Reader
from padcli.columns.ids import texts_of
from padcli.errors import DataError, writing
from padcli.formats.reader import FieldReader
from padcli.formats.scratch import Scratch
from padcli.jobs.batches.source import Batch, BatchSource, PartShape
from padcli.jobs.early_checks import check_policy
from padcli.jobs.padded import PaddedDataset
from padcli.jobs.planning import Planner
from padcli.kernel.boxes import source_boxes
from padcli.kernel.output_arrays import OutputArray
from padcli.kernel.painters import DataPainter
from padcli.outputs.manifest import Manifest
from padcli.plan.pieces import Part, Pieces
from padcli.plan.related import refuse_misaligned
from padcli.plan.rng import epoch_seed
from padcli.policy.settings import Settings
from padcli.policy.stated import Policy
from padcli.sources import absolute, find_sources
from padcli.steps import survey_of
from padcli.workers import InProcess, Workers

_BLOCK_BYTES = 2**23  # painted together
_LARGE_BYTES = 2**20  # of an array in one batch, from which copying it costs more than a painter's call


class ScratchFolder:
    """A temporary folder, which the process that made it removes once nothing there uses it."""

    _owners: ClassVar[WeakValueDictionary[str, "ScratchFolder"]] = WeakValueDictionary()
    remove: Callable[[], object]  # only its owner has this

    def __init__(self, path: str) -> None:
        self.path = path

    @classmethod
    def within(cls, parent: str | None) -> "ScratchFolder":
        """Make a new one in `parent`, or else in the system's temporary folder."""
        parent = os.path.abspath(parent or tempfile.gettempdir())
        with writing(parent):
            os.makedirs(parent, exist_ok=True)
            path = tempfile.mkdtemp(prefix="padcli-", dir=parent)
        folder = cls._owners[path] = cls(path)
        # Unlike weakref's finaliser, this never runs in a fork, and does run when a multiprocessing child ends.
        folder.remove = Finalize(folder, shutil.rmtree, (path,), {"ignore_errors": True}, exitpriority=-1)
        return folder

    def __reduce__(self) -> tuple[Any, ...]:
        return ScratchFolder._existing, (self.path,)

    @classmethod
    def _existing(cls, path: str) -> "ScratchFolder":
        """The folder at this path. In its own process that is its owner, so that a copy keeps it too."""
        return cls._owners.get(path) or cls(path)

    def require_present(self) -> None:
        if not os.path.isdir(self.path):
            raise DataError(
                f"The decoded sources in {self.path} are gone. They last while the process that called "
                "padcli.batches keeps its result, so keep that, or call padcli.batches again."
            )


class ScannedSources:
    """The sources, scanned and ready to be read in place. Every epoch shares them."""

    def __init__(self, sources: Sequence[str], policy: Policy, workers: Workers, scratch: ScratchFolder) -> None:
        check_policy(policy)
        self.found = find_sources(sources, policy, workers)
        self.name = some(map(absolute, sources))
        with blaming_changes(self.found.check_files_unchanged), writing(scratch.path):
            survey = survey_of(
                *self.found.open(policy, workers, Scratch(scratch.path, copies_small=False), watched=True)
            )
            refuse_misaligned(survey.shapes, survey.settings)
            # Workers decode all that needs it, so no library that a damaged file can crash runs in the caller.
            self.readers = {name: survey.open(name, reordered=True) for name in survey.table.columns}
        self.scratch = scratch if os.listdir(scratch.path) else None  # an empty one goes at once
        self.planner = Planner(survey, InProcess())
        self.planner.check_values()
        self.found.check_files_unchanged()
        self.found.stop_forking()  # once it trains, the caller is too large for that

    @cached_property
    def ids(self) -> list[str] | None:
        ids = self.planner.survey.table.ids
        return None if ids is None else texts_of(ids)

    def plan(self, epoch: int | None) -> PaddedDataset:
        survey = self.planner.survey
        self.require_scratch()
        return PaddedDataset(
            survey, self.planner.plan(None if epoch is None else epoch_seed(survey.settings.seed, epoch))
        )

    def require_scratch(self) -> None:
        if self.scratch:
            self.scratch.require_present()


class StreamedSource(BatchSource):
    """The batches of one plan."""

    def __init__(self, sources: ScannedSources, padded: PaddedDataset) -> None:
        shapes = []
        for part in padded.plan.parts:
            shapes.append(PartShape.of(part.widths, part.rows, part.leading, bytes_painted_ahead(padded, part)))
        super().__init__(sources.name, padded.survey.settings, shapes, _BLOCK_BYTES)
        self.sources, self.padded = sources, padded
        self.is_packed_already = padded.survey.table.is_packed_already
        self.has_one_size = not _chance_sets_the_size(self.settings)

    def for_epoch(self, epoch: int | None) -> "StreamedSource":
        self.sources.found.check_files_unchanged()
        if _has_random_cuts(self.settings) or self.settings.batch.order == "shuffle":
            return StreamedSource(self.sources, self.sources.plan(epoch))
        return self

    def manifest(self) -> Manifest:
        return self.padded.manifest(self.sources.planner.counts(self.padded.plan))

    @property
    def ids(self) -> list[str] | None:
        return self.sources.ids

    def row_shapes(self) -> dict[str, Shape]:
        shapes = {array.name: array.row_shape for array in self.padded.forms(self.padded.plan.parts[0])}
        return {name: shapes[name] for name in self.settings.fields}

    def batch_table(self) -> Ints:
        assert self.padded.plan.batches is not None
        return self.padded.plan.batches

    def pieces(self) -> list[Pieces]:
        return [part.pieces for part in self.padded.plan.parts]

    def read_part(self, part: int, numbers: list[int], filler: bool) -> Iterator[Batch]:
        self.sources.require_scratch()
        try:
            yield from painted_batches(self.padded, self.sources.readers, self.padded.plan.parts[part], numbers, filler)
        except Exception as error:  # a generator may be closed at exit, when no name of this module is left
            if isinstance(error, MisfitError):
                raise error.explained(self.padded.survey.shapes.name) from None
            raise


def _has_random_cuts(settings: Settings) -> bool:
    return any(axis.cuts_at_random for axis in settings.axes.values())


def _chance_sets_the_size(settings: Settings) -> bool:
    """Whether epochs may differ in their number of batches. Packing and buckets go by the lengths alone."""
    axes, batch = settings.axes.values(), settings.batch
    if batch.order == "shuffle" and batch.max_elements and any(axis.length == "batch" for axis in axes):
        return True  # the rows that meet in a batch decide how many fit
    if not _has_random_cuts(settings):
        return False
    drops = any(field.has_targets and field.if_no_target == "drop" for field in settings.fields.values())
    if drops and (settings.shorten or any(axis.cuts and axis.truncate != "random" for axis in axes)):
        return True  # whether such a cut leaves a target depends on chance
    # A follower's length depends on where its leader was cut, and may decide which rows share a batch.
    return any(axis.leader for axis in axes) and any(axis.width_varies for axis in axes)


def bytes_painted_ahead(padded: PaddedDataset, part: Part) -> int:
    """The size of the part's small arrays, which are painted before their batches are asked for."""
    sizes = [form.tiling.nbytes for form in padded.forms(part)]
    return sum(size for size in sizes if size // part.leading[0] < _LARGE_BYTES)


def painted_batches(
    padded: PaddedDataset, readers: Mapping[str, Reader], part: Part, numbers: list[int], filler: bool
) -> Iterator[Batch]:
    """The part's batches of these numbers. Each has memory of its own, so keeping one keeps no other alive.

    A painter's call costs as much as some hundred short rows. So small arrays are painted for all the batches at
    once and copied out, and only large ones batch by batch.
    """
    size = math.prod(part.leading[1:])
    ascending = sorted(set(numbers))  # painters need filler to come last
    block = _block_of(part, np.array(ascending) * size, size, filler)
    output_arrays = {output_array.name: output_array for output_array in padded.arrays(block, readers)}
    segments = _painted(output_arrays.pop("_segments")) if "_segments" in output_arrays else None
    rows_of = {name: _row_getter(output_array, size, len(numbers)) for name, output_array in output_arrays.items()}
    first_rows = dict(zip(ascending, range(0, block.rows, size)))
    for number in numbers:
        first = first_rows[number]
        rows = slice(first, first + size)
        batch = {name: get(rows) for name, get in rows_of.items()}
        if segments is not None:
            first_piece, stop_piece = block.pieces.row.searchsorted((rows.start, rows.stop))
            batch["_segments"] = segments[first_piece:stop_piece].copy()
            batch["_segments"][:, 0] += number * size - first  # rows are numbered as in the part
        yield batch


def _row_getter(output_array: OutputArray, size: int, batches: int) -> Callable[[slice], Array]:
    """A function that gives a batch's rows as a new array."""
    if size * math.prod(output_array.row_shape) * output_array.dtype.itemsize >= _LARGE_BYTES:
        return run_copier(output_array) or partial(_painted, output_array)
    if batches == 1:
        return partial(_painted, output_array)
    array = _painted(output_array)
    return lambda rows: array[rows].copy()


def _block_of(part: Part, first_rows: Ints, size: int, filler: bool) -> Part:
    """A part that has only the batches that start at these rows."""
    pieces = part.pieces
    if not pieces.are_packed:
        rows = (first_rows[:, None] + np.arange(size)).ravel()
        rows = rows[: rows.searchsorted(part.rows)]
        pieces = pieces.take(rows, row=pieces.row[: len(rows)])
    else:
        first_pieces = pieces.row.searchsorted(first_rows)
        counts = pieces.row.searchsorted(first_rows + size) - first_pieces
        pieces = pieces.take(first_pieces.repeat(counts) + index_in_run(counts))
        skipped_rows = first_rows - np.arange(len(first_rows)) * size
        pieces = pieces._replace(row=pieces.row - skipped_rows.repeat(counts))
    real = int(pieces.row[-1]) + 1
    return Part(part.path, part.widths, real, (len(first_rows) * size if filler else real,), pieces)


def _painted(output_array: OutputArray, rows: slice = slice(None)) -> Array:
    first, stop, _ = rows.indices(output_array.leading[0])
    array = np.empty((stop - first, *output_array.row_shape), output_array.dtype)
    if array.size:
        output_array.painter.paint(array, first, (0,) * len(output_array.row_shape))
    return array


def run_copier(output_array: OutputArray) -> Callable[[slice], Array] | None:
    """A function that copies some rows straight into a new array, or None unless each row is one run and padding.

    A painter works out its boxes on each call and fills the whole tile first, which is slower for long rows.
    """
    painter = output_array.painter
    if not isinstance(painter, DataPainter) or not isinstance(reader := painter.reader, FieldReader):
        return None
    is_plain = painter.pad_mode == "constant" and not painter.pieces.are_packed and list(painter.row.ragged) == [0]
    if not is_plain or reader.dtypes != [output_array.dtype] or reader.sequences.strides is not None:
        return None
    boxes, *protected = source_boxes(painter.pieces, painter.row)
    if protected or np.any(boxes.corner[0]) or not np.all(boxes.extent[0]):
        return None
    holder, first, stop, _ = reader.locate(boxes.sequence, boxes.start, boxes.extent, output_array.dtype)
    sizes, padding = stop - first, np.array([painter.pad_value], output_array.dtype)
    if not as_bytes(padding).any():
        padding = as_bytes(padding)  # bytes are filled quickest

    def copy_rows(rows: slice) -> Array:
        array = np.empty((len(range(output_array.leading[0])[rows]), *output_array.row_shape), output_array.dtype)
        cells, memory, row_bytes = (
            array.reshape(len(array), -1).view(padding.dtype),
            as_bytes(array).data,
            array.strides[0],
        )
        numbers = np.arange(len(own_sizes := sizes[rows]))
        spans = reader.fetcher.spans(reader.holders, holder[rows], first[rows], stop[rows])
        for which, buffer, offsets in spans:
            source = buffer.data
            for row, offset, size in zip(numbers[which].tolist(), offsets.tolist(), own_sizes[which].tolist()):
                memory[row * row_bytes : row * row_bytes + size] = source[offset : offset + size]
                cells[row, size // padding.itemsize :].fill(padding[0])
        cells[len(numbers) :] = padding[0]  # filler
        return array

    return copy_rows
