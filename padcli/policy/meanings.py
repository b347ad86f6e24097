"""A setting's declaration in words, for the help, the reference and errors."""

from typing import Annotated, Any, Literal, NamedTuple, get_args, get_origin

from padcli.policy.settings import Section


class Meaning(NamedTuple):
    """What `settings.py` declares of one setting."""

    kind: Any  # its type, without the words
    text: str  # with its choices, if it takes nothing else
    see: str
    default: str  # empty unless it is worked out

    @classmethod
    def of(cls, annotation: Any) -> "Meaning":
        kind, *limits, said = get_args(annotation)
        text = said.description
        if choices := [f"`{choice}`" for choice in choices_of(kind)]:
            text += f": {', '.join(choices[:-1])} or {choices[-1]}"
        return cls(Annotated[kind, *limits] if limits else kind, text, **said.extra)


def choices_of(kind: Any) -> tuple[str, ...]:
    """The words that a setting of this type takes, if it takes nothing else."""
    options = [kind] if get_origin(kind) is Literal else [one for one in get_args(kind) if one is not type(None)]
    return get_args(options[0]) if len(options) == 1 and get_origin(options[0]) is Literal else ()


def help_of(section: type[Section], key: str) -> str:
    """A setting's meaning as a sentence of plain text."""
    return Meaning.of(section.__annotations__[key]).text.replace("`", "") + "."
