"""`padcli pad` reads what `padcli unpad` wrote, with no policy."""

import numpy as np
import pytest

from tests.inference.cases import MEL, SQUARE, WIDE, F, T, U, Y, fields_of
from tests.inference.datasets import assert_holds, seqs, write
from tests.support.cli import pad, run

ONES = seqs((1, 1, 1))
KINDS = {"tokens": (T, ["t"]), "mel": (MEL, ["t"]), "wide": (WIDE, ["_", "t"]), "square": (SQUARE, ["t", "t"])}
KINDS |= {"label": (Y, []), "vector": (np.arange(6).reshape(3, 2), [])}


def round_trip(fields, **policy):
    write(fields_of("{f}/{}.npy", **{name: sequences for name, (sequences, _) in fields.items()}))
    policy["fields"] = {name: {"from": f"{name}/{{id}}.npy", "dims": dims} for name, (_, dims) in fields.items()}
    pad("data", policy=policy, out="first")
    run("unpad", "first", "-o", "ragged")
    pad("ragged")


@pytest.mark.parametrize(
    "fields",
    [
        KINDS,
        {"wide": KINDS["wide"]},
        {"label": KINDS["label"]},
        {"data": (ONES, ["t"]), "label": (Y, [])},
        {"offsets": (T, ["t"]), "lengths": (Y, []), "values": (U, ["u"]), "shapes": (F, ["t"]), "index": (Y, [])},
        {"train": (T, ["t"]), "test": (U, ["u"]), "shard_1": (F, ["t"]), "shard_2": (F, ["t"]), "mean": (Y, [])},
    ],
    ids="-".join,
)
def test_every_field_comes_back(fields):
    round_trip(fields)
    assert_holds({name: sequences for name, (sequences, _) in fields.items()})


def test_dropped_sequences_stay_out():
    round_trip(KINDS, length=3, truncate="drop")
    assert_holds({name: sequences[::2] for name, (sequences, _) in KINDS.items()})


def test_several_are_joined_as_sources_or_as_folders():
    round_trip({"tokens": KINDS["tokens"], "label": KINDS["label"]})
    for folder in ("both/0", "both/1"):
        run("unpad", "first", "-o", folder)
    for sources in (["both/0", "both/1"], ["both"]):
        pad(*sources)
        assert_holds({"tokens": T + T, "label": np.tile(Y, 2)})
