"""The recipes of docs/recipes.md give what plain loops do."""

import re
import runpy
import shlex
import subprocess
from pathlib import Path

import numpy as np
import zarr
from numpy.testing import assert_allclose, assert_array_equal

import padcli
from tests.support.cli import COMMAND, ROOT, arrays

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
    (script,) = re.findall(r"```sh\n(padcli stats .*?)```", (ROOT / "docs/recipes.md").read_text(), re.DOTALL)
    subprocess.run(["sh", "-ec", script.replace("padcli ", f"{shlex.join(COMMAND)} ")], check=True)
    train = np.concatenate(load("build/sample/meters/train"), dtype=float)
    for split in ("train", "test"):
        series = [(own - np.nanmean(train)) / np.nanstd(train) for own in load(f"build/sample/meters/{split}")]
        windows = np.array([own[start : start + 120] for own in series for start in range(0, len(own) - 119, 24)])
        found = arrays(f"out/meters/{split}")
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
