"""Datasets as people save them, each with the right outcome of `padcli pad data`."""

from typing import NamedTuple

import numpy as np
from numpy import concatenate as flat

from tests.inference.datasets import M, N, each, flags, floats, lengths, offsets, padded, ragged, seqs

T, U = seqs(), seqs(M, first=51)  # tokens, on two axes
T2 = seqs((7, 2), first=71)  # a second shard
F, F2 = floats(), floats((7, 2))
MEL, MEL2 = floats(N, 4), floats((7, 2), 4)
WIDE = floats([(4, n) for n in N])
SQUARE = floats([(n, n) for n in N])
Z = np.arange(1, 7)
Y, Y2 = np.array([7, 8, 9]), np.array([5, 6])
DEMOS = ("demo_1", "demo_2", "demo_10")
LJ = ("LJ001-0001", "LJ001-0002", "LJ002-0001")
DURATIONS = [np.array(one) for one in ([1, 2], [1, 1, 3], [2])]  # they add up to N


class Case(NamedTuple):
    tree: dict
    outcome: object  # the fields; for a stop, those of each reading; for an error, words in its message
    policy: dict | None = None
    sources: tuple = ("data",)


def under(prefix, **members):
    return {prefix.format(name): array for name, array in members.items()}


def fields_of(template, ids="abcdefgh", **fields):
    """An array for each field {f} and id {}."""
    return {
        path: array
        for name, sequences in fields.items()
        for path, array in each(template.replace("{f}", name), sequences, ids).items()
    }


def joined(template, ids="abcdefgh", **fields):
    return Case(fields_of(template, ids, **fields), fields)


def divided(prefix, divider, values=offsets, name="tokens"):
    return Case(under(prefix, **{name: flat(T), divider: values(T)}), {name: T})


def shards(template, **fields):
    """Each field has an array for each shard."""
    return fields_of(template, ("2", "10"), **fields)


def ends(sequences):
    return offsets(sequences)[1:]


def starts(sequences):
    return offsets(sequences)[:-1]


def shapes(sequences):
    return np.array([sequence.shape for sequence in sequences])


def flattened(sequences):
    return [sequence.ravel() for sequence in sequences]


def named(*ids):
    return Case(each("{}.npy", T, ids), {"data": T[: len(ids)]})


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
    "group_by": Case(under("{}.npy", x=Y, who=[2, 1, 2]), {"x": [Y[1:2], Y[::2]]}, {"group_by": "who"}),
    "group_by text": Case(under("{}.npy", x=Y, who=["b", "a", "b"]), {"x": [Y[1:2], Y[::2]]}, {"group_by": "who"}),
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
    "an index falls short": Case(under("a.h5/{}", foo=flat(T), foo_index=[3, 9]), ["foo_index", "falls short"]),
    "a damaged file": Case(each("{}.npy", T) | {"d.npy": b""}, ["d.npy"]),
    "only text": Case({"a.npy": np.array(["a"])}, ["No sequence", "text"]),
}
