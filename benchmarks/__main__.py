"""Time padcli beside the scripts it replaces, and print Markdown tables. Needs Linux.

The exit status is 1 if a row failed: a contender crashed, or the results differ.
"""

import argparse
import compileall
import secrets
import signal
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.bench import Bench
from benchmarks.sections import (
    commands,
    concatenated,
    events,
    fields,
    headline,
    limits,
    matrix,
    network,
    packing,
    python,
    python_data,
    recordings,
    settings,
    sweep,
    training,
)
from benchmarks.tables import header
from benchmarks.timing import ROOT

SECTIONS = {
    "headline": headline,
    "matrix": matrix,
    "sweep": sweep,
    "network": network,
    "events": events,
    "recordings": recordings,
    "fields": fields,
    "commands": commands,
    "settings": settings,
    "concatenated": concatenated,
    "packing": packing,
    "limits": limits,
    "training": training,
    "python": python,  # these two are last, as they import torch into this process
    "python_data": python_data,
}


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add("--only", metavar="SECTION[,..]", default=",".join(SECTIONS), help="default: %(default)s")
    add("--match", metavar="TEXT", default="", help="only rows whose 'table title: row name' contains this")
    add("--repeats", metavar="N", type=int, help="take medians of N (default: as each table says)")
    add("--scale", type=float, default=1.0, help="shrink the inputs by this factor, for a quick trial")
    add("--seed", type=int, default=secrets.randbits(32), help="default: fresh each run")
    add("--baseline", metavar="DIR", type=Path, help="another checkout of padcli, to time in the headline and python")
    add("--disk", metavar="DIR", type=Path, default="build/bench", help="needs 25 GB (default: %(default)s)")
    add("--tmpfs", metavar="DIR", type=Path, default="/dev/shm", help="needs 7 GB (default: %(default)s)")
    add(
        "--histogram",
        metavar="CSV:WIDTH[:MAX_PER_ROW]",
        type=packing.histogram,
        action="append",
        default=[],
        help="a length,count file to pack; repeatable",
    )
    options = parser.parse_args()
    options.only = options.only.split(",")
    if unknown := set(options.only) - set(SECTIONS):
        parser.error(f"no section {', '.join(sorted(unknown))}; choose from {', '.join(SECTIONS)}")
    if options.scale <= 0 or options.seed < 0 or (options.repeats is not None and options.repeats < 1):
        parser.error("--scale and --repeats must be positive, and --seed not negative")
    if options.baseline and not (options.baseline / "padcli/__main__.py").exists():
        parser.error(f"{options.baseline} is no checkout of padcli: it has no padcli/__main__.py")
    return options


def main() -> int:
    options = parse_options()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the scratch folders are removed
    # An installed package is byte-compiled, which a checkout under PYTHONDONTWRITEBYTECODE never would be.
    for checkout in filter(None, [ROOT, options.baseline]):
        compileall.compile_dir(checkout / "padcli", quiet=2)
    compileall.compile_dir(ROOT / "benchmarks", quiet=2)

    options.disk.mkdir(parents=True, exist_ok=True)
    print(header(options.seed, options.scale), flush=True)
    tables = []
    with (
        TemporaryDirectory(prefix="padcli-bench-", dir=options.tmpfs) as tmpfs,
        TemporaryDirectory(prefix="padcli-bench-", dir=options.disk) as disk,
    ):
        bench = Bench(options, Path(tmpfs), Path(disk))
        for name in options.only:
            start = time.monotonic()
            for table in SECTIONS[name].tables(bench):
                if table.rows:
                    tables.append(table)
                    print(table.markdown(), flush=True)
            print(f"Section {name}: {time.monotonic() - start:.0f} s", file=sys.stderr)
    if not tables:
        print(f"No row matches {options.match!r}.", file=sys.stderr)
        return 2
    return int(any(table.failures for table in tables))


if __name__ == "__main__":
    sys.exit(main())
