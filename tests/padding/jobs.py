"""The jobs that people write padding helpers for, as data and a policy."""

import numpy as np

from tests.padding.cases import numbers, sequences

FRAMES, PHONES = [7, 12, 3], [2, 5, 4]
_SPEECH = {
    "pitch": sequences([(t,) for t in FRAMES], "float32"),
    "mel": sequences([(80, t) for t in FRAMES], "float32"),
    "alignment": sequences(list(zip(FRAMES, PHONES)), "float32"),
}
_SPEECH_FIELDS = {"pitch": {"dims": ["t"]}, "mel": {"dims": ["_", "t"]}, "alignment": {"dims": ["t", "l"]}}
_PAIRS = {
    "inputs": sequences([(4,), (2,), (3,)]),
    "targets": sequences([(1,), (6,), (4,)]),
    "label": [numbers(np.random.default_rng(n), ()) for n in range(3)],
}
_PAIR_POLICY = {
    "fields": {"inputs": {"dims": ["i"]}, "targets": {"dims": ["o"], "pad_value": -100}, "label": {"dims": []}},
    "axes": {"o": {"length": {"same_as": "i"}, "truncate": "keep_start"}},
}
_MOLECULES = {
    "tokens": sequences([(n,) for n in FRAMES]),
    "coordinates": sequences([(n, 3) for n in FRAMES], "float32"),
    "distances": sequences([(n, n) for n in FRAMES], "float32"),
    "edges": sequences([(n, n, 2) for n in FRAMES], "int8"),
}
_MOLECULE_FIELDS = {name: {"dims": ["n"] * (1 + (name in ("distances", "edges")))} for name in _MOLECULES}

# The data, the policy, and the shape of the last field.
JOBS = {
    "speech": (_SPEECH, {"fields": _SPEECH_FIELDS}, (3, 12, 5)),
    "speech, stated": (
        _SPEECH,
        {"fields": _SPEECH_FIELDS, "axes": {"t": {"length": 20}, "l": {"length": 9}}},
        (3, 20, 9),
    ),
    "pairs": (_PAIRS, _PAIR_POLICY, (3,)),
    "pairs, left": (
        _PAIRS | {"inputs": sequences([(4, 6), (2, 6), (3, 6)])},
        _PAIR_POLICY | {"pad_side": "left"},
        (3,),
    ),
    "any dimension": (
        {"x": sequences([(2, 3, t, 4) for t in FRAMES])},
        {"fields": {"x": {"dims": ["_", "_", "t"]}}, "pad_side": "left"},
        (3, 2, 3, 12, 4),
    ),
    "molecules": (_MOLECULES, {"fields": _MOLECULE_FIELDS, "multiple_of": 8}, (3, 16, 16, 2)),
    "molecules, left": (
        _MOLECULES,
        {"fields": _MOLECULE_FIELDS, "multiple_of": 8, "min_length": 17, "pad_side": "left"},
        (3, 24, 24, 2),
    ),
}

_SIX = [1, 2, 3, 4, 5, 6]

# Lists for one field or for several, settings, and what some of the arrays must hold.
EXAMPLES = {
    "a token equal to the pad value": (
        [[5, 2]],
        {"pad_value": 2, "length": 3, "mask": True},
        {"x": [[5, 2, 2]], "x.mask": [[True, True, False]]},
    ),
    "a pad value beyond floats": ([[1], []], {"pad_value": 2**53 + 1}, {"x": [[1], [2**53 + 1]]}),
    "a large float": ([[1], []], {"pad_value": "-1e9", "dtype": "float32"}, {"x": [[1], [-1e9]]}),
    "a protected end": (
        {"x": [[1, 7, 8, 9, 2]], "labels": [[-100, -100, 8, 9, 2]]},
        {"length": 4, "truncate": "keep_start", "protect_end": 1},
        {"x": [[1, 7, 8, 2]], "labels": [[-100, -100, 8, 2]]},
    ),
    "a protected start": (
        [_SIX],
        {"length": 3, "truncate": "keep_end", "protect_start": 1},
        {"x": [[1, 5, 6]], "x.starts": [3]},
    ),
    "the centre": ([_SIX], {"length": 3, "truncate": "keep_center"}, {"x": [[2, 3, 4]], "x.starts": [1]}),
    "left positions": ([[7, 8]], {"pad_side": "left", "length": 4, "positions": True}, {"x.positions": [[0, 0, 0, 1]]}),
    "both sides": ([[7, 8]], {"pad_side": "both", "length": 5}, {"x": [[0, 7, 8, 0, 0]]}),
    "original lengths": (
        [[1, 2], _SIX],
        {"length": 4, "truncate": "keep_start"},
        {"x.lengths": [2, 4], "x.original_lengths": [2, 6]},
    ),
    "an empty sequence": ([[1], []], {"pad_mode": "edge", "pad_value": 9}, {"x": [[1], [9]], "x.lengths": [1, 0]}),
    "only empty sequences": ([[], []], {}, {"x": [[0], [0]]}),
    "overlapping windows": (
        [_SIX],
        {"length": 4, "truncate": "split", "overlap": 1},
        {"x": [[1, 2, 3, 4], [4, 5, 6, 0]], "x.starts": [0, 3], "_index": [0, 0]},
    ),
    "a window that reaches the end": ([_SIX], {"length": 4, "truncate": "split", "overlap": 2}, {"x.starts": [0, 2]}),
    "tolerance": (
        {"x": [[1] * 100], "pitch": [[2] * 101]},
        {"tolerance": 1},
        {"x": [[1] * 100], "pitch": [[2] * 100], "pitch.lengths": [100]},
    ),
    "a percentile": (
        [[1] * n for n in range(1, 1001)],
        {"length": "p99.9", "truncate": "keep_start"},
        {"x.lengths": [*range(1, 1000), 999]},
    ),
    "a percentile after short ones go": (
        [[1], [1], [1, 2], _SIX],
        {"length": "p50", "truncate": "drop", "drop_shorter_than": 2},
        {"x": [[1, 2]], "_index": [2]},
    ),
    "a misfit that is cut off": (
        [[1, 70000]],
        {"length": 1, "truncate": "keep_start", "dtype": "uint16"},
        {"x": [[1]]},
    ),
    "overhanging windows": (
        [[1, 2, 3, 4, 5]],
        {"length": 4, "truncate": "split", "overlap": 3, "pad_before": 1, "pad_after": 1, "pad_mode": "edge"},
        {
            "x": [[1, 1, 2, 3], [1, 2, 3, 4], [2, 3, 4, 5], [3, 4, 5, 5]],
            "x.starts": [-1, 0, 1, 2],
            "x.lengths": [3, 4, 4, 3],
        },
    ),
    "no window starts past the end": (
        [[1, 2], []],
        {"length": 2, "truncate": "split", "pad_after": 1},
        {"x": [[1, 2], [0, 0]], "_index": [0, 1]},
    ),
    "a stream": (
        [[1, 2, 3], [4, 5], [6, 7, 8, 9]],
        {"length": 4, "pack": "concat", "positions": True, "batch": {"order": "source"}},
        {
            "x": [[1, 2, 3, 4], [5, 6, 7, 8], [9, 0, 0, 0]],
            "x.segments": [[1, 1, 1, 2], [1, 2, 2, 2], [1, 0, 0, 0]],
            "x.positions": [[0, 1, 2, 0], [0, 0, 1, 2], [0, 0, 0, 0]],
        },
    ),
    "a cap that is not reached": ([[1, 2], [3, 4, 5]], {"max_length": 4}, {"x": [[1, 2, 0], [3, 4, 5]]}),
    "a cap": ([[1, 2], _SIX], {"max_length": 4, "truncate": "keep_end"}, {"x": [[1, 2, 0, 0], [3, 4, 5, 6]]}),
    "one observation more than actions": (
        {"x": [[1, 2, 3, 4, 5]], "obs": [_SIX]},
        {
            "fields": {"x": {"dims": ["steps"]}, "obs": {"dims": ["obs"]}},
            "axes": {"steps": {"length": 3, "truncate": "split"}, "obs": {"follows": "steps", "plus": 1}},
        },
        {"x": [[1, 2, 3], [4, 5, 0]], "obs": [[1, 2, 3, 4], [4, 5, 6, 0]]},
    ),
    "a follower's shortfall and excess, padded on the left": (
        {"x": [[1, 2], [1]], "wave": [[1, 2, 3], [1, 2, 3]]},
        {
            "fields": {"x": {"dims": ["t"]}, "wave": {"dims": ["u"]}},
            "axes": {"u": {"follows": "t", "times": 2, "tolerance": 1}},
            "length": 3,
            "pad_side": "left",
        },
        {"wave": [[0, 0, 1, 2, 3, 0], [0, 0, 0, 0, 1, 2]]},
    ),
    "packing": (
        [[1, 2, 3], [4, 5]],
        {"length": 6, "pack": True, "pad_value": -100, "boundary_value": -100, "positions": True},
        {
            "x": [[-100, 2, 3, -100, 5, -100]],
            "x.segments": [[1, 1, 1, 2, 2, 0]],
            "x.positions": [[0, 1, 2, 0, 1, 0]],
            "_segments": [[0, 0, 3, 0, 0], [0, 3, 2, 1, 0]],
        },
    ),
}

# A value, a dtype that cannot hold it, and the value as an error shows it.
MISFITS = [
    (np.int64(70000), "uint16", "70000"),
    (np.float64(0.5), "int32", "0.5"),
    (np.float64(1e6), "float16", "1000000"),
    (np.int8(-1), "uint64", "-1"),
    (np.uint64(2**63), "int64", str(2**63)),
    (np.int64(2**53 + 1), "float64", str(2**53 + 1)),
    (np.int32(2**24 + 1), "float32", str(2**24 + 1)),
    (np.float64(2**63), "int64", "9.223372036854776e+18"),
    (np.float32("nan"), "int32", "nan"),
    (np.int8(2), "bool", "2"),
    (np.complex64(1j), "float32", "1j"),
]
