"""What an installation needs, and a checkout would not show."""

import os
import subprocess
import sys
import tomllib
from fnmatch import fnmatch
from pathlib import Path

import pytest

from eml.errors import EmlError, import_extra

ROOT = Path(__file__).parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))
SETUP = PROJECT["tool"]["setuptools"]

SOLVE_WITH_BOTH = """
import {}, {}
highs = highspy.Highs()
highs.silent()
highs.maximize(highs.addIntegral(lb=0, ub=3.5))
sat = ortools.sat.python.cp_model
model, solver = sat.CpModel(), sat.CpSolver()
model.maximize(model.new_int_var(0, 4, "x"))
solver.solve(model)
print(highs.getObjectiveValue(), solver.objective_value)
"""

COMPILE_WITH_NOWHERE_TO_CACHE = """
import numba.core.caching
from eml.anytime import Kernels
numba.core.caching.CacheImpl._locator_classes = []  # as when no folder can be written to

def double(x):
    return 2 * x

kernels = Kernels("", [double], [], lambda compiled: compiled.double(1), {}).compile()
print(kernels.double(21), len(kernels.double.signatures))
"""

READ_ONNX = """
import os
os.environ.pop("ORT_DISABLE_TELEMETRY", None)
import eml, onnx.parser
graph = "relu (float[N, 2] x) => (float[N, 2] y) { y = Relu(x) }"
eml.read(onnx.parser.parse_model('<ir_version: 8, opset_import: ["" : 17]>' + graph))
"""


def run_script(source, folder):
    script = folder / "script.py"
    script.write_text(source)
    done = subprocess.run([sys.executable, script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.splitlines()[-1].split()


def source_files():
    """Each file that belongs in the wheel, with its package."""
    for package, folder in SETUP["package-dir"].items():
        for parent, _, names in os.walk(ROOT / folder):
            parts = Path(parent).relative_to(ROOT / folder).parts
            if "__pycache__" not in parts:
                visible = (name for name in names if not name.startswith("."))
                yield from ((".".join([package, *parts]), name) for name in visible)


def test_every_package_is_listed_for_the_wheel():
    assert set(SETUP["packages"]) == {package for package, _ in source_files()}


def test_every_file_beside_the_modules_is_shipped():
    patterns = ["*.py", *SETUP["package-data"]["*"]]
    names = {name for _, name in source_files()}
    assert {"py.typed", "page.html"} <= names
    assert [name for name in names if not any(fnmatch(name, p) for p in patterns)] == []


@pytest.mark.parametrize("step", [1, -1])
def test_highspy_and_ortools_share_a_process_in_either_order(step, tmp_path):
    order = ["highspy", "ortools.sat.python.cp_model"][::step]
    assert run_script(SOLVE_WITH_BOTH.format(*order), tmp_path) == ["3.0", "4.0"]


def test_kernels_compile_where_nothing_can_be_cached(tmp_path):
    assert run_script(COMPILE_WITH_NOWHERE_TO_CACHE, tmp_path) == ["42", "1"]


def test_a_missing_extra_names_its_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "z3", None)
    with pytest.raises(EmlError, match=r'pip install "\.\[z3\]"'):
        import_extra("z3", "z3")


def test_onnxruntime_starts_with_its_telemetry_off(tmp_path):
    stand_in = "import os; print(os.getenv('ORT_DISABLE_TELEMETRY'), flush=True); os._exit(0)"
    (tmp_path / "onnxruntime.py").write_text(stand_in)
    assert run_script(READ_ONNX, tmp_path) == ["1"]
