"""A real Ray cluster on loopback, in a process of its own."""

import contextlib
import os
import subprocess
import sys
import tempfile

import psutil

_SCRIPT = """
import sys
from ray.cluster_utils import Cluster

options = dict(num_cpus=1, object_store_memory=80_000_000, node_ip_address="127.0.0.1")
cluster = Cluster(initialize_head=True, head_node_args=dict(options, include_dashboard=False))
nodes = [cluster.add_node(**options, env_vars=variables) for variables in eval(sys.argv[1])]
cluster.wait_for_nodes()
print("address", cluster.address, flush=True)
for _ in sys.stdin:
    cluster.remove_node(nodes.pop(), allow_graceful=False)
    print("removed", flush=True)
cluster.shutdown()
"""
# Ray's own switch for "this machine only": without it, Ray finds and listens on the machine's outer address.
LOOPBACK = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}


@contextlib.contextmanager
def ray_cluster(*nodes):
    """A head, and a node for each dictionary of variables. Gives the address, and a function that kills the last
    node.
    """
    command = [sys.executable, "-c", _SCRIPT, repr(nodes)]
    # In Ray's usual folder, the address of this cluster would be left for the next `ray.init()` to find.
    with (
        tempfile.TemporaryDirectory(dir="/tmp", ignore_cleanup_errors=True) as folder,
        subprocess.Popen(
            command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            env={**os.environ, **LOOPBACK, "RAY_TMPDIR": folder},
        ) as process,
    ):

        def kill_node():
            print(file=process.stdin, flush=True)
            next(line for line in process.stdout if line.startswith("removed"))

        try:
            yield next(line for line in process.stdout if line.startswith("address")).split()[1], kill_node
        finally:
            for each in [*psutil.Process(process.pid).children(recursive=True), process]:
                with contextlib.suppress(psutil.Error):
                    each.kill()
