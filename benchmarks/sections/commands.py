"""The other commands, compressed HDF5, and a job so small that start-up is all of it."""

from dataclasses import replace

from benchmarks.bench import Bench, floor_command, padcli_command, peer_command
from benchmarks.digests import digest_output
from benchmarks.inputs import FLAT_TOKENS, PARQUET, SMALL_FILES, Dataset
from benchmarks.tables import Cells, Table, comparison
from benchmarks.timing import Process

REPEATS = 3


def compare(bench: Bench, padcli: Process, peer: Process) -> Cells:
    return comparison(bench.race({"padcli": padcli, "Peer": peer}, REPEATS))


def unpad_row(bench: Bench) -> Cells:
    padded = bench.padded(bench.scaled(FLAT_TOKENS)).out
    padcli = Process(padcli_command("unpad", padded, "-o", bench.out), bench.out, digest_output)
    peer = Process(peer_command("unpad", source=padded, out=bench.out), bench.out, digest_output)
    return compare(bench, padcli, peer)


def verify_row(bench: Bench) -> Cells:
    padded = bench.padded(bench.scaled(FLAT_TOKENS)).out
    return compare(bench, Process(padcli_command("verify", padded)), Process(floor_command("checksum", padded)))


def inspect_row(bench: Bench) -> Cells:
    source = bench.source(bench.scaled(SMALL_FILES))
    return compare(bench, Process(padcli_command("inspect", source)), Process(peer_command("inspect", source=source)))


def rerun_row(bench: Bench) -> Cells:
    dataset = bench.scaled(SMALL_FILES)
    rerun = Process(bench.padded(dataset).arguments)
    return compare(bench, rerun, Process(floor_command("stat", bench.source(dataset))))


def pad_row(bench: Bench, dataset: Dataset, peer_output: str, output: dict) -> Cells:
    padcli = bench.padcli_pad(dataset, bench.out, digest_output, output=output)
    return comparison(bench.race_scripts({"padcli": padcli}, dataset, bench.out, REPEATS, peer_output))


def row_group_row(bench: Bench) -> Cells:
    many = bench.scaled(PARQUET)
    one = bench.padcli_pad(replace(many, layout="parquet_whole"), bench.out)
    return compare(bench, one, bench.padcli_pad(many, bench.out))


def tables(bench: Bench):
    table = Table("Other jobs", f"Medians of {bench.repeats(REPEATS)}, on the main workloads' inputs.")
    bench.row(table, "`unpad` of the flat .npy, against a mask with no checksums", unpad_row)
    bench.row(table, "`verify` of it, against hashing each file", verify_row)
    bench.row(table, "`inspect` of the small files, against reading each header", inspect_row)
    bench.row(table, "An up-to-date rerun on them, against `stat` of each", rerun_row)
    bench.row(table, "`pad` of Parquet in one row group, against padcli on 40", row_group_row)
    fifth = bench.scaled(replace(FLAT_TOKENS, count=400_000))
    gzip = {"format": "hdf5", "compression": "gzip"}
    bench.row(table, f"`pad` of {fifth.count:,} sequences to gzip HDF5", pad_row, fifth, "gzip hdf5", gzip)
    bench.row(table, "`pad` of 100 small files", pad_row, replace(SMALL_FILES, count=100), "npy", {"format": "npy"})
    yield table
