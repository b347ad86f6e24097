"""The lines of Python that load a file which padcli does not read, and pass it to `padcli.save`.

They are a proposal that the user reads, so they may guess: each of several like files is one example, and a file that
is alone holds many. Every name and path in them is written with `repr`.
"""

import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from padcli.base.words import shown, unused
from padcli.errors import UnsupportedError

_SAMPLE_BYTES = 2**16
_HOLDS_MANY = re.compile(r"(?<![a-z])(train|test|val|dev|eval|shard|part|batch|chunk)", re.IGNORECASE)
_NUMBER = re.compile(r"[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|nan|inf)", re.IGNORECASE)
_AS_EXAMPLES = (
    "if isinstance(data, dict): data = [(str(key), value) for key, value in data.items()]",
    "pairs = isinstance(data, list) and all(type(one) is tuple and isinstance(one[0], str) for one in data)",
    "if pairs: data = ({'id': name, 'data': value} for name, value in data)",
)
_LINES = "[line for line in path.read_text('utf-8-sig').splitlines() if line.strip() and line[0] != '#']"
_ROWS_OF_COLUMNS = "data = [dict(zip(data, row)) for row in zip(*data.values(), strict=True)]"
_KEYS = f"They take a dict's keys as ids. If those name fields, put this in place of the first if: {_ROWS_OF_COLUMNS}"


class Loading(NamedTuple):
    """How to load one kind of file."""

    imports: str
    load: str  # an expression of `path`
    then: tuple[str, ...] = ()  # statements that turn a lone file's `data` into what `save` takes
    remark: str = ""  # on those
    load_example: str = ""  # in place of `load`, where each file is an example
    holds_many: bool = False  # such a file is never one example


PICKLE = Loading("pickle", "pickle.loads(path.read_bytes())", _AS_EXAMPLES, _KEYS)
TORCH = Loading("torch", "torch.load(path, map_location='cpu')", _AS_EXAMPLES, _KEYS)
SAFETENSORS = Loading("safetensors.numpy", "safetensors.numpy.load_file(path)", _AS_EXAMPLES, _KEYS)
JSON = Loading("json", "json.loads(path.read_bytes())", _AS_EXAMPLES, _KEYS)
JSON_LINES = Loading("json", _LINES, ("data = map(json.loads, data)",), holds_many=True)
WORDS = Loading(
    "",
    _LINES,
    ("data = ({'input_ids': list(line.encode())} for line in data)",),
    "They take the bytes of each line as its tokens; put your tokenizer in place of that.",
    holds_many=True,
)
AUDIO = Loading("soundfile", "soundfile.read(path, dtype='float32')[0]", ("data = [data]",))
ROOT = Loading(
    "awkward, uproot",
    "awkward.to_arrow_table(uproot.open(path)['Events'].arrays(), extensionarray=False)",
    remark="Put the name of its tree in place of Events.",
    holds_many=True,
)
MATLAB = Loading(
    "scipy.io",
    "{name: value for name, value in scipy.io.loadmat(path, mat_dtype=True).items() if name[0] != '_'}",
    (
        "data = {name: value.ravel() if 1 in value.shape else value for name, value in data.items()}",
        "count = max((value.dtype == object, len(value)) for value in data.values())[1]",
        "print('Left out:', [name for name, value in data.items() if len(value) != count])",
        "data = {name: value for name, value in data.items() if len(value) == count}",
        _ROWS_OF_COLUMNS,
    ),
    "They keep the variables that have an entry for each cell.",
)
MATLAB_CELLS = Loading(
    "h5py",
    "{name: one for name, one in h5py.File(path).items() if one.attrs.get('MATLAB_class') == b'cell'}",
    ("data = {name: [one.file[cell][()].T for cell in one[()].flat] for name, one in data.items()}", _ROWS_OF_COLUMNS),
    "They keep the cell arrays alone.",
    holds_many=True,
)


def saving(imports: str, statements: list[str], remark: str = "") -> str:
    """A sentence that goes on in lines of Python. Those make `data`, and the last saves it in a new folder."""
    folder = unused("saved")
    lines = [imports, "import padcli", *statements, f"padcli.save(data, {folder!r})"]
    sentence = f"Run these lines in Python, and give {folder} as the SOURCE. {remark}"
    return "\n  ".join([sentence.rstrip(), *lines])


def conversion(loading: Loading, file: str, source_folder: str = "") -> str:
    """The advice for a file. If it was found in a SOURCE that has others of its suffix, the lines load them all."""
    imports, pattern = f"import pathlib, {loading.imports}".rstrip(", "), f"*{Path(file).suffix}"
    if loading.holds_many or not _is_one_of_several(file, source_folder):
        statements = [f"path = pathlib.Path({shown(file)!r})", f"data = {loading.load}", *loading.then]
        return saving(imports, statements, loading.remark)
    example = f"{{'id': str(path.relative_to(folder).with_suffix('')), 'data': {loading.load_example or loading.load}}}"
    statements = [f"folder = pathlib.Path({shown(source_folder)!r})", f"paths = sorted(folder.rglob({pattern!r}))"]
    statements.append(f"data = ({example} for path in paths)")
    return saving(imports, statements, "They take each file as one example.")


def _is_one_of_several(file: str, folder: str) -> bool:
    if not folder or not (suffix := Path(file).suffix)[1:].isalnum() or _HOLDS_MANY.search(os.path.basename(file)):
        return False
    return any(path != Path(file) for path in Path(folder).rglob(f"*{suffix}"))


class _Text(NamedTuple):
    """The first lines of a text file, in cells."""

    rows: list[list[str]]
    delimiter: str | None  # None for spaces

    @property
    def has_header(self) -> bool:
        return len(self.rows) > 1 and not any(map(_NUMBER.fullmatch, self.rows[0]))

    @property
    def cells(self) -> list[str]:
        return [cell for row in self.rows[self.has_header :] for cell in row]


def _sample(file: str) -> _Text | None:
    """None unless the file is text."""
    try:
        with open(file, encoding="utf-8-sig") as opened:
            text = opened.read(_SAMPLE_BYTES)
    except (OSError, ValueError):
        return None
    lines = [line.strip() for line in text.splitlines() if line.strip() and line[0] != "#"]
    if not lines or re.search(r"[\x00-\x08\x0e-\x1f]", text):
        return None
    delimiter = next((mark for mark in "\t;|," if any(mark in line for line in lines[:8])), None)
    whole = lines[:-1] if len(text) == _SAMPLE_BYTES and lines[1:] else lines
    return _Text([[cell.strip() for cell in line.split(delimiter)] for line in whole], delimiter)


def is_text(file: str) -> bool:
    return _sample(file) is not None


def text_loading(file: str) -> Loading | None:
    """How to load text that has numbers: a table, or a sequence on each line. None for any other file."""
    if (text := _sample(file)) is None or not (numbers := list(filter(_NUMBER.fullmatch, text.cells))):
        return None
    kind = "int" if all(number.lstrip("+-").isdigit() for number in numbers) else "float"
    widths, are_numbers = set(map(len, text.rows)), len(numbers) == len(text.cells)
    if len(widths) > 1:
        return _each_line(text, kind)
    options = f"{kind}, delimiter={text.delimiter!r}, skiprows={int(text.has_header)}, encoding='utf-8-sig'"
    array = f"numpy.loadtxt(path, {options}, ndmin={1 + (widths != {1} and len(text.rows) > 1)})"
    line = "line" if text.delimiter else "'\\t'.join(line.split())"
    header = f"csv.ReadOptions(autogenerate_column_names={not text.has_header})"
    then = (
        f"text = io.BytesIO('\\n'.join({line} for line in data).encode())",
        f"data = csv.read_csv(text, {header}, csv.ParseOptions(delimiter={text.delimiter or chr(9)!r}))",
    )
    remark = "" if text.has_header else "Its columns become f0, f1 and so on."
    return Loading("io, numpy, pyarrow.csv as csv", _LINES, then, remark, array, holds_many=not are_numbers)


def _each_line(text: _Text, kind: str) -> Loading | None:
    """How to load lines of numbers that differ in length, and may start with an id."""
    if not all(_NUMBER.fullmatch(cell) for row in text.rows for cell in row[1:] if cell):
        return None
    example, marks = f"list(map({kind}, row))", f" {text.delimiter or ''}"
    if not all(_NUMBER.fullmatch(row[0]) for row in text.rows):
        example = f"{{'id': row[0], 'data': list(map({kind}, row[1:]))}}"
    then = (
        f"data = (line.rstrip({marks!r}) for line in data if not line.startswith('#'))",
        f"data = (line.split({text.delimiter!r}) if line else [] for line in data)",
        f"data = ({example} for row in data)",
    )
    lines = "path.read_text('utf-8-sig').rstrip().splitlines()"  # a blank one is an empty sequence
    return Loading("", lines, then, "They take each line as one sequence.", holds_many=True)


def json_loading(file: str) -> Loading | None:
    """How to load JSON that is not records: a list on each line, or one document. None for any other file."""
    if (text := _sample(file)) is None or (first := ",".join(text.rows[0]))[0] not in "[{":
        return None
    if len(text.rows) == 1 or not first.endswith(("]", "}")):
        return JSON
    return JSON_LINES if first[0] == "[" else None


class NotReadError(UnsupportedError):
    """A sound file that padcli does not read. Its error ends in the lines that load it, if `loading` finds any."""

    def __init__(self, cause: str, loading: Loading | Callable[[str], Loading | None]) -> None:
        super().__init__(cause, loading)
        self.cause, self.loading = cause, loading

    def __str__(self) -> str:
        return self.cause

    def with_lines(self, file: str, source_folder: str) -> UnsupportedError:
        loading = self.loading if isinstance(self.loading, Loading) else self.loading(file)
        return UnsupportedError(f"{self.cause} {conversion(loading, file, source_folder)}" if loading else self.cause)
