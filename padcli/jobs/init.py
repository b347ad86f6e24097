"""`padcli init`: a commented policy with all that depends on the data stated."""

from collections.abc import Sequence

from padcli.base.words import counted
from padcli.jobs.pad import dry_planner
from padcli.policy.render import as_yaml
from padcli.policy.stated import Policy
from padcli.workers import Workers

_ABOUT_FIELDS = "In dims, a word is a ragged axis and _ is fixed. Also: pad_value, pad_mode, mask, positions."
_ABOUT_AXES = (
    "A sequence longer than length is an error, unless truncate is keep_start, keep_end, split or drop.\n"
    "Also: max_length, pad_side, multiple_of, buckets, pack, follows."
)
_HINTS = {
    "batch": "batch: {size: 32, order: shuffle}",
    "output": "output: {format: zarr}   # or hdf5; the default is npy",
}


def init(sources: Sequence[str], policy: Policy, workers: Workers) -> str:
    """The text of a policy that fits these sources."""
    with dry_planner(sources, policy, workers) as planner:
        survey, plan = planner.survey, planner.plan()
    document = survey.pinned_policy(plan.limits, plan.buckets)
    title = f"A policy from {counted(plan.sequences, 'sequence')}, for: padcli pad SOURCE -o OUT -c FILE"
    comments: dict[tuple[str, ...], str] = {
        ("fields",): "\n".join([title, *survey.table.notes, _ABOUT_FIELDS]),
        ("axes",): _ABOUT_AXES,
    }
    for name, field in survey.fields.items():
        comments["fields", name] = f"({', '.join(map(str, field.shape))}), {survey.table.columns[name].origin.layout}"
    for name, report in plan.axes.items():
        padding = report.padding_share(sum(part.rows * part.widths[name] for part in plan.parts))
        lost = counted(report.lost, "element") if report.lost else "nothing"
        comments["axes", name] = f"{padding} padding, {lost} lost"
    hints = [f"# {hint}" for key, hint in _HINTS.items() if key not in document]
    text = as_yaml(document, comments)
    return "\n".join([text, "", *hints]) if hints else text
