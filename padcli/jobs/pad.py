"""`padcli pad`: find the sources, read their table, take the steps, plan, paint and write, and publish."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from functools import cache, partial
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any, NamedTuple

import xxhash
from msgspec.structs import replace

from padcli.base.disk import IDS, MANIFEST, write_file
from padcli.base.stamps import Stamps, blaming_changes, stamp_of
from padcli.columns.copy import Caution, MisfitError
from padcli.columns.ids import as_json
from padcli.errors import DataError, PolicyError, refuse_url, writing
from padcli.formats.scratch import Scratch
from padcli.jobs.early_checks import check_depfile, check_output, check_output_folder, check_policy
from padcli.jobs.padded import PaddedDataset
from padcli.jobs.planning import Planner
from padcli.jobs.room import check_room, check_room_for_rows
from padcli.outputs.fill import Workspace
from padcli.outputs.lock import locked
from padcli.outputs.manifest import FileRecord, Manifest, completed, read_manifest
from padcli.outputs.parts import Progress, write_parts
from padcli.outputs.staging import SAVED_DATA, Staging, new_scratch, read_state, refuse_foreign, stamps_of, tidy
from padcli.plan.related import refuse_misaligned
from padcli.policy.stated import Policy
from padcli.sources import find_sources, stated_files
from padcli.steps import survey_of
from padcli.steps.survey import Survey
from padcli.version import __version__
from padcli.workers import Workers
from padcli.workers.local import uninterrupted

if TYPE_CHECKING:
    from padcli.saving.kinds import PythonData

_KILLED_RUN: tuple[str, ...] = ("new-", "done-")  # its parts outlive a mistyped policy


class PadResult(NamedTuple):
    """What a run did."""

    manifest: Manifest
    fresh: bool = False  # it was up to date
    inferred: bool = False  # padcli chose the fields
    resumed: int = 0  # parts kept from a killed run


def planner_for(survey: Survey, workers: Workers, readable: Callable[[], Survey] | None = None) -> Planner:
    """A planner, once all that would make a wrong output has been refused."""
    _refuse_unstorable(survey)
    refuse_misaligned(survey.shapes, survey.settings)
    planner = Planner(survey, workers, readable)
    planner.check_values()
    return planner


@contextmanager
def dry_planner(sources: Sequence[str], policy: Policy, workers: Workers) -> Iterator[Planner]:
    """A planner that makes no scratch file, unless it must read values. It then reads the sources again."""
    check_policy(policy)
    found = find_sources(sources, policy, workers)
    with ExitStack() as stack, found.blaming_vanished_files():

        @cache
        def readable() -> Survey:
            scratch = Scratch(stack.enter_context(TemporaryDirectory(prefix="padcli-")))
            return survey_of(*found.open(policy, workers, scratch))

        yield planner_for(survey_of(*found.open(policy, workers, Scratch())), workers, readable)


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
        with dry_planner(sources, policy, workers) as planner:
            survey, plan = planner.survey, planner.plan()
            return PadResult(
                PaddedDataset(survey, plan).manifest(planner.counts(plan)), inferred=survey.table.is_recognised
            )
    return PadJob(sources, out, policy, workers, depfile).run(force, progress)


def pad_data(
    data: "PythonData", out: str, policy: Policy, workers: Workers, dry_run: bool, progress: Progress | None
) -> PadResult:
    """`pad` for Python data, which is saved in the output's scratch space first. It is never up to date."""
    from padcli.jobs.save import in_scratch

    refuse_url(out, "output")
    check_policy(policy)
    if dry_run:
        with TemporaryDirectory(prefix="padcli-") as folder, in_scratch(data, folder) as file:
            return pad([file], out, policy, workers, dry_run=True)
    check_output_folder(out)
    with ExitStack() as stack:
        with writing(out):  # and not around the data, whose own errors come through
            real = stack.enter_context(locked(out))
            stack.callback(tidy, real, _KILLED_RUN)
            tidy(real, _KILLED_RUN)
            folder = new_scratch(real, SAVED_DATA)
        with in_scratch(data, folder) as file, writing(out):
            return PadJob([file], out, policy, workers, are_scratch=True).build(real, progress)


class PadJob:
    """One run on one output folder."""

    def __init__(
        self,
        sources: Sequence[str],
        out: str,
        policy: Policy,
        workers: Workers,
        depfile: str | None = None,
        are_scratch: bool = False,
    ) -> None:
        """If the sources `are_scratch`, they last only for this run, and the manifest does not name them."""
        self.are_scratch = are_scratch
        self.out, self.policy, self.workers, self.depfile = out, policy, workers, depfile
        self.policy_stamp = Stamps([policy.file] if policy.file and os.path.isfile(policy.file) else [])
        check_policy(policy)
        self.found = find_sources(sources, policy, workers)
        check_output(self.found, out)
        if depfile is not None:
            check_depfile(self.found, depfile, out, policy)

    def run(self, force: bool = False, progress: Progress | None = None) -> PadResult:
        with writing(self.out), locked(self.out) as out:
            if not force and (manifest := self._up_to_date(out)):
                tidy(out)
                self._write_depfile(self._depfile_text(out))
                result = PadResult(manifest, fresh=True)
            else:
                result = self.build(out, progress)
            self._touch(out)
            return result

    def _request(self) -> dict[str, Any]:
        """What the run is asked for, with a key that is equal for two runs that would write the same."""
        sources = self.found.description()
        key = xxhash.xxh3_128_hexdigest(ascii((__version__, self.policy.signature(), sources)).encode())
        return {"request": key, "linked": sources.others[len(stated_files(self.policy)) :]}

    def _up_to_date(self, out: str) -> Manifest | None:
        state = read_state(out)
        if "request" not in state:
            return None
        self.found.also([*stated_files(self.policy), *state["linked"]])
        if self._request()["request"] != state["request"] or stamps_of(out, state["files"]) != state["files"]:
            return None
        try:
            manifest = read_manifest(out)
        except DataError:
            return None
        return manifest if manifest.checksum == state["manifest"] else None

    def build(self, out: str, progress: Progress | None) -> PadResult:
        """Write the output to a folder that is locked."""
        keep = _KILLED_RUN
        try:
            tidy(out, (*keep, SAVED_DATA) if self.are_scratch else keep)
            scratch = Scratch(new_scratch(out))
            with blaming_changes(self.found.check_unchanged):
                survey = survey_of(*self.found.open(self.policy, self.workers, scratch))
                depfile, request = self._depfile_text(out), self._request()
                planner = planner_for(survey, self.workers)
                padded = PaddedDataset(survey, planner.plan(check_rows=partial(check_room_for_rows, survey, out)))
                counts = planner.counts(padded.plan)
                keep = ()
                staging = Staging(out, request["request"])
                files, resumed = _fill(padded, staging, self.workers, scratch, progress or (lambda done, total: None))
            self.found.check_unchanged()
            sources = None if self.are_scratch else self.found.description()
            manifest = replace(padded.manifest(counts), sources=sources, files=files).sealed()
            staging.publish(manifest, request, lambda: self._write_depfile(depfile))
            return PadResult(manifest, False, survey.table.is_recognised, resumed)
        finally:
            with uninterrupted():
                tidy(out, keep)

    def _depfile_text(self, out: str) -> str:
        if self.depfile is None:
            return ""
        from padcli.outputs.depfile import depfile_text

        policy = self.policy.file
        files = self.found.files + ([os.path.abspath(policy)] if policy and os.path.isfile(policy) else [])
        own = set(self.found.folders_within(out))
        folders = [folder for folder in self.found.folders if folder not in own]
        return depfile_text(os.path.join(self.out, MANIFEST), files, folders, [*self.found.sources, policy or ""])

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


def _fill(
    padded: PaddedDataset, staging: Staging, workers: Workers, scratch: Scratch, progress: Progress
) -> tuple[dict[str, FileRecord], int]:
    """Write what a killed run did not. Returns the record of every file, and how many parts were already there."""
    survey, output, forms = padded.survey, padded.survey.settings.output, padded.folders(padded.forms)
    done = [staging.finished(number, folder.files(output)) for number, folder in enumerate(forms)]
    pending = [number for number, files in enumerate(done) if files is None]
    staging.keep_only({file for files in done for file in files or ()})
    check_room(survey, staging.folder, [forms[number] for number in pending], workers.local)
    names = [name for folder in forms for name in folder.files(output)]  # few enough, now that it fits
    refuse_foreign(staging.out, names if survey.table.ids is None else [*names, IDS])
    del forms

    readers = {name: survey.open(name, padded.plan.reordered) for name in survey.fields}
    folders = padded.folders(partial(padded.arrays, readers=readers))
    workspace = Workspace(staging.folder, scratch.new_file, workers.local)
    in_process = not any(Caution.MAY_CRASH in reader.caution for reader in readers.values())
    written = write_parts([folders[number] for number in pending], output, workspace, workers, in_process, progress)
    try:
        with closing(written):
            for files, number in zip(written, pending):
                done[number] = files
                if files:
                    staging.note_finished(number, files)
    except MisfitError as error:
        raise error.explained(survey.shapes.name) from None
    records = {file: record for files in done for file, record in (files or {}).items()}
    if survey.table.ids is not None:
        write_file(f"{staging.folder}/{IDS}", *as_json(survey.table.ids))
        records[IDS] = completed(staging.folder, IDS, [])
    return records, len(set(range(len(padded.plan.parts))).difference(pending))


def _refuse_unstorable(survey: Survey) -> None:
    for name, field in survey.fields.items():
        dtype = field.dtype.name
        if survey.settings.output.format == "zarr" and dtype in ("float96", "float128", "complex256"):
            raise PolicyError(
                f"Field '{name}' is {dtype}, which Zarr cannot store. Give it a narrower dtype, "
                "or use the format npy or hdf5."
            )
