"""Write the small made-up datasets that the docs use: `python docs/sample_data.py FOLDER`."""

import csv
import json
import pickle
import sys
import wave
from pathlib import Path

import h5py
import numpy as np
import pyarrow as pa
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


def meters(folder, random):
    """A file of hourly readings for each meter, with a daily cycle. About one in a hundred is missing."""
    for split, count in {"train": 12, "test": 3}.items():
        (folder / split).mkdir(parents=True, exist_ok=True)
        for number, hours in enumerate(lengths(random, count, 200, 2000)):
            load = 300 + 80 * np.sin(np.arange(hours) * np.pi / 12) + random.normal(0, 20, hours)
            load[random.rand(hours) < 0.01] = np.nan
            np.save(folder / split / f"meter{number:02}.npy", load.astype(np.float32))


def save_csv(path, header, rows):
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([header, *rows])


def save_json_lines(path, rows):
    path.write_text("".join(f"{json.dumps(row)}\n" for row in rows))


def clips(folder, random):
    """A file for each clip, and a table of their labels in another order."""
    (folder / "mel").mkdir(parents=True, exist_ok=True)
    for number, frames in enumerate(lengths(random, 30, 20, 200)):
        np.save(folder / f"mel/{number:03}.npy", random.normal(-5, 2, (frames, 40)).astype(np.float32))
    save_csv(folder / "labels.csv", ["clip", "species"], [(clip, clip % 7) for clip in random.permutation(30)])


def hospital(folder, random):
    """Events in three shards and in no order, an outcome for each patient, and a list of ids for each split."""
    folder.mkdir(exist_ok=True)
    patients = 1000 + random.permutation(100)
    owners = random.permutation(patients.repeat(lengths(random, 100, 3, 150)))
    for shard, ids in enumerate(np.array_split(owners, 3)):
        times = np.datetime64("2024-01-01T00:00:00") + random.randint(0, 10**7, len(ids)).astype("timedelta64[s]")
        rows = zip(ids, times, random.normal(80, 12, len(ids)).round(1), random.randint(1, 500, len(ids)))
        save_csv(folder / f"events-{shard}.csv", ["patient_id", "time", "heart_rate", "code"], rows)
    save_csv(folder / "outcomes.csv", ["patient_id", "died"], zip(patients, random.binomial(1, 0.1, 100)))
    for split, ids in {"train": patients[:80], "test": patients[80:]}.items():
        np.savetxt(folder / f"{split}.txt", ids, "%d")


def gestures(folder, random):
    """A folder for each class, and a CSV file of accelerations for each recording."""
    for kind in ("circle", "swipe", "tap"):
        (folder / kind).mkdir(parents=True, exist_ok=True)
        for number, steps in enumerate(lengths(random, 8, 20, 150)):
            save_csv(folder / kind / f"{number}.csv", ["ax", "ay", "az"], random.normal(size=(steps, 3)).round(3))


def icu(folder, random):
    """Vital signs with gaps, and drugs, which some stays lack. A patient may have several stays."""
    folder.mkdir(exist_ok=True)
    stays, drugs = [(100 + number // 2, 1 + number % 2) for number in range(40)], ["heparin", "insulin", "propofol"]
    vitals = [
        (*stay, hour, *(value if random.rand() < 0.9 else "" for value in random.randint([60, 12, 90], [120, 25, 100])))
        for stay, hours in zip(stays, lengths(random, 40, 6, 100))
        for hour in random.permutation(hours)
    ]
    given = [(*stay, hour, random.choice(drugs)) for stay in stays for hour in random.permutation(random.randint(5))]
    save_csv(folder / "vitals.csv", ["patient", "stay", "hour", "pulse", "breaths", "oxygen"], vitals)
    save_csv(folder / "drugs.csv", ["patient", "stay", "hour", "drug"], given)
    outcomes = [(*stay, random.choice(["home", "ward", "died"])) for stay in stays]
    save_csv(folder / "stays.csv", ["patient", "stay", "outcome"], outcomes)


def ratings(path, random):
    """What each user watched, in no order. Item ids start at 1."""
    users = random.permutation(np.arange(50).repeat(lengths(random, 50, 4, 70)))
    rows = zip(users, random.randint(1, 1000, len(users)), random.permutation(len(users)) + 10**9)
    save_csv(path, ["user_id", "item_id", "timestamp"], rows)


def demos(path, random):
    """An HDF5 group for each demonstration, as robomimic saves them, and a list of the names in each split."""
    with h5py.File(path, "w") as file:
        for number, steps in enumerate(lengths(random, 12, 20, 120)):
            file[f"data/demo_{number}/actions"] = random.uniform(-1, 1, (steps, 7))
            file[f"data/demo_{number}/obs/robot0_eef_pos"] = random.normal(size=(steps, 3))
            file[f"data/demo_{number}/dones"] = (np.arange(steps) == steps - 1).astype(int)
        file["mask/train"] = np.array([f"demo_{number}" for number in range(10)], "S")


def videos(folder, random):
    """A folder for each class, and a file of tiny frames for each clip."""
    for kind in ("jump", "wave"):
        (folder / kind).mkdir(parents=True, exist_ok=True)
        for number, frames in enumerate(lengths(random, 6, 5, 90)):
            np.save(folder / kind / f"{number}.npy", random.randint(0, 256, (frames, 8, 8, 3), np.uint8))


def clouds(folder, random):
    """The points of each scan, and the class of each point."""
    for number, count in enumerate(lengths(random, 8, 500, 6000)):
        for name, array in {"xyz": random.rand(count, 3).astype("f4"), "part": random.randint(0, 5, count)}.items():
            (folder / name).mkdir(parents=True, exist_ok=True)
            np.save(folder / name / f"scan{number}.npy", array)


def raw(folder, random):
    """Files that need Python to load them: sounds, and a pickle of named takes."""
    (folder / "sounds").mkdir(parents=True, exist_ok=True)
    for number, length in enumerate(lengths(random, 8, 800, 8000)):
        with wave.open(str(folder / f"sounds/clip{number}.wav"), "wb") as file:
            file.setparams((1, 2, 16_000, 0, "NONE", ""))
            file.writeframes(random.normal(0, 3000, length).astype("<i2").tobytes())
    takes = [(f"take{n}", random.rand(length, 6).astype("f4")) for n, length in enumerate(lengths(random, 20, 5, 60))]
    (folder / "takes.pkl").write_bytes(pickle.dumps(takes))


def jets(path, random):
    """A line for each jet, with a list of its tracks."""
    tracks = [random.gamma(2, 3, (count, 2)).round(2) for count in lengths(random, 200, 1, 50)]
    rows = ({"tracks": [{"pt": pt, "eta": eta} for pt, eta in own], "flavour": len(own) % 3} for own in tracks)
    save_json_lines(path, rows)


def reviews(path, random):
    """A line for each review, with the token ids of each of its sentences."""
    sizes = [lengths(random, count, 2, 45) for count in lengths(random, 100, 1, 25)]
    documents = [[random.randint(1, 30_000, size).tolist() for size in own] for own in sizes]
    save_json_lines(path, ({"tokens": tokens, "stars": 1 + len(tokens) % 5} for tokens in documents))


def texts(random, count, shortest, longest):
    """Lists of token ids below 50. Those below 4 are left for the special tokens."""
    return [random.randint(4, 50, length).tolist() for length in lengths(random, count, shortest, longest)]


def chats(random):
    """The user and the assistant take turns, each of which ends in 2."""
    columns = {"input_ids": [], "attention_mask": [], "assistant_masks": []}
    for exchanges in random.randint(1, 4, 200):
        turns = [[*text, 2] for text in texts(random, 2 * exchanges, 2, 70)]
        ids = [1, *(token for turn in turns for token in turn)]
        columns["input_ids"].append(ids)
        columns["attention_mask"].append([1] * len(ids))
        columns["assistant_masks"].append([0, *(number % 2 for number, turn in enumerate(turns) for _ in turn)])
    return columns


def completions(random):
    """The first example is short enough to print."""
    prompts, answers = texts(random, 199, 3, 120), texts(random, 199, 1, 140)
    return {"prompt_ids": [[11, 12, 13], *prompts], "completion_ids": [[21, 22], *answers]}


def preferences(random):
    return {name: texts(random, 200, 2, 120) for name in ("prompt_ids", "chosen_ids", "rejected_ids")}


def pairs(random):
    sentences = {"premise_ids": texts(random, 200, 3, 80), "hypothesis_ids": texts(random, 200, 3, 50)}
    return sentences | {"label": random.randint(0, 3, 200).tolist()}


def transcripts(random):
    frames = lengths(random, 40, 30, 260)
    features = [list(random.normal(size=(count, 80)).astype(np.float32)) for count in frames]
    return {"input_features": features, "labels": [random.randint(4, 50, count // 8).tolist() for count in frames]}


def save_to_disk(folder, columns):
    """The files of a Hugging Face dataset that padcli reads: an Arrow stream, and the state that lists it."""
    folder.mkdir(exist_ok=True)
    table, shard = pa.table(columns), "data-00000-of-00001.arrow"
    with pa.ipc.new_stream(str(folder / shard), table.schema) as writer:
        writer.write_table(table)
    (folder / "state.json").write_text(json.dumps({"_data_files": [{"filename": shard}]}))
    (folder / "dataset_info.json").write_text("{}")


def write_all(folder):
    folder.mkdir(parents=True, exist_ok=True)
    savers = {"tokens": tokens, "speech": speech, "molecules.h5": molecules, "episodes.zarr": episodes}
    savers |= {"vocoder": vocoder, "conformers.h5": conformers}
    savers |= {"train.bin": stream, "hopper.hdf5": hopper, "speakers": speakers, "meters": meters, "raw": raw}
    savers |= {"clips": clips, "hospital": hospital, "jets.jsonl": jets, "reviews.jsonl": reviews}
    savers |= {"gestures": gestures, "icu": icu, "ratings.csv": ratings, "demos.hdf5": demos}
    savers |= {"videos": videos, "clouds": clouds}
    for name, save in savers.items():
        save(folder / name, np.random.RandomState(0))  # its stream is the same in every NumPy
    for columns in (chats, completions, preferences, pairs, transcripts):
        save_to_disk(folder / columns.__name__, columns(np.random.RandomState(0)))


if __name__ == "__main__":
    write_all(Path(sys.argv[1]))
