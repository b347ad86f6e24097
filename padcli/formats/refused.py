"""Sound files that padcli does not read, and the way to convert each.

Those of `errors.REFUSED` are known by their first bytes. Each is listed as broken, so it is an error wherever a field
might need it. The containers of other libraries are known by their suffix, and are passed over beside other data.
"""

import os
from collections.abc import Sequence

from padcli.base.words import shown, unused
from padcli.formats import is_torch_zip
from padcli.formats.listing import BrokenArray, Listing, SourceFile
from padcli.formats.scratch import Scratch
from padcli.workers import Workers

_OTHER_CONTENTS = "; for a list of arrays write *x in place of **x, and for one array x"
_TORCH = "a PyTorch file", "import numpy, torch; x = torch.load({old!r}); numpy.savez({npz!r}, **x)", _OTHER_CONTENTS
_PICKLE = (
    "a Python pickle",
    "import numpy, pickle; x = pickle.load(open({old!r}, 'rb')); numpy.savez({npz!r}, **x)",
    " if you trust it" + _OTHER_CONTENTS,
)
# By suffix: the kind's name, the line that converts it, and a remark on that line.
_FOREIGN = {
    **dict.fromkeys((".pt", ".pth"), _TORCH),
    **dict.fromkeys((".pkl", ".pickle"), _PICKLE),
    ".safetensors": (
        "a safetensors file",
        "import numpy, safetensors.numpy as st; numpy.savez({npz!r}, **st.load_file({old!r}))",
        "",
    ),
    ".root": (
        "a ROOT file",
        "import awkward, uproot; awkward.to_parquet(uproot.open({old!r})['Events'].arrays(), {parquet!r})",
        ", with the name of its tree in place of Events",
    ),
}


def list_arrays(files: Sequence[SourceFile], workers: Workers, scratch: Scratch) -> Listing:
    return Listing([BrokenArray.at(file, "padcli does not read its kind") for file in files])  # the error names it


def foreign_kind(file: str) -> str | None:
    """For another library's container of arrays, sentences that name its kind and give a line that converts it."""
    stem, suffix = os.path.splitext(shown(file))
    kind = _FOREIGN.get(suffix.lower()) or (_FOREIGN[".pt"] if is_torch_zip(file) else None)
    if kind is None:
        return None
    name, line, remark = kind
    line = line.format(old=shown(file), npz=unused(f"{stem}.npz"), parquet=unused(f"{stem}.parquet"))
    return f"{shown(file)} is {name}, which padcli does not read. Convert it in Python{remark}:\n  {line}"
