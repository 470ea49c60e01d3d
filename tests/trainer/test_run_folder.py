import shutil
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
from support import ROOT

from rldoctor.trainer.checkpoints import checkpoint_to_resume, claimed, write_checkpoint
from rldoctor.trainer.manifest import verified_manifest
from rldoctor.trainer.metrics import Metrics
from rldoctor.trainer.run_folder import checkpoints_in, checkpoints_to_play, run_folder

MANIFEST = verified_manifest(ROOT / "tests/workflows/training/released/step-000000000060")


def save(folder, steps):
    return write_checkpoint(folder, replace(MANIFEST, steps=steps), [("learner", {"count": np.zeros(1)})])


def run_to(folder, *checkpoints):
    """Write all that a run writes, and give the step that it resumed from."""
    with claimed(folder):
        previous = checkpoint_to_resume(folder, lambda text: None)
        start = previous.manifest.steps if previous else 0
        with closing(Metrics(folder, start, lambda text: None)) as metrics:
            for steps in checkpoints:
                metrics.write(steps, "train/return", 1.0)
                save(folder, steps)
    return start


@pytest.mark.parametrize("text", ["epoch,accuracy\n1,0.9\n", "step,name,value\n99,accuracy,0.9\n", ""])
@pytest.mark.parametrize(
    "name",
    [
        "metrics.csv",
        "metrics.csv/notes",
        "metrics.new",
        ".lock",
        ".partial",
        ".partial/notes",
        "step-000000000001/notes",
        "step-000000000001/checkpoint.json",
        "step-000000000030",
        "step-000000000030/notes",
        "step-000000000099/checkpoint.json",
        "damaged-step-000000000030/notes",
    ],
)
def test_a_file_that_we_did_not_write_survives_and_the_run_loses_nothing(tmp_path, name, text):
    theirs = tmp_path / name
    theirs.parent.mkdir(exist_ok=True)
    theirs.write_text(text)
    run_to(tmp_path, 10, 20, 30)
    (checkpoints_in(tmp_path)[0] / "learner.safetensors").write_text("damaged")
    assert run_to(tmp_path, 30, 40, 50) == 20
    assert run_to(tmp_path) == 50
    assert theirs.read_text() == text
    table = tmp_path / ("metrics-2.csv" if name.startswith("metrics.csv") else "metrics.csv")
    assert [row.split(",")[0] for row in table.read_text().splitlines()] == ["step", "10", "20", "30", "40", "50"]


def test_what_was_put_in_an_old_checkpoint_outlives_it(tmp_path):
    (save(tmp_path, 10) / "play.mp4").touch()
    run_to(tmp_path, 20, 30)
    assert [path.name for path in (tmp_path / "step-000000000010").iterdir()] == ["play.mp4"]
    assert [path.name[-2:] for path in checkpoints_in(tmp_path)] == ["30", "20"]


def test_half_a_row_left_by_a_kill_is_dropped(tmp_path):
    run_to(tmp_path, 10)
    with (tmp_path / "metrics.csv").open("a") as table:
        table.write("11,train/ret")
    run_to(tmp_path, 20)
    assert (tmp_path / "metrics.csv").read_text() == "step,name,value\n10,train/return,1\n20,train/return,1\n"


def test_a_checkpoint_names_its_run_for_training_and_itself_for_playing(tmp_path):
    run_to(tmp_path, 10, 20)
    older = tmp_path / "step-000000000010"
    assert (run_folder(older), checkpoints_to_play(older)) == (tmp_path, [older])


@pytest.mark.parametrize("name", ["best", "step-000000000010"])
def test_a_checkpoint_that_was_copied_elsewhere_is_a_run_of_its_own_and_is_kept(tmp_path, name):
    copy = shutil.copytree(save(tmp_path / "run", 10), tmp_path / "downloads" / name)
    assert run_folder(copy) == copy
    assert (run_to(copy, 20, 30, 40), run_to(copy)) == (10, 40)
    assert verified_manifest(copy).steps == 10


def test_checkpoints_that_release_18d97b4_nested_are_found(tmp_path):
    save(save(tmp_path, 10), 30)
    assert run_to(tmp_path) == 30
