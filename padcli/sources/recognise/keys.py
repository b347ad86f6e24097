"""What a column's name says about it as the `group_by` of a long table. It only orders the readings of a question."""

import re
from enum import IntEnum

from padcli.sources.join.pairing import ID_NAME

_OWNER = re.compile(
    "(?:user|customer|client|account|visitor|member|student|player|person|patient|subject|participant|stay|hadm"
    "|admission|encounter|session|device|machine|unit|station|vehicle|store|trip|trial|recording|episode|series)"
    "[-_. ]?(?:u?id|no|nr|num|number|index|idx|key|name)?$"
)
_THING = re.compile("item|product|movie|sku|code")
_NO_KEY = re.compile(
    "(?:(?<![a-z])(?:label|class|target|split|fold|rating|status|type|year|month|week|day|hour|step|ts?)"
    "|time|date|stamp)$"
)


class KeyName(IntEnum):
    """The kinds of name, the likeliest key first."""

    OWNER = 0  # whose events they are
    ID = 1
    OTHER = 2
    THING = 3  # what the events are about, which is the key only where nothing owns them
    NO_KEY = 4  # a class or a time, which many sequences share


def key_name(name: str) -> KeyName:
    word = name.lower()
    if _OWNER.search(word):
        return KeyName.OWNER
    if _NO_KEY.search(word):
        return KeyName.NO_KEY
    if _THING.search(word):
        return KeyName.THING
    return KeyName.ID if ID_NAME.search(name) else KeyName.OTHER
