"""A group is one module with a GROUP, and one entry here."""

from . import distances, overhead, transforms

GROUPS = [transforms.GROUP, distances.GROUP, overhead.GROUP]
