"""Datasets as people save them, each with the fields that `padcli pad data` must find."""

import numpy as np
from numpy import concatenate as flat

from tests.inference.cases import (
    DEMOS,
    DURATIONS,
    F2,
    LJ,
    MEL,
    MEL2,
    SQUARE,
    T2,
    WIDE,
    Y2,
    Case,
    F,
    T,
    U,
    Y,
    divided,
    ends,
    fields_of,
    flattened,
    joined,
    named,
    shapes,
    shards,
    starts,
    under,
)
from tests.inference.datasets import M, N, each, flags, floats, lengths, offsets, padded, ragged, seqs

ONE_EACH = {
    "files": named(*"abc"),
    "numbers": named("2", "10", "011"),
    "shard names": named("shard_2", "shard_10", "shard_11"),
    "words": named("apple", "pear", "plum"),
    "letters x y z": named(*"xyz"),
    "letters x y": Case(each("{}.npy", T, "wxy"), {"data": T}),
    "spaces and accents": named("a b", "café", "naïve 1"),
    "pattern characters": named("[a]", "b*", "{c}"),
    "dots": named("a.1", "b.wav", "c.d.e"),
    "two speakers": Case(each("{}.npy", [*T, U[0]], ["p1_01", "p1_02", "p2_01", "p2_02"]), {"data": [*T, U[0]]}),
    "named speakers": named("ann_1", "ann_2", "bob_1"),
    "ids with a field's word": named("audio_1", "audio_2", "audio_3"),
    "ids with a divider's word": named("length_1", "length_2", "length_3"),
    "ids that end alike": named("a_mel", "b_mel", "c_mel"),
    "ids with a split's letters": named("contest", "devon", "strain"),
    "one file": named("utt1"),
    "one file, a letter": named("a"),
    "two files": named("a", "b"),
    "equal lengths": Case(each("{}.npy", seqs((3, 3))), {"data": seqs((3, 3))}),
    "equal shapes": Case(each("{}.npy", seqs((3, 3), 2)), {"data": np.stack(seqs((3, 3), 2))}),
    "an empty list": Case(each("{}.npy", [T[0], [], T[1]]), {"data": [T[0], [], T[1]]}),
    "an empty list first": Case(each("{}.npy", [[], *MEL]), {"data": [[], *MEL]}),
    "looks like offsets": Case(each("{}.npy", [np.arange(3), np.arange(2)]), {"data": [np.arange(3), np.arange(2)]}),
    "ragged twice": Case(each("{}.npy", SQUARE), {"data": SQUARE}),
    "litter": Case(
        each("{}.npy", T) | dict.fromkeys(["._a.npy", ".DS_Store", "README", "a.txt", ".git/x.npy"], b"x"), {"data": T}
    ),
    "text beside": Case(each("{}.npy", T) | {"names.npy": np.array(["a", "b"])}, {"data": T}),
    "in a folder": joined("{f}/{}.npy", mel=MEL),
    "odd folder": Case(each("my {{mel}}*é/{}.npy", MEL), {"my_mel_é": MEL}),
    "speaker folders": Case(each("{}.npy", T, ["ann/a", "ann/b", "bob/c"]), {"data": T}),
    "numbered folders": Case(each("{}.npy", T + U, ["s1/0", "s1/1", "s1/2", "s2/0", "s2/1", "s2/2"]), {"data": T + U}),
    "uneven folders": Case(each("{}.npy", T, ["a", "more/b", "more/still/c"]), {"data": T}),
    "npz members": Case(each("all.npz/{}", T), {"data": T}),
    "savez arguments": Case(each("all.npz/arr_{}", T, "012"), {"data": T}),
    "npz files": Case(each("{}.npz/arr_0", T), {"data": T}),
    "npz files, named": joined("{}.npz/{f}", values=T),
    "npz fields": joined("{}.npz/{f}", mel=MEL, tokens=U, label=Y),
    "npz fields, unknown words": joined("{}.npz/{f}", foo=MEL, bar=U),
    "npz fields, alike": joined("utt{}.npz/{f}", "123", foo=T, bar=U),
    "npz with a length": joined("{}.npz/{f}", tokens=T, length=lengths(T)),
    "npz with a length in a list": joined("{}.npz/{f}", tokens=T, index=np.array([[0], [1], [2]])),
    "datasets": Case(each("all.h5/{}", MEL, DEMOS), {"data": MEL}),
    "datasets and a setting": Case(each("all.h5/{}", MEL, DEMOS) | {"all.h5/rate": 22050}, {"data": MEL}),
    "datasets in shards": Case(each("s0.h5/{}", T) | each("s1.h5/{}", T2, "de"), {"data": T + T2}),
    "datasets in shards, same ids": Case(each("s0.h5/{}", T, "012") | each("s1.h5/{}", T2, "01"), {"data": T + T2}),
    "datasets in a group": joined("all.h5/{f}/{}", tokens=T),
    "groups": joined("all.h5/{}/{f}", mel=MEL, tokens=U),
    "a group a field": joined("all.h5/{f}/{}", mel=MEL, tokens=U),
    "one group": joined("all.h5/demo_0/{f}", "a", tokens=T[:1]),
    "a file a field": joined("{f}.h5/{}", mel=MEL, tokens=U),
    "an npz a field": joined("{f}.npz/{}", src=T, tgt=U),
    "an HDF5 file a sequence": joined("episode_{}.h5/{f}", "012", action=MEL, qpos=F),
    "zarr arrays": Case(each("all.zarr/{}", T), {"data": T}),
    "zarr groups": joined("all.zarr/{}/{f}", DEMOS, obs=MEL, reward=F),
    "a zarr array a sequence": Case(each("{}.zarr/x", T), {"x": T}),
    "folders": joined("{f}/{}.npy", mel=WIDE, pitch=F, phones=U, speaker=Y),
    "folders, unknown words": joined("{f}/{}.npy", foo=MEL, bar=F),
    "folders, unknown and alike": joined("{f}/{}.npy", LJ, foo=T, bar=seqs(first=61)),
    "folders, two ids": joined("{f}/{}.npy", src=T[:2], tgt=U[:2]),
    "folders, numbered fields": joined("{f}/{}.npy", f0=F, mel80=MEL),
    "folders of npy and npz": Case(each("mel/{}.npy", MEL) | each("pitch/{}.npz/arr_0", F), {"mel": MEL, "pitch": F}),
    "folders of npy and npz, data": Case(
        each("mel/{}.npy", MEL) | each("pitch/{}.npz/data", F), {"mel": MEL, "pitch": F}
    ),
    "folders of npz": joined("{f}/{}.npz/data", X_acoustic=MEL, Y_duration=U),
    "folders at two depths": Case(each("feats/mel/{}.npy", MEL) | each("text/{}.npy", U), {"mel": MEL, "text": U}),
    "folders with speakers": joined("{f}/{}.npy", ["ann/1", "ann/2", "bob/1"], mel=MEL, pitch=F),
    "folders with lengths": joined("{f}/{}.npy", mel=MEL, lengths=lengths(MEL)),
    "a folder a sequence": joined("{}/{f}.npy", mel=MEL, tokens=U),
    "field in the middle": joined("spk-{f}-{}.npy", mel=MEL, pitch=F),
    "field last": joined("{}_{f}.npy", LJ, mel=MEL, pitch=F),
    "field last, by a dot": joined("{}.{f}.npy", input_ids=T, labels=U),
    "field first": joined("{f}_{}.npy", "012", x=MEL, y=U),
    "FastSpeech2": joined("{f}/LJSpeech-{f}-{}.npy", LJ, mel=MEL, pitch=F, energy=F, duration=DURATIONS),
    "FastSpeech2, speakers": Case(
        {
            f"{name}/{speaker}-{name}-{utt}.npy": array
            for name, field in {"mel": MEL, "pitch": F}.items()
            for speaker, utt, array in zip(["p1", "p1", "p2"], ["p1_01", "p1_02", "p2_01"], field)
        },
        {"mel": MEL, "pitch": F},
    ),
    "Tacotron": Case(each("audio/audio-{}.npy", F, LJ) | each("mels/mel-{}.npy", MEL, LJ), {"audio": F, "mels": MEL}),
    "TensorFlowTTS": Case(
        each("ids/{}-ids.npy", U, LJ) | each("raw-feats/{}-raw-feats.npy", MEL, LJ) | each("wavs/{}-wave.npy", F, LJ),
        {"ids": U, "raw-feats": MEL, "wavs": F},
    ),
    "dicts": Case(
        each("{}.npy", [{"mel": mel, "tokens": u, "text": "hi"} for mel, u in zip(MEL, U)]), {"mel": MEL, "tokens": U}
    ),
    "robomimic": Case(
        fields_of("demo.h5/data/{}/{f}", DEMOS, **{"actions": MEL, "dones": T, "obs/pos": F, "next_obs/pos": F})
        | under("demo.h5/mask/{}", train=np.array(DEMOS[:2]), valid=np.array(DEMOS[2:])),
        {"actions": MEL, "dones": T, "obs_pos": F, "next_obs_pos": F},
    ),
    "cameras": Case(
        fields_of("all.h5/{}/{f}", DEMOS, **{"action": F, "images/cam0": MEL, "images/cam1": MEL}),
        {"action": F, "cam0": MEL, "cam1": MEL},
    ),
    "SPICE": Case(
        fields_of(
            "all.h5/{}/{f}", ["ala", "gly ala", "water"], atomic_numbers=T, conformations=WIDE, smiles=[["C"]] * 3
        ),
        {"atomic_numbers": T, "conformations": WIDE},
    ),
    "ANI": joined("ani.h5/gdb11_s01/{}/{f}", DEMOS, coordinates=floats(list(zip(M, N)), 3), energies=floats(M)),
    "two sources": Case(each("p/{}.npy", T) | each("q/{}.npy", T2), {"data": T + T2}, None, ("data/p", "data/q")),
    "two splits as sources": Case(
        each("val.h5/{}", T) | each("train.h5/{}", T2), {"data": T + T2}, None, ("data/val.h5", "data/train.h5")
    ),
    "files as sources": Case(each("{}.npy", T), {"data": T[::-1]}, None, ("data/c.npy", "data/b.npy", "data/a.npy")),
    "npz files as sources": Case(
        fields_of("{}.npz/{f}", mel=MEL[:2], pitch=F[:2]),
        {"mel": MEL[:2], "pitch": F[:2]},
        None,
        ("data/a.npz", "data/b.npz"),
    ),
    "shards that repeat their ids": Case(fields_of("{f}.h5/{}", DEMOS, a=T, b=T), {"data": T + T}),
    "one member": Case({"all.npz/a": T[0]}, {"a": T[:1]}),
    "lettered members": joined("{}.npz/{f}", DEMOS, a=T, b=U),
    "masks of ones": joined("{}.npz/{f}", input_ids=T, attention_mask=[np.ones(n, int) for n in N]),
    "a length in each file": joined("{}.npz/{f}", mel=MEL, tokens=U, length=lengths(T)[:, None]),
    "names that collide": Case(fields_of("a.h5/{}/{f}", DEMOS, **{"a b": T, "a_b": U}), {"a_b": T, "a_b_2": U}),
    "one split": Case(each("train/{}.npy", T), {"train": T}),
    "two ids of fixed shapes": joined(
        "clip{}.npz/{f}", "01", mel=np.stack(floats([(3, 4)] * 2)), chroma=np.stack(floats([(3, 2)] * 2))
    ),
}

MANY_EACH = {
    "vlen": Case({"a.h5/tokens": ragged(T)}, {"tokens": T}),
    "vlen, a plain name": Case({"a.h5/values": ragged(T)}, {"values": T}),
    "vlen shards": Case(shards("shard_{}.h5/{f}", tokens=[ragged(T), ragged(T2)]), {"tokens": T + T2}),
    "vlen shards, any names": Case({"a.h5/foo": ragged(T), "b.h5/foo": ragged(U)}, {"foo": T + U}),
    "vlen, a file a field": Case({"src.h5/data": ragged(T), "tgt.h5/data": ragged(U)}, {"src": T, "tgt": U}),
    "vlen shards in groups": Case(shards("a.h5/part{}/{f}", tokens=[ragged(T), ragged(T2)]), {"tokens": T + T2}),
    "vlen fields": Case(under("a.h5/{}", foo=ragged(T), bar=ragged(U)), {"foo": T, "bar": U}),
    "vlen numbered fields": Case(under("a.h5/{}", f0=ragged(F), tokens=ragged(U)), {"f0": F, "tokens": U}),
    "vlen and labels": Case(
        shards("s{}.h5/{f}", tokens=[ragged(T), ragged(T2)], label=[Y, Y2], name=[["a"] * 3, ["b"] * 2], rate=[8, 8]),
        {"tokens": T + T2, "label": flat([Y, Y2])},
    ),
    "vlen and its lengths": Case(
        under("a.h5/{}", tokens=ragged(T), lengths=lengths(T)), {"tokens": T, "lengths": lengths(T)}
    ),
    "vlen and shapes": Case(under("a.h5/{}", mel=ragged(flattened(MEL)), mel_shapes=shapes(MEL)), {"mel": MEL}),
    "vlen of one row": Case({"a.h5/tokens": ragged(T[:1])}, {"tokens": T[:1]}),
    "vlen of equal rows": Case(under("a.h5/{}", x=ragged(seqs((2, 2))), y=Y2), {"x": seqs((2, 2)), "y": Y2}),
    "Hugging Face": Case(
        shards(
            "train-{}.h5/{f}", **{name: [ragged(T), ragged(T2)] for name in ("input_ids", "attention_mask", "labels")}
        ),
        dict.fromkeys(("input_ids", "attention_mask", "labels"), T + T2),
    ),
    "objects": Case({"tokens.npy": ragged(T)}, {"tokens": T}, None, ("data/tokens.npy",)),
    "objects in shards": Case(each("shard_{}.npy", [ragged(MEL), ragged(MEL2)], ["2", "10"]), {"data": MEL + MEL2}),
    "objects in lettered shards": Case(each("{}.npy", [ragged(T), ragged(T2)]), {"data": T + T2}),
    "objects in named shards": Case(shards("{f}_{}.npy", tokens=[ragged(T), ragged(T2)]), {"data": T + T2}),
    "objects in one shard": Case({"shard_0.npy": ragged(T)}, {"data": T}),
    "objects, an empty shard": Case(each("part{}.npy", [ragged(T), [], ragged(T2)], "012"), {"data": T + T2}),
    "objects and labels": Case(under("{}.npy", X=ragged(MEL), y=Y), {"X": MEL, "y": Y}),
    "objects and labels in shards": Case(
        shards("{f}_{}.npy", x=[ragged(T), ragged(T2)], y=[Y, Y2]), {"x": T + T2, "y": flat([Y, Y2])}
    ),
    "objects in folders": Case(
        shards("{f}/{}.npy", src=[ragged(T), ragged(T2)], tgt=[ragged(U), ragged(T2)]), {"src": T + T2, "tgt": U + T2}
    ),
    "objects, two fields": Case(under("{}.npy", src=ragged(T), tgt=ragged(U)), {"src": T, "tgt": U}),
    "lists": Case({"a.npz/x": ragged([t.tolist() for t in T])}, {"x": [t.astype(int) for t in T]}),
    "dict elements": Case(
        {"a.npy": ragged([{"obs": m, "label": y, "name": "n"} for m, y in zip(MEL, Y)])}, {"obs": MEL, "label": Y}
    ),
    "offsets": divided("{}.npy", "offsets"),
    "offsets of values": divided("a.npz/{}", "offsets", name="values"),
    "offsets in zarr": divided("a.zarr/{}", "offsets"),
    "narrow offsets": divided("a.h5/{}", "offsets", lambda s: offsets(s).astype("uint8")),
    "X_offset": divided("a.h5/{}", "tokens_offset"),
    "X_index": divided("a.h5/{}", "tokens_index", ends),
    "episode_ends": divided("a.npz/{}", "episode_ends", ends),
    "episode_starts": divided("a.npz/{}", "episode_starts", starts),
    "episode_starts as flags": divided("a.npz/{}", "episode_starts", flags),
    "lengths": divided("{}.npy", "lengths", lengths),
    "lengths, all 1": Case(under("{}.npy", x=Y, lengths=[1, 1, 1]), {"x": list(Y[:, None])}),
    "lengths, as many as elements": Case(under("{}.npy", x=Y, lengths=[2, 0, 1]), {"x": [Y[:2], [], Y[2:]]}),
    "shapes": Case(under("a.npz/{}", x=flat(flattened(SQUARE)), shapes=shapes(SQUARE)), {"x": SQUARE}),
    "one flat sequence": Case(under("{}.npy", tokens=T[0], offsets=[0, 3]), {"tokens": T[:1]}),
    "flat with empties": Case(under("{}.npy", tokens=T[0], offsets=[0, 0, 3, 3]), {"tokens": [[], T[0], []]}),
    "flat and labels": Case(
        under("a.h5/{}", mel=flat(MEL), pitch=flat(F), offsets=offsets(F), label=Y),
        {"mel": MEL, "pitch": F, "label": Y},
    ),
    "offsets and lengths": Case(
        under("a.npz/{}", tokens=flat(T), offsets=offsets(T), lengths=lengths(T)), {"tokens": T}
    ),
    "a divider each": Case(
        under("{}.npy", src=flat(T), src_offsets=offsets(T), tgt=flat(U), tgt_offsets=offsets(U)), {"src": T, "tgt": U}
    ),
    "a divider each, equal totals": Case(
        under("a.h5/{}", src=flat(T), src_offset=offsets(T), tgt=flat(T[::-1]), tgt_offset=offsets(T[::-1])),
        {"src": T, "tgt": T[::-1]},
    ),
    "a group each": Case(
        under("a.h5/src/{}", values=flat(T), offsets=offsets(T))
        | under("a.h5/tgt/{}", values=flat(U), offsets=offsets(U)),
        {"src": T, "tgt": U},
    ),
    "flat beside vlen": Case(
        under("a.h5/{}", mel=flat(MEL), offsets=offsets(MEL), text=ragged(U)), {"mel": MEL, "text": U}
    ),
    **{
        f"flat shards as {template}": Case(
            shards(template, tokens=[flat(T), flat(T2)], offsets=[offsets(T), offsets(T2)], label=[Y, Y2]),
            {"tokens": T + T2, "label": flat([Y, Y2])},
        )
        for template in (
            *("shard_{}.npz/{f}", "shard_{}.zarr/{f}", "shard_{}/{f}.npy", "{f}/{}.npy"),
            *("{f}_{}.npy", "shard_{}.{f}.npy", "shard{}_{f}.npy"),
        )
    },
    "flat shards, no labels": Case(
        shards("{f}_{}.npy", tokens=[flat(T), flat(T2)], offsets=[offsets(T), offsets(T2)]), {"tokens": T + T2}
    ),
    "a sequence a shard": Case(shards("s{}.npz/{f}", tokens=T[:2], lengths=[[3], [5]]), {"tokens": T[:2]}),
    "vlen shards of equal sizes": Case(each("{}.h5/tokens", [ragged(T), ragged(T)]), {"tokens": T + T}),
    "object shards of equal sizes": Case(each("{}.npy", [ragged(T), ragged(T)]), {"data": T + T}),
    "one flat shard": divided("shard_0_{}.npy", "offsets", name="foo"),
    "values and offsets": Case(
        under("foo.{}.npy", values=flat(T), offsets=offsets(T))
        | under("bar.{}.npy", values=flat(U), offsets=offsets(U)),
        {"foo": T, "bar": U},
    ),
    "flat shards, unnamed": Case(
        each("shard_{}.npy", [flat(T), flat(T2)], "01") | each("shard_{}_offsets.npy", [offsets(T), offsets(T2)], "01"),
        {"data": T + T2},
    ),
    "flat shards, own dividers": Case(
        shards("{}.{f}.npy", tokens=[flat(T), flat(T2)], tokens_offsets=[offsets(T), offsets(T2)]), {"tokens": T + T2}
    ),
    "flat shards, one empty": Case(
        shards("s{}.npz/{f}", tokens=[flat(T), T[0][:0]], offsets=[offsets(T), [0]], label=[Y, Y[:0]]),
        {"tokens": T, "label": Y},
    ),
    "flat shards, labels like values": Case(
        shards("s{}.npz/{f}", tokens=[flat(T), T2[1]], offsets=[offsets(T), [0, 1, 2]], label=[Y, Y2]),
        {"tokens": [*T, T2[1][:1], T2[1][1:]], "label": flat([Y, Y2])},
    ),
    "flat shards, starts of one element": Case(
        shards("s{}.npz/{f}", obs=[flat(T), T2[1]], episode_starts=[starts(T), np.array([0, 1])]),
        {"obs": [*T, T2[1][:1], T2[1][1:]]},
    ),
    "flat sources": Case(
        fields_of("{}.npz/{f}", ["train", "test"], tokens=[flat(T), flat(T2)], offsets=[offsets(T), offsets(T2)]),
        {"tokens": T + T2},
        None,
        ("data/train.npz", "data/test.npz"),
    ),
    "flat files as sources": divided("{}.npy", "offsets")._replace(sources=("data/tokens.npy", "data/offsets.npy")),
    "CSR": Case(
        under("m.npz/{}", data=flat(F), indices=flat(T), indptr=offsets(T), format=np.array(b"csr"), shape=[3, 99]),
        {"data": F, "indices": T},
    ),
    "CSR of two rows": Case(
        under("m.npz/{}", data=flat(F2), indices=flat(T2), indptr=offsets(T2), format=np.array(b"csr"), shape=[2, 99]),
        {"data": F2, "indices": T2},
    ),
    "NWB": Case(
        under("s.nwb/units/{}", spike_times=flat(F), spike_times_index=ends(F), id=Y) | {"s.nwb/identifier": "x"},
        {"spike_times": F, "id": Y},
    ),
    "replay buffer": Case(
        under("b.zarr/data/{}", action=flat(MEL), state=flat(F)) | {"b.zarr/meta/episode_ends": ends(F)},
        {"action": MEL, "state": F},
    ),
    "stable-baselines": Case(
        under("e.npz/{}", obs=flat(MEL), rewards=flat(F), episode_starts=flags(F), episode_returns=Y),
        {"obs": MEL, "rewards": F, "episode_returns": Y},
    ),
    "a tokenizer's offsets": joined("{}.npz/{f}", input_ids=T, offsets=seqs(N, 2)),
}

DEFAULTS = {
    "dims": Case(each("{}.npy", seqs((3, 3), 2)), {"data": seqs((3, 3), 2)}, {"dims": ["time"]}),
    "dims and labels": Case(under("a.h5/{}", x=ragged(T), y=Y), {"x": T, "y": Y}, {"dims": ["time"]}),
    "dims and label files": joined("{f}/{}.npy", mel=MEL, label=Y)._replace(policy={"dims": ["time"]}),
    "a divider": divided("a.npz/{}", "cuts")._replace(policy={"offsets": "cuts"}),
    "a divider, flat on dimension 1": Case(
        under("a.npz/{}", mel=flat(WIDE, axis=1), cuts=offsets(T)),
        {"mel": WIDE},
        {"offsets": "cuts", "dims": ["_", "t"]},
    ),
    "a divider in shards": Case(
        shards("{f}_{}.npy", obs=[flat(T), flat(T2)], n=[lengths(T), lengths(T2)]), {"obs": T + T2}, {"lengths": "n_*"}
    ),
    "splits and labels": Case(
        under("a.h5/{}", obs=flat(MEL), acts=flat(T), cuts=offsets(T)[1:-1], y=Y),
        {"obs": MEL, "acts": T, "y": Y},
        {"splits": "cuts"},
    ),
    "group_by": Case(
        under("{}.npy", x=Y, who=[2, 1, 2]), {"x": [Y[1:2], Y[::2]]}, {"group_by": "who", "sort_by": False}
    ),
    "group_by text": Case(
        under("{}.npy", x=Y, who=["b", "a", "b"]), {"x": [Y[1:2], Y[::2]]}, {"group_by": "who", "sort_by": False}
    ),
    "padded_mask": Case(
        under("a.npz/{}", input_ids=padded(T), attention_mask=padded(T) > 0, y=Y),
        {"input_ids": T, "y": Y},
        {"padded_mask": "attention_mask"},
    ),
    "padded_lengths": Case(under("{}.npy", x=padded(MEL), lengths=N), {"x": MEL}, {"padded_lengths": "lengths"}),
    "rows": Case(under("{}.npy", x=padded(T), y=Y), {"x": padded(T), "y": Y}, {"rows": True}),
    "rows in shards": Case(
        each("{}.npy", seqs((2, 3), 4), "01"), {"data": list(flat(seqs((2, 3), 4)))}, {"rows": True}
    ),
    "key": Case({"a.npy": ragged([{"obs": m, "act": t} for m, t in zip(MEL, T)])}, {"obs": MEL}, {"key": "obs"}),
    "from": Case(fields_of("{f}/{}.npy", mel=MEL, pitch=F), {"data": F}, {"from": "pitch/{id}.npy"}),
    "exclude": Case(each("{}.npy", MEL) | {"mean.npy": F[0]}, {"data": MEL}, {"exclude": ["mean.npy"]}),
    "exclude a split": Case(each("a.h5/train/{}", T) | each("a.h5/test/{}", U), {"train": T}, {"exclude": ["test"]}),
    "ids": Case(
        each("a.h5/data/{}/obs", MEL, DEMOS)
        | under("a.h5/mask/{}", train=np.array(DEMOS[:0:-1]), valid=np.array(DEMOS[:1])),
        {"obs": MEL[:0:-1]},
        {"ids": "mask/train"},
    ),
    "ids of numbers": Case(each("{}.npy", T, "012") | {"keep.npy": [2, 0]}, {"data": T[::-2]}, {"ids": "keep.npy"}),
    "ids in names": Case(
        fields_of("{f}/LJSpeech-{f}-{}.npy", LJ, mel=MEL, pitch=F) | {"val.txt": b"LJ002-0001|hi\nLJ001-0001|ho\n"},
        {"mel": MEL[::-2], "pitch": F[::-2]},
        {"ids": "data/val.txt"},
    ),
    "ids pick a split": Case(
        each("{}.npy", T, ["test_1", "train_1", "train_2"]) | {"l.txt": b"train_1\ntrain_2"},
        {"data": T[1:]},
        {"ids": "data/l.txt"},
    ),
    "missing": Case(
        each("mel/{}.npy", MEL) | each("pitch/{}.npy", F[::2], "ac"),
        {"mel": MEL[::2], "pitch": F[::2]},
        {"missing": "drop"},
    ),
    "missing, most of a field": Case(
        each("mel/{}.npy", MEL + MEL2) | each("pitch/{}.npy", F[:2]),
        {"mel": MEL[:2], "pitch": F[:2]},
        {"missing": "drop"},
    ),
    "mask and dtype": Case(
        under("a.h5/{}", x=ragged(T), y=Y),
        {"x": seqs(dtype="int16"), "y": Y.astype("int16")},
        {"mask": True, "dtype": "int16"},
    ),
}

# These could be read in another way too, so they are asked about, with the right reading first.
ASKED = {
    name: (ONE_EACH | MANY_EACH)[name]
    for name in (
        *("shard names", "named speakers", "one file", "one file, a letter", "one group", "one member"),
        *("equal lengths", "equal shapes", "folders with speakers", "npz fields, alike", "names that collide"),
        *("shards that repeat their ids", "lettered members", "vlen shards, any names", "vlen fields"),
        *("vlen shards of equal sizes", "object shards of equal sizes"),
    )
}

# The outcome is the readings that must be among those offered.
