import json
import tarfile
from pathlib import Path

import pytest


@pytest.fixture
def samples(release, tmp_path, monkeypatch):
    """Works in a fresh copy of what a release stored, whose paths are all relative."""
    with tarfile.open(Path(__file__).with_name(f"{release}.tar.xz")) as archive:
        archive.extractall(tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)
    for config in tmp_path.glob("runs/encoder/config.json"):  # The release wrote a whole path.
        whole = json.dumps(str(tmp_path / "data/encoder"))
        config.write_text(config.read_text().replace('"data/encoder"', whole))
