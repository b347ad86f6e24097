"""What names suggest: fields, shards, or one series of ids."""

import re
from collections.abc import Sequence
from functools import cached_property

from padcli.dataset.splits import splits_in

MOST_FIELDS = 1024
GENERIC = frozenset("data values value array arrays arr arr_0 flat".split())  # they say nothing of a field
STATISTICS = frozenset("mean means std stds stddev var variance stats statistics cmvn scaler norm vocab".split())
BOUNDARIES = frozenset("ptr bounds boundaries splits starts ends sizes counts attention_mask".split())
_FIELDS = (GENERIC | STATISTICS | BOUNDARIES) | frozenset(
    """
    x y src tgt source sources target targets input inputs output outputs label labels feature features feat feats
    token tokens ids mask masks attention text texts question questions answer answers prompt prompts response
    responses completion chosen rejected embedding embeddings logits weights scores sequences seqs corpus stream
    dataset tags mel mels melspec spec spectrogram mfcc fbank pitch f0 lf0 energy audio wav wavs wave waveform
    waveforms phone phones phoneme phonemes duration durations alignment alignments speaker speakers acoustic
    linguistic frames video image images coords coordinates positions conformations distances forces energies atoms
    species charges obs observation observations state states act acts action actions reward rewards done dones
    terminals returns offset offsets indptr indices index idx length lengths lens shapes groups timestamps
    classes metadata
    """.split()
)
_SHARD = re.compile(r"(?<![a-z])(?:shard|part|chunk|batch)(?![a-z])", re.IGNORECASE)
NUMBERED_SHARD = re.compile(r"(?<![a-z])(?:shard|part|chunk|batch)[-_. ]?[0-9]+", re.IGNORECASE)
_GAP = re.compile(r"[-_. /]")
_NO_DIGITS = str.maketrans("", "", "0123456789")
_FEW = 16


def is_shard(name: str) -> bool:
    return bool(_SHARD.search(name))


def is_field(name: str) -> bool:
    return name.lower() in _FIELDS


def field_words(name: str) -> frozenset[str]:
    """The words in a name that people give to fields. A lone x or y counts only as the whole name."""
    name = name.lower()
    words = [word if word in _FIELDS else word.rstrip("0123456789") for word in _GAP.split(name)]
    return _FIELDS.intersection([name, *(word for word in words if len(word) > 1)])


class Names:
    """The distinct names that stand at one place in the paths."""

    def __init__(self, texts: Sequence[str]) -> None:
        self.texts = texts

    def __len__(self) -> int:
        return len(self.texts)

    @cached_property
    def skeletons(self) -> list[str]:
        return "\0".join(self.texts).translate(_NO_DIGITS).split("\0")

    @cached_property
    def numbered(self) -> bool:
        """demo_0, demo_1"""
        return len(self) > 1 and len(set(self.skeletons)) == 1

    @property
    def bare_numbers(self) -> bool:
        return not any(self.skeletons)

    @property
    def letters(self) -> bool:
        return all(len(text) == 1 for text in self.texts)

    @property
    def shards(self) -> bool:
        """part_a, part_b; or train and val, which were asked for if they are here."""
        return all(map(is_shard, self.texts)) or len({splits_in(text) for text in self.texts[:_FEW]} - {()}) > 1

    @cached_property
    def telling(self) -> list[str]:
        """Those that look like fields, unlike a_mel and b_mel. Among many, one with a number is an id."""
        if self.numbered:
            return []
        few = len(self) <= _FEW
        texts = self.texts if few else [text for text, bare in zip(self.texts, self.skeletons) if text == bare]
        if len(texts) > MOST_FIELDS:
            return [text for text in texts if is_field(text) and len(text) > 1]
        words = {text: found for text in texts if (found := field_words(text))}
        if len(words) == len(self):
            by_chance = len(set(words.values())) == 1
        else:
            by_chance = 2 * len(words) < len(texts) and not Names([t for t in texts if t not in words]).numbered
        kept = [text for text in words if not by_chance or is_field(text) or words[text] & STATISTICS]
        in_alphabet = 0 < len(kept) < len(self) and all(len(text) == 1 for text in kept)  # w, x, y
        return [] if in_alphabet and not Names([t for t in self.texts if t not in kept]).numbered else kept

    @cached_property
    def odd(self) -> list[str]:
        """A few names such as mean or labels among ids."""
        others = len(self) - len(self.telling)
        return self.telling if others >= len(self.telling) or (others and self._only_statistics) else []

    @property
    def _only_statistics(self) -> bool:
        return all(field_words(text) & STATISTICS for text in self.telling)

    @cached_property
    def are_ids(self) -> bool:
        if self.numbered or len(self) > MOST_FIELDS or self.shards:
            return True
        if not (odd := set(self.odd)):
            return False
        rest = Names([text for text in self.texts if text not in odd])
        return rest.numbered and (len(rest) > _FEW or rest.bare_numbers or self._only_statistics)

    @property
    def are_fields(self) -> bool:
        return bool(self.telling) and not self.are_ids
