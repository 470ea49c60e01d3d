"""`explain`, `diff` and `check --file` on large inputs: python benchmarks/large_inputs.py"""

import random
import tempfile
from pathlib import Path

from measure import RLDOCTOR, conclude, run, seconds

from rldoctor.diagnose.collect.saving import encode
from rldoctor.diagnose.collect.snapshot import take_snapshot

LINES = (
    "2026-03-01 10:{0:02d}:11,532 INFO [rank0] step {1} | return {2:.2f} | loss {3:.5f} | fps {0}\n",
    "\x1b[32mI0301 10:{0:02d}:11.5 140 run_experiment.py:419] Average undiscounted return per episode: "
    "{2:.2f}\x1b[0m\n",
    "Steps executed: {1} Episode length: {0} Return: {2:.1f} saved to /runs/{1:x}/model.zip\n",
)
rng, peaks = random.Random(0), []
with tempfile.TemporaryDirectory() as folder:
    log = Path(folder, "train.log")
    for megabytes in (10, 100):
        with log.open("w") as file:
            while file.tell() < megabytes * 1e6:
                file.writelines(
                    rng.choice(LINES).format(rng.randrange(60), rng.randrange(10**7), rng.gauss(0, 9), rng.random())
                    for _ in range(5000)
                )
            file.write("ImportError: libGL.so.1: cannot open shared object file: No such file or directory\n")
        explaining = seconds(lambda: peaks.append(run([*RLDOCTOR, "explain", log])))

    snapshot = take_snapshot(RLDOCTOR[0], live=False)
    for number in range(1000):
        rng.choice(snapshot.distributions).version += ".0" * (number % 50 == 0)
        Path(folder, f"{number}.json").write_text(encode(snapshot))
    comparing = seconds(lambda: run([*RLDOCTOR, "diff", folder]))

    vetting, pins = {}, Path(folder, "requirements.txt")
    for count in (2000, 20_000):
        pins.write_text("".join(f"package{number}==1.{number}\n" for number in range(count)))
        vetting[count] = seconds(lambda: run([*RLDOCTOR, "check", "--file", pins, "--gpu", "none"]))
growth = vetting[20_000] / vetting[2000]
conclude(
    (f"check --file: ten times the pins take {growth:.1f} times as long", growth <= 12),
    (f"explain: 100 MB in {explaining:.1f} s", explaining <= 5),
    (f"its peak memory: {peaks[0]:.0f} MB for 10 MB, {peaks[1]:.0f} MB for 100", peaks[1] < 1.5 * peaks[0]),
    (f"diff: 1,000 snapshots of {len(snapshot.distributions)} packages in {comparing:.1f} s", comparing < 30),
)
