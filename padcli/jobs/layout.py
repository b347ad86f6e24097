"""From a plan to the arrays of the output, and the manifest that describes them."""

import json
import os

import numpy as np

from padcli.errors import DataError, PolicyError
from padcli.jobs.survey import Survey
from padcli.kernel import targets
from padcli.kernel.targets import Target
from padcli.outputs.manifest import FORMAT_VERSION, ArrayInfo, Manifest, PartInfo
from padcli.outputs.parts import PartArrays
from padcli.plan.pieces import Part, Plan
from padcli.plan.savings import advice
from padcli.policy.render import as_document
from padcli.version import __version__
from padcli.words import size

IDS = "_ids.json"
_USUAL_BLOCK = 4096  # a file system that reports larger ones packs small files


class Layout:
    def __init__(self, survey: Survey, plan: Plan) -> None:
        self.survey, self.plan, self.output = survey, plan, survey.settings.output
        for name, pad_values in survey.pad_values.items():
            if self.output.format == "zarr" and pad_values.dtype.name in ("float96", "float128", "complex256"):
                raise PolicyError(
                    f"Field '{name}' is {pad_values.dtype.name}, which Zarr cannot store. Give it a narrower dtype, "
                    "or use the format npy or hdf5."
                )
        survey.dataset.make_readers(survey.fixed)
        self.readers = survey.dataset.readers
        self.parts = [PartArrays(part.path, self._targets(part)) for part in plan.parts]
        tables = {"_batches": plan.batches, "_dropped": plan.dropped[:, None] if len(plan.dropped) else None}
        beside = [
            targets.table(name, rows.shape[:1], list(rows.T)) for name, rows in tables.items() if rows is not None
        ]
        self.folders = [*self.parts, PartArrays(".", beside)]

    def _targets(self, part: Part) -> list[Target]:
        found, settings = [], self.survey.settings
        for name, field in settings.fields.items():
            row = targets.row_of(field, self.survey.fixed[name], part.widths, settings)
            found.append(targets.values(name, field, self.survey.pad_values[name], row, part, self.readers[name]))
            found += targets.companions(name, field, row, part)
        return [*found, targets.index(part)]

    def ids_file(self) -> bytes | None:
        ids = self.survey.dataset.ids
        return None if ids is None else json.dumps(ids).encode()

    def files(self) -> list[str]:
        arrays = [file for contents in self.folders for file in contents.files(self.output)]
        return arrays + [IDS] * (self.survey.dataset.ids is not None)

    def check_room(self, out: str, pending: list[PartArrays], shared: bool) -> None:
        """Where workers cannot share a file, a part is on the disk twice while it is put together."""
        status = os.statvfs(out)
        rooms = [contents.least_room(self.output, min(status.f_frsize or 1, _USUAL_BLOCK)) for contents in pending]
        needed = sum(rooms) + (0 if shared or self.output.format == "zarr" else max(rooms, default=0))
        free = (status.f_bfree if os.geteuid() == 0 else status.f_bavail) * status.f_frsize
        if not status.f_blocks or needed <= free:
            return
        measured, longest = self.survey.measured, ""
        uses = [(name, dim) for name, field in self.survey.settings.fields.items() for dim in field.ragged]
        if uses:
            name, dim = max(uses, key=lambda use: int(measured.shapes[use[0]][:, use[1]].max()))
            lengths = measured.shapes[name][:, dim]
            longest = f" The longest sequence is {measured.name(int(lengths.argmax()), name)}, with {lengths.max():,}."
        raise DataError(
            f"The output needs at least {size(needed)}, and its disk has only {size(free)} of space free.{longest} "
            "Free some, or pad less: lower length with truncate, or use buckets, pack or compression."
        )

    def manifest(self) -> Manifest:
        """All but the files and the sources."""
        survey, plan = self.survey, self.plan
        policy = as_document(survey.pinned(plan.limits, plan.buckets))
        return Manifest(
            format_version=FORMAT_VERSION,
            padcli=__version__,
            format=self.output.format,
            policy=policy,
            sequences=plan.sequences,
            rows=sum(part.rows for part in plan.parts),
            dropped=len(plan.dropped),
            dropped_by=plan.reasons,
            batches=None if plan.batches is None else len(plan.batches),
            bytes=sum(contents.nbytes(self.output) for contents in self.folders),
            axes=plan.axes,
            parts=[_described(part, contents) for part, contents in zip(plan.parts, self.parts)],
            notes=survey.notes + self._advice(),
        )

    def _advice(self) -> list[str]:
        settings, parts = self.survey.settings, self.plan.parts
        if any(axis.buckets or axis.packed or axis.length == "batch" for axis in settings.axes.values()):
            return []
        found = []
        for name, width in parts[0].widths.items():
            spans = [part.pieces.spans[name].length for part in parts]
            found += advice(spans[0] if len(spans) == 1 else np.concatenate(spans), width, name, settings)
        return found


def _described(part: Part, contents: PartArrays) -> PartInfo:
    arrays = {target.name: ArrayInfo(list(target.shape), target.dtype.name) for target in contents.targets}
    return PartInfo(part.path, part.rows, part.widths, arrays)
