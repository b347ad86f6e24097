"""Tables as other programs write them. The texts are what pandas, polars and PostgreSQL wrote."""

import datetime
import errno
import json
import random
import tracemalloc

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import padcli
from tests.support import cli
from tests.support.datasets import assert_padded, assert_refused, new_path, pad_field, saved_ids

NAN = np.nan


def write(**files):
    """Files in `data`, whose names have _ for the point before their suffix."""
    for name, content in files.items():
        path = new_path("data/" + ".".join(name.rsplit("_", 1)))
        if isinstance(content, dict):
            pq.write_table(pa.table(content), path)
        else:
            path.write_text(content)


def pad_recordings(column="x", suffix="csv", status=0, **settings):
    return pad_field(from_=f"{{id}}.{suffix}/{column}", status=status, **settings)


def floats(*sequences):
    return [np.array(sequence, np.float32) for sequence in sequences]


@pytest.mark.parametrize("text", ['x\n1.5\n""\n3.5\n', "x,y\n1.5,1\n,\n3.5,2\n", "x,y\n1.5,1\n,\n3.5,2\n,\n,\n\n"])
def test_a_row_of_empty_cells_is_a_step(text):
    write(a_csv=text)
    assert "1 row of empty cells read as nulls" in pad_recordings().stdout
    assert_padded([np.array([1.5, NAN, 3.5])])


def test_a_blank_line_in_one_column_may_be_a_null():
    write(a_csv="x\n1.5\n\n3.5\n")
    assert_refused(pad_recordings(status=1), "line 3", "blank")
    write(a_csv="x\n1.5\n3.5\n\n\n")
    assert "2 empty rows passed over" in pad_recordings().stdout
    assert_padded([np.array([1.5, 3.5])])


@pytest.mark.parametrize(("text", "column"), [(",0\n0,7\n1,8\n2,9\n", "0"), (",x\n0,7\n1,8\n2,9\n", "x")])
def test_one_column_beside_its_index(text, column):
    write(a_csv=text)
    pad_recordings(column)
    assert_padded([np.array([7, 8, 9])])


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (",x,x\n,mean,max\nday,,\n1,1,2\n2,2,3\n", ["header takes several lines"]),
        (",x,y\n,mean,max\nday,,\n1,1,2\n2,2,3\n", ["header takes several lines"]),
        (",hr,hr\n,x,max\nday,,\n1,1,2\n2,2,3\n", ["header takes several lines"]),
        ("x,y\n1,2\n# paused,\n3,4\n", ["line 3"]),
        ("y,x\n1,2\n# 3,4\n5,6\n", ["line 3", "#"]),
        ('x,note\n1,"say \\"no\\", twice"\n2,b\n', ["line 2", '\\"']),
        ("x,day\n1,14/02/2024\n2,30/02/2024\n", ["line 3", "30/02/2024"]),
    ],
)
def test_what_cannot_be_read_rightly_is_refused(text, words):
    write(a_csv=text)
    assert_refused(pad_recordings("day" if "/" in text else "x", dtype="int64", status=1), *words)


def test_a_comment_above_the_header_may_hold_the_separator():
    write(a_csv="# made by us, v1\nx,t\n70,36\n71,37\n", b_csv="# made by us, v1\nx,t\n72,38\n")
    cli.pad("data")
    assert_padded([np.array([70, 71]), np.array([72])])


def test_a_last_row_that_only_looks_like_totals():
    write(a_csv="t,x\n1,1\n2,1\n,2\n")
    assert_refused(pad_recordings(status=1), "totals", "Write NA in its first cell")
    write(a_csv="t,x\n1,1\n2,1\nNA,2\n", b_csv="t,x\n1,1\n,1\n,2\n")
    pad_recordings()
    assert_padded([np.array([1, 1, 2])] * 2)


def test_stray_quotes_merge_no_rows_of_a_tab_separated_file():
    write(a_tsv='id\tnote\tx\na\t"5 inch\t1\nb\tplain\t2\n"c"\tsaid so"\t3\n')
    pad_field(group_by="id", from_="x")
    assert_padded([np.array([1]), np.array([2]), np.array([3])])
    assert saved_ids() == ["a", "b", "c"]


VITALS = {
    "csv": "x,t\n80,1\n,2\n82,3\n",
    "psv": "x|t\n80|1\n|2\n82|3\n",
    "jsonl": '{"x": 80}\n{"x": null}\n{"x": 82}\n',
    "parquet": {"x": pa.array([80, None, 82], pa.int16())},
}


@pytest.mark.parametrize("suffix", VITALS)
def test_a_gap_among_whole_numbers_is_nan_in_a_float_field(suffix):
    write(**{f"a_{suffix}": VITALS[suffix]})
    assert_refused(pad_recordings(suffix=suffix, status=1), "null", "dtype: float32")
    pad_recordings(suffix=suffix, dtype="float32")
    assert_padded(floats([80, NAN, 82]))


def test_a_gap_rounds_no_whole_number():
    write(a_csv=f"x,t\n{2**24 + 1},1\n,2\n", b_csv=f"x,t\n{2**60 + 1},1\n")
    assert_refused(pad_field("data/a.csv", from_="{id}.csv/x", dtype="float32", status=1), "dtype: float64")
    write(a_csv=f"x,t\n{2**60 + 1},1\n,2\n")
    assert_refused(pad_recordings(dtype="float64", status=1), "With no dtype, use missing: drop")
    pad_recordings(top={"missing": "drop"})
    assert_padded([np.array([2**60 + 1])])


def test_missing_drop_comes_before_nan():
    write(a_csv=VITALS["csv"], b_csv="x,t\n1,1\n")
    pad_recordings(dtype="float32", top={"missing": "drop"})
    assert_padded(floats([1]))


def test_a_null_list_is_never_nan():
    write(a_parquet={"x": [[1, None], None]})
    assert_refused(pad_field(dtype="float32", status=1), "row 1")
    write(a_parquet={"x": [[1, None], [2]]})
    pad_field(dtype="float32")
    assert_padded(floats([1, NAN], [2]))


@pytest.mark.parametrize("word", ["N/A", "n/a", "#N/A", "None", "<NA>", "\\N"])
def test_words_for_null_are_so_only_among_numbers(word):
    write(a_csv=f"id,x\n{word},1\n{word},{word}\nz,2.5\n")
    pad_field(group_by="id")
    assert_padded([np.array([1, NAN]), np.array([2.5])])
    assert saved_ids() == [word, "z"]


def test_a_column_that_nothing_reads_is_no_error():
    write(a_csv="born,x,odd,odd\n03/04/1980,1,5,a\n04/03/1980,2,___,b\n")
    pad_recordings()
    assert_padded([np.array([1, 2])])


@pytest.mark.parametrize("suffix", ["csv", "jsonl"])
def test_the_files_of_a_pattern_share_a_type(suffix):
    columns = {"a": [1, 2], "b": [0.5], "c": [None, None]}
    for name, values in columns.items():
        rows = [json.dumps({"x": x, "t": 1}) if suffix == "jsonl" else f"{x or ''},1" for x in values]
        write(**{f"{name}_{suffix}": "\n".join(["x,t"] * (suffix == "csv") + rows)})
    pad_recordings(suffix=suffix)
    assert_padded([np.array(values, float) for values in columns.values()])


def test_times_keep_their_nanoseconds():
    write(a_csv="x\n2024-03-01T00:00:00.000000001\n2024-03-01T00:00:00.000000002\n", b_csv="x\n2024-03-01T00:00:01\n")
    pad_recordings(dtype="int64")
    start = 1_709_251_200 * 10**9
    assert_padded([np.array([start + 1, start + 2]), np.array([start + 10**9])])


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_times_with_and_without_a_zone_are_not_sorted_together(suffix):
    noon = datetime.datetime(2024, 3, 1, 12)
    for name, zone in (("a", None), ("b", datetime.UTC)):
        time = noon.replace(tzinfo=zone)
        table = f"id,t,x\n1,{time.isoformat()},1\n" if suffix == "csv" else {"id": [1], "t": [time], "x": [1]}
        write(**{f"{name}_{suffix}": table})
    assert_refused(pad_field(group_by="id", across_shards=True, top={"sort_by": "t"}, status=1), "UTC")


@pytest.mark.parametrize(
    "key",
    [
        pa.array([datetime.datetime(2024, 3, day) for day in (1, 2, 1)]),
        pa.DictionaryArray.from_arrays(pa.array([0, 1, 0], pa.uint32()), pa.array(["p", "q"], pa.string_view())),
    ],
    ids=["timestamp", "categorical"],
)
def test_what_may_group(key):
    table = pa.table({"key": key, "x": [1, 2, 3]})
    with pa.ipc.new_file(str(new_path("data/a.arrow")), table.schema) as writer:
        writer.write_table(table)
    pad_field(group_by="key")
    assert_padded([np.array([1, 3]), np.array([2])])


def test_a_sort_key_may_be_empty_in_one_shard():
    write(a_csv="id,t,x\n1,2024-03-02,1\n1,2024-03-01,2\n", b_csv="id,t,x\n2,,3\n")
    assert_refused(pad_field(group_by="id", top={"sort_by": "t"}, status=1), "b.csv/t", "missing: drop")
    pad_field(group_by="id", top={"sort_by": "t", "missing": "drop"})
    assert_padded([np.array([2, 1])])


@pytest.mark.parametrize(
    ("values", "order"),
    [(["10", "09", "8"], [3, 2, 1]), (["2024-03-02", "2024-02-28"], [2, 1]), (["2", "1.5", "10"], [2, 1, 3])],
)
def test_hive_folders_share_a_type(values, order):
    for number, value in enumerate(values, 1):
        pq.write_table(pa.table({"id": [1], "x": [number]}), new_path(f"data/part={value}/0.parquet"))
    pad_field(group_by="id", across_shards=True, top={"sort_by": "part"})
    assert_padded([np.array(order)])


def test_the_default_hive_folder_is_a_null():
    for value in ("09", "__HIVE_DEFAULT_PARTITION__"):
        pq.write_table(pa.table({"x": [[1]]}), new_path(f"data/month={value}/0.parquet"))
    cli.pad("data", policy={"fields": {"x": {}, "month": {"dims": [], "dtype": "float32"}}})
    np.testing.assert_array_equal(cli.arrays("out")["month"], [9, NAN])


def test_the_index_of_dask_is_no_label():
    write(a_parquet={"x": [[1], [2, 3]], "__null_dask_index__": [0, 1]})
    cli.pad("data")
    assert [name for name in cli.arrays("out") if "dask" in name] == []


def test_a_shard_of_another_format_that_the_pattern_matches():
    write(s_0_csv="id,x\n1,1\n", s_1_parquet={"id": [2], "x": [2]})
    assert_refused(pad_field(from_="s_*/x", group_by="id", status=1), "s_0.csv", "exclude")


def test_a_full_disk_is_not_blamed_on_the_source(monkeypatch):
    def fail(*_, **__):
        raise OSError(errno.ENOSPC, "No space left on device")

    write(a_csv="x\n1\n")
    monkeypatch.setattr("padcli.formats.scratch.ScratchFile.append", fail)
    with pytest.raises(padcli.PadError, match="space") as caught:
        padcli.pad("data", "out", {"fields": {"x": {"from": "{id}.csv/x"}}})
    assert "a.csv" not in str(caught.value)


def test_one_long_id_costs_only_its_own_length():
    ids = ["a" * 10_000, *(f"p{number}" for number in range(2_000))]
    write(a_parquet={"id": ids, "x": range(len(ids))})
    tracemalloc.start()
    try:
        padcli.pad("data", "out", {"fields": {"x": {"group_by": "id"}}, "sort_by": False}, workers=1)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert saved_ids() == sorted(ids)
    assert peak < len(ids) * 10_000


CELLS = [["1", "-20", "0"], ["1.5", "2e3", "-0.25", "nan", "7"], ["007", "+4"], [""]]


@pytest.mark.parametrize("seed", range(8))
def test_small_files_read_together_give_what_each_holds(seed):
    rng = random.Random(seed)
    kinds = rng.sample(CELLS, 2)
    expected = []
    for number in range(12):
        cells = rng.choices(rng.choice(kinds) + rng.choice([[], [""], ["NA"]]), k=rng.randint(1, 5))
        lines = ["note,x", *(rng.choice(["a,", '"b,c",', "5,"]) + cell for cell in cells)]
        new_path(f"data/{number}.csv").write_text(rng.choice(["\n", "\r\n"]).join(lines) + rng.choice(["", "\n"]))
        expected.append([NAN if cell in ("", "NA") else float(cell) for cell in cells])
    pad_recordings(dtype="float32")
    assert_padded(floats(*expected))
