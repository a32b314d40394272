"""A cluster on loopback: a head with no core, and a node that each line of input replaces."""

import sys

from ray.cluster_utils import Cluster

cluster = Cluster(initialize_head=True, head_node_args={"num_cpus": 0, "include_dashboard": False})
try:
    node = cluster.add_node(num_cpus=2)
    print("ready", cluster.address, flush=True)
    for _ in sys.stdin:
        cluster.remove_node(node, allow_graceful=False)
        node = cluster.add_node(num_cpus=2)
        print("ready", cluster.address, flush=True)
finally:
    cluster.shutdown()
