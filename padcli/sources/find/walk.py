"""Visit all the folders of a tree, a level at a time, so that on slow storage many are listed at once."""

import os
import stat
from collections.abc import Mapping, Sequence
from functools import partial
from operator import attrgetter
from typing import Literal, NamedTuple

from msgspec import Struct

from padcli.base.disk import MANIFEST, RECORDS
from padcli.base.storage import for_each_file
from padcli.base.words import shown
from padcli.errors import PadError, unreadable
from padcli.formats import BY_COMMON_SUFFIX, BY_SUFFIX, by_signature, read_folder, suffix_of
from padcli.formats.base import MOST_DEPTH
from padcli.formats.listing import FolderEntries, Format, in_walking_order
from padcli.sources.find.patterns import Exclusion

# Not worth opening to see what they are, as there may be one beside each sequence.
NOT_ARRAYS = {"txt", "md", "yaml", "yml", "lab", "textgrid", "log", "py"}
NOT_ARRAYS |= {"wav", "flac", "mp3", "ogg", "opus", "mp4", "png", "jpg", "jpeg"}
_SUFFIXES = tuple(f".{suffix}" for suffix in BY_SUFFIX if "." not in suffix)


class Folder(Struct, gc=False):
    """A walked folder's identity, and its stamp when it was listed."""

    device: int
    inode: int
    stamp: tuple[int, int]


class Place(NamedTuple):
    """A folder to visit, and what the folders above it say of it."""

    folder: str
    path: str  # from its SOURCE
    root: int = 0  # where the name within its container starts in the path; 0 if it is in none
    owner: Format | None = None  # the format of that container
    above: tuple[tuple[int, int], ...] = ()  # the identities of the folders that lead to it
    is_in_array: bool = False  # it holds pieces of a folder that is one array


class Entry(NamedTuple):
    """What a name in a folder stands for, once any link is followed."""

    kind: Literal["file", "folder", "absent", "special"]
    is_link: bool = False
    format: Format | None = None


_FOLDER, _FILE, _NOTHING_SAID = Entry("folder"), Entry("file"), FolderEntries()


class Visit(NamedTuple):
    """What was found in a folder."""

    place: Place
    folder: Folder
    is_output: bool = False  # of padcli, and so passed over
    format: Format | None = None  # that claims it
    entries: FolderEntries = _NOTHING_SAID
    names: Sequence[str] = ()  # in walking order, without the excluded ones
    others: Mapping[str, Entry] = {}  # all of those but the plain files whose suffix is a format's
    children: Sequence[Place] = ()


def visit_tree(top: Place, exclusion: Exclusion) -> dict[str, Visit | Exception]:
    """The visit of each folder, or its error. That is raised in walking order, whichever was met first."""
    visits: dict[str, Visit | Exception] = {}
    level = [top]
    while level:
        found = for_each_file(partial(_attempt, exclusion), level, attrgetter("folder"), opens=True)
        visits.update(zip(map(attrgetter("folder"), level), found))
        errors = [at for at, visit in enumerate(found) if isinstance(visit, Exception)]
        before_error = found[: min(errors, default=None)]  # which keeps a cycle of links from multiplying the folders
        level = [child for visit in before_error if isinstance(visit, Visit) for child in visit.children]
    return visits


def _attempt(exclusion: Exclusion, place: Place) -> Visit | Exception:
    try:
        return _visit(place, exclusion)
    except PadError as error:
        return error
    except Exception as error:
        return unreadable(shown(place.folder), error)


def _visit(place: Place, exclusion: Exclusion) -> Visit:
    folder, path, root, owner, above, is_in_array = place
    status = os.stat(folder)
    is_file, subfolders = _listed(folder)
    if (status.st_dev, status.st_ino) in above:
        raise ValueError("it is a link to a folder that holds it, a cycle")
    if len(above) > MOST_DEPTH:
        raise ValueError(f"it is more than {MOST_DEPTH} folders deep, the limit")
    above += ((status.st_dev, status.st_ino),)
    seen = Folder(status.st_dev, status.st_ino, (status.st_size, status.st_mtime_ns))
    if not is_in_array and (RECORDS in is_file or (MANIFEST in is_file and _is_manifest(f"{folder}/{MANIFEST}"))):
        return Visit(place, seen, is_output=True)

    format, entries = (None, _NOTHING_SAID) if is_in_array else read_folder(folder, path, is_file, owner)
    prefix, is_in_array = path + "/" if path else "", is_in_array or entries.is_array
    if entries.is_container:
        root, owner = root or len(path) + 1, format
    if is_in_array:
        names: Sequence[str] = sorted(name for name in is_file.keys() - entries.metadata if name[0] != ".")
        unusual = [name for name in names if not is_file[name]]
    else:
        names = in_walking_order(is_file) if entries.names is None else entries.names
        if exclusion:
            names = [name for name in names if not exclusion.names(prefix + name, root)]
        unusual = [name for name in names if not (is_file.get(name) and name.endswith(_SUFFIXES))]
    others = _entries(folder, unusual, is_file, subfolders, is_in_array)
    folders = [name for name in unusual if others[name].kind == "folder"]
    children = [Place(f"{folder}/{name}", prefix + name, root, owner, above, is_in_array) for name in folders]
    return Visit(place, seen, False, format, entries, names, others, children)


def _listed(folder: str) -> tuple[dict[str, bool], set[str]]:
    """For each name in a folder, whether it is a plain file and no link; and the names of its plain folders."""
    is_file, subfolders = {}, set()
    with os.scandir(folder) as scan:
        for entry in scan:
            is_file[entry.name] = is_plain = entry.is_file(follow_symlinks=False)
            if not is_plain and entry.is_dir(follow_symlinks=False):
                subfolders.add(entry.name)
    return is_file, subfolders


def _entries(
    folder: str, names: list[str], is_file: Mapping[str, bool], subfolders: set[str], is_in_array: bool
) -> dict[str, Entry]:
    """What each of these names in a folder is. Most need no call, as listing the folder has told."""
    entries, unknown = {}, []
    for name in names:
        if name in subfolders:
            entries[name] = _FOLDER
        elif is_file.get(name) and _is_known_by_suffix(name):
            entries[name] = _FILE
        else:
            unknown.append(name)

    def look_at(name: str) -> Entry:
        file = f"{folder}/{name}"
        is_link = not is_file.get(name) and os.path.islink(file)
        try:
            mode = stat.S_IFREG if is_file.get(name) else os.stat(file).st_mode
        except OSError:
            return Entry("absent", is_link)
        if not stat.S_ISREG(mode):
            return Entry("folder" if stat.S_ISDIR(mode) else "special", is_link)
        if is_in_array or _is_known_by_suffix(name):
            return Entry("file", is_link)
        return Entry("file", is_link, BY_SUFFIX.get(suffix_of(name)) or by_signature(file))

    opens = all(map(is_file.get, unknown))  # to read their signatures; a link needs only a stat
    return entries | dict(zip(unknown, for_each_file(look_at, unknown, lambda name: f"{folder}/{name}", opens)))


def _is_known_by_suffix(name: str) -> bool:
    """Whether a file of this name is text or media, which is not opened to see what it is."""
    return (suffix := suffix_of(name)) in BY_COMMON_SUFFIX or suffix in NOT_ARRAYS


def _is_manifest(file: str) -> bool:
    try:
        with open(file, "rb") as opened:
            start = opened.read(256)
    except OSError:
        return False
    return b'"format_version"' in start and b'"padcli"' in start
