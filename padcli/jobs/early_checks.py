"""What is refused before any array is read: a policy that contradicts itself, and an output that would replace data."""

import os

import numpy as np

from padcli.base.disk import MANIFEST, RECORDS
from padcli.base.words import shown
from padcli.errors import PolicyError
from padcli.formats import is_store
from padcli.kernel.output_arrays import PadValues
from padcli.outputs.staging import owned_files
from padcli.policy.resolve import resolve
from padcli.policy.stated import Policy
from padcli.sources import Found, absolute, stated_files


def check_output_folder(out: str) -> None:
    """Raise if OUT can be no output's folder, whatever the sources."""
    real = os.path.realpath(out)
    if not out:
        raise PolicyError("The output's name is empty. Give a folder.")
    if os.path.lexists(real) and not os.path.isdir(real):
        raise PolicyError(f"The output {out} is a file. Choose a folder.")
    folder = real
    while folder != (parent := os.path.dirname(folder)):
        if is_store(folder):
            raise PolicyError(f"The output {out} lies in the Zarr store {shown(folder)}. Choose a folder outside it.")
        folder = parent


def check_output(found: Found, out: str) -> None:
    """Raise if writing to OUT would hide or replace a shard. OUT may lie in a source folder."""
    check_output_folder(out)
    real = os.path.realpath(out)
    for source in found.sources:
        if (path := os.path.realpath(source)) == real:
            raise PolicyError(f"The output {out} is also a source. Choose another folder, such as {out}/padded.")
        owned = owned_files(real) if path.startswith(real + "/") else ()
        if any(f"{real}/{file}/".startswith(path + "/") for file in owned):
            raise PolicyError(f"The source {source} is part of the output {out}. Choose another output folder.")
    walked = tuple(f"{folder}/" for folder in found.folders_within(real))
    if walked and (shard := next((file for file in found.files if file.startswith(walked)), None)):
        raise PolicyError(f"The output {out} holds the shard {shown(shard)}. Choose an empty or new folder.")


def check_depfile(found: Found, depfile: str, out: str, policy: Policy) -> None:
    """Raise if the depfile would replace data or the policy. It is written last, so this is checked first."""
    real, out = os.path.realpath(depfile), os.path.realpath(out)
    if not depfile or depfile.endswith("/") or f"{out}/".startswith(f"{real}/") or _is_special(real):
        raise PolicyError(f"The depfile '{depfile}' is not a plain file. Choose another path, such as out.d.")
    mine = os.path.relpath(real, out).split("/")[0] in (MANIFEST, RECORDS) or real.endswith((".npy", ".h5"))
    read = {*map(os.path.realpath, filter(None, [policy.file, *stated_files(policy)])), *found.files}
    if mine or not read.isdisjoint((real, absolute(depfile))):
        raise PolicyError(f"The depfile {depfile} would replace data or the policy. Choose a path such as out.d.")


def check_policy(policy: Policy) -> None:
    """Raise for a mistake in a policy that names all its fields and dims, before any file is read."""
    fields = {name: policy.field(name) for name in policy.names["fields"]}
    if policy.lists_fields and all(field.dims is not None for field in fields.values()):
        for name, field in resolve(policy, fields).fields.items():
            if field.dtype:
                PadValues.of(name, field, np.dtype(field.dtype))


def _is_special(path: str) -> bool:
    return os.path.exists(path) and not os.path.isfile(path)
