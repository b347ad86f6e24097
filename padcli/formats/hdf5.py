"""HDF5, through h5py's low-level API. Only workers call this: a damaged file can crash the library."""

import os
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, ClassVar, NamedTuple

import h5py
import numpy as np
from h5py import h5a, h5d, h5g, h5l, h5o, h5s, h5t

from padcli.arrays import Array, DType, Shape
from padcli.elements import NUMBER_KINDS
from padcli.errors import DataError, reading
from padcli.formats.base import (
    BLOCK_BYTES,
    MOST_DEPTH,
    Box,
    BoxReader,
    BrokenArray,
    Content,
    Listing,
    OpenFiles,
    SourceArray,
    SourceFile,
    whole_box,
)
from padcli.formats.hdf5_vlen import is_standard, locate_rows
from padcli.formats.order import in_order
from padcli.formats.scratch import Scratch
from padcli.formats.sequences import Elements, Sequences
from padcli.tasks import in_batches
from padcli.words import shown
from padcli.workers import Workers
from padcli.workers.local import naming_crashes

_LINKS_A_TASK = 512
_VLEN_ROWS_A_TASK = 2**17
_MOST_VLEN_ROWS = 256  # that h5py reads at once
_SAMPLED_FOR_ATTRIBUTES = 16
_BUILT_IN_FILTERS = {1, 2, 3, 4, 5, 6, h5py.h5z.FILTER_LZF}

_Link = tuple[bytes, int, int]  # a name; whether it is hard, soft or external; and a hard one's address


class _Links(NamedTuple):
    """Some links of a group, which one task lists. By default, all in the file."""

    file: SourceFile
    group: bytes = b""
    above: tuple[int, ...] = ()  # the addresses of the groups that lead to it
    links: Sequence[_Link] | None = None


class _ElementType(NamedTuple):
    content: Content
    dtype: DType
    is_standard: bool = False  # whether its stored bytes are NumPy's own


def open_file(file: str) -> Any:
    return h5py.File(file, "r", locking=False, rdcc_nbytes=0)  # a read-only mount may have no locks


def list_arrays(files: Sequence[SourceFile], workers: Workers, scratch: Scratch) -> Listing:
    listings: dict[str, list[Listing]] = {file.file: [] for file in files}
    pending = [_Links(file) for file in files]
    while jobs := pending:
        pending = []
        with naming_crashes([shown(job.file.file) for job in jobs]):
            results = list(workers.run([partial(_list_links, job) for job in jobs]))
        for job, (listing, more) in zip(jobs, results):
            listings[job.file.file].append(listing)
            pending += more
    by_file = [Listing.joined(parts) for parts in listings.values()]
    for listing in by_file:
        listing.arrays = in_order(listing.arrays)
    return Listing.joined(by_file)


def _list_links(job: _Links) -> tuple[Listing, list[_Links]]:
    """The arrays under the links, and the links of large groups, which are left to further tasks."""
    with reading(shown(job.file.file)), open_file(job.file.file) as file:
        lister = _Lister(job.file, file.id)
        opened = h5o.open(file.id, job.group or b"/")
        lister.unusual |= opened.fileno != file.id.fileno
        lister.group(opened, job.group, job.above, job.links)
        return lister.listing, lister.pending


class _Lister:
    def __init__(self, source: SourceFile, file: Any) -> None:
        self.source, self.file = source, file
        self.listing = Listing()
        self.pending: list[_Links] = []
        self.types: list[tuple[Any, _ElementType]] = []
        self.sampled = 0
        self.root = h5g.get_objinfo(file).objno[0]
        # Past a link, data may be in another file; after a user block, data never written still has an offset.
        self.unusual = bool(file.get_create_plist().get_userblock())

    def add_broken(self, path: bytes, cause: Exception | str) -> None:
        self.listing.arrays.append(BrokenArray.at(self.source, cause, os.fsdecode(path[1:])))

    def group(self, group: Any, path: bytes, above: tuple[int, ...], links: Sequence[_Link] | None = None) -> None:
        if links is None:
            found: list[_Link] = []
            links = found
            group.links.iterate(lambda name, info: found.append((name, info.type, info.u)), info=True)
            self.note_attributes(group)
            if len(links) > _LINKS_A_TASK:
                self.pending += [_Links(self.source, path, above, batch) for batch in in_batches(links, _LINKS_A_TASK)]
                return
        for name, link, address in links:
            child = path + b"/" + name
            try:
                item = h5o.open(group, name)
            except (KeyError, OSError, RuntimeError) as error:
                if link == h5l.TYPE_HARD:
                    raise
                target = group.links.get_val(name)
                target = b":".join(target) if isinstance(target, tuple) else target
                cause = "a cycle of links" if "too many links" in str(error) else "a broken link"
                self.add_broken(child, f"it is {cause}, to {os.fsdecode(target)}")
                continue
            if link != h5l.TYPE_HARD:
                self.unusual = True
                self.listing.linked.append(_file_of(item))
            if isinstance(item, h5d.DatasetID):
                self.dataset(item, child)
            elif isinstance(item, h5g.GroupID):
                if len(above) >= MOST_DEPTH:
                    raise ValueError(f"its groups are more than {MOST_DEPTH} deep, the limit")
                if (link != h5l.TYPE_HARD or address == self.root or address in above) and self.is_ancestor(item, path):
                    self.add_broken(child, "it is a link to a group that holds it, a cycle")
                else:
                    self.group(item, child, (*above, address))

    def is_ancestor(self, group: Any, path: bytes) -> bool:
        names = path.split(b"/")
        return any(h5o.open(self.file, b"/".join(names[:n]) or b"/") == group for n in range(1, len(names) + 1))

    def note_attributes(self, item: Any) -> None:
        if self.sampled < _SAMPLED_FOR_ATTRIBUTES:
            self.sampled += 1
            h5a.iterate(item, lambda name: self.listing.attributes.append(os.fsdecode(name)))

    def dataset(self, dataset: Any, path: bytes) -> None:
        self.note_attributes(dataset)
        content, dtype, standard = self.element_type(dataset.get_type())
        shape, source = dataset.shape, self.source
        if shape is None:
            content, shape = "other", ()
        place = source.path + os.fsdecode(path), len(source.path) + 1, source.file, source.source
        offset = dataset.get_offset() if standard else None
        if offset is not None and (not self.unusual or dataset.get_storage_size()):
            data_file = _file_of(dataset) if self.unusual else source.file
            self.listing.arrays.append(SourceArray(*place, content, dtype, shape, False, data_file, offset))
            return
        try:
            self.listing.linked.extend(_files_behind(dataset))
        except FileNotFoundError as error:
            self.add_broken(path, str(error))
            return
        properties = dataset.get_create_plist()
        chunks = tuple(properties.get_chunk()) if properties.get_layout() == h5d.CHUNKED else (1,) * len(shape)
        self.listing.arrays.append(Hdf5Array(*place, content, dtype, shape, chunk_shape=chunks))

    def element_type(self, kind: Any) -> _ElementType:
        """Comparing two HDF5 types is much quicker than making a dtype of one."""
        for known, element_type in self.types:
            if known.equal(kind):
                return element_type
        self.types.append((kind.copy(), _element_type(kind)))
        return self.types[-1][1]


def _file_of(item: Any) -> str:
    return os.path.abspath(os.fsdecode(h5py.h5f.get_name(item)))


def _element_type(kind: Any) -> _ElementType:
    try:
        dtype = kind.dtype
    except (TypeError, ValueError):
        return _ElementType("other", np.dtype("V1"))
    if h5py.check_string_dtype(dtype):
        return _ElementType("text", dtype)
    if kind.get_class() == h5t.VLEN:
        base = kind.get_super().dtype
        return _ElementType("vlen" if base.kind in NUMBER_KINDS else "other", np.dtype(base.str))
    if dtype.kind not in NUMBER_KINDS:
        return _ElementType("other", dtype)
    return _ElementType("numbers", np.dtype(dtype.str), is_standard(kind))


def _files_behind(dataset: Any) -> list[str]:
    """The files that hold its data. HDF5 reads zeros in place of a virtual source that is gone."""
    properties, own = dataset.get_create_plist(), _file_of(dataset)
    files = [
        os.path.abspath(os.fsdecode(properties.get_external(n)[0])) for n in range(properties.get_external_count())
    ]
    if properties.get_layout() != h5d.VIRTUAL:
        return files
    for number in range(properties.get_virtual_count()):
        name, inner = properties.get_virtual_filename(number), properties.get_virtual_dsetname(number)
        folder = os.path.dirname(own)
        places = [os.path.join(folder, name), name, os.path.join(folder, os.path.basename(name))]
        file = own if name == "." else next(filter(os.path.isfile, places), None)
        try:
            with open_file(file or name) as opened:
                source = opened[inner]
                wanted = properties.get_virtual_srcspace(number)
                if wanted.get_select_type() == h5s.SEL_ALL:
                    enough = source.size >= properties.get_virtual_vspace(number).get_select_npoints()
                else:
                    enough = all(last < size for last, size in zip(wanted.get_select_bounds()[1], source.shape))
                files += [_file_of(source.id), *_files_behind(source.id)]
        except (KeyError, OSError, AttributeError):
            enough = False
        if not enough:
            raise FileNotFoundError(f"it is virtual, and its source {name}:{inner} is missing or too short")
    return files


class Hdf5Array(SourceArray):
    """A dataset that the library must decode."""

    chunk_shape: Shape = ()

    may_crash: ClassVar[bool] = True

    @property
    def chunks(self) -> Shape:
        return self.chunk_shape

    def _dataset(self, files: OpenFiles) -> Any:
        dataset = h5o.open(files.get(self.file, open_file).id, os.fsencode(self.inner))
        properties = dataset.get_create_plist()
        filters = {properties.get_filter(n)[0] for n in range(properties.get_nfilters())}
        if not filters <= _BUILT_IN_FILTERS or properties.get_layout() == h5d.VIRTUAL:
            import hdf5plugin  # noqa: F401 - importing it registers its filters
        return dataset

    def open(self, files: OpenFiles) -> BoxReader:
        return partial(self._read_box, self._dataset(files))

    def _read_box(self, dataset: Any, box: Box) -> Array:
        if self.content == "numbers" and box == whole_box(self.shape):
            whole = np.empty(self.shape, self.dtype)
            dataset.read(h5s.ALL, h5s.ALL, whole)
            return whole
        block: Array = np.asarray(h5py.Dataset(dataset, readonly=True)[box])
        if self.content == "vlen" and not self.dtype.isnative:  # h5py labels such rows as native, unswapped
            return np.fromiter((row.view(self.dtype) for row in block), object, len(block))
        return block

    def row_ranges(self) -> list[range]:
        if len(self.shape) != 1:
            raise DataError(
                f"{self.where} is a vlen array of shape {self.shape}, so its sequences have no one "
                "order. Save it with one dimension, or leave it out with exclude."
            )
        rows = range(self.shape[0])
        return [rows[first : first + _VLEN_ROWS_A_TASK] for first in rows[::_VLEN_ROWS_A_TASK]]

    def elements(self, rows: range, scratch_file: str) -> Elements:
        with reading(self.where), OpenFiles() as files:
            dataset = self._dataset(files)
            if located := locate_rows(files.get(self.file, open_file), dataset, rows):
                offsets, lengths = located
                return {None: Sequences.within(self.in_file(self.file, 0), offsets, lengths[:, None])}
            from padcli.formats.objects import unpack

            return unpack(self._rows(dataset, rows), scratch_file, lambda at: f"{self.where}[{rows[at]}]")

    def _rows(self, dataset: Any, rows: range) -> Iterator[Array]:
        """The size of vlen rows shows only once they are read, so the number read at once adapts."""
        first, step = rows.start, 1
        while first < rows.stop:
            block = self._read_box(dataset, (slice(first, min(first + step, rows.stop)),))
            yield from block
            first += step
            size = sum(map(len, block)) * self.dtype.itemsize
            step = max(min(2 * step, step * BLOCK_BYTES // (size or 1), _MOST_VLEN_ROWS), 1)
