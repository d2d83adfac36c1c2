"""Where things are and how much to try, for tests that need to know before a fixture can run."""

import os
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent
EXAMPLES = ROOT / "examples"
SHARED = ROOT.parent / "shared"


def quick_or_long(quick, long):
    """How many examples a test tries, or how large they are. PDECM_LONG=1 in the environment asks for the long form."""
    return long if os.environ.get("PDECM_LONG") else quick


def need(present, what):
    """Skip on a machine that lacks it, but fail in CI, which must install it."""
    if not present:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"needs {what}")
