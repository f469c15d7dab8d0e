"""Lets the tests import the site's tooling."""

import sys

from pages import SOURCE

sys.path.append(str(SOURCE / "manual"))
