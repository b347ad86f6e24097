"""Every setting, with its type, default and meaning. Checking, the schema, the help and the reference read these."""

from functools import cached_property
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct, field
from msgspec.structs import replace

from padcli.policy.names import ATTENTION_MASK, DURATIONS, INDICES, is_model_input

_MOST = 2**53
Count = Annotated[int, Meta(ge=0, le=_MOST)]
Positive = Annotated[int, Meta(ge=1, le=_MOST)]
Text = Annotated[str, Meta(min_length=1)]
Texts = Annotated[tuple[Text, ...], Meta(min_length=1)]
NAME = r"^[^\W_][\w-]*$|^-[\w-]*$"
LengthRule = Annotated[str, Meta(pattern=r"^(longest|batch|bucket|p100(\.0+)?|p(?=.*[1-9])[0-9]{1,2}(\.[0-9]+)?)$")]
Share = Annotated[str, Meta(pattern=r"^(100(\.0+)?|[0-9]{1,2}|[0-9]{0,2}\.[0-9]+) ?%$")]
Value = bool | int | float | Literal["nan", "inf", "-inf"]
Truncate = Literal[
    "error", "keep_start", "keep_end", "keep_center", "random", "spread", "random_subset", "drop", "split"
]
KeptEnd = Literal["keep_start", "keep_end"]
PadSide = Literal["right", "left", "both"]
Format = Literal["npy", "hdf5", "zarr"]

FIXED = "_"
LONE_FIELD = "data"  # the name of a field that has no other
# All that an axis with a leader takes, but for a `length` of its own.
FOLLOWER_KEYS = ("follows", "times", "plus", "offset", "partial", "tolerance", "max_loss")
VARYING = ("batch", "bucket")  # the lengths that are the longest in each of those
WINDOW_CUTS = ("keep_start", "keep_end", "keep_center", "random")  # these keep neighbours
THINNING_CUTS = ("spread", "random_subset")  # and these keep elements from all over a sequence
CUTS = (*WINDOW_CUTS, *THINNING_CUTS)
# The settings that divide a plain array into sequences. The last two give a value; the others name an array.
DIVIDERS = (
    *("offsets", "starts", "ends", "lengths", "splits", "start_flags", "end_flags"),
    *("group_by", "shapes", "padded_lengths", "padded_mask", "end_value", "padded_value"),
)
COMPRESSIONS = {"npy": ("none",), "hdf5": ("none", "gzip"), "zarr": ("blosc", "zstd", "gzip", "none")}


def _says(meaning: str, see: str = "", default: str = "") -> Meta:
    """What a setting means. `see` is a link from docs/policy.md, and `default` describes one that is worked out."""
    return Meta(description=meaning, extra={"see": see, "default": default})


class Section(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """A mapping in a policy, whose keys are the attributes of a subclass."""


class SameAs(Section, frozen=True):
    """The length `{same_as: AXIS}`, which takes the width of another axis."""

    same_as: Text


class Pack(Section, frozen=True):
    """The options of packing."""

    max_per_row: Positive | None = None


class Shortening(Section, frozen=True):
    """How `shorten` cuts an item."""

    truncate: KeptEnd
    keep_at_least: Positive = 1


class Axis(Section, frozen=True):
    """How wide an axis is, and what happens to sequences that do not fit it."""

    length: Annotated[
        Positive | LengthRule | SameAs,
        _says(
            "The width: a number, `longest`, `batch`, `bucket`, a percentile such as `p99`, or `{same_as: AXIS}`",
            "#widths",
        ),
    ] = "longest"
    buckets: Annotated[
        Positive | Annotated[tuple[Positive, ...], Meta(min_length=1)] | None,
        _says("A list of widths, or how many to choose", "#buckets"),
    ] = None
    min_length: Annotated[Count, _says("The least width")] = 0
    max_length: Annotated[Positive | None, _says("The greatest width")] = None
    multiple_of: Annotated[Positive, _says("Rounds the width up to a multiple of this")] = 1
    pad_side: Annotated[PadSide, _says("Where the padding goes", "#widths")] = "right"
    truncate: Annotated[
        Truncate, _says("What happens to a sequence that is too long", "#sequences-that-are-too-long")
    ] = "error"
    overlap: Annotated[
        Count, _says("How many elements neighbouring windows or concatenated rows share", "#windows")
    ] = 0
    pad_before: Annotated[Count, _says("How far windows may overhang the start", "#windows")] = 0
    pad_after: Annotated[Count, _says("How far windows may overhang the end", "#windows")] = 0
    partial: Annotated[Literal["keep", "drop"], _says("What happens to a window that has padding", "#windows")] = "keep"
    protect_start: Annotated[Count, _says("How many first elements a cut always keeps, such as a BOS")] = 0
    protect_end: Annotated[Count, _says("How many last elements a cut always keeps, such as an EOS")] = 0
    drop_shorter_than: Annotated[
        Count, _says("Drops shorter sequences. Otherwise an empty one is a row of padding")
    ] = 0
    sort_by: Annotated[
        Text | bool | None,
        _says("The field or column that orders the elements, or `false`", "#order-within-a-sequence"),
    ] = None
    descending: Annotated[bool, _says("With `sort_by`, puts the largest first")] = False
    follows: Annotated[
        Text | bool | None, _says("The axis that this one runs with, or `false`", "#axes-that-run-together")
    ] = None
    times: Annotated[Positive, _says("A follower's elements for each of its leader's")] = 1
    plus: Annotated[Count, _says("How many more elements a follower has")] = 0
    offset: Annotated[int, Meta(ge=-_MOST, le=_MOST), _says("Moves a follower's window", "#a-followers-own-window")] = 0
    tolerance: Annotated[
        Count, _says("Fields may differ by this many elements, and are cut to the shortest, which counts as loss")
    ] = 0
    max_loss: Annotated[
        Share | None,
        _says("A share such as `1%`. padcli stops before writing if the axis would lose more, for any reason"),
    ] = None
    pack: Annotated[
        bool | Pack | Literal["concat"],
        _says("`true` puts whole sequences together in a row, and `concat` cuts them to fit", "#packed-rows"),
    ] = False

    @property
    def leader(self) -> str | None:
        """The axis that this one follows."""
        return self.follows if isinstance(self.follows, str) else None

    @property
    def limited(self) -> bool:
        """Whether a sequence can be too long for this axis."""
        is_stated = self.length not in ("longest", *VARYING) or isinstance(self.buckets, tuple)
        return self.leader is None and (is_stated or bool(self.max_length))

    @property
    def has_own_window(self) -> bool:
        """Whether it follows another axis with an `offset` or a `length` of its own."""
        return self.leader is not None and (self.offset != 0 or isinstance(self.length, int))

    @property
    def stated_widths(self) -> tuple[int, ...]:
        """Its widths, ascending, unless they are computed."""
        if isinstance(self.buckets, tuple):
            return self.buckets
        return (self.length,) if isinstance(self.length, int) else ()

    @property
    def width_varies(self) -> bool:
        return bool(self.buckets) or self.length in VARYING

    @property
    def overhangs(self) -> bool:
        return bool(self.pad_before or self.pad_after)

    @property
    def packed(self) -> bool:
        return self.pack is not False

    @property
    def cuts(self) -> bool:
        return self.truncate in CUTS or self.truncate == "split"

    @property
    def thins(self) -> bool:
        return self.truncate in THINNING_CUTS

    @property
    def cuts_at_random(self) -> bool:
        return self.truncate in ("random", "random_subset")

    @property
    def guards_targets(self) -> bool:
        """Whether `if_no_target` applies to what its cut leaves."""
        return self.thins or self.truncate.startswith("keep_")


class Location(Section, frozen=True):
    """Where some sequences are, and how to read them: all that the dataset needs of a field.

    `dims`, `dtype` and `categories` belong here too, as they tell a label from a sequence, and ask for times and text
    as integers. So do the skips, which each item of `concatenate` may have.
    """

    pattern: Annotated[
        Text | None, _says("A pattern for the field's arrays", "inputs.md#patterns", default="the field's name")
    ] = field(default=None, name="from")
    key: Annotated[Text | None, _says("Picks this key from elements that are dicts")] = None
    offsets: Annotated[Text | None, _says("The boundaries of the sequences, as `0 3 5`")] = None
    starts: Annotated[Text | None, _says("Where each sequence starts, as `0 3`")] = None
    ends: Annotated[Text | None, _says("Where each sequence ends, as `3 5`")] = None
    lengths: Annotated[Text | None, _says("The length of each sequence, as `3 2`")] = None
    splits: Annotated[Text | None, _says("The inner boundaries, as `3`")] = None
    start_flags: Annotated[Text | None, _says("True on each first element, as `1 0 0 1 0`")] = None
    end_flags: Annotated[
        Text | Texts | None, _says("True on each last element, as `0 0 1 0 1`. A list of patterns is or-ed")
    ] = None
    group_by: Annotated[
        Text | Texts | None, _says("An id for each element, in any order, as `7 7 7 9 9`", "inputs.md#long-tables")
    ] = None
    shapes: Annotated[Text | None, _says("Each shape, for flattened values or vlen rows, as `[3] [2]`")] = None
    padded_lengths: Annotated[Text | None, _says("The lengths of rows that are padded at the end, as `3 2`")] = None
    padded_mask: Annotated[
        Text | None, _says("True on the data of padded rows, wherever it is, as `[1 1 1] [1 1 0]`")
    ] = None
    end_value: Annotated[
        int | None, _says("No array, but the value that ends each sequence of 1-D integers, which keeps it")
    ] = None
    padded_value: Annotated[
        Value | None, _says("No array, but the value that pads the end of each row, which may be `nan`")
    ] = None
    id_from: Annotated[
        Text | Texts | bool | None, _says("The array or column of ids, or `false`", "inputs.md#joining-by-id")
    ] = None
    across_shards: Annotated[
        bool | None, _says("Whether a group continues in other shards", "inputs.md#long-tables")
    ] = None
    column: Annotated[Count | None, _says("Picks one column of a 2-D divider")] = None
    raw: Annotated[Text | None, _says("The dtype of a file with no header", "formats.md#token-files")] = None
    decode: Annotated[
        bool, _says("`false` keeps the stored numbers of netCDF and xarray", "formats.md#netcdf-4-and-xarrays-zarr")
    ] = True
    rows: Annotated[bool, _says("Reads each row of a plain array as a sequence")] = False
    stack: Annotated[
        Text | None, _says("The placeholder that numbers a sequence's steps", "inputs.md#an-array-a-step")
    ] = None
    dims: Annotated[
        tuple[Text, ...] | None, _says("The dimensions of one sequence", "#inferred-axes", default="inferred")
    ] = None
    dtype: Annotated[Text | None, _says("The NumPy type to convert to", "#types", default="the source's")] = None
    categories: Annotated[
        Text | Annotated[tuple[Text | int, ...], Meta(min_length=1)] | None,
        _says("A list of names, or a file of them. Each text or integer becomes its place in the list", "#categories"),
    ] = None
    optional: Annotated[bool, _says("Gives an empty sequence where the field lacks one", "inputs.md#joining-by-id")] = (
        False
    )
    skip_start: Annotated[Count, _says("How many first elements to leave out", "#skipping-elements")] = 0
    skip_end: Annotated[Count, _says("How many last elements to leave out", "#skipping-elements")] = 0

    @property
    def divider(self) -> tuple[str, Any] | None:
        """The divider's kind, and its pattern, patterns or value."""
        return next(((kind, getattr(self, kind)) for kind in DIVIDERS if getattr(self, kind) is not None), None)

    @property
    def divider_patterns(self) -> tuple[str, ...]:
        """The patterns of the arrays that divide it."""
        if self.divider is None or self.divider[0] in ("end_value", "padded_value"):
            return ()
        return as_patterns(self.divider[1])

    @property
    def patterns(self) -> tuple[str, ...]:
        """The patterns of all the arrays that it reads."""
        return (*as_patterns(self.pattern), *as_patterns(self.id_from), *self.divider_patterns)

    @property
    def has_id_parts(self) -> bool:
        """Whether its ids are made of several columns."""
        return len(as_patterns(self.group_by or self.id_from)) > 1

    @property
    def skips(self) -> bool:
        return bool(self.skip_start or self.skip_end)

    @property
    def ragged(self) -> dict[int, str]:
        """The axis of each ragged dimension."""
        return {dim: axis for dim, axis in enumerate(self.dims or ()) if axis != FIXED}

    @property
    def first_axis(self) -> str | None:
        """The axis along which a divider divides it, and along which the other columns of its table run."""
        return next(iter(self.ragged.values()), None)


Masks = Text | Texts | bool | None


class Item(Location, frozen=True):
    """Some sequences that `concatenate` lays end to end with others. With `fill`, only their lengths are read."""

    fill: Annotated[Value | None, _says("Replaces the item's values")] = None
    where: Annotated[Masks, _says("The masks that say which of the item's labels are targets")] = None


class Field(Location, frozen=True):
    """Where a field's sequences are, and how they are padded."""

    concatenate: Annotated[
        Annotated[tuple[int | Text | Item, ...], Meta(min_length=1)] | None,
        _says("Items to lay end to end, in place of `from`", "#fields-made-of-several"),
    ] = None
    channels: Annotated[Texts | None, _says("Columns that become the field's last dimension", "#channels")] = None
    placeholder: Annotated[
        Text | None,
        _says("With `categories`, a label from what this placeholder matched in the other fields", "#categories"),
    ] = None
    where: Annotated[Masks, _says("The masks that say which labels are targets, or `false`", "#labels")] = None
    pad_value: Annotated[
        Value, _says("What to pad with: a number, a boolean, `nan`, `inf` or `-inf`", "#names-from-hugging-face")
    ] = 0
    pad_mode: Annotated[
        Literal["constant", "edge", "wrap", "reflect"],
        _says("How to pad a sequence that is not empty, as in `numpy.pad`"),
    ] = "constant"
    normalize: Annotated[
        Text | bool | None, _says("A file of statistics to normalise by, or `false`", "#statistics")
    ] = None
    fill_nan: Annotated[int | float | None, _says("A number that replaces NaN, after `normalize`", "#statistics")] = (
        None
    )
    mask: Annotated[bool, _says("Also writes `F.mask`, which is true on data")] = False
    positions: Annotated[bool, _says("Also writes `F.positions`, for a field with one ragged dimension")] = False
    boundary_value: Annotated[
        Value | None,
        _says(
            "With `pack`, replaces each piece's first element. `none` on a field keeps it",
            "#labels",
            default="`ignore`, if set",
        ),
    ] = None
    segments: Annotated[bool, _says("With `pack`, `false` leaves `F.segments` out")] = True
    ignore: Annotated[Value | None, _says("The value that marks a label as no target, or `false`", "#labels")] = None
    if_no_target: Annotated[
        Literal["error", "drop", "keep"],
        _says("What happens to a sequence that loses all its targets", "#lost-targets"),
    ] = "error"

    @property
    def has_targets(self) -> bool:
        """Whether it holds labels, of which `ignore` marks some as no target."""
        return self.ignore is not None and self.ignore is not False

    @property
    def items(self) -> list[Item]:
        """The items of `concatenate` that are read from the sources."""
        stated = [item for item in self.concatenate or () if not isinstance(item, int)]
        return [Item(pattern=item) if isinstance(item, str) else item for item in stated]

    @property
    def numbers_at_ends(self) -> tuple[int, int]:
        """How many numbers `concatenate` has before its first item, and after its last."""
        is_number = [isinstance(item, int) for item in self.concatenate or ("",)]
        return max(is_number.index(False) - self.skip_start, 0), max(is_number[::-1].index(False) - self.skip_end, 0)

    @property
    def channel_patterns(self) -> list[str]:
        return [f"{self.pattern}/{name}" if self.pattern else name for name in self.channels or ()]

    @property
    def source_patterns(self) -> list[str]:
        """The patterns of its values: its own, or those of its items or of its channels."""
        return [str(item.pattern) for item in self.items] or self.channel_patterns or list(as_patterns(self.pattern))


def as_patterns(stated: Masks) -> tuple[str, ...]:
    """The patterns in a setting that may have one, several or none, as `where` may."""
    if isinstance(stated, str):
        return (stated,)
    return stated if isinstance(stated, tuple) else ()


class Batch(Section, frozen=True):
    """How rows are ordered and grouped."""

    size: Annotated[Positive | None, _says("The rows in a batch")] = None
    max_elements: Annotated[Positive | None, _says("A budget of cells for a batch", "#a-budget-for-each-batch")] = None
    order: Annotated[
        Literal["source", "shuffle", "ascending", "descending"] | None,
        _says(
            "The order of rows and batches",
            default="`source`; with `pack`, `shuffle`",
        ),
    ] = None
    by: Annotated[Text | None, _says("The axis to sort on", default="the bucketed or only axis, followers aside")] = (
        None
    )
    last: Annotated[Literal["pad", "drop"], _says("What happens to a short last batch of each shape")] = "pad"

    @property
    def batched(self) -> bool:
        return bool(self.size or self.max_elements)


class Output(Section, frozen=True):
    """How the arrays are stored."""

    format: Annotated[Format, _says("How the arrays are stored")] = "npy"
    compression: Annotated[
        Literal["none", "gzip", "blosc", "zstd"] | None,
        _says("The codec of zarr, or of hdf5, which takes the first two", default="`none`; for zarr, `blosc`"),
    ] = None
    shard_rows: Annotated[Positive | None, _says("The most rows in one part, rounded down to whole batches")] = None

    @property
    def codec(self) -> str:
        return self.compression or COMPRESSIONS[self.format][0]


class TopLevel(Section, frozen=True):
    """The settings that are about no one field or axis."""

    exclude: Annotated[tuple[Text, ...], _says("A list of patterns to leave out", "inputs.md#patterns")] = ()
    ids: Annotated[
        Text | None,
        _says("Keeps only the ids that this text file, or this array of the source, lists", "inputs.md#a-list-of-ids"),
    ] = None
    missing: Annotated[
        Literal["error", "drop"], _says("What happens to a sequence that some field lacks, or that holds a null")
    ] = "error"
    shorten: Annotated[
        dict[Text, KeptEnd | Shortening],
        _says("The items to cut when a concatenated field is too long, and how", "#shortening-items"),
    ] = {}
    batch: Annotated[Batch, _says("The order of the rows, and their batches", "#batch")] = Batch()
    output: Annotated[Output, _says("The output's format", "#output")] = Output()
    seed: Annotated[int, Meta(ge=0, le=2**63 - 1), _says("Seeds shuffles and random cuts")] = 0


class Settings(TopLevel, frozen=True, dict=True):
    """A policy that is resolved against the data: each field has its dims, and each field and axis all its settings."""

    fields: Annotated[
        dict[str, Field],
        _says("Settings for each field. A name has letters, digits, `_` and `-`, and cannot start with `_`", "#fields"),
    ] = {}
    axes: Annotated[dict[str, Axis], _says("Settings for each axis", "#axes")] = {}

    @cached_property
    def uses(self) -> dict[str, list[tuple[str, int]]]:
        """For each axis, the name of each field on it with the dimension that is."""
        uses: dict[str, list[tuple[str, int]]] = {}
        for name, own in self.fields.items():
            for dim, axis in own.ragged.items():
                uses.setdefault(axis, []).append((name, dim))
        return uses

    @cached_property
    def pointers(self) -> list[str]:
        """The fields that point into others."""
        durations = [name for name in DURATIONS if name in self.fields and self.fields[name].ragged]
        counts = [name for name in durations if (self.fields[name].dtype or "").startswith(("int", "uint"))]
        return [name for name in INDICES if name in self.fields] + counts

    @cached_property
    def skips(self) -> bool:
        """Whether any field or item has a skip."""
        return any(one.skips for field in self.fields.values() for one in (field, *field.items))

    @cached_property
    def tied(self) -> dict[str, list[str]]:
        """For each axis with a width of its own, all the axes that have that width."""
        tied: dict[str, list[str]] = {}
        for name in self.axes:
            tied.setdefault(self.width_source(name), []).append(name)
        return tied

    def width_source(self, axis: str) -> str:
        """The axis whose width this one takes: itself, unless `same_as` says otherwise."""
        while isinstance(length := self.axes[axis].length, SameAs):
            axis = length.same_as
        return axis

    def stated_limit(self, axis: str) -> int | None:
        """The width that the policy itself sets for an axis, by `length`, a list of buckets or `max_length`."""
        source = self.width_source(axis)
        caps = [self.axes[name].max_length for name in self.tied[source]]
        return min(filter(None, [*self.axes[source].stated_widths[-1:], *caps]), default=None)

    def pointing_into(self, axis: str) -> list[str]:
        """The fields whose values are places on this axis, or counts of its elements, as their names say."""
        return [name for name in self.pointers if axis not in self.fields[name].ragged.values()]

    def governing(self, axis: str) -> Axis:
        """The settings by which this axis is cut and placed: its leader's, or else its own."""
        return self.axes[self.axes[axis].leader or axis]

    @property
    def packed(self) -> bool:
        return any(axis.packed for axis in self.axes.values())

    @property
    def masks_left_out(self) -> list[str]:
        """The attention masks of packed rows. With one, a model lets the pieces of a row attend to each other."""
        if not self.packed or not any(map(is_model_input, self.fields)):
            return []
        return [name for name in self.fields if name.endswith(ATTENTION_MASK)]

    def without(self, names: list[str]) -> "Settings":
        """The same settings without these fields."""
        return replace(self, fields={name: own for name, own in self.fields.items() if name not in names})

    def is_cut(self, axis: str) -> bool:
        """Whether a row may hold only a window of a sequence along this axis."""
        return self.governing(axis).cuts or self.axes[axis].has_own_window

    def in_windows(self, axis: str) -> bool:
        """Whether a sequence may be divided among several rows along this axis."""
        governing = self.governing(axis)
        return governing.truncate == "split" or governing.pack == "concat"
