"""Open HDF5 files beside their other users, and check the further files that hold a dataset's data.

The library keeps one state for each open file, which all handles in a process share and forked workers inherit.
"""

import errno
import math
import os
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import h5py
from h5py import h5d, h5f, h5fd, h5s

from padcli.errors import UnsupportedError

_LOCKING = (None, False, True, "best-effort")  # h5py's default first, as that is what the caller will use


def open_file(path: str) -> Any:
    """Open an HDF5 file to read. One that is open already must be opened with the same `locking` as then."""
    for locking in _LOCKING:
        try:
            return h5py.File(path, "r", locking=locking, rdcc_nbytes=0)
        except OSError as error:
            if is_being_written(error):
                raise being_written() from None
            has_no_locks = "unable to lock" in str(error)
            if locking == _LOCKING[-1] or not (has_no_locks or "locking" in str(error)):
                raise


def is_being_written(error: Exception) -> bool:
    """Whether this error of the library's is for a writer's lock, or for the mark that a writer leaves in the file."""
    return f"unable to lock file, errno = {errno.EAGAIN}," in str(error) or "already open for write" in str(error)


def being_written() -> UnsupportedError:
    """The cause to give for a file that another process has open for writing."""
    return UnsupportedError(
        "another process has it open for writing, so its data may not be on the disk yet. Close it there, or wait "
        "until that has ended. If the writer crashed, clear its mark with h5clear -s."
    )


def file_of(item: Any) -> str:
    """The path of the file that holds a dataset or a group, which a link may have led to."""
    return os.path.abspath(os.fsdecode(h5f.get_name(item)))


def flush(paths: Iterable[str]) -> None:
    """Have the caller's own handles put on the disk what they hold back of these files, as padcli reads the disk."""
    writers = {}
    for handle in h5f.get_obj_ids(types=h5f.OBJ_FILE):
        with suppress(ValueError):  # another thread has closed it meanwhile
            if handle.get_intent() & h5f.ACC_RDWR and handle.get_access_plist().get_driver() == h5fd.SEC2:
                writers[_identity(handle.get_vfd_handle())] = handle
    if not writers:
        return
    for path in paths:
        with suppress(FileNotFoundError):
            if handle := writers.get(_identity(path)):
                h5f.flush(handle)


def _identity(file: str | int) -> tuple[int, int]:
    status = os.stat(file)
    return status.st_dev, status.st_ino


def files_behind(dataset: Any, properties: Any) -> list[str]:
    """The files of a dataset's external storage or virtual sources. Raises if any of them lacks its part."""
    if properties.get_layout() == h5d.VIRTUAL:
        mappings = range(properties.get_virtual_count())
        return [file for number in mappings for file in _virtual_source(dataset, properties, number)]
    return _external_files(dataset, properties) if properties.get_external_count() else []


def _external_files(dataset: Any, properties: Any) -> list[str]:
    prefix = dataset.get_access_plist().get_efile_prefix()
    remaining, files = math.prod(dataset.shape) * dataset.get_type().get_size(), []
    for number in range(properties.get_external_count()):
        name, offset, room = properties.get_external(number)
        if not (used := min(room, remaining)):
            break
        remaining -= used
        files.append(file := os.path.abspath(os.fsdecode(os.path.join(prefix, name))))
        if not os.path.isfile(file):
            raise FileNotFoundError(f"its external storage {file} is missing")
        if (size := os.path.getsize(file)) < offset + used:
            raise OSError(f"its external storage {file} is truncated, to {size:,} of {offset + used:,} bytes")
    return files


def _virtual_source(dataset: Any, properties: Any, number: int) -> list[str]:
    """The files that one mapping of a virtual dataset draws on."""
    target = properties.get_virtual_vspace(number)
    if _is_unlimited(target):
        raise UnsupportedError(
            "it is virtual, with an unlimited or %b mapping, so padcli cannot check that its sources are whole. Copy "
            "it to a plain dataset, give its source files as the SOURCE, or leave it out with exclude."
        )
    name = properties.get_virtual_filename(number).replace("%%", "%")
    inner = properties.get_virtual_dsetname(number).replace("%%", "%")
    lacking = FileNotFoundError(f"it is virtual, and its source {name}:{inner} is missing or too short")
    try:
        with open_file(_source_file(name, file_of(dataset))) as file:
            source = file[inner].id
            if not isinstance(source, h5d.DatasetID) or source.shape is None:
                raise lacking
            if not _covers(source.shape, properties.get_virtual_srcspace(number), target):
                raise lacking
            return [file_of(source), *files_behind(source, source.get_create_plist())]
    except UnsupportedError as error:
        raise UnsupportedError(f"it is virtual, and as for its source {name}, {error}") from None
    except (KeyError, OSError):
        raise lacking from None


def _is_unlimited(selection: Any) -> bool:
    if selection.get_select_type() != h5s.SEL_HYPERSLABS or not selection.is_regular_hyperslab():
        return False
    _, _, counts, blocks = selection.get_regular_hyperslab()
    return h5s.UNLIMITED in (*counts, *blocks)


def _covers(shape: tuple[int, ...], wanted: Any, target: Any) -> bool:
    if wanted.get_select_type() == h5s.SEL_ALL:
        return bool(math.prod(shape) >= target.get_select_npoints())
    bounds = wanted.get_select_bounds()
    return bounds is None or all(last < size for last, size in zip(bounds[1], shape))


def _source_file(name: str, own: str) -> str:
    """The path of a virtual dataset's source file: the first that exists, of those where the library looks."""
    if name == ".":
        return own
    relative = os.path.basename(name) if os.path.isabs(name) else name
    folders = os.path.dirname(own), "", os.path.dirname(os.path.realpath(own))
    places = [name] if os.path.isabs(name) else []
    places += [os.path.join(folder, relative) for folder in folders]
    return next(filter(os.path.isfile, places), name)
