"""Times the build beside its peers. Linux only, as it reads memory from /proc.

Usage: speed.py WORK [PART ...] [--earlier PROGRAM] [--sahi PYTHON] [--repeat N]
The parts are tiling, augmenting, rebuild, scale, inputs, startup, mechanisms and dask; the default is all.
WORK keeps the inputs for the next run, and takes about 20 GB. commands.py and line_inference.py time the rest.
"""

import argparse
import base64
import json
import os
import resource
import shutil
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import inputs
from corpus import DATA

HERE = Path(__file__).resolve().parent
POWERDATA = Path(sys.executable).with_name("powerdata")
PARTS = ["tiling", "augmenting", "rebuild", "scale", "inputs", "startup", "mechanisms", "dask"]
PLAIN = ("--copies", "0", "--mosaic", "0")
CODEC_ONLY = """
import cv2, glob, sys
cv2.setNumThreads(1)
for file in glob.glob(sys.argv[1] + "/*.jpg"):
    photo = cv2.imread(file)
    rows, columns = ({min(i, n - 512) for i in range(0, n, 512)} for n in photo.shape[:2])
    [cv2.imencode(".jpg", photo[y : y + 512, x : x + 512]) for y in rows for x in columns]
"""
EFFECTS = ("--noise", "--blur")
THROUGH_THE_API = "import powerdata, sys; powerdata.build(sys.argv[1], output=sys.argv[2], copies=0, mosaic=0)"


class Cost(NamedTuple):
    seconds: float
    cpu: float
    megabytes: float

    def __str__(self):
        return f"{self.seconds:7.2f} s {self.cpu:7.2f} CPU s {self.megabytes:6.0f} MB"


def peaks(pid):
    """Return the most megabytes that a process, and each of its descendants, has held so far."""
    with suppress(OSError, IndexError):
        children = [int(c) for file in Path(f"/proc/{pid}/task").glob("*/children") for c in file.read_text().split()]
        kilobytes = int(Path(f"/proc/{pid}/status").read_text().split("VmHWM:")[1].split()[0])
        return {pid: kilobytes * 1024 / 1e6} | {key: mb for child in children for key, mb in peaks(child).items()}
    return {}


def compare(title, ours, other):
    print(f"  {title:44}{other.seconds / ours.seconds:5.2f}x, in CPU time {other.cpu / ours.cpu:5.2f}x")


def once(*command):
    """Run a command, and return its cost with that of its child processes."""
    before, start = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
    peak, done = [0], threading.Event()
    process = subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)

    def watch():
        while not done.wait(0.1):
            peak.append(sum(peaks(process.pid).values()))

    threading.Thread(target=watch).start()
    errors = process.communicate()[1]
    seconds, after = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN)
    done.set()
    if process.returncode:
        sys.exit(errors.decode())
    return Cost(seconds, sum(after[:2]) - sum(before[:2]), max(peak))


class Bench:
    def __init__(self, work, earlier, sahi, repeat):
        self.work, self.out, self.earlier, self.sahi, self.repeat = work, work / "out", earlier, sahi, repeat

    def race(self, commands, repeat=None):
        """Run the commands in turn, each into an empty folder, and return the median run of each."""
        costs = {name: [] for name in commands}
        for _ in range(repeat or self.repeat):
            for name, command in commands.items():
                shutil.rmtree(self.out, ignore_errors=True)
                os.sync()
                # The kernel is still freeing the last run's files, on a core that a one-thread peer would not miss.
                time.sleep(2)
                costs[name].append(once(*command))
        medians = {name: sorted(runs)[len(runs) // 2] for name, runs in costs.items()}
        for name, cost in medians.items():
            each = " ".join(f"{run.seconds:.2f}" for run in costs[name])
            print(f"  {name:34}{cost}" + f"  (of {each})" * (len(costs[name]) > 1))
        return list(medians.values())

    def build(self, source, *options, program=POWERDATA):
        return (program, "build", source, "-o", self.out, *options)

    def baseline(self, source, *options):
        return (sys.executable, HERE / "baseline.py", source, self.out, *options)

    def tiling(self):
        source = inputs.corpus(self.work, 100)
        ours, baseline = self.race(
            {"convert, tile, split": self.build(source, *PLAIN), "baseline.py": self.baseline(source)}
        )
        others = {
            "the same through the API": (sys.executable, "-c", THROUGH_THE_API, source, self.out),
            "OpenCV, codec only": (sys.executable, "-c", CODEC_ONLY, source),
            "labelme2coco + sahi": self.sahi and (self.sahi, HERE / "peer_sahi.py", source, self.out),
            "the earlier version": self.earlier and self.build(source, *PLAIN, program=self.earlier),
        }
        others = {name: command for name, command in others.items() if command}
        for name, cost in [("baseline.py", baseline), *zip(others, self.race(others, 1), strict=True)]:
            compare(f"tiling against {name}", ours, cost)

    def augmenting(self):
        source = inputs.corpus(self.work, 100)
        commands = {
            "default build": self.build(source),
            "--noise --blur": self.build(source, *EFFECTS),
            "baseline.py --augment": self.baseline(source, "--augment"),
        }
        default, noisy, baseline = self.race(commands)
        compare("default against baseline.py --augment", default, baseline)
        compare("--noise --blur as a multiple of the default", default, noisy)
        if self.earlier:
            commands = {
                "earlier: default build": self.build(source, program=self.earlier),
                "earlier: --noise --blur": self.build(source, *EFFECTS, program=self.earlier),
            }
            default, noisy = self.race(commands, 1)
            compare("earlier: against baseline.py --augment", default, baseline)
            compare("earlier: --noise --blur as a multiple", default, noisy)

    def rebuild(self):
        # A label is edited, so the kept input is not the one.
        source = shutil.copytree(inputs.corpus(self.work, 100), self.work / "edited", dirs_exist_ok=True)
        for version, program in self.programs():
            [full] = self.race({f"{version}default build": self.build(source, program=program)}, 1)
            os.sync()
            same = sorted(once(program, "build", self.out) for _ in range(7))[3]
            train = json.loads((self.out / "annotations/train.json").read_bytes())["images"]
            edits = []
            for shot in sorted({image["shots"][0] for image in train})[::16]:
                file = source / f"{shot}.json"
                document = json.loads(file.read_bytes())
                document["shapes"].append({"label": "cable", "points": [[0, 9], [3000, 900], [3000, 908], [0, 17]]})
                file.write_text(json.dumps(document))
                edits.append(once(program, "build", self.out))
            for name, cost in {"nothing changed": same, f"one label edited, worst of {len(edits)}": max(edits)}.items():
                print(f"  {name:34}{cost}  {cost.seconds / full.seconds:.1%}")
            shutil.copytree(inputs.corpus(self.work, 100), source, dirs_exist_ok=True)

    def scale(self):
        """With one worker, as several hold more or fewer photos at a time by chance."""
        counts = 100, 1240
        for version, program in self.programs():
            few, many = self.race(
                {
                    f"{version}{count:,} shots, one worker": self.build(
                        inputs.corpus(self.work, count), "--workers", 1, program=program
                    )
                    for count in counts
                },
                1,
            )
            _, cpu, memory = ((b - a) / (counts[1] - counts[0]) for a, b in zip(few, many, strict=True))
            disk = sum(file.stat().st_blocks * 512 for file in self.out.rglob("*")) / 1e6 / counts[1]
            print(f"  each further shot: {cpu:.3f} CPU s, {memory:.3f} MB of memory, {disk:.1f} MB on the disk")
            os.sync()
            for name, command in {"nothing changed": ("build",), "split --folds 5": ("split", "--folds", 5)}.items():
                cost = once(program, *command, self.out)
                print(f"  {name:34}{cost}  {cost.cpu / many.cpu:.1%} of the CPU time")

    def programs(self):
        return [("", POWERDATA), *([("earlier: ", self.earlier)] if self.earlier else [])]

    def inputs(self):
        # The baseline cannot read a photo that is only embedded, nor one smaller than a tile.
        real = shutil.copytree(
            DATA / "ttpla/shots", self.work / "real", dirs_exist_ok=True, copy_function=shutil.copyfile
        )
        real.chmod(0o755)
        for file in real.glob("*.json"):
            if not file.with_suffix(".jpg").exists():
                file.with_suffix(".jpg").write_bytes(base64.b64decode(json.loads(file.read_bytes())["imageData"]))
        for name, source in {"10 real shots": real, "20 dense 5184x3888 photos": inputs.dense(self.work)}.items():
            print(f" {name}")
            commands = {"convert, tile, split": self.build(source, *PLAIN), "baseline.py": self.baseline(source)}
            self.race(
                commands
                | {"default build": self.build(source), "baseline.py --augment": self.baseline(source, "--augment")}
            )

    def startup(self):
        commands = {"powerdata --help": (POWERDATA, "--help"), "import click": (sys.executable, "-c", "import click")}
        ours, click = (sorted(once(*command).seconds for _ in range(31))[15] for command in commands.values())
        print(f"  powerdata --help {ours * 1e3:.0f} ms, import click {click * 1e3:.0f} ms: {ours / click:.2f}x")

    def mechanisms(self):
        """Two special parts of a build, each against the same command without it."""

        def patched(change, *arguments):
            script = f"from powerdata_cli.main import main; import powerdata.pipeline.jobs; {change}; main()"
            return (sys.executable, "-c", script, *arguments, "-o", self.out)

        for name, change, arguments in (
            (
                "spliced tiles",
                "powerdata.pipeline.jobs.can_splice = lambda *_: False",
                ("tile", inputs.corpus(self.work, 100)),
            ),
            ("worker processes", "powerdata.parallel._TRIAL_SECONDS = 1e9", ("convert", inputs.small(self.work, 3000))),
        ):
            ours, plain = self.race({name: patched("pass", *arguments), "without": patched(change, *arguments)})
            print(f"  {name} save {1 - ours.seconds / plain.seconds:.0%}")

    def dask(self):
        from distributed import LocalCluster

        source = inputs.corpus(self.work, 100)
        with LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as cluster:
            on_cluster = self.build(source, "--scheduler", cluster.scheduler_address)
            local, remote = self.race({"local pool": self.build(source), "two Dask workers": on_cluster})
        print(f"  Dask against the local pool {remote.seconds / local.seconds:.2f}x")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("work", type=Path)
    parser.add_argument("parts", nargs="*", default=PARTS)
    parser.add_argument("--earlier", help="the powerdata program of another version, to run beside this one")
    parser.add_argument("--sahi", help="a Python that has labelme2coco and sahi")
    parser.add_argument("--repeat", type=int, default=3)
    arguments = parser.parse_args()
    arguments.work.mkdir(parents=True, exist_ok=True)
    sys.stdout.reconfigure(line_buffering=True)
    for part in arguments.parts:
        print(part)
        getattr(Bench(arguments.work.resolve(), arguments.earlier, arguments.sahi, arguments.repeat), part)()
    shutil.rmtree(arguments.work / "out", ignore_errors=True)
