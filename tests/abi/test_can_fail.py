"""Each check fails on a real break, most of which breaks.sed makes, and lets a compatible change pass."""

import os
import shutil
import subprocess
import tempfile
import unittest
from pathlib import Path

import binaries
import current
import facts

BROKEN = Path(os.environ["BROKEN"])
BROKEN_LIBRARY = str(BROKEN / "libtensorops.so.1")
# The client's run path would win over LD_LIBRARY_PATH with some linkers.
ON_BROKEN = {"LD_PRELOAD": BROKEN_LIBRARY}


class CanFail(unittest.TestCase):
    def setUp(self):
        self.folder = Path(tempfile.mkdtemp())
        self.addCleanup(shutil.rmtree, self.folder)

    def edited(self, headers, name, old, new):
        """A folder to include, with copies of `headers` of which one is changed."""
        folder = self.folder / "tensorops"
        folder.mkdir(exist_ok=True)
        for header in headers:
            shutil.copy(header, folder)
        text = (folder / name).read_text()
        self.assertIn(old, text)
        (folder / name).write_text(text.replace(old, new))
        return self.folder

    def plugin_report(self, old, new):
        corpus = current.plugin([self.edited(current.HEADERS, "plugin.h", old, new)])
        return binaries.broken(current.stored_interface("plugin.abi"), corpus)

    def client_errors(self, client=os.environ["CLIENT"], plugins=os.environ["PLUGINS"], **environment):
        environment |= current.CLEAN | {"TENSOROPS_PLUGIN_PATH": str(plugins)}
        result = subprocess.run([client], env=environment, cwd=self.folder, check=False, capture_output=True)
        self.assertNotEqual(result.returncode, 0)
        return result.stderr.decode()

    def test_abidiff_on_the_library(self):
        report = binaries.broken(
            current.stored_interface("libtensorops.abi"), current.library(BROKEN_LIBRARY)
        )
        self.assertRegex(report, r"\[D\].*tops_stream_native")
        self.assertRegex(report, r"\[C\].*tops_stream_threads")
        self.assertIn("budget", report)

    def test_abidiff_on_a_callback(self):
        self.assertIn(
            "set_output", self.plugin_report("int32_t output, tops_dtype", "int64_t output, tops_dtype")
        )

    def test_a_field_may_follow_a_struct_but_not_fill_its_padding(self):
        self.assertEqual(self.plugin_report("} tops_plugin;", "int64_t later; } tops_plugin;"), "")
        self.assertIn("later", self.plugin_report("} tops_plugin;", "int32_t later; } tops_plugin;"))

    def test_schemas(self):
        lost = facts.broken(current.stored_list("schemas.txt"), current.schemas(**ON_BROKEN))
        expected = [f"{op}: attribute 1 is bool descending = 0" for op in ("sort", "argsort")]
        self.assertEqual(lost, [*expected, "topk: attribute 2 is bool largest = 1"])

    def test_a_bound_may_only_fall(self):
        stored = ["exp: forward ulps <= 2", "log: forward ulps <= 2", "sin: forward ulps <= 2"]
        self.assertEqual(
            facts.broken(stored, ["exp: forward ulps <= 1", "log: forward ulps <= 10"]), stored[1:]
        )

    def test_constants(self):
        headers = [each for each in current.HEADERS if each.name != "tensorops.h"]
        built = facts.constants([*headers, current.OPS_HEADER, BROKEN / "include/tensorops/tensorops.h"])
        self.assertEqual(facts.broken(current.stored_list("constants.txt"), built), ["TOPS_ERROR_IO = 10"])

    def test_helpers(self):
        stored = facts.helpers(current.V1_HEADERS / "ops.h")
        for old, new, expected in [
            ("int64_t k,", "", "tops_topk:"),
            (" metric;", " kind;", "tops_knn_options:"),
        ]:
            header = self.edited([current.OPS_HEADER], "ops.h", old, new) / "tensorops/ops.h"
            self.assertIn(expected, "\n".join(facts.broken(stored, facts.helpers(header))))

    def test_the_client_on_a_broken_library(self):
        self.assertRegex(self.client_errors(**ON_BROKEN), "FAILED|undefined symbol: tops_stream_native")

    def test_a_plugin_whose_host_has_changed(self):
        moved = "tops_error* (*temporary)("
        headers = self.edited(
            current.V1_HEADERS.glob("*.h"), "plugin.h", moved, f"void (*gone)(void); {moved}"
        )
        current.compile_c(current.HERE / "v1/plugin.c", self.folder / "v1.so", [headers], "-shared", "-fPIC")
        self.assertIn("FAILED", self.client_errors(plugins=self.folder))


if __name__ == "__main__":
    unittest.main(verbosity=2)
