PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed
# uv compiles nothing, so Python must keep what it compiles.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: install run ui test test-slow lint docs contracts lock gpu-kit

install: $(INSTALLED)

$(INSTALLED): uv.lock pyproject.toml
	PYTHON='$(PYTHON)' scripts/install.sh
	touch $@

run: $(INSTALLED)
	$(BIN)/mindxtrain run $(ARGS)

ui: $(INSTALLED)
	$(BIN)/mindxtrain ui $(ARGS)

# Tests share the cores, so idle OpenMP threads must sleep.
test test-slow: export OMP_WAIT_POLICY = PASSIVE

test: $(INSTALLED)
	$(BIN)/pytest -q -m "not slow" -n 2 --dist loadfile $(ARGS)

test-slow: $(INSTALLED)
	$(BIN)/pytest -q -m slow -n 3 --dist loadfile --no-loadscope-reorder $(ARGS)

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(INSTALLED)
	$(BIN)/mindxtrain recipe schema > recipes/recipe.schema.json
	$(BIN)/mindxtrain recipe schema --reference > docs/recipe-reference.md

contracts: $(INSTALLED)
	$(BIN)/python -m mindxtrain_assets.extras.chain.compiled

# For a GPU machine without network: make gpu-kit DATA=data/memory
gpu-kit: $(INSTALLED)
	$(BIN)/python -m benchmarks.gpu_kit --data '$(DATA)' $(ARGS)

# requirements.txt is for --constraint. It leaves setuptools and the GPU's libraries to PyTorch's build.
lock:
	$(BIN)/uv lock $(ARGS)
	echo '# The versions in uv.lock, for pip. `make lock` writes this file.' > requirements.new
	$(BIN)/uv export --frozen --all-extras --no-emit-project --no-hashes --no-annotate --no-header \
		| sed -E '/^(setuptools|triton|cuda-.*|nvidia-.*)==/d; s/ ;.*//' >> requirements.new
	mv requirements.new requirements.txt
