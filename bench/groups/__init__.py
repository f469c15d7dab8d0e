"""Every group, in the order of the page."""

from . import (
    distances,
    fused,
    general,
    gpu,
    gpu_network,
    layers,
    network,
    networks,
    overhead,
    quantised,
    transforms,
)

GROUPS = {
    "cpu": [
        networks.GROUP,
        networks.WITH_TRADES,
        networks.TRAINING,
        layers.GROUP,
        quantised.GROUP,
        transforms.GROUP,
        distances.GROUP,
        general.GROUP,
        network.GROUP,
        fused.GROUP,
        overhead.GROUP,
    ],
    "cuda": [gpu_network.GROUP, gpu.GROUP, gpu.OVERHEAD],
}
