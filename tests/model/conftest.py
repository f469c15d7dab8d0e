import shutil

import pytest


@pytest.fixture(scope="session")
def small(tmp_path_factory):
    """Small random models, as folders and as GGUF files."""
    from gguf_models import SmallModels

    folder = tmp_path_factory.mktemp("small")
    yield SmallModels(folder)
    shutil.rmtree(folder)
