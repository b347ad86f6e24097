"""Turn ragged sequences into fixed-shape batches."""

from typing import TYPE_CHECKING

from padcli.version import __version__

if TYPE_CHECKING:
    from padcli.api import Batches, batches, mix, open, pad, save
    from padcli.errors import DataError, PadError, PolicyError
    from padcli.jobs.collate import collate
    from padcli.jobs.pad_sequences import pad_sequences, unpad_sequences
    from padcli.jobs.recurrent import from_packed, to_packed
else:
    # Each is imported on first use, so that the command line starts without NumPy.
    _HOMES = {
        "api": ("Batches", "batches", "mix", "open", "pad", "save"),
        "errors": ("DataError", "PadError", "PolicyError"),
        "jobs.collate": ("collate",),
        "jobs.pad_sequences": ("pad_sequences", "unpad_sequences"),
        "jobs.recurrent": ("from_packed", "to_packed"),
    }

    def __getattr__(name: str) -> object:
        from importlib import import_module

        for home, names in _HOMES.items():
            if name in names:
                return globals().setdefault(name, getattr(import_module(f"padcli.{home}"), name))
        raise AttributeError(f"module 'padcli' has no attribute '{name}'")

    def __dir__() -> list[str]:
        return __all__


__all__ = [
    "Batches",
    "DataError",
    "PadError",
    "PolicyError",
    "__version__",
    "batches",
    "collate",
    "from_packed",
    "mix",
    "open",
    "pad",
    "pad_sequences",
    "save",
    "to_packed",
    "unpad_sequences",
]
