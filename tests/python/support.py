from tests.support.reference import assert_same


def numbers(batches):
    return [batch["_index"].tolist() for batch in batches]


def assert_same_batches(batches, expected):
    assert len(batches) == len(expected)
    for batch, other in zip(batches, expected, strict=True):
        assert list(batch) == list(other)
        for name, array in batch.items():
            assert_same(array, other[name], name)
