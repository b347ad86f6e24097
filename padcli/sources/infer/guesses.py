"""Policies to offer where no convention fits: every divider whose arithmetic works, and plain rows."""

import os
from collections.abc import Sequence
from typing import Any

from padcli.policy.settings import DIVIDERS
from padcli.sources.infer.fields import safe_name
from padcli.sources.infer.flat import fits
from padcli.sources.layouts.loader import Loader
from padcli.sources.layouts.plain import Divided
from padcli.sources.patterns import escaped
from padcli.sources.stored import Stored

Offer = tuple[str, dict[str, Any]]  # when it is right, and the policy
_FEW = 16
_MOST_BYTES = 2**28
# These fit by chance so often that the name must hint at them.
_HINTS = {"starts": ("start",), "splits": ("split",), "group_by": ("id", "index", "group"), "padded_mask": ("mask",)}


def guesses(arrays: Sequence[Stored], loader: Loader) -> list[Offer]:
    """For the arrays that lie beside the first."""
    first = arrays[0]
    place = first.path[: first.root] or os.path.dirname(first.path)
    near = [a for a in arrays if a.source == first.source and (a.path[: a.root] or os.path.dirname(a.path)) == place]
    near = [array for array in near if array.form.content == "numbers" and array.shape]
    if len(near) > _FEW:
        return []
    wanted = [
        (kind, array)
        for array in near
        for kind in DIVIDERS
        if array.form.dtype.kind in "biu" and array.nbytes <= _MOST_BYTES
        if any(hint in array.inner.lower() for hint in _HINTS.get(kind, ("",)))
    ]
    offers: dict[int, Offer] = {}
    for (kind, divider), division in zip(wanted, loader.divisions(wanted)):
        if isinstance(division, str) or id(divider) in offers:
            continue
        others = [array for array in near if array is not divider]
        if values := [a for a in others if not fits(Divided(a, kind, divider, division), loader)]:
            fields = {_name(a): {"from": _from(a), kind: _from(divider)} for a in values}
            labels = [a for a in others if a.shape[0] == division.sequences and _name(a) not in fields]
            fields |= {_name(a): {"from": _from(a), "dims": []} for a in labels}  # type: ignore[dict-item]
            offers[id(divider)] = f"If {divider.inner} holds {kind}", {"fields": fields}
    found = list(offers.values())[:3]
    if tables := [array for array in near if len(array.shape) > 1]:
        rows = [array for array in near if array.shape[0] == tables[0].shape[0]]
        layouts: list[dict[str, Any]] = [{"rows": True} if len(a.shape) > 1 else {"dims": []} for a in rows]
        policy = {"fields": {_name(a): {"from": _from(a), **layout} for a, layout in zip(rows, layouts)}}
        found.append(("If each row is a sequence", policy))
    if not found and near:
        policy = {"fields": {_name(near[0]): {"from": _from(near[0]), "offsets": "offsets"}}}
        found.append(("If it is flat, once you have saved its N+1 boundaries as offsets", policy))
    return found


def _name(array: Stored) -> str:
    return safe_name(array.inner.removesuffix(".npy"))


def _from(array: Stored) -> str:
    return escaped(array.inner)
