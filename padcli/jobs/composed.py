"""The policy's fields, composed of the dataset's sequences: items laid end to end and shortened, and masks applied."""

from collections import Counter
from collections.abc import Mapping

import numpy as np
from msgspec.structs import replace

from padcli.base.arrays import Array, DType, Ints, Size, as_column
from padcli.columns.copy import Reader, checked_cast, fitted
from padcli.columns.derived import ConcatenatedReader, ConstantReader, Mask, MaskedReader, Run, merged_runs
from padcli.columns.elements import common_dtype
from padcli.columns.shapes import ShapeTable
from padcli.errors import DataError
from padcli.policy.locations import Locations, Stretch
from padcli.policy.settings import Field, Location, Settings
from padcli.sources.join.dataset import Dataset
from padcli.steps.shorten import longest_first


class ComposedFields:
    """The shapes, the dtype and the reader of each field. One with no `concatenate` or `where` is the dataset's own."""

    def __init__(self, fields: Mapping[str, Field], dataset: Dataset) -> None:
        locations = Locations(fields)
        self.dataset, self.locations, self.makeup = dataset, locations.by_name, locations.makeup
        self.concatenated = [name for name, field in fields.items() if field.concatenate]
        self._kept: dict[Location, Ints] = {}  # the lengths of the items that `shorten` cuts
        for name in self.concatenated:
            for source in self.makeup[name].sources:
                self._require_one_dimension(name, source)
        self.whole = self._shape_table()  # before `shorten`
        for name, makeup in self.makeup.items():
            self._require_fitting_masks(name, self.whole.shapes[name], makeup.masks)
            for stretch in makeup.stretches:
                self._require_fitting_masks(name, self._shapes(stretch.source or name), stretch.masks)

    def _shapes(self, source: str) -> Ints:
        return self.dataset.fields[source].sequences.shapes

    def _require_one_dimension(self, name: str, source: str) -> None:
        if (ndim := self._shapes(source).shape[1]) != 1:
            raise DataError(
                f"Field '{name}' has concatenate, whose items are sequences of one dimension, but "
                f"{self.dataset.where(0, source)} has {ndim}. Make it a field of its own."
            )

    def _require_fitting_masks(self, name: str, shapes: Ints, masks: tuple[str, ...]) -> None:
        for mask in masks:
            if any(self.dataset.fields[source].sequences.inner for source in (name, mask)):
                raise DataError(f"Field '{name}' has where, which is not for uneven lists. Mask it before it is saved.")
            own = self._shapes(mask)
            differs = np.ones(len(own), bool)
            if own.shape[1] <= shapes.shape[1]:
                differs = (own != shapes[:, : own.shape[1]]).any(axis=1) & (own.all(axis=1) | shapes.all(axis=1))
            differs[self.dataset.missing] = False
            if not differs.any():
                continue
            at, way = int(differs.argmax()), "Name a mask with a value for each element"
            if name in self.concatenated:
                way += " of all its items together, or give one item a where of its own, as in {from: A, where: B}"
            raise DataError(
                f"The mask {self.dataset.where(at, mask)} is {tuple(own[at].tolist())}, and that sequence of field "
                f"'{name}' is {tuple(shapes[at].tolist())}. {way}."
            )

    def _identity(self, source: str) -> Location:
        """What is equal for an item in all the fields that have it."""
        return replace(self.locations[source], dims=None, dtype=None)

    def _length(self, stretch: Stretch, shortened: bool) -> Size:
        if stretch.source is None:
            return 1
        whole = self._shapes(stretch.source)[:, 0]
        return self._kept.get(self._identity(stretch.source), whole) if shortened else whole

    def _total(self, stretches: list[Stretch], shortened: bool) -> Ints:
        total = np.zeros(len(self.dataset), np.int64)
        for stretch in stretches:
            total += self._length(stretch, shortened)
        total[self.dataset.missing] = 0
        return total

    def _shape_table(self) -> ShapeTable:
        table = self.dataset.shape_table()
        shapes = {name: table.shapes[name] for name in self.makeup}
        shapes |= {name: self._total(self.makeup[name].stretches, False)[:, None] for name in self.concatenated}
        return table._replace(shapes=shapes)

    def shortened(self, settings: Settings) -> ShapeTable:
        """Apply `shorten`, and return the shapes that the fields then have.

        While a field is too long, all its listed items are in play. So each field can be fitted by itself, and an
        item then keeps the least that any of them leaves it.
        """
        sources = [source for name in self.concatenated for source in self.makeup[name].sources]
        rules = {one: rule for one in sources if (rule := settings.shortening(self.locations[one].pattern))}
        listed = {self._identity(one): one for one in rules}
        for name in self.concatenated:
            stretches, (axis,) = self.makeup[name].stretches, settings.fields[name].ragged.values()
            copies = Counter(map(self._identity, self.makeup[name].sources))
            items = [item for item in listed if item in copies]
            if not items or (limit := settings.stated_limit(axis)) is None:
                continue
            others = [one for one in stretches if one.source is None or self._identity(one.source) not in listed]
            lengths = [self._shapes(listed[item])[:, 0] for item in items]
            floors = [rules[listed[item]].keep_at_least for item in items]
            kept = longest_first(lengths, [copies[item] for item in items], floors, limit - self._total(others, False))
            for item, whole, own in zip(items, lengths, kept):
                if (own < whole).any():
                    self._kept[item] = np.minimum(own, self._kept.get(item, own))
        cut = [name for name in self.concatenated if self._kept.keys() & map(self._identity, self.makeup[name].sources)]
        shapes = {name: self._total(self.makeup[name].stretches, True)[:, None] for name in cut}
        whole_shapes = {name: self.whole.shapes[name] for name in cut}
        return self.whole._replace(shapes={**self.whole.shapes, **shapes}, before_shorten=whole_shapes)

    def dtype(self, name: str) -> DType:
        """The dtype of a field's values. Items with `fill` decide it only where there are no others."""
        if name not in self.concatenated:
            return self.dataset.fields[name].dtype(name)
        stretches = self.makeup[name].stretches
        read = [source for source, fill, _ in stretches if source and fill is None]
        if not read:
            fills = np.array([float(fill) if isinstance(fill, str) else fill for _, fill, _ in stretches])
            dtype = np.result_type(*map(self._widest_dtype, self.makeup[name].sources))
            return dtype if fills.dtype.kind == "O" or checked_cast(fills, dtype)[1] is None else fills.dtype
        filled = [source for source in read if self._shapes(source).any()] or read[:1]
        columns = [self.dataset.fields[source] for source in filled]
        return common_dtype({column.dtype(name): column.origins[0].where for column in columns}, [], name)

    def source_dtype(self, name: str, dtype: DType) -> DType:
        """A dtype in which to read a field's values before they are normalised to `dtype`.

        It is no wider than it must be, so that an `ignore` such as -99.9 is rounded as the source has rounded it.
        """
        if name not in self.concatenated and not self.makeup[name].masks:
            return self._widest_dtype(name)
        read = [source for source, fill, _ in self.makeup[name].stretches if source and fill is None]
        return np.result_type(dtype, *map(self._widest_dtype, read))  # `dtype` holds the numbers in the policy

    def _widest_dtype(self, source: str) -> DType:
        dtypes = {array.dtype for array in self.dataset.fields[source].sequences.arrays}
        return np.result_type(*[dtype for dtype in dtypes if dtype.kind != "O"] or [np.dtype(int)]).newbyteorder("=")

    def reader(self, name: str, settings: Settings, dtype: DType, shortened: bool = True) -> Reader:
        """The reader of a field, or of the field as it is before `shorten`. The dataset must have made its own."""
        makeup, ignore = self.makeup[name], settings.fields[name].ignore

        def masked(reader: Reader, masks: list[Mask]) -> Reader:
            if not masks or ignore is None:
                return reader
            return MaskedReader(reader, masks, fitted(ignore, dtype, "ignore", name), name)

        if name not in self.concatenated:
            return masked(self.dataset.readers[name], list(map(self._mask, makeup.masks)))
        runs, places = [], []  # `places` has where each run starts in the whole sequence, as the masks need
        place: Size = 0
        for stretch in makeup.stretches:
            whole, length = self._length(stretch, False), self._length(stretch, shortened)
            rule = settings.shortening(self.locations[stretch.source].pattern) if stretch.source else None
            start = whole - length if rule and rule.truncate == "keep_end" else 0
            if stretch.fill is None:
                reader: Reader = self.dataset.readers[str(stretch.source)]
            else:
                reader = ConstantReader(self._fill(stretch, dtype, name))
            runs.append(Run(masked(reader, list(map(self._mask, stretch.masks))), start, length))
            if makeup.masks:
                places.append(as_column(place + start, len(self.dataset)))
                place = place + whole
        masks = []
        for mask in map(self._mask, makeup.masks):
            mask_runs = merged_runs(mask.reader, places, [as_column(run.length, len(self.dataset)) for run in runs])
            masks.append(mask._replace(reader=ConcatenatedReader(mask_runs, mask.dtype, name)))
        return masked(ConcatenatedReader(runs, dtype, name), masks)

    def _mask(self, source: str) -> Mask:
        return Mask(self.dataset.readers[source], self._widest_dtype(source), self._shapes(source).shape[1])

    @staticmethod
    def _fill(stretch: Stretch, dtype: DType, name: str) -> Array:
        assert stretch.fill is not None
        return fitted(stretch.fill, dtype, "fill" if stretch.source else "A number in concatenate", name)
