"""A group is one module with a GROUP, and one entry here."""

from . import distances, fused, general, gpu, gpu_network, network, overhead, transforms

GROUPS = {
    "cpu": [transforms.GROUP, distances.GROUP, general.GROUP, network.GROUP, fused.GROUP, overhead.GROUP],
    "cuda": [gpu_network.GROUP, gpu.GROUP, gpu.OVERHEAD],
}
