"""HDF5, through h5py's low-level API. Only workers call this: a damaged file can crash the library."""

import os
from typing import Any, NamedTuple

import h5py
import numpy as np
from h5py import h5a, h5d, h5g, h5l, h5o, h5s, h5t

from padcli.arrays import Array, Shape
from padcli.elements import NUMBER_KINDS
from padcli.errors import reading
from padcli.sources.stored import BROKEN, MOST_DEPTH, Contents, Form, Stored, content_of
from padcli.sources.walk import Shard
from padcli.words import shown

LINKS_A_TASK = 512
_SAMPLED_FOR_ATTRIBUTES = 16
_BUILT_IN_FILTERS = {1, 2, 3, 4, 5, 6, h5py.h5z.FILTER_LZF}

Link = tuple[bytes, int, int]  # a name; whether it is hard, soft or external; and a hard one's address


class Pending(NamedTuple):
    """Links of a large group, to be listed by a task of their own."""

    shard: Shard
    group: bytes
    above: tuple[int, ...]  # the addresses of the groups that lead to it
    links: list[Link]


def open_file(file: str) -> Any:
    return h5py.File(file, "r", locking=False, rdcc_nbytes=0)  # a read-only mount may have no locks


def list_file(
    shard: Shard, group: bytes = b"", above: tuple[int, ...] = (), links: list[Link] | None = None
) -> tuple[Contents, list[Pending]]:
    """The arrays under some links of a group; by default, all in the file."""
    with reading(shown(shard.file)), open_file(shard.file) as file:
        lister = _Lister(shard, file.id)
        opened = h5o.open(file.id, group or b"/")
        lister.unusual |= opened.fileno != file.id.fileno
        lister.group(opened, group, above, links)
        return lister.contents, lister.pending


class _Lister:
    def __init__(self, shard: Shard, file: Any) -> None:
        self.shard, self.file = shard, file
        self.contents = Contents([], [], [], [])
        self.pending: list[Pending] = []
        self.forms: list[tuple[Any, Form]] = []
        self.sampled = 0
        self.root = h5g.get_objinfo(file).objno[0]
        # Past a link, data may be in another file; after a user block, data never written still has an offset.
        self.unusual = bool(file.get_create_plist().get_userblock())

    def add(self, path: bytes, form: Form, shape: Shape, file: str = "", offset: int = 0, detail: Any = None) -> None:
        outer, source = self.shard.path, self.shard.source
        whole = outer + os.fsdecode(path)
        self.contents.arrays.append(
            Stored(whole, len(outer) + 1, file or self.shard.file, source, form, shape, offset, detail)
        )

    def group(self, group: Any, path: bytes, above: tuple[int, ...], links: list[Link] | None = None) -> None:
        if links is None:
            links = found = []
            group.links.iterate(lambda name, info: found.append((name, info.type, info.u)), info=True)
            self.note_attributes(group)
            if len(links) > LINKS_A_TASK:
                starts = range(0, len(links), LINKS_A_TASK)
                self.pending += [Pending(self.shard, path, above, links[at : at + LINKS_A_TASK]) for at in starts]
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
                self.add(child, BROKEN, (), detail=f"it is {cause}, to {os.fsdecode(target)}")
                continue
            if link != h5l.TYPE_HARD:
                self.unusual = True
                self.contents.linked.append(_file_of(item))
            if isinstance(item, h5d.DatasetID):
                self.dataset(item, child)
            elif isinstance(item, h5g.GroupID):
                if len(above) >= MOST_DEPTH:
                    raise ValueError(f"its groups are more than {MOST_DEPTH} deep, the limit")
                if (link != h5l.TYPE_HARD or address == self.root or address in above) and self.is_ancestor(item, path):
                    self.add(child, BROKEN, (), detail="it is a link to a group that holds it, a cycle")
                else:
                    self.group(item, child, (*above, address))

    def is_ancestor(self, group: Any, path: bytes) -> bool:
        names = path.split(b"/")
        return any(h5o.open(self.file, b"/".join(names[:n]) or b"/") == group for n in range(1, len(names) + 1))

    def note_attributes(self, item: Any) -> None:
        if self.sampled < _SAMPLED_FOR_ATTRIBUTES:
            self.sampled += 1
            h5a.iterate(item, lambda name: self.contents.attributes.append(os.fsdecode(name)))

    def dataset(self, dataset: Any, path: bytes) -> None:
        self.note_attributes(dataset)
        form, shape = self.form_of(dataset.get_type()), dataset.shape
        if shape is None:
            self.add(path, form._replace(content="other"), ())
            return
        offset = dataset.get_offset() if form.storage == "raw" else None
        if offset is not None and (not self.unusual or dataset.get_storage_size()):
            self.add(path, form, shape, _file_of(dataset) if self.unusual else "", offset)
            return
        try:
            self.contents.linked.extend(_files_behind(dataset))
        except FileNotFoundError as error:
            self.add(path, BROKEN, (), detail=str(error))
        else:
            self.add(path, form._replace(storage="hdf5"), shape, detail=_chunks(dataset.get_create_plist(), len(shape)))

    def form_of(self, kind: Any) -> Form:
        for known, form in self.forms:
            if known.equal(kind):
                return form
        form = _form_of(kind)
        self.forms.append((kind.copy(), form))
        return form


def _file_of(item: Any) -> str:
    return os.path.abspath(os.fsdecode(h5py.h5f.get_name(item)))


def _chunks(properties: Any, ndim: int) -> Shape:
    return tuple(properties.get_chunk()) if properties.get_layout() == h5d.CHUNKED else (1,) * ndim


def _form_of(kind: Any) -> Form:
    try:
        dtype = kind.dtype
    except (TypeError, ValueError):
        return Form("hdf5", "other", np.dtype("V1"))
    if h5py.check_string_dtype(dtype):
        return Form("hdf5", "text", dtype)
    if kind.get_class() == h5t.VLEN:
        base = kind.get_super().dtype
        return Form("hdf5", "vlen" if base.kind in NUMBER_KINDS else "other", np.dtype(base.str))
    if dtype.kind not in NUMBER_KINDS:
        return Form("hdf5", "other", dtype)
    return Form("raw" if is_standard(kind) else "hdf5", content_of(dtype), np.dtype(dtype.str))


def is_standard(kind: Any) -> bool:
    """Whether the stored bytes are NumPy's own: no odd precision, padding or exponent."""
    one_byte = kind.get_class() == h5t.INTEGER and (kind.get_size(), kind.get_precision()) == (1, 8)
    return bool(one_byte or kind.equal(h5t.py_create(kind.dtype, logical=True)))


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


class Hdf5Array:
    def __init__(self, file: Any, stored: Stored) -> None:
        self.id = h5o.open(file.id, os.fsencode(stored.inner))
        self.stored = stored
        self.chunks: Shape = stored.detail
        self.properties = self.id.get_create_plist()
        self.filters = [self.properties.get_filter(n)[0] for n in range(self.properties.get_nfilters())]
        if not _BUILT_IN_FILTERS.issuperset(self.filters) or self.properties.get_layout() == h5d.VIRTUAL:
            import hdf5plugin  # noqa: F401 - importing it registers its filters

    def read(self, box: tuple[slice, ...]) -> Array:
        form, shape = self.stored.form, self.stored.shape
        if form.content == "numbers" and all(part == slice(0, size) for part, size in zip(box, shape)):
            whole = np.empty(shape, form.dtype)
            self.id.read(h5s.ALL, h5s.ALL, whole)
            return whole
        found: Array = np.asarray(h5py.Dataset(self.id, readonly=True)[box])
        if form.content == "vlen" and not form.dtype.isnative:  # h5py labels such rows as native, unswapped
            return np.fromiter((row.view(form.dtype) for row in found), object, len(found))
        return found
