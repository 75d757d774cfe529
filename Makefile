PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
UV_VENV := .uv

export ORT_DISABLE_TELEMETRY := 1

.PHONY: demo test test-systemd lint benchmarks

demo: $(VENV)/.installed
	$(BIN)/streamseg demo

# The kernels are compiled once, before the workers start. `loadscope` builds each fixture once.
test: lint
	$(BIN)/streamseg warm-up
	$(BIN)/pytest -n 2 --dist loadscope

# Needs root on Debian, with debootstrap, e2fsprogs, micromamba and qemu-system-x86.
test-systemd: $(VENV)/.installed-test
	$(BIN)/pytest --verbose --capture=no tests/vm/checks.py

lint: $(VENV)/.installed-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmarks: $(VENV)/.installed-benchmarks
	for name in accuracy labels meetings turns speech_detection adapters ablation papers speed resampling dense_layers components service calls soak; do $(BIN)/python -m benchmarks.$$name || exit; done

# Only .venv is recreated when .python-version changes. Another VENV is never deleted.
.venv/pyvenv.cfg: .python-version

# uv finds the interpreter that .python-version names, and downloads it if it is not installed.
$(VENV)/pyvenv.cfg:
	$(PYTHON) -m venv --clear $(UV_VENV)
	$(UV_VENV)/bin/pip install --quiet uv
	rm -rf $(filter .venv,$(VENV))
	$(UV_VENV)/bin/uv run --no-project python -m venv $(VENV)

$(VENV)/.installed: pyproject.toml $(VENV)/pyvenv.cfg
	$(BIN)/pip install --quiet --editable .
	touch $@

$(VENV)/.installed-test: pyproject.toml $(VENV)/pyvenv.cfg
	$(BIN)/pip install --quiet --editable '.[test]'
	touch $@

# Only Silero's ONNX file is used, so its dependency on PyTorch is left out.
$(VENV)/.installed-benchmarks: pyproject.toml $(VENV)/pyvenv.cfg
	$(BIN)/pip install --quiet --editable '.[benchmarks]'
	$(BIN)/pip install --quiet --no-deps silero-vad
	touch $@
