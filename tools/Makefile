# `make` builds the environment in venv/, `make test` runs the tests, `make lint` the static checks.
# `make PYTHON=/path/to/python` names the interpreter, where find_python.sh would not find it.
BIN := tools/venv/bin

.PHONY: all constraints test lint check-wheel clean
all: venv/installed

# Recreate an environment that lacks pip, or whose interpreter is not of the required version.
ifeq ($(shell test -f venv/bin/pip && ./find_python.sh venv/bin/python 2>/dev/null),)
.PHONY: venv/pyvenv.cfg
endif

venv/pyvenv.cfg:
	@python=$$(./find_python.sh "$(PYTHON)") && "$$python" -m venv --clear venv

venv/installed: venv/pyvenv.cfg ../pyproject.toml constraints.txt
	@echo "Installing the libraries in tools/venv. The first time, this takes a few minutes."
	venv/bin/python -m pip install --quiet --constraint constraints.txt --editable "..[dev]"
	touch $@

# Resolve the newest release of every library, without installing any.
constraints: venv/pyvenv.cfg
	venv/bin/python -m pip install --quiet --dry-run --ignore-installed --editable "..[dev]" \
	  --report venv/resolved.json
	venv/bin/python write_constraints.py venv/resolved.json constraints.txt

test: all
	cd .. && $(BIN)/python -m pytest --numprocesses 2 --dist loadfile

node_modules/installed: package-lock.json
	npm ci --silent
	touch $@

lint: all node_modules/installed
	npx biome check --error-on-warnings --config-path . \
	  ../voiceqa/web/static/*.js ../voiceqa/listening_test/templates/*.js
	npx tsc
	cd .. && $(BIN)/ruff check && $(BIN)/ruff format --check
	cd .. && $(BIN)/lint-imports --no-cache
	cd .. && $(BIN)/mypy voiceqa tools/*.py
	cd .. && for recipe in egs/*/local; do $(BIN)/mypy "$$recipe" || exit; done
	cd .. && $(BIN)/shellcheck .ci/run egs/TEMPLATE/*.sh egs/*/run.sh tools/*.sh utils/*.sh

check-wheel:
	./check_wheel.sh "$(PYTHON)"

clean:
	rm -rf venv node_modules
