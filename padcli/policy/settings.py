"""Every setting, with its type and default. Checking, the JSON Schema and the docs' tests all read these."""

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

    length: Positive | LengthRule | SameAs = "longest"
    buckets: Positive | Annotated[tuple[Positive, ...], Meta(min_length=1)] | None = None
    min_length: Count = 0
    max_length: Positive | None = None
    multiple_of: Positive = 1
    pad_side: PadSide = "right"
    truncate: Truncate = "error"
    overlap: Count = 0
    pad_before: Count = 0
    pad_after: Count = 0
    partial: Literal["keep", "drop"] = "keep"
    protect_start: Count = 0
    protect_end: Count = 0
    drop_shorter_than: Count = 0
    sort_by: Text | bool | None = None
    descending: bool = False
    follows: Text | bool | None = None
    times: Positive = 1
    plus: Count = 0
    offset: Annotated[int, Meta(ge=-_MOST, le=_MOST)] = 0
    tolerance: Count = 0
    max_loss: Share | None = None
    pack: bool | Pack | Literal["concat"] = False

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

    pattern: Text | None = field(default=None, name="from")
    key: Text | None = None
    offsets: Text | None = None
    starts: Text | None = None
    ends: Text | None = None
    lengths: Text | None = None
    splits: Text | None = None
    start_flags: Text | None = None
    end_flags: Text | Texts | None = None
    group_by: Text | Texts | None = None
    shapes: Text | None = None
    padded_lengths: Text | None = None
    padded_mask: Text | None = None
    end_value: int | None = None
    padded_value: Value | None = None
    id_from: Text | Texts | bool | None = None
    across_shards: bool | None = None
    column: Count | None = None
    raw: Text | None = None
    decode: bool = True
    rows: bool = False
    stack: Text | None = None
    dims: tuple[Text, ...] | None = None
    dtype: Text | None = None
    categories: Text | Annotated[tuple[Text | int, ...], Meta(min_length=1)] | None = None
    optional: bool = False
    skip_start: Count = 0
    skip_end: Count = 0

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

    fill: Value | None = None
    where: Masks = None


class Field(Location, frozen=True):
    """Where a field's sequences are, and how they are padded."""

    concatenate: Annotated[tuple[int | Text | Item, ...], Meta(min_length=1)] | None = None
    channels: Texts | None = None
    placeholder: Text | None = None
    where: Masks = None
    pad_value: Value = 0
    pad_mode: Literal["constant", "edge", "wrap", "reflect"] = "constant"
    normalize: Text | bool | None = None
    fill_nan: int | float | None = None
    mask: bool = False
    positions: bool = False
    boundary_value: Value | None = None
    segments: bool = True
    ignore: Value | None = None
    if_no_target: Literal["error", "drop", "keep"] = "error"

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

    size: Positive | None = None
    max_elements: Positive | None = None
    order: Literal["source", "shuffle", "ascending", "descending"] | None = None
    by: Text | None = None
    last: Literal["pad", "drop"] = "pad"

    @property
    def batched(self) -> bool:
        return bool(self.size or self.max_elements)


class Output(Section, frozen=True):
    """How the arrays are stored."""

    format: Format = "npy"
    compression: Literal["none", "gzip", "blosc", "zstd"] | None = None
    shard_rows: Positive | None = None

    @property
    def codec(self) -> str:
        return self.compression or COMPRESSIONS[self.format][0]


class TopLevel(Section, frozen=True):
    """The settings that are about no one field or axis."""

    exclude: tuple[Text, ...] = ()
    ids: Text | None = None
    missing: Literal["error", "drop"] = "error"
    shorten: dict[Text, KeptEnd | Shortening] = {}
    batch: Batch = Batch()
    output: Output = Output()
    seed: Annotated[int, Meta(ge=0, le=2**63 - 1)] = 0


class Settings(TopLevel, frozen=True, dict=True):
    """A policy that is resolved against the data: each field has its dims, and each field and axis all its settings."""

    fields: dict[str, Field] = {}
    axes: dict[str, Axis] = {}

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
