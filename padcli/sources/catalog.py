"""All the arrays in the sources, and which of them a pattern means."""

from collections.abc import Iterable

from padcli.errors import DataError, PolicyError
from padcli.sources.containers.listing import list_arrays
from padcli.sources.layouts.loader import Loader
from padcli.sources.patterns import Exclusion, Match, Pattern
from padcli.sources.splits import refuse_mixed_splits
from padcli.sources.walk import Listing
from padcli.words import shown, some


class Catalog:
    def __init__(self, listing: Listing, exclude: Iterable[str], loader: Loader) -> None:
        self.given, self.outputs = listing.given, listing.outputs
        self.arrays, linked, self.attributes, self.stamps = list_arrays(listing.shards, loader.workers, loader.scratch)
        self._selected: dict[str, list[Match]] = {}
        if exclusion := Exclusion(exclude):
            self.arrays = [array for array in self.arrays if not (array.root and exclusion.covers(array))]
        self.broken = [array for array in self.arrays if array.form.content == "broken"]
        elsewhere = {array.file for array in self.arrays if array.root and array.form.storage == "raw"}
        self.linked = sorted(elsewhere.union(linked).difference(listing.files)) if elsewhere or linked else []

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
        containers = {(match.array.source, match.container): match.array for match in matches if match.from_root}
        refuse_mixed_splits([(array, path) for (_, path), array in containers.items()], self.given)
        return matches

    def require_any(self) -> None:
        if not self.arrays:
            passed = f" Outputs of padcli are passed over: {some(map(shown, self.outputs))}." * bool(self.outputs)
            raise DataError(
                f"No sequence was found in {some(map(shown, sorted(self.given)))}: there is no .npy, .npz, "
                f"HDF5 or Zarr array.{passed} Check the path, and exclude if it is set."
            )
