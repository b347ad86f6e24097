"""Values that a setting cannot take, and settings that cannot go together."""

from pathlib import Path

import pytest

import padcli

ONE = 'fields: {x: {from: "x/{id}", dims: [t]}}'
TWO = 'fields: {x: {from: "x/{id}", dims: [t]}, y: {from: "y/{id}", dims: [u]}}'
SQUARE = 'fields: {x: {from: "x/{id}", dims: [t, t]}}'
LABEL = 'fields: {x: {from: "x/{id}", dims: [t]}, y: {from: "y/{id}", dims: []}}'


def plan(fields, settings):
    Path("p.yaml").write_text("\n".join([fields, *settings.split("; ")]))
    return padcli.pad("data", "out", "p.yaml", dry_run=True, workers=1)


@pytest.mark.parametrize(
    ("fields", "settings", "message"),
    [
        (ONE, "length: 0", "line 2: length cannot be '0'"),
        (ONE, "length: 8.5", "a whole number"),
        (ONE, "length: true", "a whole number"),
        (ONE, "length: p0", "a percentile such as p99"),
        (ONE, "length: p101", "a percentile such as p99"),
        (ONE, "pad_side: Left", "Did you mean 'left'"),
        (ONE, "max_loss: 0.01", "a percentage"),
        (ONE, "dtype: str", "a NumPy number type"),
        (ONE, "mask: 2", "true or false"),
        (ONE, "pad_value: 0.5", "cannot hold in int32"),
        (ONE, "pad_value: 1e400", "a number"),
        (ONE, "pack: {max_per_rows: 2}", "Did you mean 'max_per_row'"),
        (ONE, "batch: 3", "batch: {size: 32}"),
        (ONE, "axes: {tt: {length: 8}}", "no field has an axis 'tt'. Did you mean 't'"),
        ("fields: {_x: {}}", "", "cannot name a field"),
        ("fields: {a.b: {}}", "", "cannot name a field"),
        ("fields: {x: {dims: [80, t]}}", "", "'80' cannot name an axis"),
        ("fields: {x: {offsets: a, lengths: b}}", "", "both offsets and lengths"),
        (ONE, "truncate: drop", "line 2: truncate needs a limit"),
        (ONE, "axes: {t: {length: batch, truncate: keep_end}}; batch: {size: 2}", "needs a limit"),
        (TWO, "axes: {t: {length: 8}, u: {truncate: keep_end}}", "truncate on axis 'u' needs a limit"),
        (ONE, "length: 8; overlap: 1", "line 3: overlap needs truncate: split"),
        (ONE, "length: 4; truncate: split; overlap: 4", "less than the width"),
        (ONE, "length: 4; truncate: split; protect_end: 1", "protect_end needs"),
        (ONE, "length: 9; truncate: random; protect_start: 5; protect_end: 5", "more than the width"),
        (ONE, "length: p99", "needs truncate"),
        (ONE, "length: batch", "needs batch.size"),
        (ONE, "length: 9; multiple_of: 4", "Use 12"),
        (ONE, "buckets: [4, 9]; min_length: 5", "below min_length"),
        (ONE, "buckets: [8, 4]", "must ascend"),
        (ONE, "buckets: [4, 8]; length: 9", "the last bucket is 8"),
        (ONE, "buckets: 2; length: batch; batch: {size: 2}", "cannot go with"),
        (TWO, "buckets: 2", "one axis at most"),
        (TWO, "length: 4; truncate: split", "one axis at most"),
        (TWO, "axes: {t: {length: {same_as: u}}, u: {length: {same_as: t}}}", "in a circle"),
        (TWO, "axes: {t: {length: 9}, u: {length: {same_as: t}, multiple_of: 2}}", "breaks min_length or multiple_of"),
        (SQUARE, "length: 4; truncate: split", "uses axis 't' twice"),
        (SQUARE, "positions: true", "exactly one ragged dimension"),
        (ONE, "max_length: 9; multiple_of: 4", "max_length 9 is not a multiple of 4"),
        (ONE, "max_length: 4; min_length: 5", "max_length 4 is below min_length"),
        (ONE, "max_length: 8; length: 9", "the width 9 is above max_length"),
        (ONE, "max_length: 8; buckets: [4, 9]", "the width 9 is above max_length"),
        (TWO, "axes: {t: {length: 9}, u: {length: {same_as: t}, max_length: 8}}", "is above max_length"),
        (ONE, "length: 8; pad_before: 1", "pad_before needs truncate: split"),
        (ONE, "length: 4; truncate: split; pad_after: 4", "pad_after must be less than the width"),
        (ONE, "length: 4; truncate: split; pad_before: 1; pad_side: left", "needs pad_side: right"),
        (ONE, "length: 4; truncate: split; pad_before: 1; buckets: 2", "no pack, buckets"),
        (ONE, "length: 4; truncate: split; pad_after: 1; pack: true", "no pack, buckets"),
        (ONE, "pack: concat", "a whole number"),
        (ONE, "pack: concat; length: 4; truncate: split", "Leave truncate out"),
        (ONE, "pack: concat; length: 4; batch: {order: ascending}", "order: source or shuffle"),
        (ONE, "segments: false", "segments needs pack"),
        (ONE, "if_no_target: drop", "if_no_target needs ignore"),
        (ONE, "ignore: 0.5", "ignore is 0.5"),
        (TWO, "axes: {u: {times: 2}}", "needs follows"),
        (TWO, "axes: {u: {follows: true}}", "the name of an axis, or false"),
        (TWO, "axes: {u: {follows: tt}}", "no field has an axis 'tt'"),
        (TWO, "axes: {u: {follows: u}}", "itself follows"),
        (TWO, "axes: {u: {follows: t}, t: {follows: u}}", "itself follows"),
        (TWO, "axes: {u: {follows: t, length: p50}}", "which decides its length"),
        (TWO, "axes: {u: {follows: t}, t: {length: {same_as: u}}}", "same_as cannot name 'u'"),
        (TWO, "axes: {u: {follows: t}}; length: 4; truncate: keep_end; protect_end: 1", "cannot have pack, protect"),
        (ONE, "pack: true", "a whole number"),
        (ONE, "pack: true; length: 8; pad_side: left", "pad_side: right"),
        (ONE, "pack: true; length: 8; pad_mode: edge", "pad_mode: constant"),
        (LABEL, "pack: true; length: 8", "'y' has dims []"),
        (ONE, "boundary_value: -100", "needs pack"),
        (ONE, "pack: true; length: 8; boundary_value: 0.5", "boundary_value is 0.5"),
        (ONE, "length: batch\nbatch: {last: drop, max_elements: 9}", "Leave last out"),
        (ONE, "batch: {max_elements: 5}", "one row has 6 cells"),
        (ONE, "batch: {last: drop}", "needs batch.size"),
        (ONE, "batch: {by: t}", "needs order"),
        (TWO, "batch: {order: ascending}", "batch.by, one of: t, u"),
        (ONE, "batch: {size: 3}; output: {shard_rows: 2}", "less than one batch"),
        (ONE, "output: {compression: gzip}", "needs format: hdf5 or zarr"),
    ],
)
def test_refused(fields, settings, message):
    with pytest.raises(padcli.PolicyError) as error:
        plan(fields, settings)
    assert message in str(error.value)


@pytest.mark.parametrize(
    ("settings", "widths"),
    [
        ("length: 12; axes: {t: {length: 7}}", {"t": [7], "u": [12]}),
        ("truncate: drop; axes: {t: {length: 4}}", {"t": [4], "u": [9]}),
        ("truncate: split; overlap: 1; axes: {u: {length: 4}}", {"t": [6], "u": [4]}),
        ("length: {same_as: u}", {"t": [9], "u": [9]}),
        ("min_length: 7; multiple_of: 4", {"t": [8], "u": [12]}),
        ("length: p100.0; truncate: drop; max_loss: 100.0%", {"t": [6], "u": [9]}),
        ("axes: {u: {buckets: 2}}; batch: {order: descending}", {"t": [6], "u": [4, 9]}),
    ],
)
def test_the_top_level_is_the_default_for_every_axis(settings, widths):
    assert {name: axis["widths"] for name, axis in plan(TWO, settings)["axes"].items()} == widths
