"""All the arrays in the sources, and which of them a pattern means."""

from collections.abc import Iterable

from padcli.dataset.cache import ArrayCache
from padcli.dataset.discover import SourceTree
from padcli.dataset.duplicates import Duplicates
from padcli.dataset.patterns import Exclusion, Match, Pattern
from padcli.dataset.splits import refuse_mixed_splits
from padcli.errors import DataError, PolicyError
from padcli.formats import FORMATS
from padcli.formats.base import BrokenArray, Listing, SourceFile
from padcli.words import shown, some


class Catalog:
    """The arrays, in the order of their files and in natural order within each."""

    def __init__(self, tree: SourceTree, exclude: Iterable[str], cache: ArrayCache) -> None:
        self.tree, self.given = tree, tree.given
        listing = _list_arrays(tree.shards, cache)
        self.arrays, self.attributes, self.stamps = listing.arrays, listing.attributes, listing.stamps
        self.arrays += tree.broken_links
        self.linked = sorted(set(listing.linked).difference(tree.files)) if listing.linked else []
        self.duplicates = Duplicates(tree)
        self._selected: dict[str, list[Match]] = {}
        if exclusion := Exclusion(exclude):
            self.arrays = [array for array in self.arrays if not (array.root and exclusion.covers(array))]
        self.broken = [array for array in self.arrays if isinstance(array, BrokenArray)]

    def leave_out(self, patterns: Iterable[str]) -> None:
        if exclusion := Exclusion(patterns):
            self.arrays = [array for array in self.arrays if not exclusion.covers(array)]
            self._selected = {}

    def select(self, pattern: Pattern) -> list[Match]:
        if pattern.text not in self._selected:
            matches = pattern.select(self.arrays)
            for array in self.broken:
                may_be_container = not array.root and not array.path.endswith(".npy")
                if pattern.reaches(array) or (may_be_container and (not matches or any(m.from_root for m in matches))):
                    raise array.error()
            self._selected[pattern.text] = matches
        return self._selected[pattern.text]

    def require(self, pattern: Pattern, purpose: str) -> list[Match]:
        """The matches, of which there must be some."""
        self.require_any()
        if not (matches := self.select(pattern)):
            step = max(len(self.arrays) // 4, 1)
            raise PolicyError(
                f"No array matches '{pattern.text}', {purpose}. The sources hold paths such as "
                f"{', '.join(array.path for array in self.arrays[::step][:6])}. Write a pattern for the "
                "whole path, with {id} where each array is one sequence; padcli init suggests one."
            )
        self.duplicates.refuse(match.array for match in matches)
        containers = {(match.array.source, match.container): match.array for match in matches if match.from_root}
        refuse_mixed_splits([(array, path) for (_, path), array in containers.items()], self.given)
        return matches

    def require_any(self) -> None:
        if not self.arrays:
            outputs = self.tree.outputs
            passed = f" Outputs of padcli are passed over: {some(map(shown, outputs))}." if outputs else ""
            raise DataError(
                f"No sequence was found in {some(map(shown, sorted(self.given)))}: there is no .npy, .npz, "
                f"HDF5 or Zarr array.{passed} Check the path, and exclude if it is set."
            )


def _list_arrays(shards: list[SourceFile], cache: ArrayCache) -> Listing:
    by_format: dict[str, list[SourceFile]] = {}
    for shard in shards:
        by_format.setdefault(shard.format, []).append(shard)
    listing = Listing.joined(
        FORMATS[name].module.list_arrays(files, cache.workers, cache.scratch) for name, files in by_format.items()
    )
    if len(by_format) > 1:
        place = {shard.file: at for at, shard in enumerate(shards)}
        listing.arrays.sort(key=lambda array: place[array.file])
    return listing
