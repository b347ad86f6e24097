"""The recipes of docs/recipes/ give what plain loops do."""

import csv
import json
import re
import runpy
import shlex
import subprocess
from pathlib import Path

import h5py
import numpy as np
import zarr
from numpy.testing import assert_allclose, assert_array_equal

import padcli
from tests.support.cli import COMMAND, ROOT, arrays, run

SAMPLES = runpy.run_path(ROOT / "docs/sample_data.py")
CONFIGS = ROOT / "configs"


def sample(kind, path="data"):
    SAMPLES[kind](Path(path), np.random.RandomState(0))
    return path


def load(folder):
    return [np.load(path) for path in sorted(Path(folder).glob("*.npy"))]


def stacked(sequences, width, value=0):
    """Padded along their last dimension."""
    rows = np.full((len(sequences), *sequences[0].shape[:-1], width), value, sequences[0].dtype)
    for row, sequence in zip(rows, sequences):
        row[..., : sequence.shape[-1]] = sequence
    return rows


def test_action_chunks():
    padcli.pad(sample("episodes", "data.zarr"), "out", CONFIGS / "chunks.yaml")
    store, found = zarr.open_group("data.zarr", mode="r"), arrays()
    ends = store["meta/episode_ends"][:].tolist()
    steps = [(step, first, end) for first, end in zip([0, *ends], ends) for step in range(first, end)]
    history = [[max(step - 1, first), step] for step, first, _ in steps]
    chunks = [np.minimum(step + np.arange(16), end - 1) for step, _, end in steps]
    assert_array_equal(found["obs"], store["data/obs"][:][history], strict=True)
    assert_array_equal(found["action"], store["data/action"][:][chunks], strict=True)
    assert_array_equal(found["action.mask"], [step + np.arange(16) < end for step, _, end in steps])


def test_forecasting():
    sample("meters", "build/sample/meters")
    Path("configs").symlink_to(CONFIGS)
    page = (ROOT / "docs/recipes/time-series.md").read_text()
    script = "\n".join(re.findall(r"^\$ (.*forecast\.yaml.*)", page, re.MULTILINE))
    subprocess.run(["sh", "-ec", script.replace("padcli ", f"{shlex.join(COMMAND)} ")], check=True)
    train = np.concatenate(load("build/sample/meters/train"), dtype=float)
    for split in ("train", "test"):
        series = [(own - np.nanmean(train)) / np.nanstd(train) for own in load(f"build/sample/meters/{split}")]
        windows = np.array([own[start : start + 120] for own in series for start in range(0, len(own) - 119, 24)])
        batches = padcli.open(f"out/meters/{split}")
        found = {name: np.concatenate([batch[name] for batch in batches]) for name in ("past", "future")}
        assert_allclose(found["past"], np.nan_to_num(windows[:, :96]), atol=1e-6)
        assert_allclose(found["future"], windows[:, 96:], atol=1e-6)
        assert np.isnan(found["future"]).any()


def test_a_budget_of_frames():
    batches = padcli.batches(sample("speech"), CONFIGS / "budget.yaml")
    mels, phones, groups = load("data/mel"), load("data/phones"), [[]]
    for number in sorted(range(len(mels)), key=lambda number: mels[number].shape[1]):
        if len(groups[-1]) == 24 or (len(groups[-1]) + 1) * mels[number].shape[1] > 4000:
            groups.append([])
        groups[-1].append(number)
    for batch, group in zip(batches, groups, strict=True):
        for name, sequences, value in ("mel", mels, -11.5), ("phones", phones, 0):
            own = [sequences[number] for number in group]
            assert_array_equal(batch[name], stacked(own, max(row.shape[-1] for row in own), value), strict=True)


def test_transcripts_are_as_wide_as_their_bucket_needs():
    batches = padcli.batches(sample("speech"), CONFIGS / "speech.yaml")
    frames, phones = np.array(list(map(len, load("data/pitch")))), load("data/phones")
    bucket_of = np.searchsorted([277, 470, 723], frames)
    for batch in batches:
        bucket = bucket_of[batch["_index"][0]]
        longest = max(len(own) for own, other in zip(phones, bucket_of) if other == bucket)
        assert_array_equal(batch["phones"], stacked([phones[at] for at in batch["_index"]], -(-longest // 8) * 8))


def test_overlapping_rows_lose_no_target():
    rows = padcli.batches(sample("stream", "train.bin"), CONFIGS / "next_token.yaml")
    stream = np.fromfile("train.bin", np.uint16)
    expected = [stream[start : start + 257] for start in range(0, len(stream) - 1, 256)]
    assert_array_equal([row["tokens"] for row in rows], stacked(expected, 257), strict=True)


def test_vocoder_crops_are_aligned_and_new_in_each_epoch():
    batches = padcli.batches(sample("vocoder"), CONFIGS / "vocoder.yaml")
    mels, waves, starts = load("data/mel"), load("data/wave"), [{}, {}]
    for epoch in (0, 1):
        for batch in batches.with_epoch(epoch):
            crops = dict(zip(batch["_index"].tolist(), batch["mel.starts"].tolist()))
            starts[epoch] |= crops
            assert_array_equal(batch["mel"], stacked([mels[n][:, at : at + 32] for n, at in crops.items()], 32, -11.5))
            assert_array_equal(batch["wave"], stacked([waves[n][256 * at :][:8192] for n, at in crops.items()], 8192))
    assert sum(starts[0][clip] != starts[1][clip] for clip in range(40)) > 25


def test_the_diffusion_policy_windows_are_those_of_a_loop():
    run("pad", sample("episodes", "data.zarr"), "-o", "out", "-c", CONFIGS / "diffusion_policy.yaml")
    store = zarr.open_group("data.zarr", mode="r")
    episodes = np.split(store["data/action"][...], store["meta/episode_ends"][:-1])
    windows = [
        steps[np.arange(start, start + 16).clip(0, len(steps) - 1)]
        for steps in episodes
        for start in range(-1, len(steps) - 16 + 7 + 1)
    ]
    assert_array_equal(arrays()["action"], np.stack(windows), strict=True)


def test_each_conformer_gets_a_row():
    run("pad", sample("conformers", "data.h5"), "-o", "out", "-c", CONFIGS / "conformers.yaml")
    padded = arrays()
    with h5py.File("data.h5") as file:
        molecules = [file[f"mol_{number}"] for number in range(len(file))]
        rows = [(group["elements"][:], coords) for group in molecules for coords in group["coords"][:]]
    for (elements, coords), row_elements, row_coords in zip(rows, padded["elements"], padded["coords"], strict=True):
        assert_array_equal(row_elements[: len(elements)], elements)
        assert_array_equal(row_coords[0, : len(elements)], coords)


def test_the_tokens_policy_keeps_the_start_and_the_last_token():
    run("pad", sample("tokens"), "-o", "out", "-c", CONFIGS / "tokens.yaml")
    found = arrays()
    index = found["_index"].ravel()
    for name, value in {"input_ids": 0, "labels": -100}.items():
        sequences = []
        for shard in (0, 1):
            with h5py.File(f"data/shard_{shard}.h5") as file:
                sequences += list(file[name][:])
        kept = [np.r_[sequences[at][:-1][:191], sequences[at][-1]] if at >= 0 else np.int32([]) for at in index]
        expected = [np.pad(row, (0, 192 - len(row)), constant_values=value) for row in kept]
        assert_array_equal(found[name].reshape(-1, 192), np.array(expected), strict=True)


def test_each_clip_gets_its_label():
    run("pad", sample("clips"), "-o", "clips", "-c", CONFIGS / "labelled.yaml")
    assert arrays("clips")["species"].tolist() == [clip % 7 for clip in range(30)]


def test_the_last_events_of_each_patient():
    def rows(pattern):
        return [row for path in sorted(Path().glob(pattern)) for row in csv.DictReader(path.read_text().splitlines())]

    listed = Path(sample("hospital", "hospital"), "test.txt")
    run("pad", listed.parent, "-o", "out", "-c", CONFIGS / "events.yaml", "--ids", listed)
    events = sorted(rows("hospital/events-*.csv"), key=lambda row: row["time"])
    died, found = {row["patient_id"]: int(row["died"]) for row in rows("hospital/outcomes.csv")}, arrays()
    for patient, codes, outcome in zip(listed.read_text().split(), found["code"], found["died"], strict=True):
        assert codes[codes > 0].tolist() == [int(row["code"]) for row in events if row["patient_id"] == patient][-48:]
        assert outcome == died[patient]


def test_the_top_tracks_of_each_jet():
    run("pad", sample("jets", "jets.jsonl"), "-o", "jets", "-c", CONFIGS / "tracks.yaml")
    for line, etas in zip(Path("jets.jsonl").read_text().splitlines(), arrays("jets")["eta"], strict=True):
        top = sorted(json.loads(line)["tracks"], key=lambda track: -track["pt"])[:16]
        assert_array_equal(etas[: len(top)], np.float32([track["eta"] for track in top]))


def test_gestures_and_the_comments_of_init_give_the_same():
    files = sorted(Path(sample("gestures")).glob("*/*.csv"))
    signals = [np.loadtxt(file, delimiter=",", skiprows=1).T for file in files]
    expected = stacked(signals, max(one.shape[1] for one in signals)).transpose(0, 2, 1)
    classes = [["circle", "swipe", "tap"].index(file.parent.name) for file in files]
    run("pad", "data", "-o", "out", "-c", CONFIGS / "gestures.yaml")
    assert_array_equal(arrays()["imu"], expected.astype("float32"), strict=True)
    text = run("init", "data", "--reading", 1).stdout
    Path("pad.yaml").write_text(re.sub(r"# (\w+: \{(from|placeholder))", r"\1", text))
    run("pad", "data", "-o", "second", "-c", "pad.yaml")
    assert_array_equal(arrays("second")["features"], expected, strict=True)
    assert arrays()["gesture"].tolist() == arrays("second")["label"].tolist() == classes


def test_the_labels_that_init_offers_for_a_chat():
    SAMPLES["save_to_disk"](Path("data"), chats := SAMPLES["chats"](np.random.RandomState(0)))
    Path("pad.yaml").write_text(run("init", "data").stdout.replace("# labels:", "labels:"))
    for row, ids, mask in zip(padcli.batches("data", "pad.yaml"), chats["input_ids"], chats["assistant_masks"]):
        assert_array_equal(row["labels"][: len(ids)], np.where(mask, ids, -100))


def table_rows(path, order):
    return sorted(csv.DictReader(Path(path).read_text().splitlines()), key=lambda row: int(row[order]))


def test_icu_stays():
    run("pad", sample("icu"), "-o", "out", "-c", CONFIGS / "icu.yaml")
    found, tables = arrays(), [table_rows(f"data/{name}.csv", "hour") for name in ("vitals", "drugs")]
    assert (found["drugs.lengths"] == 0).any()
    for at, stay in enumerate(table_rows("data/stays.csv", "patient")):
        vitals, drugs = ([row for row in rows if row.items() > dict(list(stay.items())[:2]).items()] for rows in tables)
        values = [[float(row[name] or "nan") for name in ("pulse", "breaths", "oxygen")] for row in vitals[:48]]
        assert_array_equal(found["vitals"][at, : found["vitals.lengths"][at]], values)
        codes = [["none", "heparin", "insulin", "propofol"].index(row["drug"]) for row in drugs]
        assert found["drugs"][at].tolist() == [*codes, 0, 0, 0, 0][:4]
        assert ["home", "ward", "died"][found["outcome"][at]] == stay["outcome"]


def test_next_items_never_show_the_one_that_is_held_out():
    rows = table_rows(sample("ratings", "ratings.csv"), "timestamp")
    train, test = (padcli.batches("ratings.csv", CONFIGS / f"{name}.yaml") for name in ("next_item", "held_out"))
    for user in range(50):
        *history, last = (int(row["item_id"]) for row in rows if int(row["user_id"]) == user)
        assert train[user]["items"].tolist() == ([0] * 20 + history[:-1])[-20:]
        assert train[user]["next"].tolist() == ([0] * 20 + history[1:])[-20:]
        assert (test[user]["items"].tolist(), test[user]["target"].tolist()) == (([0] * 20 + history)[-20:], [last])


def test_the_training_demonstrations():
    run("pad", sample("demos", "demos.hdf5"), "-o", "out", "-c", CONFIGS / "demos.yaml")
    with h5py.File("demos.hdf5") as file:
        actions = [file[f"data/{name}/actions"][:].T.astype("float32") for name in file["mask/train"].asstr()]
    expected = stacked(actions, max(one.shape[1] for one in actions)).transpose(0, 2, 1)
    assert_array_equal(arrays()["actions"], expected, strict=True)


def test_video_frames():
    run("pad", sample("videos"), "-o", "out", "-c", CONFIGS / "videos.yaml")
    for clip, row in zip(load("data/jump") + load("data/wave"), arrays()["frames"], strict=True):
        kept = np.arange(16) * (len(clip) - 1) // 15 if len(clip) > 16 else np.minimum(np.arange(16), len(clip) - 1)
        assert_array_equal(row, clip[kept], strict=True)
    assert arrays()["action"].tolist() == [0] * 6 + [1] * 6


def test_points_keep_their_classes_and_differ_by_epoch():
    batches = padcli.batches(sample("clouds"), CONFIGS / "clouds.yaml")
    points, parts, draws = load("data/xyz"), load("data/part"), set()
    for batch in [*batches.with_epoch(0), *batches.with_epoch(1)]:
        for scan, xyz, part, mask in zip(*(batch[name] for name in ("_index", "xyz", "part", "xyz.mask"))):
            place_of = {point.tobytes(): at for at, point in enumerate(points[scan])}
            kept = [place_of[point.tobytes()] for point in xyz[mask]]
            assert kept == sorted(set(kept)) and len(kept) == min(len(place_of), 1024)
            assert_array_equal(part[mask], parts[scan][kept])
            draws.add((scan, tuple(kept)))
    assert len(draws) == 8 + sum(len(cloud) > 1024 for cloud in points)
