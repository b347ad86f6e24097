"""Change dtype without changing any value. A float may round to another finite float."""

import numpy as np

from padcli.arrays import Array, DType
from padcli.errors import DataError, PolicyError
from padcli.plan.pieces import SequenceNamer
from padcli.policy.settings import Value


class MisfitError(Exception):
    """A value that the dtype cannot hold. Workers know only its sequence's number."""

    def __init__(self, field: str, number: int, value: str, dtype: str) -> None:
        super().__init__(field, number, value, dtype)

    def explained(self, name: SequenceNamer) -> DataError:
        field, number, value, dtype = self.args
        return DataError(
            f"Field '{field}' has the value {value} in {name(number, field)}, which {dtype} cannot hold. "
            "Choose a wider dtype, or mend the data."
        )


def checked_cast(values: Array, dtype: DType) -> tuple[Array, int | None]:
    """The values as `dtype`, and the position of the first that this changed."""
    source = values.dtype
    rounds_integers = source.kind in "iu" and source.itemsize == 8 and dtype.kind in "fc"
    if np.can_cast(source, dtype) and not rounds_integers:
        return values.astype(dtype, copy=False), None
    with np.errstate(all="ignore"):
        result, changed = _cast(values, dtype)
    return result, int(changed.argmax()) if changed.any() else None


def _cast(values: Array, dtype: DType) -> tuple[Array, Array]:
    kind = values.dtype.kind
    if kind == "c" and dtype.kind != "c":
        result, changed = _cast(values.real, dtype)
        return result, changed | (values.imag != 0)
    result = values.astype(dtype)
    if dtype.kind in "fc":
        if kind in "fc":
            return result, np.isfinite(values) > np.isfinite(result)
        back, changed = _cast(result, values.dtype)
        return result, changed | (back != values)
    changed = result != values
    if kind == "f" and dtype.itemsize == 8:  # as floats, the largest integer and the next are equal
        changed |= values >= np.float64(np.iinfo(dtype).max + 1)
    return result, changed


def fitted(value: Value, dtype: DType, setting: str, field: str) -> Array:
    """A setting's value as a scalar array of the field's dtype."""
    number = float(value) if isinstance(value, str) else value
    stated = np.array([number])
    if stated.dtype.kind == "O" and abs(number) < 1e308 and float(number) == number:
        stated = np.array([float(number)])
    if stated.dtype.kind != "O":
        result, changed = checked_cast(stated, dtype)
        if changed is None:
            return result.reshape(())
    raise PolicyError(
        f"{setting} is {value}, which field '{field}' cannot hold in {dtype.name}. "
        "Choose another value, or set a dtype that holds it."
    )
