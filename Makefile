# Every target sets up .venv by itself: on the sourced ROS 2 if there is one, else on wheels.

BIN := .venv/bin
# Paths travel in the environment, so that no shell interprets them.
export INPUT KITTI TRACKING

ifdef ROS_DISTRO
# ROS was built for the system's Python, whatever .python-version tells pyenv.
PYTHON ?= python3
export PYENV_VERSION := system
READY := .venv/ready-$(ROS_DISTRO)
VENV_OPTIONS := --system-site-packages
# ROS brings pytest plug-ins that a current pytest refuses to load.
export PYTEST_DISABLE_PLUGIN_AUTOLOAD := 1
else
PREFERRED := python$(file < .python-version)
PYTHON ?= $(if $(shell command -v $(PREFERRED)),$(PREFERRED),python3)
READY := .venv/ready-$(PREFERRED)
ROS_WHEELS := -r tools/requirements-ros.txt
export AMENT_PREFIX_PATH := $(CURDIR)/.venv
endif

.PHONY: help setup demo lint test test-slow test-gpu benchmark weights

help:  ## List these targets
	@sed -n 's/^\([a-z-]*\):.*## /make \1\t/p' Makefile | expand -t 18

setup: $(READY)  ## Build .venv

demo: $(READY)  ## Replay a synthetic street, or INPUT=path, to the real node
	@$(BIN)/python -m msgrid_ros.cli.demo $${INPUT:+"$$INPUT"}

lint: $(READY)  ## Check style, types and imports
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

test: lint  ## Lint, and run the quick tests
	$(BIN)/python -m pytest -p xdist -n 2 --dist loadfile --durations=15

test-slow: $(READY)  ## Run the tests that CI has no time for
	$(BIN)/python -m pytest -m slow

test-gpu: $(READY)  ## Run the tests that need a CUDA device
	$(BIN)/python -m pytest -m gpu

benchmark: $(READY)  ## Measure speed and memory
	$(BIN)/python -m benchmarks $(ARGS)

# Other tracking sequences may share a drive with KITTI's validation frames.
weights: TRAIN = $(BIN)/torchrun --standalone --nproc-per-node 2 -m msgrid_ros train --device cpu \
	--data "$$DATA/kitti" --split train --data "$$DATA/tracking" --split 0000,0003,0012 \
	--data "$$DATA/sets/astyx" --data runs/drive --set "data.shares=[62, 20, 10, 8]"
weights: STEPS = 5939 1439 7636 8227
weights: $(READY)  ## Train the shipped weights again, from DATA=path
	test -d runs/drive || $(BIN)/python tools/label_drive.py "$$DATA"/raw/2011_09_26/*_0001_sync runs/drive
	$(TRAIN) --out runs/grow --batch 6 --steps $(word 1,$(STEPS)) --preset grow --weights test/releases/v0_1_0/default.safetensors
	$(TRAIN) --out runs/finish --batch 6 --steps $(word 2,$(STEPS)) --preset grow-finish --weights runs/grow/weights.safetensors
	$(TRAIN) --out runs/mature --batch 12 --steps $(word 3,$(STEPS)) --preset mature --weights runs/finish/weights.safetensors
	$(TRAIN) --out runs/polish --batch 12 --steps $(word 4,$(STEPS)) --preset polish --weights runs/mature/weights.safetensors
	$(BIN)/python tools/blend_weights.py runs/mature/weights.safetensors runs/polish/weights.safetensors 0.25 runs/default.safetensors

# The two kinds of ROS must never share an environment. And one pip command installs everything,
# since torch, installed later, would lift setuptools past what colcon accepts.
$(READY): setup.py requirements.txt msgrid_ros/io/definitions.py $(wildcard tools/*.*)
	$(PYTHON) -m venv $(VENV_OPTIONS) $(if $(filter-out $@,$(wildcard .venv/ready-*)),--clear) .venv
	@echo "Installing into .venv, which takes a few minutes"
	$(BIN)/pip install --quiet -r tools/requirements-dev.txt $(ROS_WHEELS) -e '.[train]'
	$(if $(ROS_WHEELS),$(BIN)/python tools/generate_messages.py)
	touch $@
