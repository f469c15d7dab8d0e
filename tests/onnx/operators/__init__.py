"""ONNX's operators as compositions of ours, a family to a file. Every file here is loaded.

Each element of a result comes from an op or a view. Python works only on shapes and attributes, and on the
inputs that ONNX has in their place.
"""

import importlib
import pkgutil

for family in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{family.name}")
