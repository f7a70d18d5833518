"""The manual's examples, run in order where the demo has run."""

import json
import re
import shlex
from pathlib import Path

import pytest

import tracermap
from tests import studies

ROOT = Path(__file__).parents[1]
# The examples of dose start from the folders that those of the other pages write.
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"), key=lambda page: (page.stem == "dose", page.name))]
BLOCK = re.compile(r"(?:<!-- file: (\S+) -->\n)?```(\w+)\n(.*?)```", re.DOTALL)


def make_bids_study(head):
    for number in (1, 2):
        raw, prepared = (Path(root, f"sub-{number}/pet") for root in ("study", "study/derivatives/petprep"))
        raw.mkdir(parents=True)
        (raw / f"sub-{number}_pet.json").write_text(json.dumps(studies.sidecar(head.seconds)))
        studies.save_columns(raw / f"sub-{number}_recording-manual_blood.tsv", studies.phantoms.blood_table())
        tracermap.tacs(studies.pet_image(head), prepared / f"sub-{number}_tacs.tsv", regions=head.labels)


def test_the_demo_and_every_example(cli, head, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    errors = [float(percent) for percent in re.findall(r"([-+][\d.]+)%", cli("demo", "demo"))]
    assert len(errors) == 25 and max(map(abs, errors)) < 8
    make_bids_study(head)
    for page in PAGES:
        names = {}
        for file, language, code in BLOCK.findall(page.read_text("utf-8")):
            if file:
                Path(file).write_text(code, "utf-8")
            elif language == "python":
                exec(code, names)
            elif language == "sh":
                for line in re.findall(r"^tracermap (.*)", code.replace("\\\n", ""), re.MULTILINE):
                    cli(*shlex.split(line))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\(([^)#]+)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []
