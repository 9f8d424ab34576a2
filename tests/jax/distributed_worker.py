"""One of two processes that share a batch: distributed_worker.py ADDRESS INDEX"""

import os
import sys
from functools import partial

import jax
import numpy as np
from jaxlib import _jax

from tests.jax.reference import assert_close


def join_on_loopback(address, index):
    # By default JAX probes for a cluster and listens on every interface, gRPC obeys proxy settings,
    # and Gloo listens at the host's name.
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        del os.environ[name]
    _jax.make_gloo_tcp_collectives = partial(_jax.make_gloo_tcp_collectives, hostname="127.0.0.1")
    jax.distributed.initialize(
        address, 2, index, coordinator_bind_address=address, cluster_detection_method="deactivate"
    )


def main(address, index):
    jax.config.update("jax_platforms", "cpu")
    join_on_loopback(address, int(index))
    from tests.jax import test_jax_sharding as single  # Importing it starts the backend.

    step = single.training_step(single.forward)
    expected = step(*single.ARGUMENTS)[0][0]
    for axis_type in single.AXIS_TYPES:
        placed = single.place(single.make_mesh(axis_type, (2,)), single.ARGUMENTS, single.SPECS)
        gradients = single.run_without_moving_the_batch(step, placed)[0][0]
        assert_close(jax.tree.map(lambda g: np.asarray(g.addressable_data(0)), gradients), expected)
    jax.distributed.shutdown()
    print(f"equal on {len(placed[1].sharding.device_set)} devices")


if __name__ == "__main__":
    main(*sys.argv[1:])
