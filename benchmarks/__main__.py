"""Time padcli beside the scripts it replaces, and print Markdown tables. Needs Linux.

The exit status is 1 if a row failed: a contender crashed, or the results differ. A missed goal is only shown.
"""

import argparse
import compileall
import importlib.util
import secrets
import signal
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.bench import Bench
from benchmarks.sections import commands, headline, matrix, packing, python, scale, settings
from benchmarks.tables import header

SECTIONS = {
    "headline": headline,
    "matrix": matrix,
    "settings": settings,
    "commands": commands,
    "python": python,
    "scale": scale,
    "packing": packing,
}


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add("--only", metavar="SECTION[,..]", default=",".join(SECTIONS), help="default: %(default)s")
    add("--match", metavar="TEXT", default="", help="only rows whose 'table title: row name' contains this")
    add("--repeats", metavar="N", type=int, help="best of N (default: fewer for slower tables)")
    add("--scale", type=float, default=1.0, help="shrink the inputs by this factor, for a quick trial")
    add("--seed", type=int, default=secrets.randbits(32), help="default: fresh each run")
    add("--out", metavar="FILE", type=Path, help="also save the tables here")
    add("--tmpfs", metavar="DIR", type=Path, default="/dev/shm", help="for outputs (default: %(default)s)")
    add("--disk", metavar="DIR", type=Path, default="build/bench", help="needs 25 GB (default: %(default)s)")
    add(
        "--histogram",
        metavar="CSV:WIDTH[:MAX_PER_ROW]",
        type=packing.histogram,
        action="append",
        default=[],
        help="a length,count file to pack; repeatable",
    )
    add("--extra-packages", metavar="DIR", help="another environment's site-packages, for torch and Keras")
    options = parser.parse_args()
    options.only = options.only.split(",")
    if unknown := set(options.only) - set(SECTIONS):
        parser.error(f"no section {', '.join(sorted(unknown))}; choose from {', '.join(SECTIONS)}")
    if options.scale <= 0 or options.seed < 0 or (options.repeats is not None and options.repeats < 1):
        parser.error("--scale and --repeats must be positive, and --seed not negative")
    return options


def byte_compile() -> None:
    """An installed package is compiled; a checkout under PYTHONDONTWRITEBYTECODE never would be."""
    for package in ("padcli", "benchmarks"):
        for folder in importlib.util.find_spec(package).submodule_search_locations:
            compileall.compile_dir(folder, quiet=2)


def main() -> int:
    options = parse_options()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the scratch folders are removed
    if options.extra_packages:
        sys.path.append(options.extra_packages)
    byte_compile()
    report, tables = [], []

    def publish(text: str) -> None:
        print(text, flush=True)
        report.append(text)
        if options.out:
            options.out.write_text("\n".join(report), encoding="utf-8")

    options.disk.mkdir(parents=True, exist_ok=True)
    publish(header(options.seed, options.scale))
    with (
        TemporaryDirectory(prefix="padcli-bench-", dir=options.tmpfs) as tmpfs,
        TemporaryDirectory(prefix="padcli-bench-", dir=options.disk) as disk,
    ):
        bench = Bench(options, Path(tmpfs), Path(disk))
        for name in options.only:
            for table in SECTIONS[name].tables(bench):
                if table.rows:
                    tables.append(table)
                    publish(table.markdown())
    if not tables:
        print(f"No row matches {options.match!r}.", file=sys.stderr)
        return 2
    return int(any(table.failures for table in tables))


if __name__ == "__main__":
    sys.exit(main())
