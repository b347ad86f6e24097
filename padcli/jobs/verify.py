"""`padcli verify`: is an output whole?"""

from typing import Any

from padcli.outputs.damage import blocks_of, damage, wrong_sizes
from padcli.outputs.manifest import read_manifest
from padcli.sources import changed_since
from padcli.workers import Workers


def verify(out: str, workers: Workers) -> dict[str, Any]:
    """The report that `--json` prints."""
    manifest = read_manifest(out)
    problems = wrong_sizes(out, manifest)
    problems |= damage(out, [block for block in blocks_of(manifest) if block.file not in problems], workers)
    changed = manifest.sources is None or changed_since(manifest.sources, workers)
    notes = ["The sources have changed since this was written, or are not on this machine."] if changed else []
    return {
        "ok": not problems,
        "files": len(manifest.files),
        "bytes": sum(record.size for record in manifest.files.values()),
        "problems": [{"file": file, "problem": problem} for file, problem in problems.items()],
        "sources_changed": changed,
        "notes": notes,
    }
