"""Which job fits what has come, and with which options."""

import os
import re
import time
from io import BytesIO
from pathlib import Path

import pytest
from pynetdicom.dsutils import encode

from test_images import exports as scanners
from tests.exports import contours, ct, diagnostic_pet, spect, visit
from tracermap import InputError
from tracermap.pipelines.node.agenda import Agenda
from tracermap.pipelines.node.folders import Folders
from tracermap.pipelines.node.inbox import NotUnderstoodError, keep, place_of
from tracermap.pipelines.node.ledger import Case, Ledger
from tracermap.pipelines.node.options import SERVE
from tracermap.pipelines.node.planning import look_through
from tracermap.pipelines.node.plans import LookThrough
from tracermap.pipelines.node.reasons import Reasons
from tracermap.pipelines.node.rules import Facts, options_for, read_rules, shared_by_all


class Inbox:
    def __init__(self, folder):
        self.folder, self.agenda = folder, Agenda(Ledger(folders := Folders(folder)), 60)
        self.folders = folders

    def add(self, *series):
        for dataset in (dataset for files in series for dataset in files):
            data = BytesIO(encode(dataset, False, True))
            place = place_of(data, dataset.file_meta.TransferSyntaxUID, self.folders)
            keep(place, data, self.agenda)
        self.received = self.folders.received(place.patient)
        return self

    def an_hour_passes(self):
        for file in self.received.rglob("*.dcm"):
            os.utime(file, (time.time() - 3600,) * 2)

    def findings(self, config="", accept_cropped=False):
        return look_through(LookThrough(str(self.received), rules_of(self.folder, config), 60, accept_cropped))

    def plan(self, *arguments, **keywords):
        (plan,) = self.findings(*arguments, **keywords).plans
        return plan


def rules_of(folder, config):
    (folder / "node.toml").write_text(config)
    return read_rules(folder / "node.toml", SERVE.options.keys())


@pytest.fixture
def inbox(tmp_path):
    return Inbox(tmp_path)


def dynamic(name="dynamic", **attributes):
    return visit(scanners.classic(), name, NumberOfTimeSlices=3, **attributes)


def test_each_injection_gets_the_job_that_fits(inbox):
    yttrium = spect(2, 100, RadionuclideHalfLife=230760)
    found = inbox.add(spect(24), spect(4), spect(4, 56), yttrium, dynamic(), diagnostic_pet(), ct(0, 300)).findings()
    assert sorted((plan.title, plan.jobs[0], plan.refusal) for plan in found.plans) == [
        ("F-18, 3 frames", "pet", ""),
        ("Lu-177, 1 scan", "tia", ""),
        ("Lu-177, 2 scans", "tia", ""),
        ("Y-90, 1 scan", "tia", ""),
    ]
    assert sorted(reason[:18] for reason in found.unused.values()) == ["It holds no recons", "It is a static PET"]


def test_only_what_a_job_would_use_starts_it_again(inbox):
    before = inbox.add(spect(4), spect(24)).plan().fingerprint
    inbox.add(spect(4), ct(0, 300), diagnostic_pet(), spect(4, series=3, CorrectedImage=["DECY"]))
    seen = [before, inbox.plan().fingerprint]
    for more in (ct(4), contours(24), spect(96)):
        seen.append(inbox.add(more).plan().fingerprint)
    assert seen[0] == seen[1] and len({*seen}) == 4


def test_a_series_that_may_still_be_coming_holds_up_its_injection(inbox):
    later = spect(24)
    assert "4 of the 6 slices" in inbox.add(spect(4), later[:4]).plan().refusal
    assert inbox.plan(accept_cropped=True).refusal == ""
    assert "slices are missing" in inbox.add(later[5:]).plan().refusal
    assert inbox.add(later).plan().title == "Lu-177, 2 scans"


def test_a_dynamic_scan_without_its_last_frame_is_not_fitted_and_its_sum_is_not_a_frame(inbox):
    assert "2 of the 3 frames" in inbox.add(dynamic()[:12]).plan().refusal
    summed = visit(scanners.classic(scanners.VALUES[:1], start=[180], series=2), "dynamic")
    assert inbox.add(dynamic(), summed).plan().title == "F-18, 3 frames"


def test_scans_that_disagree_on_their_injection_give_no_result_until_they_are_corrected(inbox):
    inbox.add(spect(4), spect(24, RadiopharmaceuticalStartDateTime="20240302100000"))
    assert ["different times" in plan.refusal for plan in inbox.findings().plans] == [True, True]
    assert inbox.add(spect(24)).plan().title == "Lu-177, 2 scans"


def test_a_tracer_study_and_the_therapy_a_week_later_are_two_injections(inbox):
    found = inbox.add(spect(4, RadionuclideTotalDose=7.4e7), spect(4, 7)).findings()
    assert [plan.refusal for plan in found.plans] == ["", ""]


def test_the_settings_choose_among_reconstructions_and_calibrate_counts(inbox):
    inbox.add(spect(4, SeriesDescription="OSEM Quixote"), spect(4, series=2, scale=1.1, SeriesDescription="xSPECT 48i"))
    assert "equally good" in inbox.plan().refusal and inbox.plan('reconstruction = "xspect"').refusal == ""
    assert "was left out" in inbox.add(spect(24)).plan('reconstruction = "xspect"').warnings[0]
    counts = Inbox(inbox.folder).add(spect(4, Units="CNTS", PatientID="other"))
    assert "not quantitative" in counts.plan().refusal
    assert counts.plan('[tracer.Lu-177.tia]\ncalibration = "2Bq/mL/count"').refusal == ""


def test_contours_that_come_later_replace_their_rivals_and_those_that_come_together_are_a_doubt(inbox):
    assert "came together" in inbox.add(spect(4), contours(4), contours(4, series=10)).plan().refusal
    earlier = {*inbox.received.rglob("*.dcm")}
    inbox.an_hour_passes()
    (used,) = inbox.add(contours(4, series=11)).plan().contours
    assert inbox.received / used not in earlier


def test_a_damaged_series_costs_no_other_injection_its_result(inbox):
    inbox.add(ct(0, 300))
    next(inbox.received.rglob("*.dcm")).write_bytes(next(inbox.received.rglob("*.dcm")).read_bytes()[:420])
    found = inbox.add(spect(4)).findings()
    assert [plan.refusal for plan in found.plans] == [""] and "damaged" in str(found.unused)


def test_what_is_left_out_is_a_warning_and_a_stray_spect_does_not_make_a_pet_a_therapy(inbox):
    broken = contours(0, 300)
    broken[0].add_new("StructureSetROISequence", "LO", "no sequence")
    plan = inbox.add(spect(4), spect(24, Units="CNTS"), ct(4)[:2], ct(4)[3:], broken).plan()
    assert plan.title == "Lu-177, 1 scan" and [warning[:12] for warning in plan.warnings] == [
        "A scan lacks",
        "A scan's CT ",
    ]
    stray = scanners.changed(scanners.nuclear_medicine("counts")[2:], RadionuclideHalfLife=None, PatientID="other")
    assert inbox.add(dynamic(PatientID="other"), stray).plan().jobs == ["pet"]


def test_todays_patient_comes_before_a_backlog_of_refusals(inbox):
    for name in ("refused", "today"):
        inbox.add(spect(4, PatientID=name))
        with inbox.agenda.ledger.changing(inbox.received.parent.name) as state:
            state.cases.append(Case("therapy-1", studies=[*state.studies], state="refused"))
            next(iter(state.studies.values())).is_new = name == "today"
    restarted = Agenda(inbox.agenda.ledger, 0)
    restarted.resume()
    assert restarted.take() == inbox.received.parent.name != restarted.take()


def test_bytes_that_are_no_data_set(inbox):
    with pytest.raises(NotUnderstoodError):
        place_of(BytesIO(b"\x10\x00\x20\x00FD\x03\x00abc"), spect(4)[0].file_meta.TransferSyntaxUID, inbox.folders)


def test_a_reason_tells_nothing_of_the_patient(inbox):
    inbox.add(spect(4, AccessionNumber="A8841207"))
    problem = "quixote, MRN-73519, A8841207, 'Dulcinea' and 1.2.840.99.7 on 2024-03-01 10:00. Give it as in 2024-03-01."
    reason = Reasons(inbox.received).of(InputError(inbox.received / "study-1", problem))
    assert reason == "study-1: [patient], [patient], [patient], … and … on …. Give it as in 2024-03-01."


CONFIG = """
workers = 1
[pet]
end = "90min"
[pet.tracer.F18]
end = "80min"
[tracer.FDG]
end = "60min"
[tracer.pbr28.pet]
blood = "blood.tsv"
[pet.protocol."brain dyn"]
end = "45min"
"""


@pytest.mark.parametrize(
    ("facts", "end"),
    [
        (Facts("C-11", "PiB", ""), "90min"),
        (Facts("F-18", "FDGX", "Brain dynamic"), "80min"),
        (Facts("F-18", "Fluorodeoxyglucose F^18^", ""), "60min"),
        (Facts("F-18", "18FDG", "7.1 Brain_DYN 60"), "45min"),
    ],
)
def test_the_narrowest_rule_wins(facts, end, tmp_path):
    rules = rules_of(tmp_path, CONFIG)
    assert options_for(rules, "pet", facts) == {"workers": 1, "end": end}
    assert options_for(rules, "dose", facts) == {"workers": 1}


def test_a_path_counts_from_the_file_and_one_patients_blood_is_pointed_out(tmp_path):
    (tmp_path / "blood.tsv").touch()
    rules = rules_of(tmp_path, CONFIG)
    assert options_for(rules, "pet", Facts("C-11", "[11C]PBR-28", ""))["blood"] == str(tmp_path / "blood.tsv")
    assert shared_by_all(rules) == ["blood at [pet.tracer.pbr28]"]


def test_two_rules_that_contradict_each_other_refuse_the_scan(inbox):
    config = '[protocol.brain]\nend = "1h"\n[protocol.research]\nend = "2h"'
    assert "both fit" in inbox.add(dynamic(ProtocolName="Research brain")).plan(config).refusal


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        ('blod = "auto"', "Did you mean blood?"),
        ('[pet.tracer.FDG]\nend = "soon"', "[pet.tracer.FDG]"),
        ("[dose]\nblood = 1", "not an option of dose"),
        ('[pet.FDG]\nend = "1h"', "the table fdg has no place"),
        ('[pet]\nsend = "A@127.0.0.1:1"', "Move it to the top"),
        ('tracer = "FDG"', "must be a table"),
        ('[serve]\nsettle = "long"', "settle"),
    ],
)
def test_a_slip_in_the_settings_stops_the_node_from_starting(config, cause, tmp_path, cli):
    (tmp_path / "node.toml").write_text(config)
    words = ("--allow", "A", "--port", 0, "--config", tmp_path / "node.toml")
    assert cause in cli.refusal("serve", "-o", tmp_path / "out", *words)


def test_the_settings_file_in_the_manual(tmp_path):
    page = (Path(__file__).parents[2] / "docs/node.md").read_text("utf-8")
    rules = rules_of(tmp_path, re.search(r"```toml\n(.*?)```", page, re.DOTALL)[1])
    assert options_for(rules, "pet", Facts("F-18", "FDG", ""))["blood"] == "auto" and shared_by_all(rules) == []
    assert SERVE.parse({"config": tmp_path / "node.toml"}).options.allow == ("SPECT1", "PET1")
