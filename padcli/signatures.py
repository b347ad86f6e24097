"""Sound files that padcli cannot read, known by their first bytes, and the way to convert each."""

import os

LFS_POINTER = b"version https://git-lfs.github.com/spec/"
REFUSED: dict[tuple[bytes, ...], str] = {
    (b"CDF\1", b"CDF\2", b"CDF\5"): (
        "it is netCDF-3, and padcli reads netCDF-4. Convert it with nccopy -k nc4 OLD NEW, or leave it out with "
        "exclude."
    ),
    (b"MATLAB 5.0 MAT-file",): (
        "it is a MATLAB file from before version 7.3. Save it again with -v7.3, or pass what scipy.io.loadmat reads to "
        "np.savez, or leave it out with exclude."
    ),
    (LFS_POINTER,): (
        "it is a Git LFS pointer, and the data has not been fetched. Run git lfs pull, or leave it out with exclude."
    ),
}


def refusal(start: bytes) -> str | None:
    """Why a file that starts so cannot be read, if it is of one of these kinds."""
    return next((cause for signatures, cause in REFUSED.items() if start.startswith(signatures)), None)


def refusal_of(path: str) -> str | None:
    """The same for a path, which need not be that of a file."""
    if not os.path.isfile(path):
        return None
    try:
        with open(path, "rb") as file:
            return refusal(file.read(len(LFS_POINTER)))
    except OSError:
        return None
