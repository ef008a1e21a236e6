# Each target sets up all that it needs, in .venv.
PYTHON ?= python3
VENV ?= .venv
# A tested release. `make demo TORCH=torch` takes the newest.
TORCH ?= torch==2.13.0
BIN := $(VENV)/bin
PYTEST := OMP_NUM_THREADS=1 $(BIN)/python -m pytest -q -n auto --maxprocesses 4 --dist loadfile

.PHONY: demo test quick lint leaderboard gpu

demo: $(VENV)/.installed
	$(BIN)/lm_eval --tasks textclf_demo --num_fewshot 4 --model hf \
		--model_args pretrained=HuggingFaceTB/SmolLM2-135M-Instruct,dtype=float32

test: $(VENV)/.installed
	$(PYTEST)

quick: $(VENV)/.installed
	$(PYTEST) -m "not slow"

lint: $(VENV)/.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# The neural baselines' records of 20NG are of its version 1, whose texts the package no longer makes.
leaderboard: $(VENV)/.installed
	$(BIN)/textclf verify textclf_tasks/lab/leaderboard \
		$$(find benchmarks -name '*.parquet' ! -name '*20ng*')
	$(BIN)/python benchmarks/leaderboard/publish.py

# On a machine with a GPU: the backend's tests there, and then its speed beside hf.
gpu: $(VENV)/.installed
	$(BIN)/python -c "import torch; print(torch.cuda.get_device_name())"
	$(BIN)/python -m pytest -q tests/backends/local
	$(BIN)/python benchmarks/gpu_speed.py

$(VENV)/.installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet "$(TORCH)" --editable ".[hf,api,encoders,excel,inspect,ray,report,dev]"
	touch $@
