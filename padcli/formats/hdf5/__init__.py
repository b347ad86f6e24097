"""List the arrays of HDF5 files, through h5py's low-level API. Only workers do so: a damaged file can crash it."""

import math
import os
from collections.abc import Sequence
from operator import attrgetter
from typing import Any, NamedTuple

import h5py
import numpy as np
from h5py import h5a, h5d, h5g, h5l, h5o, h5t

from padcli.base.arrays import DType, Shape
from padcli.base.words import shown
from padcli.columns.elements import NUMBER_KINDS
from padcli.errors import UnsupportedError, naming_errors
from padcli.formats import cf, conversions
from padcli.formats.base import MOST_DEPTH, Content, SourceArray
from padcli.formats.cf_ragged import Storage, with_ragged_fitted
from padcli.formats.conversions import NotReadError
from padcli.formats.hdf5.array import Hdf5Array, VlenView
from padcli.formats.hdf5.files import being_written, file_of, files_behind, flush, is_being_written, open_file
from padcli.formats.hdf5.vlen import is_standard
from padcli.formats.listing import BrokenArray, Listing, SourceFile, in_order
from padcli.formats.scratch import Scratch
from padcli.formats.views import TIME_KINDS, Member, View, leaves, unfolded
from padcli.workers import TASK_BYTES, Workers, in_batches

_LARGE_GROUP = 512  # links; a larger group is listed in shares of this size
_SAMPLED_FOR_ATTRIBUTES = 16
_NETCDF_SUFFIXES = (".nc", ".nc4")

_Link = tuple[bytes, int, int]  # a name; whether it is hard, soft or external; and a hard one's address
Place = tuple[str, int, str, int]  # the first four fields of a SourceArray

# A file is taken for netCDF's or MATLAB's once one of these attributes is seen in it.
CONVENTION_MARKS = {b"_NCProperties", b"_nc3_strict", b"_Netcdf4Dimid", b"_Netcdf4Coordinates", b"DIMENSION_LIST"}
CONVENTION_MARKS |= {b"NAME", b"_FillValue", b"sample_dimension", b"instance_dimension", b"MATLAB_class"}
MATLAB_CELLS = b"#refs#"  # the group that holds every cell's contents, under names that say nothing of their order
NO_DTYPE = np.dtype("V1")
_NO_VARIABLE = b"This is a netCDF dimension but not a netCDF variable"
_READ_ATTRIBUTES = (*cf.ATTRIBUTES, "NAME", "MATLAB_empty")


class ElementType(NamedTuple):
    """What an HDF5 type holds, in NumPy's terms."""

    content: Content
    dtype: DType  # for vlen, that of a row's elements
    is_standard: bool = False  # whether its stored bytes are NumPy's own
    shape: Shape = ()  # if each element is an array


class _Links(NamedTuple):
    """Some links of a group, which one task lists. By default, all in the file."""

    file: SourceFile
    group: bytes = b""
    above: tuple[int, ...] = ()  # the addresses of the groups that lead to it
    links: Sequence[_Link] | None = None
    has_conventions: bool = False

    def size(self) -> int:
        """The work, as bytes to read. A share of a large group is a task's, and a file's is not known yet."""
        return TASK_BYTES if self.links else 2**15


def list_arrays(files: Sequence[SourceFile], workers: Workers, scratch: Scratch) -> Listing:
    flush(file.file for file in files)
    listings: dict[str, list[Listing]] = {file.file: [] for file in files}
    pending = [_Links(file, has_conventions=file.file.endswith(_NETCDF_SUFFIXES)) for file in files]
    while jobs := pending:
        pending = []
        file_of_job = attrgetter("file.file")
        results = list(
            workers.map(
                _list_jobs, jobs, _Links.size, lambda job: shown(job.file.file), file_of_job, needs_a_process=True
            )
        )
        for job, (listing, more) in zip(jobs, results):
            listings[job.file.file].append(listing)
            pending += more
    by_file = [Listing.joined(parts) for parts in listings.values()]
    for listing in by_file:
        listing.arrays = in_order(listing.arrays)
    listing = Listing.joined(by_file)
    flush(set(listing.linked))
    listing.arrays = with_ragged_fitted(listing.arrays, storage_of, workers)
    return listing


def _list_jobs(jobs: Sequence[_Links]) -> list[tuple[Listing, list[_Links]]]:
    return list(map(_list_links, jobs))


def _list_links(job: _Links) -> tuple[Listing, list[_Links]]:
    """The arrays under the links, and the links of large groups, which are left to further tasks."""
    with naming_errors(shown(job.file.file)), open_file(job.file.file) as file:
        lister = _Lister(job.file, file.id, job.has_conventions)
        group = h5o.open(file.id, job.group or b"/")
        lister.offsets_need_care |= group.fileno != file.id.fileno
        lister.add_group(group, job.group, job.above, job.links)
        return lister.listing, lister.pending


class _Lister:
    """A walk through the groups of one open file."""

    def __init__(self, source: SourceFile, file: Any, has_conventions: bool) -> None:
        self.source, self.file = source, file
        self.listing = Listing()
        self.pending: list[_Links] = []
        self.types: list[tuple[Any, ElementType]] = []
        self.sampled = 0
        self.has_conventions = has_conventions  # only then are each dataset's attributes read, as that takes time
        self.root = h5g.get_objinfo(file).objno[0]
        # Past a link, data may be in another file; after a user block, data never written still has an offset.
        self.offsets_need_care = bool(file.get_create_plist().get_userblock())

    def add_broken(self, path: bytes, cause: Exception | str) -> None:
        self.listing.arrays.append(BrokenArray.at(self.source, cause, os.fsdecode(path[1:])))

    def add_group(self, group: Any, path: bytes, above: tuple[int, ...], links: Sequence[_Link] | None = None) -> None:
        if links is None:
            links = _links_of(group)
            self.sample_attributes(group)
            if len(links) > _LARGE_GROUP:
                batches = in_batches(links, _LARGE_GROUP)
                self.pending += [_Links(self.source, path, above, batch, self.has_conventions) for batch in batches]
                return
        for name, link_type, address in links:
            child, is_hard = path + b"/" + name, link_type == h5l.TYPE_HARD
            try:
                item = h5o.open(group, name)
            except (KeyError, OSError, RuntimeError) as error:
                if is_hard:
                    raise
                self.add_broken(child, _link_failure(group, name, error))
                continue
            if not is_hard:
                self.offsets_need_care = True
                self.listing.linked.append(file_of(item))
            if isinstance(item, h5d.DatasetID):
                self.add_dataset(item, child)
            elif isinstance(item, h5g.GroupID):
                if len(above) >= MOST_DEPTH:
                    raise ValueError(f"its groups are more than {MOST_DEPTH} deep, the limit")
                may_be_ancestor = not is_hard or address == self.root or address in above
                if may_be_ancestor and self.is_ancestor(item, path):
                    self.add_broken(child, "it is a link to a group that holds it, a cycle")
                elif name == MATLAB_CELLS:
                    self.add_broken(child, matlab_cells())
                else:
                    self.add_group(item, child, (*above, address))

    def is_ancestor(self, group: Any, path: bytes) -> bool:
        names = path.split(b"/")
        return any(h5o.open(self.file, b"/".join(names[:n]) or b"/") == group for n in range(1, len(names) + 1))

    def sample_attributes(self, item: Any) -> None:
        if self.sampled < _SAMPLED_FOR_ATTRIBUTES:
            self.sampled += 1
            names: list[bytes] = []
            h5a.iterate(item, names.append)
            self.listing.attributes += map(os.fsdecode, names)
            self.has_conventions |= not CONVENTION_MARKS.isdisjoint(names)

    def add_dataset(self, dataset: Any, path: bytes) -> None:
        self.sample_attributes(dataset)
        try:
            array = self.stored_array(dataset, path)
            if array.content not in ("numbers", "vlen") or array.dtype.names:
                if h5py.check_ref_dtype(array.dtype) and MATLAB_CELLS in self.file:
                    raise matlab_cells()
                self.listing.arrays += with_members(array)
            elif self.has_conventions:
                self.listing.arrays += by_conventions(array, dataset)
            else:
                self.listing.arrays.append(array)
        except (OSError, ValueError, UnsupportedError) as error:
            self.add_broken(path, error)

    def stored_array(self, dataset: Any, path: bytes) -> SourceArray:
        element, shape, source = self.element_type(dataset.get_type()), dataset.shape, self.source
        place = source.path + os.fsdecode(path), len(source.path) + 1, source.file, source.source
        if shape is None:  # it has no elements at all
            return SourceArray(*place, "other", NO_DTYPE, ())
        offset = dataset.get_offset() if element.is_standard else None
        if offset is not None and (not self.offsets_need_care or dataset.get_storage_size()):
            data_file = file_of(dataset) if self.offsets_need_care else source.file
            return SourceArray(*place, element.content, element.dtype, shape + element.shape, False, data_file, offset)
        properties = dataset.get_create_plist()
        self.listing.linked += files_behind(dataset, properties)
        return to_decode(place, element, dataset, shape, properties)

    def element_type(self, kind: Any) -> ElementType:
        """The element type, from those seen already if it can: comparing HDF5 types is far quicker than converting."""
        for known, element in self.types:
            if known.equal(kind):
                return element
        self.types.append((kind.copy(), element_type(kind)))
        return self.types[-1][1]


def _links_of(group: Any) -> list[_Link]:
    links: list[_Link] = []
    group.links.iterate(lambda name, info: links.append((name, info.type, info.u)), info=True)
    return links


def _link_failure(group: Any, name: bytes, error: Exception) -> Exception | str:
    """Why a soft or external link could not be followed."""
    target = group.links.get_val(name)
    target = os.fsdecode(b":".join(target) if isinstance(target, tuple) else target)
    if is_being_written(error):
        return UnsupportedError(f"it is a link to {target}, and {being_written()}")
    return f"it is {'a cycle of links' if 'too many links' in str(error) else 'a broken link'}, to {target}"


def element_type(kind: Any) -> ElementType:
    """What the elements of this HDF5 type are."""
    try:
        dtype = kind.dtype
    except (TypeError, ValueError):
        return ElementType("other", NO_DTYPE)
    if h5py.check_string_dtype(dtype):
        return ElementType("text", dtype)
    if kind.get_class() == h5t.VLEN:
        row = kind.get_super().dtype
        if row.names:
            return ElementType("vlen", row)
        return ElementType("vlen", np.dtype(row.str)) if row.kind in NUMBER_KINDS else ElementType("other", dtype)
    element = dtype.base
    if element.kind in NUMBER_KINDS:
        return ElementType("numbers", np.dtype(element.str), is_standard(kind), dtype.shape)
    if element.names or element.kind in TIME_KINDS:
        return ElementType("other", element, not element.hasobject and is_standard(kind), dtype.shape)
    return ElementType("other", dtype)


def to_decode(place: Place, element: ElementType, dataset: Any, shape: Shape, properties: Any) -> Hdf5Array:
    """The array for a dataset that cannot be read in place."""
    layout, chunks = properties.get_layout(), (1,) * len(shape)
    if layout == h5d.CHUNKED:
        chunks, unit = tuple(properties.get_chunk()), "unwritten HDF5 chunk{s}"
        unwritten = math.prod(-(-size // step) for size, step in zip(shape, chunks)) - dataset.get_num_chunks()
    elif layout == h5d.VIRTUAL:
        targets = map(properties.get_virtual_vspace, range(properties.get_virtual_count()))
        unit = "unmapped element{s} of virtual HDF5 data"
        unwritten = math.prod(shape) - sum(target.get_select_npoints() for target in targets)
    else:
        unit = "unwritten HDF5 dataset{s}"
        unwritten = int(0 not in shape and not properties.get_external_count() and not dataset.get_storage_size())
    shape, chunks = shape + element.shape, chunks + element.shape
    return Hdf5Array(
        *place,
        element.content,
        element.dtype,
        shape,
        chunk_shape=chunks,
        unwritten=max(unwritten, 0),
        unwritten_unit=unit,
        is_unfiltered=layout == h5d.CHUNKED and element.is_standard and not properties.get_nfilters(),
    )


def with_members(array: SourceArray) -> list[SourceArray]:
    """What to list for a dataset: the members of its records, vlen ones too, or else itself."""
    members = {member.path: member for member in unfolded(array)}
    if not isinstance(array, Hdf5Array) or not array.dtype.names:
        return list(members.values())
    for names, dtype, shape in leaves(array.dtype):
        row = dtype if array.content == "vlen" else h5py.check_vlen_dtype(dtype)
        if array.content != "vlen" and (shape or not isinstance(row, np.dtype) or not row.isnative):
            continue  # h5py would label the bytes of a row in another order as native
        member = Member.named(array, names, content="vlen" if row.kind in NUMBER_KINDS else "other", dtype=row)
        place = {"path": member.path, "root": member.root}
        members[member.path] = VlenView.of(array, each=member, content=member.content, dtype=row, **place)
    return list(members.values())


def by_conventions(array: SourceArray, dataset: Any) -> list[SourceArray]:
    """The array as the attributes of netCDF and MATLAB define it."""
    stored = h5py.Dataset(dataset, readonly=True).attrs
    attributes = {name: stored[name] for name in _READ_ATTRIBUTES if h5a.exists(dataset, name.encode())}
    if isinstance(name := attributes.get("NAME"), bytes | str) and os.fsencode(name).startswith(_NO_VARIABLE):
        return []
    if np.any(attributes.get("MATLAB_empty", 0)):
        raise UnsupportedError(
            "it is an empty MATLAB array, for which the file stores only a shape. Save an array of no rows in its "
            "place with h5py, or leave it out with exclude."
        )
    if not isinstance(array, Hdf5Array) or array.content != "vlen":
        return [cf.as_variable(array, attributes)]
    row = cf.as_variable(array.in_file(array.file, 0), attributes)
    if not isinstance(row, View) or (row.data_file and row.dtype == array.dtype):  # the numbers stay as they are
        return [array]
    return [VlenView.of(array, each=row, dtype=row.dtype)]


def storage_of(array: SourceArray) -> Storage:
    """The names of a variable's dimensions, which netCDF stores as dimension scales, and its fill value."""
    with open_file(array.file) as file:
        dataset = file[os.fsencode(array.inner)]
        scales = [dataset] if dataset.is_scale else [dim[0] if len(dim) else None for dim in dataset.dims]
        return Storage(["" if scale is None else os.path.basename(scale.name) for scale in scales], dataset.fillvalue)


def matlab_cells() -> UnsupportedError:
    """The cause to give for an array that belongs to a MATLAB cell or struct array."""
    problem = "it belongs to a MATLAB cell or struct array, which padcli does not read"
    return NotReadError(f"{problem}. To do without those, exclude each and '#refs#'.", conversions.MATLAB_CELLS)
