PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-litert lint gpu-check ready-made

demo: .venv/installed
	$(BIN)/mmdet-uav demo

# Most tests keep one core busy, so two processes of one thread are quicker than one with two.
test: .venv/installed-dev
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist worksteal

test-litert: .venv-litert/installed
	.venv-litert/bin/python -m pytest -k litert tests/workflows/test_export.py

gpu-check: .venv/installed
	$(BIN)/python benchmarks/gpu_check.py

# Trains feaf-lite-visdrone again, and replaces the package's files: make ready-made VISDRONE=FOLDER
READY_MADE := mmdet_uav/ready_made/feaf-lite-visdrone
TRAIN_ON_VISDRONE = $(BIN)/mmdet-uav train --data "$(VISDRONE)" --classes car,van,truck,bus --resume
ready-made: .venv/installed-dev
	$(TRAIN_ON_VISDRONE) configs/pretrain/feaf_lite_visdrone_small-crops.py
	$(TRAIN_ON_VISDRONE) configs/pretrain/feaf_lite_visdrone_medium-crops.py \
		--cfg-options load_from=work_dirs/feaf_lite_visdrone_small-crops/model.pth
	$(TRAIN_ON_VISDRONE) configs/feaf_lite_visdrone.py \
		--cfg-options load_from=work_dirs/feaf_lite_visdrone_medium-crops/model.pth
	$(BIN)/python scripts/average_model_files.py work_dirs/feaf_lite_visdrone_medium-crops/model.pth \
		work_dirs/feaf_lite_visdrone/model.pth "$(VISDRONE)" $(READY_MADE).pth
	$(BIN)/mmdet-uav export $(READY_MADE).pth --format onnx --int8 --data "$(VISDRONE)" --out $(READY_MADE).onnx

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# An editable install holds copies of these, so it is made again when one changes.
COPIED := pyproject.toml model-index.yml mmdet_uav/upstream/mmcv_ext.py $(wildcard tools/*.py configs/*.py configs/*/*.py)

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/installed: $(COPIED) | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/installed-dev: $(COPIED) | $(BIN)/pip
	$(BIN)/pip install --quiet --editable '.[dev]'
	$(BIN)/pip check
	touch $@ .venv/installed

# LiteRT's converter brings transformers, which slows every import of MMDetection. So it gets a layer of its own.
.venv-litert/installed: .venv/installed-dev
	$(PYTHON) -m venv .venv-litert
	$(BIN)/python -c 'import site; print(f"import site; site.addsitedir({site.getsitepackages()[0]!r})")' \
		> "$$(.venv-litert/bin/python -c 'import site; print(site.getsitepackages()[0])')/base.pth"
	.venv-litert/bin/pip install --quiet --editable '.[litert]'
	touch $@
