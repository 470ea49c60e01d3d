"""Take a snapshot on every node of a Ray cluster. It runs where Ray is, and sends rldoctor along as a zip file.

The arguments are the cluster's address, that file, the time limit, and those of `rldoctor.workflows.fleet.node`.
"""

import os
import sys

MYPY = False
if MYPY:
    from typing import Any


def report(**facts: object) -> None:
    os.write(1, b"\n")
    print("@rldoctor-probe " + ascii(facts), flush=True)  # noqa: T201


def examine(archive: bytes, arguments: "list[str]") -> "dict[str, Any]":
    import io
    import subprocess
    import tempfile
    import zipfile

    # Ray hides the GPUs from a task that reserves none, and reserving them would wait for the jobs that hold them.
    hidden_by_ray = os.environ.get("CUDA_VISIBLE_DEVICES") == ""
    env = {name: value for name, value in os.environ.items() if name != "CUDA_VISIBLE_DEVICES" or not hidden_by_ray}
    with tempfile.TemporaryDirectory() as folder:
        zipfile.ZipFile(io.BytesIO(archive)).extractall(folder)
        start = (
            "import sys; sys.path.insert(0, sys.argv.pop(1)); from rldoctor.workflows.fleet.node import main; main()"
        )
        done = subprocess.run(
            [sys.executable, "-I", "-S", "-c", start, folder, *arguments], capture_output=True, env=env
        )
    return {"error": done.stderr.decode(errors="replace")} if done.returncode else {"snapshot": done.stdout.decode()}


def in_service(nodes: "list[dict[str, Any]]") -> "list[dict[str, Any]]":
    """Ray goes on listing nodes that were stopped, scaled down, or restarted under a new id."""
    stopped, scaled_down = 1, 4
    # Only on loopback do several nodes share an address.
    live = {node["NodeManagerAddress"] for node in nodes if node["Alive"]} - {"127.0.0.1"}
    return [
        node
        for node in nodes
        if node["Alive"]
        or not (node.get("DeathReason") in (stopped, scaled_down) or node["NodeManagerAddress"] in live)
    ]


def main() -> None:
    del sys.path[0]
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    os.environ["RAY_ENABLE_UV_RUN_RUNTIME_ENV"] = (
        "0"  # under `uv run`, tasks would see a new environment, not the node's
    )
    import ray
    from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

    address, path, seconds = sys.argv[1:4]
    ray.init(address=address, log_to_driver=False, logging_level="ERROR")
    with open(path, "rb") as file:
        archive = ray.put(file.read())
    task, nodes = ray.remote(num_cpus=0, max_retries=0)(examine), in_service(ray.nodes())
    asked = {
        node["NodeID"]: task.options(scheduling_strategy=NodeAffinitySchedulingStrategy(node["NodeID"], False)).remote(
            archive, sys.argv[4:]
        )
        for node in nodes
        if node["Alive"]
    }
    ray.wait(list(asked.values()), num_returns=len(asked), timeout=float(seconds))
    for node in nodes:
        name = "{} ({})".format(node["NodeManagerAddress"], node["NodeID"][:8])
        try:
            report(
                node=name,
                **ray.get(asked[node["NodeID"]], timeout=1) if node["Alive"] else {"dead": "Ray lists it as dead"},
            )
        except ray.exceptions.RayError as error:
            report(node=name, dead="it gave no answer ({})".format(type(error).__name__))


if __name__ == "__main__":
    main()
