"""The build keeps all that is stored, and all that it offers is stored."""

import os
import re
import unittest

import binaries
import current
import facts

RECORD = "is new: build the target record_abi to make it part of the promise"
V1_FUNCTIONS = set(
    re.findall(r"TOPS_API [^;(#]*\b(tops_\w+)\(", facts.code_of(current.V1_HEADERS.glob("*.h")))
)
V1_FUNCTIONS.remove("tops_plugin_open")


class Baselines(unittest.TestCase):
    maxDiff = None

    def check_interface(self, name):
        stored, built = current.stored_interface(name), current.INTERFACES[name]()
        report = binaries.broken(stored, built)
        self.assertFalse(report, report)
        report = binaries.abidiff(stored, built)
        self.assertFalse(report, f"{report}\nThis {RECORD}")
        # Without debug information, abidiff would compare the names alone.
        self.assertEqual(
            {each.get("name") for each in built.iter("function-decl")}, set(binaries.versions(built))
        )

    def check_list(self, name):
        stored, built = current.stored_list(name), current.LISTS[name]()
        self.assertEqual(facts.broken(stored, built), [], "these no longer hold")
        self.assertEqual(sorted(set(built) - set(stored)), [], f"this {RECORD}")

    def test_library(self):
        self.check_interface("libtensorops.abi")

    def test_plugin_interface(self):
        self.check_interface("plugin.abi")

    def test_schemas(self):
        self.check_list("schemas.txt")

    def test_constants(self):
        self.check_list("constants.txt")

    def test_helpers(self):
        stored = facts.helpers(current.V1_HEADERS / "ops.h")
        self.assertEqual(facts.broken(stored, facts.helpers(current.OPS_HEADER)), [])

    def test_a_later_function_has_a_later_version(self):
        versions = binaries.versions(current.library())
        self.assertEqual({name for name in versions if versions[name] == "TENSOROPS_1.0"}, V1_FUNCTIONS)

    def test_the_client_calls_every_function(self):
        imported = " ".join(facts.printed_by("nm", "--dynamic", "--undefined-only", os.environ["CLIENT"]))
        self.assertEqual(set(re.findall(r"tops_\w+", imported)), V1_FUNCTIONS)


if __name__ == "__main__":
    unittest.main(verbosity=2)
