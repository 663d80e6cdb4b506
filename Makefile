PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed

.PHONY: install run ui test test-slow lint docs contracts lock

install: $(INSTALLED)

$(INSTALLED): requirements.txt pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit("Python 3.11 or later is needed: make PYTHON=python3.11" if sys.version_info < (3, 11) else 0)'
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet $(PIP_FLAGS) --requirement requirements.txt
	$(BIN)/pip install --quiet --no-deps --editable .
	touch $@

run: $(INSTALLED)
	$(BIN)/mindxtrain run $(ARGS)

ui: $(INSTALLED)
	$(BIN)/mindxtrain ui $(ARGS)

test: $(INSTALLED)
	$(BIN)/pytest -q -m "not slow" $(ARGS)

test-slow: $(INSTALLED)
	$(BIN)/pytest -q -m slow $(ARGS)

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(INSTALLED)
	$(BIN)/mindxtrain recipe schema > recipes/recipe.schema.json
	$(BIN)/mindxtrain recipe schema --reference > docs/recipe-reference.md

contracts: $(INSTALLED)
	$(BIN)/python -m mindxtrain_assets.chain.compiled

lock:
	sed -n 1p requirements.txt > requirements.new
	$(BIN)/pip freeze --exclude-editable | sed 's/+cpu$$//' >> requirements.new
	mv requirements.new requirements.txt
