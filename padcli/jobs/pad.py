"""`padcli pad`: survey, plan, check that there is room, fill and publish."""

import json
import math
import os
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import xxhash
from msgspec.structs import replace

from padcli.base.disk import IDS, MANIFEST, RECORDS, free_bytes, write_file
from padcli.base.stamps import Stamps, blaming_changes, stamp_of
from padcli.base.words import size
from padcli.columns.copy import Caution, MisfitError
from padcli.errors import DataError, refuse_url, writing
from padcli.formats.scratch import Scratch
from padcli.jobs.inputs import Inputs, stated_files
from padcli.jobs.planning import PaddedDataset, plan_output
from padcli.jobs.survey import Survey, open_sources
from padcli.outputs.fill import Workspace
from padcli.outputs.lock import locked
from padcli.outputs.manifest import FileRecord, Manifest, completed, read_manifest
from padcli.outputs.parts import PartArrays, Progress, lack_of_room, write_parts
from padcli.outputs.staging import Staging, new_scratch, read_state, refuse_foreign, stamps_of, tidy
from padcli.plan.planner import FEWER_ROWS
from padcli.policy.stated import Policy
from padcli.version import __version__
from padcli.workers import Workers
from padcli.workers.local import uninterrupted


class PadResult(NamedTuple):
    """What a run did."""

    manifest: Manifest
    fresh: bool = False  # it was up to date
    inferred: bool = False  # padcli chose the fields
    resumed: int = 0  # parts kept from a killed run


def _readable(survey: Survey) -> Survey:
    """The survey, with its readers ready to read in source order."""
    survey.dataset.prepare_readers(survey.settings.fields, reordered=False)
    return survey


def plan_only(sources: Sequence[str], policy: Policy, workers: Workers, counts: bool = True) -> PaddedDataset:
    """What `pad` would write, for a dry run."""
    inputs = Inputs.of(sources, policy, workers)
    with ExitStack() as stack:

        def readable() -> Survey:
            """Reading may take scratch files, which a plan needs only if it must count labels."""
            scratch = Scratch(stack.enter_context(TemporaryDirectory(prefix="padcli-")))
            return _readable(open_sources(inputs, policy, workers, scratch))

        survey = open_sources(inputs, policy, workers)
        with inputs.blaming_vanished_files():
            return plan_output(survey, readable, workers, counts=counts)


def pad(
    sources: Sequence[str],
    out: str,
    policy: Policy,
    workers: Workers,
    dry_run: bool = False,
    force: bool = False,
    depfile: str | None = None,
    progress: Progress | None = None,
) -> PadResult:
    """Write the output, or with `dry_run` only plan it."""
    refuse_url(out, "output")
    refuse_url(depfile or "", "depfile")
    if dry_run:
        padded = plan_only(sources, policy, workers)
        return PadResult(padded.manifest(), inferred=padded.survey.inferred)
    return PadJob(sources, out, policy, workers, depfile).run(force, progress)


class PadJob:
    """One run on one output folder."""

    def __init__(
        self, sources: Sequence[str], out: str, policy: Policy, workers: Workers, depfile: str | None = None
    ) -> None:
        self.out, self.policy, self.workers, self.depfile = out, policy, workers, depfile
        self.policy_stamp = Stamps([policy.file] if policy.file and os.path.isfile(policy.file) else [])
        self.inputs = Inputs.of(sources, policy, workers)
        self.inputs.check_output(out)
        if depfile is not None:
            self.inputs.check_depfile(depfile, out, policy)

    def run(self, force: bool = False, progress: Progress | None = None) -> PadResult:
        with writing(self.out), locked(self.out) as out:
            if not force and (manifest := self._up_to_date(out)):
                tidy(out)
                self._write_depfile(self._depfile_text(out))
                result = PadResult(manifest, fresh=True)
            else:
                result = self._build(out, progress or (lambda done, total: None))
            self._touch(out)
            return result

    def _request(self) -> dict[str, Any]:
        """What the run is asked for, with a key that is equal for two runs that would write the same."""
        sources = self.inputs.description()
        key = xxhash.xxh3_128_hexdigest(ascii((__version__, self.policy.signature(), sources)).encode())
        return {"request": key, "linked": sources.others[len(stated_files(self.policy)) :]}

    def _up_to_date(self, out: str) -> Manifest | None:
        state = read_state(out)
        if "request" not in state:
            return None
        self.inputs.also([*stated_files(self.policy), *state["linked"]])
        if self._request()["request"] != state["request"] or stamps_of(out, state["files"]) != state["files"]:
            return None
        try:
            manifest = read_manifest(out)
        except DataError:
            return None
        return manifest if manifest.checksum == state["manifest"] else None

    def _build(self, out: str, progress: Progress) -> PadResult:
        keep: tuple[str, ...] = ("new-", "done-")  # a killed run's parts outlive a mistyped policy
        try:
            tidy(out, keep)
            with blaming_changes(self.inputs.check_unchanged):
                survey = open_sources(self.inputs, self.policy, self.workers, Scratch(new_scratch(out)))
                depfile, request = self._depfile_text(out), self._request()
                check_rows = partial(check_room_for_rows, survey, out)
                padded = plan_output(survey, partial(_readable, survey), self.workers, check_rows)
                keep = ()
                staging = Staging(out, request["request"])
                files, resumed = _fill(padded, staging, progress)
            self.inputs.check_unchanged()
            manifest = replace(padded.manifest(), sources=self.inputs.description(), files=files).sealed()
            staging.publish(manifest, request, lambda: self._write_depfile(depfile))
            return PadResult(manifest, False, survey.inferred, resumed)
        finally:
            with uninterrupted():
                tidy(out, keep)

    def _depfile_text(self, out: str) -> str:
        if self.depfile is None:
            return ""
        from padcli.outputs.depfile import depfile_text

        tree, policy = self.inputs.tree, self.policy.file
        files = self.inputs.files + ([os.path.abspath(policy)] if policy and os.path.isfile(policy) else [])
        own = set(tree.folders_within(out))
        folders = [folder for folder in tree.folders if folder not in own]
        return depfile_text(os.path.join(self.out, MANIFEST), files, folders, [*self.inputs.sources, policy or ""])

    def _write_depfile(self, text: str) -> None:
        if self.depfile is not None:
            from padcli.outputs.depfile import write_depfile

            with writing(self.depfile):
                write_depfile(self.depfile, text)

    def _touch(self, out: str) -> None:
        """Make the manifest the newest file for Make, unless the policy was edited during the run."""
        if edited := [stamp_of(file) for file in self.policy_stamp.changed() if os.path.isfile(file)]:
            os.utime(f"{out}/{MANIFEST}", ns=(edited[0][1] - 10**9,) * 2)
        else:
            os.utime(f"{out}/{MANIFEST}")


def _fill(padded: PaddedDataset, staging: Staging, progress: Progress) -> tuple[dict[str, FileRecord], int]:
    """Write what a killed run did not. Returns the record of every file, and how many parts were already there."""
    settings, dataset, folders = padded.survey.settings, padded.survey.dataset, padded.folders()
    cache = dataset.cache
    done = [staging.finished(number, folder.files(settings.output)) for number, folder in enumerate(folders)]
    pending = {number: folders[number] for number, files in enumerate(done) if files is None}
    staging.keep_only({file for files in done for file in files or ()})
    check_room(padded.survey, staging.folder, list(pending.values()), cache.workers.local)
    names = [name for folder in folders for name in folder.files(settings.output)]  # few enough, now that it fits
    refuse_foreign(staging.out, names if dataset.ids is None else [*names, IDS])
    dataset.prepare_readers(settings.fields, padded.plan.reordered)
    if any(Caution.IS_SLOW in reader.caution for reader in padded.survey.readers.values()):
        for folder in pending.values():
            folder.arrays[:] = [array._replace(reads_slowly=array.name in settings.fields) for array in folder.arrays]
    workspace = Workspace(staging.folder, cache.scratch.new_file, cache.workers.local)
    in_process = not any(Caution.MAY_CRASH in reader.caution for reader in padded.survey.readers.values())
    written = write_parts(list(pending.values()), settings.output, workspace, cache.workers, in_process, progress)
    try:
        with closing(written):
            for files, number in zip(written, pending):
                done[number] = files
                if files:
                    staging.note_finished(number, files)
    except MisfitError as error:
        raise error.explained(padded.survey.measured.name) from None
    records = {file: record for files in done for file, record in (files or {}).items()}
    if dataset.ids is not None:
        write_file(f"{staging.folder}/{IDS}", json.dumps(dataset.ids).encode())
        records[IDS] = completed(staging.folder, IDS, [])
    return records, sum(number not in pending for number in range(len(padded.plan.parts)))


def check_room_for_rows(survey: Survey, out: str, rows: int, limits: Mapping[str, int]) -> None:
    """Raise if so many full windows cannot fit on the disk. It runs before planning them takes the memory."""
    needed = rows * _least_row_bytes(survey, limits)
    free = free_bytes(out)
    if needed <= free:
        return
    staged = sum(os.lstat(path).st_size for path in Path(out, RECORDS).rglob("*"))  # a killed run's parts are kept
    if needed <= free + staged:
        return
    longest = _longest_sentence(survey, list(filter(survey.settings.in_windows, survey.settings.axes)))
    raise DataError(
        f"The output would have over {rows:,} rows and needs at least {size(needed)}, and its disk has only "
        f"{size(free)} of space free.{longest} {FEWER_ROWS}"
    )


def check_room(survey: Survey, folder: str, parts: list[PartArrays], shared: bool) -> None:
    """Raise if the parts cannot fit on the disk. `shared` says that several workers may write to one file."""
    if lack := lack_of_room(folder, parts, survey.settings.output, shared):
        needed, free = lack
        raise DataError(
            f"The output needs at least {size(needed)}, and its disk has only {size(free)} of space free."
            f"{_longest_sentence(survey, list(survey.settings.axes))} "
            "Free some, or pad less: use buckets, pack or compression, or else lower length with truncate."
        )


def _longest_sentence(survey: Survey, axes: list[str]) -> str:
    """A sentence that names the longest sequence on any of these axes; empty if no field has them."""
    shapes = survey.measured
    candidates = [
        (name, shapes.shapes[name][:, dim])
        for name, field in survey.settings.fields.items()
        for dim, axis in field.ragged.items()
        if axis in axes
    ]
    if not candidates:
        return ""
    name, lengths = max(candidates, key=lambda candidate: int(candidate[1].max()))
    return f" The longest sequence is {shapes.name(int(lengths.argmax()), name)}, with {lengths.max():,}."


def _least_row_bytes(survey: Survey, limits: Mapping[str, int]) -> int:
    """The size of a full window's row. Sidecars are never compressed."""
    settings = survey.settings
    row_bytes = 8 * (1 + sum(len(field.ragged) for field in settings.fields.values()))
    if settings.output.codec != "none":
        return row_bytes
    widths = dict(limits)
    if any(axis.width_varies for axis in settings.axes.values()):
        widths = {name: width if settings.in_windows(name) else 1 for name, width in limits.items()}
    for name, pad_values in survey.pad_values.items():
        shape = [widths[dim] if isinstance(dim, str) else dim for dim in survey.shape(name)]
        row_bytes += math.prod(shape) * pad_values.dtype.itemsize
    return row_bytes
