"""A table for each recording, and how the cost of one table grows with its row groups and its columns."""

import io
import os
from collections.abc import Iterable
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq

from benchmarks import floor
from benchmarks.bench import Bench, peer_command
from benchmarks.digests import digest_arrays
from benchmarks.tables import Cells, Table, comparison, duration, size
from benchmarks.timing import Process

FEWEST_ROWS, WIDTH, REPEATS = 20, 100, 3
MOST_SECONDS = 300  # a loop over 20,000 files takes about a minute
DISTINCT = 250  # recordings, of which the other files are copies; pandas takes minutes to write 20,000
DTYPES = {"count": "int64", "level": "float64", "gaps": "float32"}  # of each kind of column, once it is padded
FORMATS = {"csv": "CSV", "jsonl": "JSON Lines", "parquet": "Parquet"}
GROUP_ROWS, ROW_GROUPS, PARQUET_COLUMNS, SEQUENCE_ROWS, CSV_ROWS = 1000, 100, 20, 50, 2000


def numeric_columns(columns: int) -> dict[str, str]:
    """The kind of each column but the last, which is text."""
    kinds = ["count", "level", "gaps", "count", "level"]
    return {f"{kinds[at % 5]}_{at}": kinds[at % 5] for at in range(columns - 1)}


def recording(rng: np.random.Generator, kinds: dict[str, str], suffix: str) -> bytes:
    """Whole numbers with gaps are pandas' Int64, so they are written with no decimal point."""
    import pandas as pd

    rows, columns = rng.integers(FEWEST_ROWS, WIDTH + 1), {}
    for name, kind in kinds.items():
        columns[name] = rng.normal(0, 50, rows).round(3) if kind == "level" else rng.integers(0, 5000, rows)
        if kind == "gaps":
            columns[name] = pd.arrays.IntegerArray(columns[name], rng.random(rows) < 0.1)
    frame = pd.DataFrame(columns | {"note": rng.choice(["resting", "walking", "sensor moved"], rows)})
    file = io.BytesIO()
    if suffix == "csv":
        frame.to_csv(file, index=False)
    elif suffix == "jsonl":
        frame.to_json(file, orient="records", lines=True)
    else:
        frame.to_parquet(file, index=False)
    return file.getvalue()


def save_recordings(bench: Bench, suffix: str, files: int, kinds: dict[str, str]) -> Path:
    rng, folder = bench.rng(("recordings", len(kinds))), bench.new_folder()
    contents = [recording(rng, kinds, suffix) for _ in range(min(files, DISTINCT))]
    for number, which in enumerate(rng.permutation(files) % len(contents)):
        (folder / f"rec_{number:05}.{suffix}").write_bytes(contents[which])
    os.sync()
    return folder


def digest(names: Iterable[str], out: Path) -> str:
    return digest_arrays(np.load(out / f"{name}{part}.npy") for name in names for part in ("", ".lengths"))


def recordings_row(bench: Bench, suffix: str, files: int, columns: int, repeats: int) -> Cells:
    kinds = numeric_columns(columns)
    source = save_recordings(bench, suffix, bench.count(files), kinds)
    fields = {name: {"from": f"{{id}}.{suffix}/{name}"} for name in kinds}
    fields |= {name: fields[name] | {"dtype": "float32"} for name, kind in kinds.items() if kind == "gaps"}
    dtypes = {name: DTYPES[kind] for name, kind in kinds.items()}
    commands = {
        "padcli": bench.pad_command(source, {"fields": fields, "length": WIDTH}, bench.out),
        "Peer": peer_command(suffix, "table_loops", source=source, out=bench.out, dtypes=dtypes, width=WIDTH),
    }
    contenders = {
        name: Process(command, bench.out, partial(digest, kinds), most_seconds=MOST_SECONDS)
        for name, command in commands.items()
    }
    return comparison(bench.race(contenders, repeats))


def growth_cells(bench: Bench, file: Path, columns: dict[str, np.ndarray]) -> Cells:
    """Pad these columns of a long table. Its sequences are equally long, so the result is the columns themselves."""
    floor.read_all(file)
    policy = {"fields": {name: {"dims": ["rows"]} for name in columns}, "group_by": "id", "sort_by": False}
    job = Process(bench.pad_command(file, policy, bench.out), bench.out)
    job.digest = lambda out: digest_arrays(np.load(out / f"{name}.npy") for name in columns)
    if job.measure(check=True)[1] != digest_arrays(columns.values()):
        bench.problems.append("the result differs from the table")
    seconds, (_, peak) = bench.race({"padcli": job}, REPEATS)["padcli"], job.time_and_memory()
    return {"File": size(file.stat().st_size), "padcli": duration(seconds), "Memory": size(peak)}


def parquet_row(bench: Bench, more_groups: int, more_columns: int) -> Cells:
    rng, file = bench.rng("row groups"), bench.new_folder() / "table.parquet"
    rows = max(round(ROW_GROUPS * bench.options.scale), 1) * more_groups * GROUP_ROWS
    columns = {f"x{at}": rng.standard_normal(rows) for at in range(PARQUET_COLUMNS * more_columns - 1)}
    table = pa.table({"id": np.arange(rows) // SEQUENCE_ROWS} | columns)
    pq.write_table(table, file, row_group_size=GROUP_ROWS, use_dictionary=False)
    return growth_cells(bench, file, columns)


def csv_row(bench: Bench, width: int) -> Cells:
    rng, file = bench.rng("wide"), bench.new_folder() / "table.csv"
    rows = bench.count(CSV_ROWS) // SEQUENCE_ROWS * SEQUENCE_ROWS
    columns = {f"x{at}": rng.integers(0, 5000, rows) for at in range(width - 1)}
    pyarrow.csv.write_csv(pa.table({"id": np.arange(rows) // SEQUENCE_ROWS} | columns), file)
    return growth_cells(bench, file, {"x7": columns["x7"]})


def tables(bench: Bench):
    table = Table(
        "A table for each recording",
        f"Files of {FEWEST_ROWS} to {WIDTH} rows as pandas writes them, with integers, floats, whole numbers with gaps "
        "and one column of text, which is not read. The peer is a loop over pandas.read_csv, json.loads or "
        f"pyarrow.parquet.read_table. The rows of six columns have medians of {bench.repeats(REPEATS)}.",
    )
    for files, columns, repeats in ((2000, 6, REPEATS), (20_000, 40, 1)):
        for suffix, name in FORMATS.items():
            label = f"{name}, {files:,} files of {columns} columns"
            bench.row(table, label, recordings_row, suffix, files, columns, repeats)
    yield table

    table = Table(
        "Growth of one table",
        f"A long table with {SEQUENCE_ROWS} rows for each id. All the columns of the Parquet file are read, and its "
        f"row groups have {GROUP_ROWS:,} rows. Of the CSV file's, only the ids and one other are. "
        f"Medians of {bench.repeats(REPEATS)}.",
    )
    bench.row(table, f"Parquet, {ROW_GROUPS} row groups of {PARQUET_COLUMNS} columns", parquet_row, 1, 1)
    bench.row(table, "Parquet, 10× the row groups", parquet_row, 10, 1)
    bench.row(table, "Parquet, 10× the columns", parquet_row, 1, 10)
    for width in (500, 5000):
        bench.row(table, f"CSV, 2 of {width:,} columns", csv_row, width)
    yield table
