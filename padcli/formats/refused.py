"""Sound files that padcli does not read, and which lines of `conversions` load each.

Those of `errors.REFUSED` are known by their first bytes. Each is listed as broken, so it is an error wherever a field
might need it. The containers of other libraries are known by their suffix, and are passed over beside other data.
"""

import os
from collections.abc import Sequence

from padcli.base.words import shown
from padcli.errors import OLD_MATLAB, refusal_of
from padcli.formats import conversions, is_torch_zip
from padcli.formats.conversions import NotReadError, conversion
from padcli.formats.listing import BrokenArray, Listing, SourceFile
from padcli.formats.scratch import Scratch
from padcli.workers import Workers

_FOREIGN = {
    **dict.fromkeys((".pt", ".pth"), ("a PyTorch file", conversions.TORCH)),
    **dict.fromkeys((".pkl", ".pickle"), ("a Python pickle, which can run any code", conversions.PICKLE)),
    ".safetensors": ("a safetensors file", conversions.SAFETENSORS),
    ".root": ("a ROOT file", conversions.ROOT),
}
_SOUNDS = (".wav", ".flac", ".mp3", ".ogg", ".opus")


def list_arrays(files: Sequence[SourceFile], workers: Workers, scratch: Scratch) -> Listing:
    return Listing([BrokenArray.at(file, _cause(file.file)) for file in files])


def _cause(file: str) -> Exception | str:
    if refusal_of(file) == OLD_MATLAB:
        return NotReadError(OLD_MATLAB, conversions.MATLAB)
    return "padcli does not read its kind"  # the error names it


def foreign_kind(file: str, source_folder: str = "") -> str | None:
    """For another library's container of arrays, sentences that name its kind, and the lines that load it."""
    kind = _FOREIGN.get(os.path.splitext(file)[1].lower()) or (_FOREIGN[".pt"] if is_torch_zip(file) else None)
    if kind is None:
        return None
    return f"{shown(file)} is {kind[0]}, and padcli does not read it. {conversion(kind[1], file, source_folder)}"


def unread_kind(file: SourceFile) -> str | None:
    """The same for any file that Python can load: sounds, text that has numbers, and JSON too."""
    if foreign := foreign_kind(file.file, file.source_folder):
        return foreign
    if file.path.lower().endswith(_SOUNDS):
        name, loading = "a sound", conversions.AUDIO
    elif json := conversions.json_loading(file.file):
        name, loading = "JSON that is not a list of records", json
    elif text := conversions.text_loading(file.file):
        name, loading = "text that is not CSV with a header", text
    elif file.path.lower().endswith(".txt") and conversions.is_text(file.file):
        name, loading = "text", conversions.WORDS
    else:
        return None
    lines = conversion(loading, file.file, file.source_folder)
    return f"{shown(file.file)} is {name}, and padcli does not read it. {lines}"
