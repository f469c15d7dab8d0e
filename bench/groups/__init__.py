"""Every group, in the order of the page."""

from . import (
    distances,
    fft,
    fused,
    general,
    gpu,
    gpu_network,
    layers,
    linalg,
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
        linalg.GROUP,
        general.GROUP,
        network.GROUP,
        fft.GROUP,
        fused.GROUP,
        overhead.GROUP,
    ],
    "cuda": [gpu_network.GROUP, gpu.GROUP, gpu.OVERHEAD],
}
