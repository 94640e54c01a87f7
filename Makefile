# Needs only Python and pip: uv is installed into .uv/, and it installs the rest into .venv/.

PYTHON ?= python3
OUT ?= _build/page

UV := .uv/bin/uv
BIN := .venv/bin
ENV := .venv/.synced
BUILD := $(BIN)/jupyter-book build . --all --warningiserror --keep-going
NARROW := --quiet --line-length 80 # what fits the page
ON_CELLS := grep -l "^kernelspec:" $(or $(PAGE),book/*.md book/reference/*.md) \
	| xargs -r $(BIN)/jupytext --quiet --pipe-fmt ipynb

# For an author, a failed assertion or a sampler's warning is fatal too: see book/_ext/strict.py.
ifneq ($(filter page check-book,$(MAKECMDGOALS)),)
export BOOK_STRICT := 1
endif

.PHONY: book page pdf notebooks lab check-book check-notebooks test lint lint-cells format-cells clean

# Execute the chapters that changed and write the site to _build/html.
book: $(ENV)
	$(BUILD)

# Execute and render one page: make page PAGE=book/01-two-kinds-of-data.md [OUT=folder]
page: $(ENV)
	$(if $(PAGE),,$(error Name the page, as in: make page PAGE=book/index.md))
	BOOK_PAGE=$(PAGE) $(BUILD) --quiet --path-output $(OUT)
	@echo "Open $(OUT)/_build/html/$(PAGE:.md=.html)"

# Print the site as one PDF. This needs Chromium, or CHROMIUM=<another name for Chrome>.
pdf: book
	$(BIN)/python .ci/make_pdf.py _build/html _build/book.pdf

# The build writes the chapters as notebooks, without solutions and with them.
notebooks: book
	@echo "The notebooks are in _build/notebooks/student and _build/notebooks/teacher"

# Open a copy of the notebooks, which no build overwrites, in JupyterLab.
lab: | my-notebooks $(UV)
	$(UV) run --locked --extra lab jupyter lab my-notebooks

my-notebooks:
	$(MAKE) book
	cp -R _build/notebooks $@

# Ruff finds names that a notebook needs from a hidden cell or from a solution.
check-book: book
	$(BIN)/ruff check --select F821 _build/notebooks/*/*.ipynb
	$(BIN)/python .ci/check_site.py _build/html

# Run the teacher's notebooks outside the checkout, against a wheel. NOTEBOOKS=<paths> picks some.
check-notebooks: $(if $(NOTEBOOKS),,book) | $(UV)
	.ci/run-notebooks $(UV) $(or $(NOTEBOOKS),_build/notebooks/teacher/*.ipynb)

test: $(ENV)
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses auto

lint: lint-cells
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy

# These two take every page's code cells, or those of one PAGE.
lint-cells: $(ENV)
	$(ON_CELLS) \
		--check "$(BIN)/ruff check $(NARROW) {}" --check "$(BIN)/ruff format $(NARROW) --diff {}"

format-cells: $(ENV)
	$(ON_CELLS) --pipe "$(BIN)/ruff format $(NARROW) {}"

clean:
	rm -rf _build

$(ENV): pyproject.toml uv.lock | $(UV)
	$(UV) sync --locked --inexact --compile-bytecode --extra book --extra dev
	touch $@

$(UV):
	$(PYTHON) -m pip install --quiet --target .uv "uv>=0.14,<0.15"
