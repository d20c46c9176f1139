"""Training beside other commands, after a power cut, and inside someone else's program."""

import json
import os
import shutil
import subprocess
import sys
import textwrap
import time
from datetime import timedelta
from pathlib import Path

import cv2
import pytest
from line_scenes import QUICK, wire, write_shots
from making import encoded, ground, save

import powerdata
from powerdata.photos import read_photo

torch = pytest.importorskip("torch")

from powerdata.tasks import devices
from powerdata.tasks.lines.predictor import LinePredictor
from powerdata.tasks.run_record import read_run
from powerdata.training import loop
from powerdata.training.validate import halves_of

FLAGS = ["--steps=2", *(f"--{name}={value}" for name, value in QUICK.items())]
ENDLESS = "import powerdata; powerdata.train('dataset', output='run', steps=10**8, batch=2, size=64, {})"

pytestmark = pytest.mark.usefixtures("one_thread")


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    home = tmp_path_factory.mktemp("mishaps")
    options = {"tile": 128, "ratio": "4:1:1", "folds": 2, "group_by": "shot", "workers": 1}
    powerdata.build(write_shots(home / "source", 6), output=home / "dataset", **options)
    powerdata.train(home / "dataset", output=home / "finished", steps=2, **QUICK)
    return home


@pytest.fixture(autouse=True)
def own(made, tmp_path, monkeypatch):
    shutil.copytree(made, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)


def meanwhile(monkeypatch, owner, name, action):
    """Have `action` done just before the next call of a method, and return a list that gets its result."""
    method, results = getattr(owner, name), []

    def preceded(*arguments, **options):
        monkeypatch.setattr(owner, name, method)
        results.append(action())
        return method(*arguments, **options)

    monkeypatch.setattr(owner, name, preceded)
    return results


def command(*arguments):
    return subprocess.run([sys.executable, "-m", "powerdata_cli", *arguments], capture_output=True, text=True)


def script(text):
    Path("script.py").write_text(textwrap.dedent(text))
    return subprocess.run([sys.executable, "script.py"], capture_output=True, text=True, timeout=300)


def test_two_trainings_at_once_get_two_folders(monkeypatch):
    second = meanwhile(monkeypatch, loop.Training, "_learn", lambda: powerdata.train(steps=2, **QUICK).run)
    assert [powerdata.train(steps=2, **QUICK).run, *second] == [Path("runs/lite"), Path("runs/lite-2")]


@pytest.mark.parametrize(
    ("first", "second"), [({}, {"seed": 1}), ({"fold": "all"}, {"output": "run/fold2", "fold": 2})]
)
def test_a_second_training_in_the_same_folder_is_told_it_is_busy(monkeypatch, first, second):
    def refused():
        with pytest.raises(powerdata.PowerdataError, match="busy"):
            powerdata.train(steps=2, **QUICK, **{"output": "run"} | second)

    tried = meanwhile(monkeypatch, loop.Training, "_learn", refused)
    assert powerdata.train(output="run", steps=2, **QUICK, **first).runs[-1].steps == 2 and tried


@pytest.mark.parametrize("arguments", [["train", *FLAGS], ["eval", "finished"], ["validate", *FLAGS]])
def test_a_build_is_told_that_the_dataset_is_busy_while_it_is_read(cli, monkeypatch, arguments):
    builds = meanwhile(monkeypatch, LinePredictor, "score", lambda: command("augment", "--rotate", "90"))
    cli(*arguments)
    assert builds[0].returncode == 1 and "busy" in builds[0].stderr
    cli("augment", "--rotate", 90)


def interrupted(cli, monkeypatch):
    """Leave runs/lite with a checkpoint."""
    monkeypatch.setattr(loop, "CHECKPOINT_SECONDS", 0)
    learn = loop.Training._learn

    def stopping(training, *arguments):
        if training.step:
            raise KeyboardInterrupt
        return learn(training, *arguments)

    with monkeypatch.context() as patch:
        patch.setattr(loop.Training, "_learn", stopping)
        cli("train", *FLAGS, code=1)
    assert Path("runs/lite/checkpoint.safetensors").exists()


@pytest.mark.parametrize("content", [b"", bytes(900)], ids=["empty", "zeros"])
@pytest.mark.parametrize("names", ["checkpoint.*", "run.json", "curves.*", "[!.]*"])
def test_an_unfinished_run_goes_on_after_a_power_cut(cli, monkeypatch, names, content):
    interrupted(cli, monkeypatch)
    for path in Path("runs/lite").glob(names):
        path.write_bytes(content)
    assert ("Resuming" if names == "curves.*" else "starts again") in cli("train", *FLAGS).stderr
    assert os.listdir("runs") == ["lite"]
    cli("eval", "runs/lite", "--worst", 0)


def test_a_run_with_empty_weights_is_trained_again(cli):
    Path("finished/weights.safetensors").write_bytes(b"")
    assert "train again" in cli("eval", "finished", code=1).stderr
    cli("train", "-o", "finished", *FLAGS)
    cli("eval", "finished", "--worst", 0)


def test_weights_that_lost_their_record_are_kept_and_block_no_other_training(cli):
    shutil.copytree("finished", "runs/lite")
    Path("runs/lite/run.json").write_bytes(b"")
    assert "run.json is empty" in cli("train", "-o", "runs/lite", *FLAGS, code=1).stderr
    assert "lite-2" in cli("train", *FLAGS).stdout
    assert Path("runs/lite/weights.safetensors").read_bytes() == Path("finished/weights.safetensors").read_bytes()


def test_what_is_finished_is_on_the_disk_before_it_is_called_finished(monkeypatch):
    flushed, fsync = [], os.fsync
    monkeypatch.setattr(os, "fsync", lambda handle: (flushed.append(os.fstat(handle).st_ino), fsync(handle)))
    run = powerdata.train(steps=2, **QUICK).run
    last = {inode: turn for turn, inode in enumerate(flushed)}
    turns = {path.name: last.get(path.stat().st_ino) for path in run.glob("[!.]*")}
    assert None not in turns.values() and max(turns, key=turns.get) == "run.json"


@pytest.mark.parametrize("more", [[], ["--fold", "all"]])
def test_a_draft_left_by_a_kill_is_no_obstacle(cli, more):
    draft = save(Path("run", "fold1" if more else "", ".run.json.4242.part"), b"{")
    save(draft.with_name(".powerdata-output"), b"")
    cli("train", "-o", "run", *FLAGS, *more)
    assert not draft.exists()


@pytest.mark.parametrize("kept", [0, 200])
@pytest.mark.parametrize(
    "arguments",
    [["train", *FLAGS], ["train", "--model", "mask-rcnn", "--backbone", "tiny", *FLAGS], ["eval", "finished"]],
)
def test_a_damaged_image_names_a_cure_that_works(cli, arguments, kept):
    for path in Path("dataset/images").iterdir():
        path.write_bytes(path.read_bytes()[:kept])
    message = cli(*arguments, code=1).stderr
    assert "images" in message and "damaged" in message and "powerdata build" in message
    shutil.rmtree("dataset/images")
    cli("build")
    cli(*arguments)


def test_a_loader_process_reports_a_damaged_image_as_plainly(cli):
    for path in Path("dataset/images").iterdir():
        path.write_bytes(path.read_bytes()[:200])
    message = cli("train", *FLAGS, "--workers", 1, code=1).stderr
    assert message.endswith("`powerdata build` to write it again.\n")


def textured(folder, seeds, change=lambda pixels: pixels):
    for seed in seeds:
        pixels = change(ground(seed))
        save(f"{folder}/{folder}{seed}.jpg", encoded(pixels))
        document = {"imagePath": f"{folder}{seed}.jpg", "imageWidth": pixels.shape[1], "imageHeight": len(pixels)}
        save(f"{folder}/{folder}{seed}.json", document | {"shapes": [wire((0, 9), (90, 50))]})
    return folder


def test_training_photos_that_were_saved_again_are_not_scored(cli):
    cli("split", textured("site", range(8)), "-o", "first", "--ratio", "3:0:1", "--group-by", "shot")
    cli("train", "first", "-o", "run", *FLAGS)
    for path in Path("site").glob("*.jpg"):
        cv2.imwrite(str(path), read_photo(path)[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, 70])
    cli("build", "first")
    assert not set(read_run(Path("run")).trained_on) & {
        s.photo.digest for s in powerdata.open_dataset("first").shots.values()
    }
    cli("split", "first", "--ratio", "1:0:3", "--seed", 5)
    assert "was trained on" in cli("eval", "run", code=1).stderr


@pytest.mark.parametrize("only_digests", [False, True])
def test_resized_and_mirrored_copies_in_another_dataset_are_not_scored(cli, only_digests):
    cli("convert", textured("site", range(4)), "-o", "first")
    cli("train", "first", "-o", "run", *FLAGS)
    if only_digests:
        record = json.loads(Path("run/run.json").read_bytes())
        save("run/run.json", {key: value for key, value in record.items() if key != "signatures"})
    else:
        shutil.rmtree("first")
    cli("convert", textured("copy", range(2, 7), lambda pixels: cv2.resize(pixels[:, ::-1], (150, 90))), "-o", "second")
    assert "was trained on 2 shots" in cli("eval", "run", "second", code=1).stderr
    cli("convert", textured("new", range(4, 9)), "-o", "third")
    cli("eval", "run", "third", "--worst", 0)


def test_validate_keeps_copies_together_in_a_dataset_that_is_not_split(cli):
    pairs = [("ant", "oak"), ("bee", "fir"), ("cat", "elm"), ("dog", "ash")]
    for seed, pair in enumerate(pairs):
        for flip, name in zip((1, -1), pair, strict=True):
            save(f"site/{name}.jpg", encoded(ground(seed)[:, ::flip].copy()))
            document = {"imagePath": f"{name}.jpg", "imageWidth": 200, "imageHeight": 120}
            save(f"site/{name}.json", document | {"shapes": [wire((0, 9), (90, 50))]})
    cli("convert", "site", "-o", "unsplit")
    data = powerdata.open_dataset("unsplit")
    for seed in range(4):
        half = set(halves_of(data, data.coco(), seed)[0])
        assert sorted(len(half.intersection(pair)) for pair in pairs) == [0, 0, 2, 2]


def test_another_photo_of_a_like_wire_against_the_sky_is_scored(cli):
    # These two have one signature.
    for seed, name in [(1, "learnt"), (4, "other")]:
        cli("convert", write_shots(Path(name), 1, seed), "-o", f"{name}-set")
    cli("train", "learnt-set", "-o", "run", *FLAGS)
    cli("eval", "run", "other-set", "--worst", 0)


def test_a_killed_training_takes_its_processes_along(cli):
    psutil = pytest.importorskip("psutil")
    with subprocess.Popen([sys.executable, "-c", ENDLESS.format("processes=2, device='cpu'")]) as parent:
        while parent.poll() is None and not Path("run/run.json").exists():
            time.sleep(0.05)
        others = psutil.Process(parent.pid).children(recursive=True)
        try:
            assert "busy" in cli("augment", "--rotate", 90, code=1).stderr
        finally:
            parent.kill()
    _, alive = psutil.wait_procs(others, timeout=20)
    assert len(others) >= 2 and all(each.status() == psutil.STATUS_ZOMBIE for each in alive)


def test_a_plain_script_needs_no_main_guard_and_its_state_is_left_alone():
    result = script("""
        import multiprocessing, os, psutil, random, warnings
        # What these libraries do as they are imported is their own affair.
        import cv2, numpy, torch, torch._dynamo

        def state():
            return {
                "environment": dict(os.environ),
                "threads": (torch.get_num_threads(), cv2.getNumThreads()),
                "seeds": (torch.get_rng_state().tolist(), numpy.random.get_state()[1].tolist(), random.getstate()),
                "warnings": list(warnings.filters),
                "start method": multiprocessing.get_start_method(allow_none=True),
            }

        for name in ("GOMP_SPINCOUNT", "KMP_BLOCKTIME"):
            os.environ.pop(name, None)
        torch.set_num_threads(2)
        before = state()
        import powerdata
        print("once")
        small = {"batch": 2, "size": 64, "device": "cpu"}
        powerdata.evaluate(powerdata.train("dataset", minutes=0.01, workers=1, **small).run)
        powerdata.validate("dataset", steps=1, **small)
        print(powerdata.train("dataset", steps=3, processes=2, **small).runs[0].steps)
        print([each for each in psutil.Process().children(True) if "resource_tracker" not in str(each.cmdline())])
        print([name for name, value in state().items() if value != before[name]])
    """)
    lines = result.stdout.splitlines()
    assert (result.returncode, result.stderr, lines[0], lines.count("once")) == (0, "", "once", 1)
    assert lines[-3:] == ["3", "[]", "[]"]


@pytest.mark.parametrize(
    ("function", "path", "options", "words"),
    [
        ("train", "dataset", {"epocs": 3}, "'epocs'"),
        ("train", "dataset", {"steps": 1, "devise": None}, "'devise'"),
        ("validate", "source", {"output": "new", "minuts": 1}, "'minuts'"),
        ("validate", "source", {"output": "new", "steps": "Many"}, "'Many'"),
        ("validate", "source", {"output": "new", "device": "gpu"}, "'gpu'"),
        ("evaluate", "finished", {"splitt": "val"}, "'splitt'"),
    ],
)
def test_a_misspelt_option_is_refused_before_any_work(function, path, options, words):
    before = set(Path().rglob("*"))
    with pytest.raises((powerdata.UsageError, TypeError), match=words):
        getattr(powerdata, function)(path, **options)
    assert set(Path().rglob("*")) == before


def test_several_gpus_without_nccl_get_a_message(cli, monkeypatch):
    if torch.distributed.is_nccl_available():
        monkeypatch.setattr(torch.distributed, "is_backend_available", lambda name: name != "nccl")
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    assert "NCCL, which this PyTorch lacks" in cli("train", *FLAGS, "--device", "cuda", "--processes", 2, code=1).stderr
    assert not Path("runs").exists()


def test_the_others_wait_for_as_long_as_the_main_process_scores(monkeypatch):
    def joining(*_, timeout=timedelta(minutes=10), **__):
        raise ConnectionError(timeout)

    monkeypatch.setattr(torch.distributed, "init_process_group", joining)
    monkeypatch.setattr("accelerate.PartialState._shared_state", {})
    monkeypatch.setattr(os, "environ", os.environ | {"WORLD_SIZE": "2", "RANK": "0", "MASTER_ADDR": "127.0.0.1"})
    with pytest.raises(ConnectionError) as joined:
        devices.ProcessGroup(torch.device("cpu"), 2)
    assert joined.value.args[0] >= timedelta(days=1)


def test_an_apple_gpu_is_taken_where_there_is_one(cli, monkeypatch):
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: False)
    assert "finds no Apple GPU" in cli("train", "--device", "mps", code=1).stderr
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    assert devices.pick_device("mps") == torch.device("mps")
    assert devices.half_type(torch.device("mps")) is None
    assert "mps is one" in cli("train", "--device", "mps", "--processes", 2, code=2).stderr
