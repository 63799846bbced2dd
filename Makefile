PYTHON ?= python3
# Many tests start a process, and each would compile scikit-learn and pandas anew.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-newest

demo: .venv-demo/installed
	.venv-demo/bin/eml demo --out out/demo

test: .venv/installed
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/lint-imports
	.venv/bin/python -m eml.cli.precompile & .venv/bin/mypy && wait $$!
	OMP_NUM_THREADS=1 .venv/bin/pytest -q -n auto --dist worksteal

# The newest scikit-learn and XGBoost need Python 3.12. torch is left out for its size, and
# skl2onnx because it does not import beside scikit-learn 1.10.
test-newest: .venv-newest/bin/pip
	DIST_EXTRA_CONFIG=.venv-newest/setup.cfg .venv-newest/bin/pip install -q --no-compile \
		--upgrade --upgrade-strategy eager -e ".[lightgbm,xgboost,catboost]" pytest hypothesis
	EML_TEST_WITHOUT="torch skl2onnx" OMP_NUM_THREADS=1 .venv-newest/bin/pytest -q tests/readers

# It builds eml's metadata in its own folder, so that both environments can install at once.
.venv-newest/bin/pip:
	python=$$(.ci/newer-python) && "$$python" -m venv .venv-newest
	printf '[egg_info]\negg_base = .venv-newest\n' > .venv-newest/setup.cfg

.venv-demo/installed: pyproject.toml
	$(PYTHON) -m venv .venv-demo
	.venv-demo/bin/pip install -q -e .
	touch $@

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	.venv/bin/pip install -q --no-compile -e ".[dev]"
	touch $@
