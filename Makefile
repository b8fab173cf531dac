PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint generated

demo: .venv/demo.done
	$(BIN)/unetspec demo

test: .venv/dev.done
	OMP_NUM_THREADS=1 $(BIN)/pytest -n 2

lint: .venv/dev.done
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

generated: .venv/demo.done
	for spec in specs/*.yaml; do for backend in torch keras; do \
	    $(BIN)/unetspec generate $$spec --backend $$backend \
	        -o generated/$$backend/$$(basename $$spec .yaml).py || exit; \
	done; done
	for spec in specs/*.yaml; do \
	    $(BIN)/unetspec draw $$spec -o docs/figures/$$(basename $$spec .yaml).svg || exit; \
	done

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/demo.done: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install -q -c constraints.txt -e ".[torch]"
	touch $@

.venv/dev.done: pyproject.toml constraints.txt requirements-dev.txt | $(BIN)/pip
	$(BIN)/pip install -q -c constraints.txt -r requirements-dev.txt -e ".[all]"
	touch $@ .venv/demo.done
