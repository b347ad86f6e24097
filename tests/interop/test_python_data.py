"""Each kind of Python data that `save`, `pad` and `batches` take, from the library itself."""

import datasets
import duckdb
import numpy as np
import pandas as pd
import PIL.Image
import polars as pl
import pyarrow as pa
import pytest
import torch
from torch.utils.data import DataLoader

import padcli

TOKENS = [[5, 6, 7], [8], [], [9, 10]]
COLUMNS = {"x": TOKENS, "y": [0, 1, 2, 3], "text": list("abcd")}
EVENTS = {"user": list("babab"), "time": [3, 2, 1, 1, 2], "item": [13, 22, 11, 21, 12]}
BY_USER = {"group_by": "user", "sort_by": "time", "fields": {"item": {}}}


def only_batch(data, policy=()):
    (batch,) = padcli.batches(data, {"batch": {"size": 99}, **dict(policy)})
    return batch


def unpadded(batch, name="x"):
    return [row.tolist() for row in padcli.unpad_sequences(batch[name], batch[f"{name}.lengths"])]


def examples():
    return ({name: column[number] for name, column in COLUMNS.items()} for number in range(len(TOKENS)))


class Indexed(torch.utils.data.Dataset):
    def __len__(self):
        return len(TOKENS)

    def __getitem__(self, number):
        return {"x": torch.tensor(TOKENS[number % 4], dtype=torch.int32), "y": torch.tensor(number)}


class Streamed(torch.utils.data.IterableDataset):
    def __iter__(self):
        return examples()


def dataset():
    return datasets.Dataset.from_dict(COLUMNS)


TABLES = {
    "pyarrow": lambda: pa.table(COLUMNS),
    "polars": lambda: pl.DataFrame(COLUMNS),
    "duckdb": lambda: duckdb.from_arrow(pa.table(COLUMNS)).order("y"),
    "pandas of lists": lambda: pd.DataFrame(COLUMNS),
    "pandas of arrays": lambda: pd.DataFrame(COLUMNS | {"x": list(map(np.int16, TOKENS))}),
    "pandas of tensors": lambda: pd.DataFrame(COLUMNS).assign(x=lambda frame: frame.x.map(torch.tensor)),
    "pandas with an index": lambda: pd.DataFrame(COLUMNS).set_index(["y", "text"]),
    "pandas on Arrow": lambda: pa.table(COLUMNS).to_pandas(types_mapper=pd.ArrowDtype),
    "Dataset": dataset,
    "Dataset as tensors": lambda: dataset().with_format("torch"),
    "IterableDataset": lambda: dataset().to_iterable_dataset(),
    "torch Dataset": Indexed,
    "torch Subset": lambda: torch.utils.data.Subset(Indexed(), range(4)),
    "torch IterableDataset": Streamed,
    "generator": examples,
}


@pytest.mark.parametrize("kind", TABLES)
def test_each_kind_of_table(kind):
    batch = only_batch(TABLES[kind]())
    assert (unpadded(batch), batch["y"].tolist(), batch["x"].dtype.kind) == (TOKENS, COLUMNS["y"], "i")
    padcli.pad(TABLES[kind](), "out")
    assert np.array_equal(np.load("out/x.npy"), batch["x"])


@pytest.mark.parametrize(
    "make",
    [
        lambda: pd.Series(TOKENS, name="x"),
        lambda: pl.Series("x", TOKENS),
        lambda: pa.chunked_array([TOKENS[:2], TOKENS[2:]]),
        lambda: pa.array(TOKENS),
        lambda: dataset()["x"],
        lambda: [torch.tensor(ids, dtype=torch.int64) for ids in TOKENS],
    ],
)
def test_each_kind_of_lone_field(make):
    batch = only_batch(make())
    assert unpadded(batch, "x" if "x" in batch else "data") == TOKENS


@pytest.mark.parametrize(
    "make",
    [
        lambda: pd.DataFrame(EVENTS).astype({"user": "category", "item": "Int32"}),
        lambda: pd.DataFrame(EVENTS).assign(time=lambda frame: pd.to_datetime(frame.time, unit="D", utc=True)),
        lambda: pl.DataFrame(EVENTS).cast({"user": pl.Categorical}),
        lambda: pl.DataFrame(EVENTS).cast({"user": pl.Enum(["b", "a"]), "time": pl.Date}),
        lambda: duckdb.from_arrow(pa.table(EVENTS)).select("user::ENUM('b', 'a') AS user, time, item"),
    ],
)
def test_a_long_table(make):
    batches = padcli.batches(make(), BY_USER)
    rows = {batches.ids[row["_index"]]: row["item"].tolist() for row in batches}
    assert rows == {"a": [21, 22, 0], "b": [11, 12, 13]}


CHANGES = {
    "shuffled": lambda data: data.shuffle(seed=1),
    "selected": lambda data: data.select([3, 0]),
    "filtered": lambda data: data.filter(lambda example: example["x"]),
    "renamed": lambda data: data.rename_columns({"x": "old", "y": "x"}).rename_columns({"old": "x", "x": "y"}),
    "mapped": lambda data: data.map(lambda example: {"x": example["x"] * 2}),
    "split": lambda data: data.train_test_split(0.5, seed=0)["test"],
    "transformed": lambda data: data.with_transform(lambda rows: rows | {"x": [[*ids, 1] for ids in rows["x"]]}),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_dataset_is_read_as_it_shows_itself(change):
    dataset().save_to_disk("stored")
    data = CHANGES[change](datasets.load_from_disk("stored"))
    batch = only_batch(data)
    assert (unpadded(batch), batch["y"].tolist()) == (data[:]["x"], data[:]["y"])


def test_a_dataset_keeps_its_stored_dtypes_and_its_chosen_columns():
    kinds = {"x": datasets.List(datasets.Value("uint16")), "mel": datasets.Array2D((None, 2), "float64")}
    mels = [np.full((len(ids) + 1, 2), 0.1) for ids in TOKENS]
    features = datasets.Features(kinds | {"y": datasets.ClassLabel(4)})
    data = datasets.Dataset.from_dict({"x": TOKENS, "mel": mels, "y": COLUMNS["y"]}, features)
    batch = only_batch(data.with_format("torch", columns=["x", "mel"]))
    assert (batch["x"].dtype, "y" in batch) == (np.uint16, False)
    assert unpadded(batch, "mel") == [mel.tolist() for mel in mels]


def test_a_transform_runs_once():
    calls = []
    batches = padcli.batches(dataset().with_transform(lambda rows: calls.append(rows["y"]) or rows))
    assert [len(list(batches.with_epoch(epoch))) for epoch in range(2)] == [4, 4]
    assert calls == [[0], [1], [2], [3]]


def test_images_are_decoded_and_not_padded():
    pixels = np.arange(4 * 2 * 5 * 3, dtype=np.uint8).reshape(4, 2, 5, 3)
    data = datasets.Dataset.from_dict({"x": TOKENS, "image": list(map(PIL.Image.fromarray, pixels))})
    batch = only_batch(data, {"multiple_of": 8})
    assert np.array_equal(batch["image"], pixels) and batch["x"].shape == (4, 8)


@pytest.mark.parametrize(
    ("make", "advice"),
    [
        (lambda: datasets.DatasetDict(train=dataset()), "data['train']"),
        (lambda: pl.LazyFrame(COLUMNS), "data.collect()"),
        (lambda: DataLoader(Indexed()), "data.dataset"),
    ],
)
def test_what_is_refused_is_told_what_to_pass(make, advice):
    with pytest.raises(padcli.PolicyError) as raised:
        padcli.save(make(), "saved")
    assert advice in str(raised.value)
    assert unpadded(only_batch(eval(advice, {"data": make()}))) == TOKENS


def test_a_frame_for_each_example_is_read_by_its_columns_names():
    frame = pd.DataFrame(EVENTS).assign(day=pd.Timestamp(0), wide=2**53 + 1, half=0.5)
    with pytest.raises(padcli.PolicyError, match=r"\(group for _, group in data\)"):
        padcli.save(frame.groupby("user"), "saved")
    first, second = (group for _, group in frame.groupby("user"))
    batch = only_batch([first, second[frame.columns[::-1]]])
    assert (unpadded(batch, "item"), batch["wide"].max()) == ([[22, 21], [13, 11, 12]], 2**53 + 1)
    assert unpadded(only_batch(pl.DataFrame(EVENTS).partition_by("user")), "item") == [[13, 11, 12], [22, 21]]


def test_columns_that_arrow_has_no_type_for():
    with pytest.warns(UserWarning, match="left out 'huge'"):
        padcli.save(pd.DataFrame({"x": TOKENS[:2], "huge": [2**70, 1]}), "saved")
    with pytest.warns(UserWarning, match="left out 'sparse'"):
        padcli.save([{"x": [1], "sparse": torch.eye(2).to_sparse()}], "saved")
    with pytest.raises(padcli.DataError, match="128-bit"):
        padcli.save(pl.DataFrame(COLUMNS).cast({"y": pl.Int128}), "saved")
