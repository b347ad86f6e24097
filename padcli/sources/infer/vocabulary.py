"""What names suggest: a field, a shard, or one of many numbered things."""

import re
from collections.abc import Sequence

GENERIC = frozenset("data values value array arrays arr arr_0 flat".split())  # they say nothing of a field
FIELDS = GENERIC | frozenset(
    """
    x y src tgt source sources target targets input inputs output outputs label labels feature features feat
    feats token tokens ids mask masks attention text texts question questions answer answers prompt prompts
    response responses completion chosen rejected embedding embeddings logits weights scores sequences seqs
    mel mels melspec spec spectrogram mfcc fbank pitch f0 lf0 energy audio wav wavs waveform waveforms phones
    phonemes duration durations alignment alignments speaker speakers acoustic linguistic frames video image
    images coords coordinates positions conformations distances forces energies atoms species charges obs
    observation observations state states act acts action actions reward rewards done dones terminals returns
    offset offsets indptr indices index idx ptr bounds boundaries splits starts ends length lengths lens sizes
    counts shapes groups mean std stats vocab timestamps
    """.split()
)
_SHARDS = re.compile(r"(?<![a-z])(shard|part|chunk|batch)(?![a-z])", re.IGNORECASE)
_NO_DIGITS = str.maketrans("", "", "0123456789")
_SAMPLE = 256


def skeletons(names: Sequence[str]) -> set[str]:
    """The names without their numbers."""
    return set("\0".join(names).translate(_NO_DIGITS).split("\0"))


def numbered(names: Sequence[str]) -> bool:
    """Whether they are one series, such as demo_0 and demo_1, or part_a and part_b."""
    return len(names) > 1 and (len(skeletons(names)) == 1 or all(map(_SHARDS.search, names)))


def is_shard(name: str) -> bool:
    return bool(_SHARDS.fullmatch(name))


def field_words(names: Sequence[str]) -> list[str]:
    """Those of the names that look more like fields than like ids."""
    if len(names) > 1 and len(skeletons(names)) == 1:
        return []
    exact = [name for name in names if name.lower() in FIELDS]
    if len(exact) == len(names) or any(len(name) > 1 for name in exact):
        return exact
    sample = names[:: len(names) // _SAMPLE + 1]
    words = {name: FIELDS.intersection(re.split(r"[-_. ]|(?<=[a-z]{2})\d+$", name.lower())) for name in sample}
    telling = [name for name in sample if words[name]]
    distinct = {frozenset(words[name]) for name in telling}
    return telling if len(distinct) > 1 and 2 * len(telling) >= len(sample) else []
