import os
import subprocess
import sys
from fractions import Fraction

from eml.anytime import Kernels

KERNELS = """
from eml.anytime import Kernels
from steps import STEP

def advance(x):
    return x + STEP

KERNELS = Kernels("advancing:KERNELS", [advance], [], lambda kernels: kernels.advance(1), {})
"""
USE = "from advancing import KERNELS as K; print(K.wait().advance(1), K._missed)"


def test_a_stale_or_damaged_cache_is_rebuilt(tmp_path):
    def run():
        paths = os.pathsep.join([str(tmp_path), *sys.path])
        env = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache"), "PYTHONPATH": paths}
        command = [sys.executable, "-B", "-c", USE]
        return subprocess.run(command, env=env, capture_output=True, text=True).stdout.split()

    (tmp_path / "advancing.py").write_text(KERNELS)
    (tmp_path / "steps.py").write_text("STEP = 1")
    assert run() == ["2", "True"]
    (tmp_path / "steps.py").write_text("STEP = 2")
    assert run() == ["3", "True"]
    for file in (tmp_path / "cache").rglob("*.nb[ci]"):
        file.write_bytes(file.read_bytes()[:20])
    assert run() == ["3", "True"]
    assert run() == ["3", "False"]


WITH_FRACTIONS = True


def doubled(x):
    if WITH_FRACTIONS:
        return Fraction(x).denominator  # which numba cannot compile
    return 2 * x


def odd(x):
    return doubled(x) + 1


def test_a_switch_leaves_a_helpers_branch_out_of_the_compiled_form_alone():
    kernels = Kernels(
        "", [odd], [doubled], lambda k: k.odd(1), {}, switches={"WITH_FRACTIONS": False}
    )
    assert kernels.compile().odd(5) == 11
    assert kernels.interpreted.odd(5) == 2
