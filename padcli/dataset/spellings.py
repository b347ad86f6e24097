"""How ids are written: which texts are one id, and which are only equal as integers."""

import re
from collections.abc import Iterable, Sequence
from decimal import Decimal

from padcli.errors import DataError
from padcli.formats.base import SourceArray

_WHOLE = re.compile(r"([+-]?[0-9]+)\.0*|[+-]?[0-9](?:\.[0-9]+)?[eE]\+[0-9]{1,2}")  # as pandas and R write floats
_LEADING_ZEROS = re.compile(r"([+-]?)0*([0-9]+)")


def as_texts(ids: Iterable[object]) -> list[str]:
    """Ids as text, whether they are stored as bytes, text or numbers. 7.0 becomes 7, and 1e+05 becomes 100000."""
    texts = [name.decode(errors="surrogateescape") if isinstance(name, bytes) else str(name) for name in ids]
    return [_without_float_form(text) if "." in text or "+" in text else text for text in texts]


def _without_float_form(text: str) -> str:
    if not (number := _WHOLE.fullmatch(text)):
        return text
    if number[1]:
        return number[1]
    return str(int(value)) if (value := Decimal(text)) == int(value) else text


def refuse_two_spellings(ids: Sequence[list[str]], shards: Sequence[SourceArray]) -> None:
    """Raise if one of a field's shards has an id such as 007, and another has it as 7."""
    if len(shards) < 2:
        return
    padded = {_bare(name) for own in ids for name in own if name.startswith(("0", "+", "-0")) and _bare(name) != name}
    if not padded:
        return
    seen: dict[str, dict[str, SourceArray]] = {}  # for each integer, its spellings with a shard that has each
    for own, shard in zip(ids, shards):
        for name in own:
            if (bare := _bare(name)) not in padded:
                continue
            for other, earlier in seen.setdefault(bare, {}).items():
                if other != name and earlier is not shard:
                    raise DataError(
                        f"{earlier.where} has the id '{other}' and {shard.where} has '{name}'. They are equal as "
                        "integers, so they may be one id or two. Write them alike if they are one, and otherwise "
                        "rename one."
                    )
            seen[bare].setdefault(name, shard)


def _bare(name: str) -> str:
    """An integer without its leading zeros and plus sign. Any other id stays as it is."""
    number = _LEADING_ZEROS.fullmatch(name)
    return number[1].strip("+") + number[2] if number else name
