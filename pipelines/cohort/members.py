"""What the group's page says of each run: its warnings, checks and settings, and where its own report lies."""

from pathlib import Path

from tracermap.imaging.sidecar import read_json
from tracermap.pipelines.cohort.runs import Run
from tracermap.pipelines.report.banner import Banner
from tracermap.pipelines.report.group import Member
from tracermap.pipelines.report.settings import used_settings
from tracermap.pipelines.results.checks import findings


def member_of(run: Run, record: Path, out: Path) -> Member:
    """`record` is the `run.json` of one of the run's jobs."""
    content = read_json(record)
    outputs, settings = content["outputs"], content["settings"]
    reports = [record.with_name(name) for name in outputs if name.endswith("report.html")]
    banner = Banner(content["warnings"], findings(content["results"]))
    return Member(
        run.name,
        content["command"],
        str(settings.get("method", {}).get("value", "")),
        next((path.relative_to(out).as_posix() for path in reports if path.is_file()), None),
        banner,
        used_settings(settings, banner.findings),
        has_maps=any(name.endswith(".nii.gz") for name in outputs),
    )
