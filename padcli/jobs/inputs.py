"""The files that a run depends on, and whether they have changed."""

import os
from collections.abc import Sequence

from padcli.disk import stamp_of
from padcli.errors import DataError, PolicyError
from padcli.filenames import MANIFEST, RECORDS
from padcli.outputs.manifest import SourcesInfo
from padcli.outputs.records import owned_files
from padcli.policy.stated import Policy
from padcli.sources.catalog import Catalog
from padcli.sources.fingerprint import Stamps, changed_source
from padcli.sources.joins.ids import ids_file
from padcli.sources.layouts.loader import Loader
from padcli.sources.walk import Listing, absolute, is_zarr
from padcli.words import shown
from padcli.workers import Workers


class Inputs:
    """Files are stamped before they are read, so that any later change shows."""

    def __init__(self, sources: Sequence[str], exclude: Sequence[str], workers: Workers) -> None:
        self.sources, self.exclude, self.workers = sources, exclude, workers
        self.listing = Listing(sources, exclude)
        self._containers = Stamps(self.listing.other_files, workers)
        self._npy: Stamps | None = None  # reading their headers stamps them at no cost
        self._others = Stamps([], workers)

    def catalog(self, loader: Loader, stated: list[str]) -> Catalog:
        catalog = Catalog(self.listing, self.exclude, loader)
        self._npy = self._npy or Stamps(self.listing.npy_files, self.workers, catalog.stamps)
        self.also([*stated, *catalog.linked])
        return catalog

    def also(self, files: Sequence[str]) -> None:
        """Depend on these too, in place of earlier ones: an ids list, and the targets of links."""
        self._others = Stamps(files, self.workers)

    @property
    def files(self) -> list[str]:
        return [*self.listing.files, *self._others.files]

    def description(self) -> SourcesInfo:
        self._npy = self._npy or Stamps(self.listing.npy_files, self.workers)
        return SourcesInfo(
            paths=list(map(absolute, self.sources)),
            exclude=list(self.exclude),
            others=list(self._others.files),
            fingerprint="".join(stamps.digest for stamps in (self._npy, self._containers, self._others)),
        )

    def check_unchanged(self) -> None:
        for stamps in filter(None, (self._npy, self._containers, self._others)):
            stamps.check_unchanged(self.workers)
        touched = any(stamp_of(folder)[1] != seen.time for folder, seen in self.listing.folders.items())
        if touched and (new := set(Listing(self.sources, self.exclude).files).difference(self.listing.files)):
            raise changed_source(min(new), "appeared")

    def check_output(self, out: str) -> None:
        """OUT may lie in a source folder, but must hide no shard and replace none."""
        real = os.path.realpath(out)
        if not out:
            raise PolicyError("The output's name is empty. Give a folder.")
        if os.path.lexists(real) and not os.path.isdir(real):
            raise PolicyError(f"The output {out} is a file. Choose a folder.")
        folder = real
        while folder != (parent := os.path.dirname(folder)):
            if is_zarr(folder):
                raise PolicyError(
                    f"The output {out} lies in the Zarr store {shown(folder)}. Choose a folder outside it."
                )
            folder = parent
        for source in self.sources:
            if (path := os.path.realpath(source)) == real:
                raise PolicyError(f"The output {out} is also a source. Choose another folder, such as {out}/padded.")
            owned = owned_files(real) if path.startswith(real + "/") else ()
            if any(f"{real}/{file}/".startswith(path + "/") for file in owned):
                raise PolicyError(f"The source {source} is part of the output {out}. Choose another output folder.")
        walked = tuple(f"{folder}/" for folder in self.listing.folders_within(real))
        if walked and (shard := next((file for file in self.listing.files if file.startswith(walked)), None)):
            raise PolicyError(f"The output {out} holds the shard {shown(shard)}. Choose an empty or new folder.")

    def check_depfile(self, depfile: str, out: str, policy: Policy) -> None:
        """It is written last and replaces what is there, so a mistake is best found first."""
        real, out = os.path.realpath(depfile), os.path.realpath(out)
        if not depfile or depfile.endswith("/") or f"{out}/".startswith(f"{real}/") or _is_special(real):
            raise PolicyError(f"The depfile '{depfile}' is not a plain file. Choose another path, such as out.d.")
        mine = os.path.relpath(real, out).split("/")[0] in (MANIFEST, RECORDS) or real.endswith((".npy", ".h5"))
        read = {*map(os.path.realpath, filter(None, [policy.file, *stated_files(policy)])), *self.listing.files}
        if mine or not read.isdisjoint((real, absolute(depfile))):
            raise PolicyError(f"The depfile {depfile} would replace data or the policy. Choose a path such as out.d.")


def _is_special(path: str) -> bool:
    return os.path.exists(path) and not os.path.isfile(path)


def stated_files(policy: Policy) -> list[str]:
    return [file] if (file := ids_file(policy)) else []


def changed_since(description: SourcesInfo, workers: Workers) -> bool:
    try:
        now = Inputs(description.paths, description.exclude, workers)
    except (DataError, PolicyError):
        return True
    now.also(description.others)
    return now.description() != description
