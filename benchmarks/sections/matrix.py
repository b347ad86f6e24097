"""Each source layout to each output format; and padcli beside `datasets` and TRL."""

import json
from dataclasses import replace

from benchmarks.bench import Bench, peer_command
from benchmarks.digests import digest_output, digest_tokens
from benchmarks.inputs import ARROW, DOCUMENTS, FLAT_TOKENS, JSON_LINES, PARQUET, TOKENS, Content, Dataset
from benchmarks.sections.headline import SIX
from benchmarks.tables import Cells, Table, comparison, duration, ratio, size
from benchmarks.timing import Process

WAVEFORMS = Content("float32", ("time",), 160_000)
SQUARES = Content("float32", ("atoms", "atoms"), 128)
SHORT_IDS = replace(DOCUMENTS, dtype="uint16")
# Sized to take the peer about a second.
TOKEN_SOURCES = {
    "Parquet": PARQUET,
    "Arrow IPC": ARROW,
    "JSON Lines": JSON_LINES,
    "Megatron pair": Dataset("megatron", SHORT_IDS, 600_000, ("mask",)),
    "Raw file with `end_value`": Dataset("raw", SHORT_IDS, 600_000, ("mask",)),
}
OTHER_SOURCES = {
    "Flat HDF5": replace(FLAT_TOKENS, layout="hdf5_flat", count=1_500_000),
    ".npz, deflated": Dataset("npz_deflated", DOCUMENTS, 15_000),
    "A Zarr array a sequence": Dataset("zarr_arrays", DOCUMENTS, 1_000),
    "Object .npy": Dataset("npy_objects", TOKENS, 400_000),
    "Waveform files": Dataset("npy_files", WAVEFORMS, 1_200, ("slices", "memmap")),
    "Square matrix files": Dataset("npy_files", SQUARES, 10_000, ("slices", "memmap")),
}
REPEATS = 3
COLUMNS = {"npy": "To .npy", "hdf5": "To HDF5", "zarr": "To Zarr"}


def matrix_row(bench: Bench, dataset: Dataset, repeats_by_format: dict[str, int]) -> Cells:
    dataset = bench.scaled(dataset)
    cells = {"Sequences": f"{dataset.count:,}", "Padded": size(dataset.padded_bytes)}
    for output, repeats in repeats_by_format.items():
        padcli = bench.padcli_pad(dataset, bench.out, digest_output, output={"format": output})
        times = bench.race_scripts({"padcli": padcli}, dataset, bench.out, repeats, output)
        cells[COLUMNS[output]] = f"{duration(times['padcli'])}, {ratio(times['Peer'] / times['padcli'])}"
    return cells


def hugging_face_row(bench: Bench, dataset: Dataset, job: str, width: int) -> Cells:
    dataset = bench.scaled(dataset)
    digest = digest_tokens if job == "pack" else digest_output
    padcli = bench.padcli_pad(dataset, bench.out, digest, length=width, pack=job == "pack")
    padcli.arguments.append("--json")
    command = peer_command(job, "hugging_face", source=bench.source(dataset), out=bench.out, width=width)
    peer = Process(command, bench.out, digest)
    cells = comparison(bench.race({"padcli": padcli, "Peer": peer}, REPEATS))
    if padcli.stdout and peer.stdout:
        manifest, report = json.loads(padcli.stdout), json.loads(peer.stdout)
        cells["Peer without its imports"] = duration(report["seconds"])
        cells |= {"padcli's rows": f"{manifest['rows']:,}", "Peer's rows": f"{report['rows']:,}"}
    return cells


def tables(bench: Bench):
    table = Table(
        "Every source and format",
        f"padcli's time and its speed-up. The first five rows to `.npy` have {bench.repeats(REPEATS)} runs, and the "
        f"other cells {bench.repeats(1)}. Zarr has the same codec and chunks on both sides.",
    )
    for name, dataset in TOKEN_SOURCES.items():
        bench.row(table, name, matrix_row, dataset, {"npy": REPEATS, "hdf5": 1, "zarr": 1})
    for name, dataset in OTHER_SOURCES.items():
        bench.row(table, name, matrix_row, dataset, {"npy": 1, "hdf5": 1, "zarr": 1})
    for name, dataset in SIX.items():
        bench.row(table, name, matrix_row, dataset, {"hdf5": 1, "zarr": 1})
    yield table

    table = Table(
        "Beside datasets and TRL",
        f"{bench.count(PARQUET.count):,} token sequences, medians of {bench.repeats(REPEATS)}. Both peers run on "
        "two processes. TRL stores its rows unpadded, where padcli pads them and adds segment numbers.",
    )
    bench.row(table, "Parquet padded to 512, against `datasets.map`", hugging_face_row, PARQUET, "pad", 512)
    bench.row(table, "Arrow packed into 2,048, against `trl.pack_dataset`", hugging_face_row, ARROW, "pack", 2048)
    yield table
