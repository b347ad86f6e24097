"""CSV as people save it gives the clean file's result, or an error that names the cause."""

import gzip
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

from tests.support import cli
from tests.support.datasets import assert_padded, assert_refused, pad_field, save_npy, saved_ids

CLEAN = "id,day,x\n007,2024-03-14,1.5\n8,2024-03-02,1200.25\n007,2024-03-01,-3.0\n"
SEMICOLONS = CLEAN.replace(",", ";")


def pad_csv(text, name="a.csv", status=0):
    Path(name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return pad_field(name, group_by="id", top={"sort_by": "day"}, status=status)


def compressed(text, codec):
    sink = pa.BufferOutputStream()
    with pa.CompressedOutputStream(sink, codec) as stream:
        stream.write(text.encode())
    return sink.getvalue().to_pybytes()


SAVED = {
    "clean.csv": CLEAN,
    "semicolons.csv": SEMICOLONS,
    "decimal commas.csv": SEMICOLONS.replace(".", ","),
    "thousands.csv": CLEAN.replace("1200.25", '"1,200.25"'),
    "tabs.tsv": CLEAN.replace(",", "\t"),
    "bars.csv": CLEAN.replace(",", " | "),
    "excel.CSV": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old mac.csv": CLEAN.replace("\n", "\r"),
    "capitals.csv": CLEAN.replace("id,day,x", "ID,Day,X"),
    "title.csv": "Vital signs,,\nExported on Monday\n\n" + CLEAN,
    "empty rows.csv": CLEAN.replace("\n", "\n,,\n\n"),
    "quoted.csv": "\n".join('"' + line.replace(",", '","') + '"' for line in CLEAN.splitlines()),
    "day first.csv": CLEAN.replace("2024-03-14", "14/03/2024")
    .replace("2024-03-02", "02/03/2024")
    .replace("2024-03-01", "01/03/2024"),
    "a.csv.gz": gzip.compress(CLEAN.encode()),
    "a.csv.zst": compressed(CLEAN, "zstd"),
}


@pytest.mark.parametrize("name", SAVED)
def test_a_file_as_it_is_saved(name):
    pad_csv(SAVED[name], name)
    assert_padded([np.array([-3.0, 1.5]), np.array([1200.25])])
    assert saved_ids() == ["007", "8"]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (CLEAN.replace("1200.25", "___"), ["a.csv/x", "line 3", "'___'"]),
        ("id,day,x\n1,03/04/2024,1\n1,04/03/2024,2\n", ["a.csv/day", "line 2", "day/month/year or month/day/year"]),
        ("id;day;x\n1;1;1,200\n1;2;3\n", ["a.csv/x", "line 2", "'1,200'"]),
        (CLEAN + "Total,,1198.75\n", ["line 5", "totals"]),
        (CLEAN + ",,1198.75\n", ["line 5", "totals"]),
        (CLEAN.replace("1.5", '"1.5'), ["line 2", "quote"]),
        (CLEAN.replace("1.5", "1,5"), ["line 2", "4 cells"]),
        (CLEAN.encode("utf-16"), ["UTF-8"]),
    ],
)
def test_what_could_be_misread_is_an_error(text, words):
    assert_refused(pad_csv(text, status=1), *words)


def test_a_table_beside_arrays_is_named_as_passed_over():
    save_npy("data", {"1": [1, 2], "2": [3]})
    Path("data/labels.csv").write_text(CLEAN)
    assert "Passed over data/labels.csv" in cli.pad("data").stdout
