FOLDERS := cli reports jobs tables operators schemas estimators
BIN := .venv/bin
# The first Python on the PATH that Flink 2.2 supports.
SUITABLE := import sys; sys.exit(not (3, 11) <= sys.version_info[:2] <= (3, 12))
PYTHON ?= $(shell for p in python3 python3.12 python3.11; do \
	$$p -c '$(SUITABLE)' 2>/dev/null && echo $$p && break; done)
INSTALL_JAVA := $(if $(filter Darwin,$(shell uname)),brew install --cask temurin@17,sudo apt-get install openjdk-17-jre-headless)

.PHONY: demo test lint chaos bench pins java

demo: java .venv/installed
	$(BIN)/densiflow demo

test: java .venv/installed
	$(BIN)/pytest --numprocesses=2 --dist=worksteal

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# Needs root, to mount a small disk, and SeaweedFS's `weed` on the PATH, as an S3 server.
chaos: java .venv/installed
	$(BIN)/pytest --capture=no tests/chaos tests/jobs

# Run nothing beside it. DATA=folder adds the public data sets of docs/benchmarks.md.
bench: java .venv/installed .venv-river/installed .venv-quix/installed
	$(BIN)/pip install --quiet --constraint requirements.txt -e '.[bench]'
	$(BIN)/python -m benchmarks.kafka
	$(BIN)/python -m benchmarks.files
	$(BIN)/python -m benchmarks.decoding
	$(BIN)/python -m benchmarks.streams
	for part in pairs shuffled replicas; do $(BIN)/python -m benchmarks.classify $$part; done
	$(BIN)/python -m benchmarks.monitor $(if $(DATA),--data $(DATA))
	for streams in 1 10000 100000; do $(BIN)/python -m benchmarks.reports density $$streams; done
	$(BIN)/python -m benchmarks.reports classify 1
	$(BIN)/python -m benchmarks.gleam $(if $(DATA),--data $(DATA))
	$(BIN)/python -m benchmarks.fusion $(if $(DATA),--data $(DATA)/classification)
	$(if $(DATA),$(BIN)/python -m benchmarks.parity $(DATA))

# The peers need a newer numpy than Flink allows, so each has an environment of its own.
.venv-%/installed: benchmarks/requirements-%.txt .venv/installed
	$(BIN)/python -m venv .venv-$*
	.venv-$*/bin/python -m pip install --quiet -r $<
	@touch $@

# Says in one line what is wrong with Java, before minutes are spent on installing.
java:
	@"$${JAVA_HOME:+$$JAVA_HOME/bin/}java" -version 2>&1 | grep -Eq 'version "(1[7-9]|2[01])[."]' || \
		{ echo "Densiflow needs Java 17 to 21. Fix: $(INSTALL_JAVA) (and point JAVA_HOME at it, if set)" >&2; exit 1; }

# Needs uv. Rewrites requirements.txt from pyproject.toml.
pins:
	uv pip compile pyproject.toml --extra dev --universal --python-version 3.11 \
		--no-header --no-annotate --quiet -o requirements.txt

.venv/installed: requirements.txt pyproject.toml
	@$(or $(PYTHON),false) -c '$(SUITABLE)' 2>/dev/null || \
		{ echo "Densiflow needs Python 3.11 or 3.12. Fix: uv python install 3.12 (or: brew install python@3.12)" >&2; exit 1; }
	@$(PYTHON) -m venv .venv >/dev/null 2>&1 || \
		{ echo "$(PYTHON) cannot make a virtual environment. Fix: sudo apt-get install python3-venv" >&2; exit 1; }
	@echo 'Installing into .venv (once, a few minutes)...'
	$(BIN)/pip install --quiet -r requirements.txt
	$(BIN)/pip install --quiet --no-deps -e .
	@# mypy cannot follow an editable install, so it reads the folders through these links.
	@mkdir -p .venv/typed/densiflow && ln -sf $(FOLDERS:%=../../../%) .venv/typed/densiflow/
	@touch $@
