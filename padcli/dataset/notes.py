"""What the summary says of the files and arrays that a dataset was read from."""

from padcli.dataset.catalog import Catalog
from padcli.dataset.dataset import Dataset
from padcli.formats import FORMATS
from padcli.formats.base import SourceArray
from padcli.words import counted, shown, some


def file_notes(dataset: Dataset, catalog: Catalog) -> list[str]:
    """How many files were read, and which containers gave nothing."""
    arrays = (array for field in dataset.fields.values() for array in (*field.origins, *field.dividers))
    read = {array.outer_file if array.root else array.file for array in arrays}
    notes = [f"Read {counted(len(read), 'file')}."]
    containers = (shard for shard in catalog.tree.shards if not FORMATS[shard.format].one_array)
    if unread := [file for file in dict.fromkeys(shard.outer_file for shard in containers) if file not in read]:
        notes.append(f"Nothing was read from {some(map(shown, unread))}.")
    return notes


def array_notes(dataset: Dataset) -> list[str]:
    """Whatever the formats have to say, such as that some chunks are absent."""
    counts: dict[str, dict[SourceArray, int]] = {}
    for field in dataset.fields.values():
        # One that is read in place as it is has nothing to say, and there may be millions.
        for array in [array for array in (*field.origins, *field.dividers) if type(array) is not SourceArray]:
            for phrase, count in array.notes().items():
                if count:
                    counts.setdefault(phrase, {})[array] = count
    notes = []
    for phrase, by_array in counts.items():
        total = sum(by_array.values())
        said = phrase.format(count=f"{total:,}", s="" if total == 1 else "s")
        notes.append(f"{said}, in {some(array.where for array in by_array)}.")
    return notes
