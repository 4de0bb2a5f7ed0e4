"""What tests need from outside the project."""

import os
import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
CASES = ROOT / "tests" / "cases"
PUBLIC_DATA = Path(os.environ.get("PUBLIC_DATA", ROOT.parent / "shared" / "data"))


def program(name):
    """The path of a program. Without it the test skips for users, and fails in CI."""
    path = shutil.which(name, path=f"{os.environ['PATH']}{os.pathsep}/usr/sbin")
    if path is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is not installed")
    return path


def public_data(relative):
    """A public data file, which the project does not ship. Without it the test skips."""
    path = PUBLIC_DATA / relative
    if not path.exists():
        pytest.skip(f"{relative} is not in the public data folder")
    return path
