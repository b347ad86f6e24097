"""The commands, their options and the progress bar."""

import os
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING, Any

import click

from padcli.errors import DataError, QuestionError, refuse_url
from padcli.policy.meanings import help_of
from padcli.policy.settings import Axis, Batch, Field, Output, Section, TopLevel
from padcli.version import __version__

if TYPE_CHECKING:
    from padcli.policy.stated import Policy

# The options that set one key of the policy: its section, the key, and the value's name.
_SETTINGS: dict[str, tuple[type[Section], str, str]] = {
    "--length": (Axis, "length", "WIDTH"),
    "--truncate": (Axis, "truncate", "RULE"),
    "--pad-side": (Axis, "pad_side", "SIDE"),
    "--pad-value": (Field, "pad_value", "VALUE"),
    "--batch-size": (Batch, "batch.size", "N"),
    "--format": (Output, "output.format", "FORMAT"),
    "--ids": (TopLevel, "ids", "LIST"),
}

Command = Callable[..., None]
_sources = click.argument("sources", nargs=-1, required=True, metavar="SOURCE...", type=click.Path())
_json = click.option("--json", "as_json", is_flag=True, help="Print JSON in place of text.")
_quiet = click.option("-q", "--quiet", is_flag=True, help="Print nothing but errors.")
_reading = click.option(
    "--reading", type=click.IntRange(1), metavar="N", help="Take this one of the readings that a question lists."
)
_workers = click.option(
    "--workers", type=click.IntRange(1), metavar="N", help="Processes. Default: the cores; 1 under make -j."
)


def _policy_options(command: Command) -> Command:
    options = [
        click.option("-c", "--config", "--policy", metavar="POLICY", type=click.Path(), help="A YAML policy."),
        *(
            click.option(flag, metavar=value, help=help_of(section, key.rpartition(".")[2]))
            for flag, (section, key, value) in _SETTINGS.items()
        ),
        click.option("--set", "sets", multiple=True, metavar="KEY.PATH=VALUE", help="Set any key of the policy."),
    ]
    for option in reversed(options):
        command = option(command)
    return command


def _policy(options: dict[str, Any]) -> "Policy":
    from padcli.policy.stated import Policy, parse_assignment

    values = {flag: options[flag[2:].replace("-", "_")] for flag in _SETTINGS}
    flags = [(flag, _SETTINGS[flag][1], value) for flag, value in values.items() if value is not None]
    policy = Policy.load(options["config"], [*flags, *map(parse_assignment, options["sets"])])
    policy.reading_number = options.get("reading")
    return policy


class _InOrderOfUse(click.Group):
    """Lists its commands as they are defined below."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)


@click.group(cls=_InOrderOfUse, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(__version__, message="padcli %(version)s")
def padcli() -> None:
    """Turn ragged sequences in arrays, tables or token files into fixed-shape batches.

    A SOURCE is a folder or a file of .npy, .npz, HDF5, netCDF-4, Zarr, Parquet, Arrow, JSON, JSON Lines, CSV, TSV or
    PSV, a Hugging Face or LeRobot dataset, or Megatron, llm.c or raw tokens. For any other data, load it in Python and
    call padcli.save.

    \b
    Example:
      padcli inspect data/
      padcli init data/ > pad.yaml
      padcli pad data/ -o out/ -c pad.yaml
      padcli show out/
    """


@padcli.command()
@_sources
@_policy_options
@_reading
@_workers
@_json
def inspect(sources: tuple[str, ...], **options: Any) -> None:
    """Show the fields, their lengths, and what each width would cost.

    \b
    Example:
      padcli inspect data/
    """
    from padcli.cli.summary import of_inspection
    from padcli.jobs.inspect import inspect
    from padcli.workers.local import LocalWorkers

    try:
        report = inspect(sources, _policy(options), LocalWorkers(options["workers"]))
    except QuestionError as question:
        if options["as_json"]:
            _echo_json({"readings": question.readings})
        raise
    if options["as_json"]:
        _echo_json(report)
    else:
        _echo(of_inspection(report))


@padcli.command()
@_sources
@_policy_options
@_reading
@_workers
def init(sources: tuple[str, ...], **options: Any) -> None:
    """Print a commented policy that fits the data.

    \b
    Example, which gives three splits the same widths:
      padcli init train/ val/ test/ > pad.yaml
    """
    from padcli.jobs.init import init
    from padcli.workers.local import LocalWorkers

    _echo(init(sources, _policy(options), LocalWorkers(options["workers"])).encode())


@padcli.command()
@_sources
@_policy_options
@_workers
def stats(sources: tuple[str, ...], **options: Any) -> None:
    """Print the statistics of float fields as JSON, for normalize.

    \b
    Example:
      padcli stats train/ -c pad.yaml > stats.json
    """
    from padcli.jobs.stats import stats
    from padcli.workers.local import LocalWorkers

    report = stats(sources, _policy(options), LocalWorkers(options["workers"]))
    _echo_json(report)
    if not report:
        _echo("No field holds floats. For the statistics of integers, add --set dtype=float32.", err=True)


@padcli.command()
@_sources
@click.option("-o", "--out", "--output", required=True, metavar="OUT", type=click.Path(), help="The output folder.")
@_policy_options
@click.option("--dry-run", is_flag=True, help="Report the plan and its size, and write nothing.")
@click.option("--force", is_flag=True, help="Rebuild an output that is up to date.")
@_workers
@click.option("--scheduler", metavar="ADDRESS", help="Run on this Dask cluster.")
@click.option("--depfile", metavar="PATH", type=click.Path(dir_okay=False), help="Write dependencies for Make.")
@_json
@_quiet
@click.option("-v", "--verbose", is_flag=True, help="Also print the resolved policy and every array.")
@click.option("--progress/--no-progress", default=None, help="Show a bar. Default: on a terminal.")
def pad(sources: tuple[str, ...], out: str, **options: Any) -> None:
    """Pad sequences into fixed-shape arrays with length sidecars.

    A SOURCE is a folder or a file, in any format that padcli --help names. With no policy, every field is padded on
    the right to its longest sequence, with 0 (labels with -100), and nothing is lost.

    \b
    Examples:
      padcli pad data/ -o out/
      padcli pad data/ -o out/ --length p99 --truncate split --batch-size 32
      padcli pad train/ -o out/train -c pad.yaml --set axes.frames.buckets=8
    """
    from padcli.cli import summary
    from padcli.jobs import pad as job
    from padcli.workers.local import chosen_workers

    policy, show_bar = _policy(options), options["progress"]
    if show_bar is None:
        show_bar = sys.stderr.isatty() and not options["quiet"]
    with chosen_workers(options["workers"], options["scheduler"]) as workers, progress_bar(show_bar) as progress:
        dry_run, force, depfile = options["dry_run"], options["force"], options["depfile"]
        result = job.pad(sources, out, policy, workers, dry_run, force, depfile, progress)
    if options["as_json"]:
        _echo_json(result.manifest.as_dict())
    if not options["quiet"]:
        _echo(summary.of_pad(result, out, options["verbose"]), err=options["as_json"])


@padcli.command()
@click.argument("out", type=click.Path())
@click.option("--id", "name", metavar="ID", help="Show the rows of the sequence with this id.")
@click.option("--sequence", type=int, metavar="N", help="Or of this one, counted from 0 in source order.")
@click.option("--all", "everything", is_flag=True, help="Show every field and axis, and every row of the sequence.")
def show(out: str, name: str | None, sequence: int | None, everything: bool) -> None:
    """Draw some rows of an output, or those of one sequence.

    \b
    Examples:
      padcli show out/
      padcli show out/ --id clip_007
    """
    from padcli.cli.show import of_output, of_sequence
    from padcli.jobs.show import number_of
    from padcli.outputs.reader import OutputReader

    if name is not None and sequence is not None:
        raise click.UsageError("--id and --sequence each choose a sequence. Give only one of them.")
    output = OutputReader(out)
    if name is not None:
        sequence = number_of(output, name)
    if sequence is None:
        _echo(of_output(output, out, everything))
    else:
        _echo(of_sequence(output, sequence, everything))


@padcli.command()
@click.argument("out", type=click.Path())
@_workers
@_json
@_quiet
def verify(out: str, workers: int | None, as_json: bool, quiet: bool) -> None:
    """Check every byte of an output against its checksums. Exit 1 if it is not whole.

    \b
    Example:
      padcli verify out/
    """
    from padcli.cli.summary import of_verification
    from padcli.jobs.verify import verify
    from padcli.workers.local import LocalWorkers

    report = verify(out, LocalWorkers(workers))
    if as_json:
        _echo_json(report)
    if not report["ok"] or not (as_json or quiet):
        _echo(of_verification(report, out), err=not report["ok"])
    sys.exit(0 if report["ok"] else 1)


@padcli.command()
@click.argument("out", type=click.Path())
@click.option(
    "-o", "--out", "--output", "folder", required=True, metavar="DIR", type=click.Path(), help="A new or empty folder."
)
@_workers
@_quiet
def unpad(out: str, folder: str, workers: int | None, quiet: bool) -> None:
    """Turn an output back into ragged arrays, in source order.

    \b
    Example:
      padcli unpad out/ -o ragged/
    """
    from padcli.cli.summary import of_unpad
    from padcli.jobs.unpad import unpad
    from padcli.workers.local import LocalWorkers

    refuse_url(folder, "output")
    manifest, count = unpad(out, folder, LocalWorkers(workers))
    if not quiet:
        _echo(of_unpad(manifest, count, folder))


@padcli.command()
def schema() -> None:
    """Print the policy's JSON Schema, which gives editors completion.

    \b
    Example:
      padcli schema > policy.schema.json
    """
    import json

    from padcli.policy.render import json_schema

    _echo(json.dumps(json_schema(), indent=1))


def _echo_json(document: dict[str, Any]) -> None:
    from padcli.outputs.manifest import as_json

    _echo(as_json(document))


def _echo(text: str | bytes, err: bool = False) -> None:
    try:
        click.echo(text, err=err)
    except BrokenPipeError:  # click would exit with 1, which blames the data
        sys.exit(128 + signal.SIGPIPE)
    except OSError as error:
        raise DataError(f"Cannot print the result: {error.strerror}. Send stdout somewhere else.") from None


@contextmanager
def progress_bar(shown: bool) -> Iterator[Callable[[int, int], None] | None]:
    """A function that reports progress to a bar, which appears with its first call; None if no bar is shown."""
    if not shown:
        yield None
        return
    from tqdm import tqdm

    tqdm.monitor_interval = 0  # no thread, as workers are forked
    bars: list[Any] = []
    options: dict[str, Any] = {"desc": "Padding", "unit": "B", "unit_scale": True}
    if sys.stderr.isatty() and not all(os.get_terminal_size(sys.stderr.fileno())):
        options |= {"ncols": 80, "nrows": 24}  # tqdm draws nothing on a terminal that has no size, as in CI
    with ExitStack() as stack:

        def report(done: int, total: int) -> None:
            if not bars:
                bars.append(stack.enter_context(tqdm(total=total, **options)))
            bars[0].update(done - bars[0].n)

        yield report
