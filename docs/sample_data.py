"""Write the small made-up datasets that the docs use: `python docs/sample_data.py FOLDER`."""

import sys
from pathlib import Path

import h5py
import numpy as np
import zarr


def lengths(random, count, shortest, longest):
    """Most are short and a few are long, as in real corpora."""
    return shortest + (random.beta(1.5, 4, count) * (longest - shortest)).astype(int)


def tokens(folder, random):
    """Two HDF5 shards of vlen token ids, between 1 (BOS) and 2 (EOS). Labels hide the first half, the prompt."""
    folder.mkdir(exist_ok=True)
    for shard in range(2):
        ids = [np.r_[1, random.randint(3, 32_000, length), 2] for length in lengths(random, 500, 4, 300)]
        labels = [np.where(np.arange(len(row)) < len(row) // 2, -100, row) for row in ids]
        with h5py.File(folder / f"shard_{shard}.h5", "w") as file:
            for name, rows in {"input_ids": ids, "labels": labels}.items():
                file.create_dataset(name, data=np.fromiter(rows, object), dtype=h5py.vlen_dtype(np.int32))


def speech(folder, random):
    """A folder for each field and a file for each utterance."""
    for number, frames in enumerate(lengths(random, 120, 60, 900)):
        fields = {
            "mel": random.normal(-5, 2, (80, frames)).astype(np.float32),
            "pitch": random.uniform(80, 300, frames).astype(np.float32),
            "phones": random.randint(1, 70, frames // 7).astype(np.int64),
        }
        for name, array in fields.items():
            (folder / name).mkdir(parents=True, exist_ok=True)
            np.save(folder / name / f"utt{number:03}.npy", array)


def vocoder(folder, random):
    """A mel spectrogram and a waveform for each clip, at a hop of 256 samples. The last frame may be short."""
    for number, frames in enumerate(lengths(random, 40, 20, 200)):
        fields = {
            "mel": random.normal(-5, 2, (80, frames)).astype(np.float32),
            "wave": random.randint(-3000, 3000, 256 * frames - random.randint(256)).astype(np.int16),
        }
        for name, array in fields.items():
            (folder / name).mkdir(parents=True, exist_ok=True)
            np.save(folder / name / f"clip{number:02}.npy", array)


def conformers(path, random):
    """An HDF5 group for each molecule, with several geometries of it and an energy for each."""
    with h5py.File(path, "w") as file:
        for number, atoms in enumerate(lengths(random, 30, 3, 30)):
            group, count = file.create_group(f"mol_{number}"), random.randint(1, 9)
            group["elements"] = random.choice([1, 6, 7, 8], atoms).astype(np.int8)
            group["coords"] = random.normal(0, 3, (count, atoms, 3)).astype(np.float32)
            group["energies"] = random.normal(-400, 50, count)


def molecules(path, random):
    """An HDF5 group for each molecule."""
    with h5py.File(path, "w") as file:
        for number, atoms in enumerate(lengths(random, 200, 3, 60)):
            group, coords = file.create_group(f"mol_{number}"), random.normal(0, 3, (atoms, 3)).astype(np.float32)
            group["elements"], group["coords"] = random.choice([1, 6, 7, 8], atoms).astype(np.int8), coords
            group["distances"] = np.linalg.norm(coords[:, None] - coords, axis=-1)
            group["energy"] = random.normal(-400, 50)


def episodes(path, random):
    """A replay buffer in Zarr: all steps end to end, and where each episode ends."""
    ends = lengths(random, 40, 20, 400).cumsum()
    store = zarr.open_group(path, mode="w")
    store.create_array("data/obs", data=random.normal(size=(ends[-1], 12)).astype(np.float32))
    store.create_array("data/action", data=random.uniform(-1, 1, (ends[-1], 4)).astype(np.float32))
    store.create_array("meta/episode_ends", data=ends)


def stream(path, random):
    """Token ids with no header, each document ending in 50256."""
    documents = [np.r_[random.randint(0, 50_256, length), 50_256] for length in lengths(random, 300, 20, 900)]
    np.concatenate(documents).astype(np.uint16).tofile(path)


def hopper(path, random):
    """Steps end to end, as in D4RL. An episode ends in a fall or at 100 steps, and the last is unfinished."""
    steps = np.minimum(lengths(random, 20, 20, 300), 100)
    is_last = np.isin(np.arange(steps.sum() + 30) + 1, steps.cumsum())
    timeouts = np.isin(np.arange(len(is_last)) + 1, steps.cumsum()[steps == 100])
    with h5py.File(path, "w") as file:
        file["observations"] = random.normal(size=(len(is_last), 11)).astype(np.float32)
        file["terminals"], file["timeouts"] = is_last & ~timeouts, timeouts


def speakers(folder, random):
    """A folder for each speaker, all with the same names for their files."""
    for speaker in ("anna", "ben"):
        (folder / speaker).mkdir(parents=True, exist_ok=True)
        for number, frames in enumerate(lengths(random, 5, 60, 900)):
            np.save(folder / speaker / f"u{number}.npy", random.uniform(80, 300, frames).astype(np.float32))


def write_all(folder):
    folder.mkdir(parents=True, exist_ok=True)
    savers = {"tokens": tokens, "speech": speech, "molecules.h5": molecules, "episodes.zarr": episodes}
    savers |= {"vocoder": vocoder, "conformers.h5": conformers}
    savers |= {"train.bin": stream, "hopper.hdf5": hopper, "speakers": speakers}
    for name, save in savers.items():
        save(folder / name, np.random.RandomState(0))  # its stream is the same in every NumPy


if __name__ == "__main__":
    write_all(Path(sys.argv[1]))
