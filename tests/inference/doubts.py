"""Datasets on which `padcli pad data` must stop, with a question or an error."""

import numpy as np
from numpy import concatenate as flat

from tests.inference.cases import (
    DEMOS,
    F2,
    LJ,
    MEL,
    T2,
    Y2,
    Case,
    F,
    T,
    U,
    Y,
    Z,
    divided,
    fields_of,
    shards,
    starts,
    under,
)
from tests.inference.datasets import M, N, each, flags, floats, lengths, offsets, padded, ragged, seqs

STOPS = {
    "one matrix": Case({"x.npy": padded(T)}, [{"x": list(padded(T))}]),
    "flat shards with no divider": Case(shards("shard_{}.h5/{f}", tokens=[flat(T), flat(T2)]), []),
    "numbered folders that agree": Case(
        fields_of("{f}/{}.npy", LJ, layer1=MEL, layer2=MEL), [{"layer1": MEL, "layer2": MEL}, {"data": MEL + MEL}]
    ),
    "folders, one id": Case(
        fields_of("{f}/{}.npy", mel=MEL[:1], pitch=F[:1]), [{"mel": MEL[0][None], "pitch": F[0][None]}]
    ),
    "lettered fields": Case(fields_of("{f}/{}.npy", DEMOS, a=T, b=U), [{"a": T, "b": U}, {"data": T + U}]),
    "speakers with the same ids": Case(
        fields_of("{f}/u{}.npy", "123", anna=T, ben=U, cara=T[::-1], dan=U[::-1]), [{"data": T + U + T[::-1] + U[::-1]}]
    ),
    "hospital stays": Case(
        under("a.npz/{}", stay=[9, 9, 9, 7, 7], hr=[90, 91, 92, 70, 71], died=[1, 0]),
        [{"hr": [[70, 71], [90, 91, 92]]}],
    ),
    "counts": Case(under("a.npz/{}", N=lengths(T).astype("int32"), Z=flat(T)), [{"Z": T}]),
    "float counts": Case(under("a.npz/{}", N=[3.0, 5.0, 2.0], Z=flat(T), R=flat(MEL)), [{"Z": T, "R": MEL}]),
    "unnamed arguments of savez": Case(
        under("a.npz/arr_{}", **{"0": flat(T), "1": offsets(T).astype("int32")}), [{"data": T}]
    ),
    "a divider in each group": Case(
        under("a.h5/a/{}", items=Z, upto=[2, 2, 6]) | under("a.h5/b/{}", items=Z + 9, upto=[2, 2, 6]),
        [{"a_items": [Z[:2], [], Z[2:]], "b_items": [Z[:2] + 9, [], Z[2:] + 9]}],
    ),
    "a stray among numbered files": Case(each("{}.npy", T, "123") | {"global_mu.npy": T[0]}, [{"data": T}]),
    "encoded images": Case(
        fields_of(
            "episode_{}.h5/{f}", "012", action=MEL, top=[ragged(seqs(range(1, n + 1), dtype="uint8")) for n in N]
        ),
        [{"action": MEL}],
    ),
    "a column of starts": Case(
        under("a.h5/{}", points=flat(MEL), structure=np.c_[starts(MEL), [1, 4, 4], [-1, 0, 1]]),
        [{"points": MEL, "structure": np.c_[starts(MEL), [1, 4, 4], [-1, 0, 1]]}],
    ),
    "rows that end in NaN": Case({"x.npy": padded(F, np.nan)}, [{"x": F}]),
    "two kinds of ends": Case(
        under("a.h5/{}", obs=flat(MEL), terminals=np.arange(10) == 2, timeouts=np.arange(10) == 7),
        [
            {
                "obs": MEL,
                **{name: np.split(np.arange(10) == at, [3, 8]) for name, at in (("terminals", 2), ("timeouts", 7))},
            }
        ],
    ),
    "a matrix by rows and by columns": Case(
        under("a.h5/rows/{}", data=flat(T), indptr=offsets(T))
        | under("a.h5/columns/{}", data=flat(T), indptr=[0, 4, 10]),
        [{"data": T}, {"data": [flat(T)[:4], flat(T)[4:]]}],
    ),
    "shards whose numbers differ": Case(
        each("tokens_{}.npy", [ragged(T)] * 2, "01") | each("labels_{}.npy", [ragged(T)] * 2, "23"), []
    ),
    "splits of two totals": Case(
        under("a.npz/{}", obs=flat(MEL), acts=flat(T)[:-1], cuts=[3, 8]), [{"obs": MEL}], {"splits": "cuts"}
    ),
    "types disagree": Case(each("{}.npy", [T[0], F[1], T[2]]), []),
    "one of many is of another type": Case(each("{}.npy", [*T, F[1]], "0123"), [{"data": T}]),
    "dimensions disagree": Case(each("{}.npy", [T[0], seqs(N, 2)[1], T[2]], "012"), []),
    "vlen types disagree": Case({"s0.h5/x": ragged(T), "s1.h5/x": ragged(F)}, []),
    "elements' types disagree": Case({"a.npy": ragged([T[0], F[1]])}, []),
    "a squeezed sequence": Case(each("{}.npy", [*T, 7], "0123"), [{"data": T}]),
    "labels beside a group": Case(each("a.h5/seqs/{}", T) | {"a.h5/labels": Y}, [{"seqs": T}]),
    "a table beside groups": Case(each("a.h5/data/{}/obs", MEL, DEMOS) | {"a.h5/meta/bounds": Y}, [{"obs": MEL}]),
    "y among files": Case(each("seq{}.npy", T, "012") | {"y.npy": Y}, [{"data": T}]),
    "files of fields or shards": Case(
        fields_of("{f}.h5/{}", DEMOS, can=T, lift=U), [{"can": T, "lift": U}, {"data": T + U}]
    ),
    "flat folders of fields or shards": Case(
        under("premise/{}.npy", values=flat(T), offsets=offsets(T))
        | under("reply/{}.npy", values=flat(U), offsets=offsets(U)),
        [{"premise": T, "reply": U}, {"values": T + U}],
    ),
    "one flat array": Case({"tokens.npy": flat(T)}, [{"data": [flat(T)]}]),
    "a matrix and labels": Case(under("a.npz/{}", X=padded(T), y=Y), [{"X": padded(T), "y": Y}]),
    "a matrix and label files": Case(under("{}.npy", X=padded(T), y=Y), [{"X": padded(T), "y": Y}]),
    "padded with lengths": Case(under("a.npz/{}", x=padded(T), lengths=N), [{"x": T}]),
    "padded with a mask": Case(
        under("a.npz/{}", input_ids=padded(T), attention_mask=padded(T) > 0), [{"input_ids": T}]
    ),
    "padded shards": Case(
        shards(
            "shard_{}.npz/{f}", input_ids=[padded(T), padded(T)[:2]], attention_mask=[padded(T) > 0, padded(T)[:2] > 0]
        ),
        [{"input_ids": T + T[:2]}],
    ),
    "padded shards with lengths": Case(
        shards("{}.h5/{f}", x=[padded(T), padded(T)[:2]], lengths=[N, N[:2]]), [{"x": T + T[:2]}]
    ),
    "shards of rows": Case(
        shards("shard_{}.h5/{f}", x=seqs((3, 2), 4), y=[Y, Y2]), [{"x": flat(seqs((3, 2), 4)), "y": flat([Y, Y2])}]
    ),
    "an unknown divider": divided("a.npz/{}", "ptr")._replace(outcome=[{"tokens": T}]),
    "an unknown divider, unknown values": divided("{}.npy", "boundaries", name="foo")._replace(outcome=[{"foo": T}]),
    "an unknown divider in shards": Case(
        shards("s{}.npz/{f}", tokens=[flat(T), flat(T2)], starts=[starts(T), starts(T2)]), [{"tokens": T + T2}]
    ),
    "an unknown name in shards": Case(
        shards("shard_{}.npz/{f}", tokens=[flat(T), flat(T2)], foo=[offsets(T), offsets(T2)]), [{"tokens": T + T2}]
    ),
    "sizes in shards": Case(
        shards("{f}_{}.npy", tokens=[flat(T), flat(T2)], sizes=[lengths(T), lengths(T2)]), [{"tokens": T + T2}]
    ),
    "a column of ids": Case(under("a.npz/{}", x=flat(F), episode_id=np.repeat(Y, N)), [{"x": F}]),
    "D4RL": Case(
        under("a.h5/{}", obs=flat(MEL), rewards=flat(F), terminals=np.roll(flags(F), -1)), [{"obs": MEL, "rewards": F}]
    ),
    "fields of one file, unknown words": Case(under("a.npz/{}", foo=flat(MEL), bar=flat(T)), []),
    "two dividers that differ": Case(
        under("a.npz/{}", x=flat(T), offsets=offsets(T), lengths=[4, 6]), [{"x": T}, {"x": [flat(T)[:4], flat(T)[4:]]}]
    ),
    "fields or shards": Case(under("{}.npy", foo=ragged(T), bar=ragged(U)), [{"foo": T, "bar": U}, {"data": U + T}]),
    "fields or speakers": Case(fields_of("{f}/{}.npy", "123", ann=T, bob=U), [{"ann": T, "bob": U}, {"data": T + U}]),
    "fields or takes": Case(fields_of("a.h5/{}/{f}", DEMOS, cam0=MEL, cam1=MEL), [{"cam0": MEL, "cam1": MEL}]),
    "a mean among files": Case(each("{}.npy", MEL, LJ) | {"mean.npy": MEL[0][0]}, [{"data": MEL}]),
    "labels with other numbers": Case(each("tokens_{}.npy", T, "012") | each("labels_{}.npy", U, "345"), [{"data": T}]),
    "labels among files": Case(each("{}.npy", T, "012") | {"labels.npy": Y}, [{"data": T}]),
    "statistics among files": Case(each("{}.npy", F, LJ) | {"mel_stats.npy": F[0]}, [{"data": F}]),
    "a mean beside folders": Case(
        fields_of("{f}/{}.npy", mel=MEL, pitch=F) | {"mean.npy": F[0]}, [{"mel": MEL, "pitch": F}]
    ),
    "a mean beside flat": Case(under("{}.npy", x=flat(MEL), offsets=offsets(MEL), mean=MEL[0][0]), [{"x": MEL}]),
    "a table beside vlen": Case(under("a.h5/{}", x=ragged(T), table=flat(MEL)), [{"x": T}]),
    "flat of another total": Case(
        under("a.npz/{}", obs=flat(MEL), acts=flat(T)[:-1], offsets=offsets(T)), [{"obs": MEL}]
    ),
    "tables of different lengths": Case(
        under("a.h5/nodes/{}", x=flat(T), x_offset=offsets(T))
        | under("a.h5/sites/{}", z=flat(T2), z_offset=offsets(T2)),
        [{"x": T}, {"z": T2}],
    ),
    "one file of fields": Case(
        under("utt1.npz/{}", mel=MEL[0], pitch=F[0]), [{"mel": MEL[0][None], "pitch": F[0][None]}]
    ),
    "one id in names": Case(under("spk-{}-a.npy", mel=MEL[0], pitch=F[0]), []),
    "fields or speakers in names": Case(
        fields_of("{f}_{}.npy", "123", ann=T, bob=U), [{"ann": T, "bob": U}, {"data": T + U}]
    ),
    "fields as sources": Case(
        fields_of("{f}.h5/{}", src=T, tgt=U), [{"data": T + U}], None, ("data/src.h5", "data/tgt.h5")
    ),
    "numbered vlen": Case(
        under("a.h5/{}", text1=ragged(T), text2=ragged(U)), [{"text1": T, "text2": U}, {"data": T + U}]
    ),
    "vlen of unequal counts": Case(under("a.h5/{}", foo=ragged(T), bar=ragged(T2)), [{"foo": T}, {"data": T2 + T}]),
    "as many labels as elements": Case(
        under("a.npz/{}", x=Y, y=Y + 1, lengths=[2, 0, 1]), [{"x": [Y[:2], [], Y[2:]], "y": Y + 1}]
    ),
    "a mean for each speaker": Case(
        fields_of("spk{}/{f}.npy", "12", utt1=T[:2], utt2=U[:2], mean=F2), [{"data": [T[0], U[0], T[1], U[1]]}]
    ),
    "a mean as long as the labels": Case(under("{}.npy", x=ragged(T), mean=F[0]), [{"x": T}]),
}

SPLITS = {
    "folders": each("train/{}.npy", T) | each("test/{}.npy", U),
    "dev": each("Train/{}.npy", T) | each("dev/{}.npy", U, "def"),
    "files": {"train.h5/x": ragged(T), "validation.h5/x": ragged(U)},
    "numbered files": {"train-0.h5/x": ragged(T), "train-1.h5/x": ragged(T), "valid-0.h5/x": ragged(U)},
    "groups": {"a.h5/train/x": ragged(T), "a.h5/val/x": ragged(U)},
    "members": {"a.npz/x_train": ragged(T), "a.npz/x_test": ragged(U)},
    "camel case": {"trainX.npy": ragged(T), "testX.npy": ragged(U)},
    "below a split's name": each("train_data/train/{}.npy", T) | each("train_data/test/{}.npy", U),
    "LibriSpeech": each("train-clean-100/{}.npy", T) | each("dev-clean/{}.npy", U, "def"),
}

ERRORS = {
    "a field lacks an id": Case(
        each("mel/{}.npy", MEL) | each("pitch/{}.npy", F[:2]), ["'pitch'", "'c'", "missing: drop"]
    ),
    "a field lacks most ids": Case(each("mel/{}.npy", MEL) | each("pitch/{}.npy", F[:1]), ["'pitch'", "missing: drop"]),
    "a field lacks one of two": Case(each("mel/{}.npy", MEL[:2]) | each("pitch/{}.npy", F[:1]), ["'pitch'", "'b'"]),
    "an unknown field lacks an id": Case(each("foo/{}.npy", MEL) | each("bar/{}.npy", F[:2]), ["'bar'", "'c'"]),
    "a name lacks an id": Case(each("s-mel-{}.npy", MEL) | each("s-pitch-{}.npy", F[:2]), ["'pitch'", "'c'"]),
    "a group lacks a field": Case(
        each("a.h5/{}/obs", MEL, DEMOS) | each("a.h5/{}/act", F[:2], DEMOS), ["'act'", "demo_10"]
    ),
    "a shard lacks a field": Case(shards("s{}.h5/{f}", x=[ragged(T), ragged(T2)], y=[Y]), ["s10.h5"]),
    "a shard lacks its divider": Case(shards("s{}.npz/{f}", x=[flat(T), flat(T2)], offsets=[offsets(T)]), ["s10.npz"]),
    "offsets fall short": Case(under("{}.npy", tokens=flat(T), offsets=[0, 3, 9]), ["offsets.npy", "falls short"]),
    "offsets decrease": Case(under("a.npz/{}", tokens=flat(T), offsets=[0, 8, 3, 10]), ["offsets", "decreases"]),
    "lengths overshoot": Case(under("{}.npy", tokens=flat(T), lengths=[3, 5, 3]), ["lengths.npy", "overshoots"]),
    "one bad shard": Case(
        shards("s{}.npz/{f}", x=[flat(T), flat(T2)], lengths=[N, [7, 3]]), ["s10.npz/lengths", "overshoots"]
    ),
    "all shards bad": Case(
        shards("shard_{}.npz/{f}", x=[flat(T), flat(T2)], lengths=[M, [7, 3]]), ["shard_2.npz/lengths", "overshoots"]
    ),
    "offsets along the last dimension": Case(
        under("{}.npy", mel=flat(floats(N, 6)).T, offsets=offsets(MEL)), ["dims: [_, t]"]
    ),
    "an index falls short": Case(under("a.h5/{}", foo=flat(T), foo_index=[3, 9]), ["foo_index", "falls short"]),
    "a damaged file": Case(each("{}.npy", T) | {"d.npy": b""}, ["d.npy"]),
    "only text": Case({"a.npy": np.array(["a"])}, ["No sequence", "text"]),
}
