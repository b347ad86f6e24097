"""Each source layout to each output format."""

from dataclasses import replace

from benchmarks.bench import Bench
from benchmarks.datasets import DOCUMENTS, FEATURES, HEADLINE, SQUARES, TOKENS, WAVEFORMS, Dataset
from benchmarks.tables import Table, durations, size, speed_up

# Sized to take the peer a second or two, as far as about 1 GB of output allows.
LARGE = HEADLINE | {
    "HDF5 vlen": Dataset("hdf5_vlen", TOKENS, 1_000_000),
    "flat HDF5": Dataset("hdf5_flat", TOKENS, 2_000_000),
    ".npz stored": Dataset("npz_stored", DOCUMENTS, 25_000),
    ".npz deflated": Dataset("npz_deflated", DOCUMENTS, 20_000),
    "Zarr arrays": Dataset("zarr_arrays", DOCUMENTS, 1_500),
    "object .npy": Dataset("npy_objects", TOKENS, 500_000),
    "waveform files": Dataset("npy_files", WAVEFORMS, 1_500),
    "square matrix files": Dataset("npy_files", SQUARES, 15_000),
    "(T, 80) feature files": Dataset("npy_files", FEATURES, 4_000),
}
SMALL = {name: replace(dataset, count=max(20, dataset.count // 100)) for name, dataset in LARGE.items()}
FORMATS = ("npy", "hdf5", "zarr")


def row(bench: Bench, dataset: Dataset, output: str, repeats: int, least: float | None) -> dict[str, str]:
    dataset, out = bench.scaled(dataset), bench.tmpfs / "out"
    setting = {"format": "hdf5", "compression": "gzip"} if output == "gzip hdf5" else {"format": output}
    fill = "mask" if dataset.content == TOKENS else "slices"  # a mask wins on short rows only
    contenders = {
        "padcli": bench.padcli_pad(dataset, out, compared=True, output=setting),
        "Peer": bench.peer_pad(dataset, out, fill, output),
    }
    times = bench.race(contenders, repeats, warm=least is not None)
    cells = {"Sequences": f"{dataset.count:,}", "Padded": size(dataset.padded_bytes)} | durations(times)
    return cells | speed_up(times["padcli"], times["Peer"], least)


def tables(bench: Bench):
    repeats = bench.repeats(2)
    method = f"Whole processes with output on tmpfs, best of {repeats}."
    for kind, datasets, least in ("large", LARGE, 1), ("small", SMALL, None):
        table = Table(f"Layouts and formats, {kind}", f"{method} The peer is a streaming NumPy script.")
        for name, dataset in datasets.items():
            for output in FORMATS:
                bench.row(table, f"{name} to {output}", row, dataset, output, repeats, least)
        yield table

    table = Table(
        "Compressed output",
        f"{method} From flat .npy. Both sides shuffle bytes and write chunks of about 1 MiB of whole rows.",
    )
    flat = HEADLINE["flat .npy"]
    bench.row(table, "gzip 4, against h5py", row, replace(flat, count=500_000), "gzip hdf5", repeats, 2)
    bench.row(table, "blosc lz4 5, against zarr-python", row, flat, "zarr", repeats, 1.5)
    yield table
