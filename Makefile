# `make demo` and `make test` set up all that they need; scripts/setup says what it installs.

BIN := .venv/bin
DEMO := build/demo

C_FILES := $(shell find src -name '*.[ch]')
RUNTIME := $(filter src/muzz/runtime/%.c,$(C_FILES))
FLAVOURS := FAST ASAN TSAN PLAIN
# All of the runtime is linted as FAST. The other flavours change only the files that test for one.
FLAVOURED := $(shell grep -lE 'MUZZ_(FAST|ASAN|TSAN|PLAIN|SANITIZED)' $(RUNTIME))
TIDY := clang-tidy-19 --quiet
TIDY_FLAGS := -std=gnu11 -D_GNU_SOURCE -mfsgsbase -Isrc/muzz/runtime \
    -Wall -Wextra -Wno-unused-parameter -Wno-missing-field-initializers \
    -Xclang -analyzer-config -Xclang mode=shallow

.PHONY: demo test test-tools lint lint-python lint-c lint-tools $(FLAVOURS:%=tidy-%) clean

# muzz exits with 1 when it has found something, and here that is what we want.
demo: .venv/.installed
	@scripts/setup clang
	@rm -rf $(DEMO) && mkdir -p $(DEMO)
	$(BIN)/muzz-cc -O1 -pthread examples/worker_test.c -o $(DEMO)/worker_test
	$(BIN)/muzz test -o $(DEMO)/tests -- $(DEMO)/worker_test; test $$? = 1
	$(BIN)/muzz-cc -O1 -pthread examples/thumbnails.c -o $(DEMO)/thumbnails
	$(BIN)/muzz fuzz -i examples/seeds -o $(DEMO)/out -s 2 -V 60 --detect memory --stop-on-finding \
	    -- $(DEMO)/thumbnails; test $$? = 1
	$(BIN)/muzz replay $(DEMO)/out/findings/memory-*; test $$? = 1
	@echo "Both bugs were found. To search a project of your own: . $(BIN)/activate"

test: test-tools
	$(BIN)/pytest --numprocesses auto --dist worksteal $(PYTEST_ARGS)

test-tools: .venv/.installed-dev
	@scripts/setup tests

lint: lint-python lint-c

lint-python: .venv/.installed-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

lint-c: lint-tools $(FLAVOURS:%=tidy-%)
	@echo clang-format
	@clang-format-19 --dry-run --Werror $(C_FILES)
	$(TIDY) $(filter-out $(RUNTIME) %.h,$(C_FILES)) -- $(TIDY_FLAGS)

lint-tools:
	@scripts/setup lint

$(FLAVOURS:%=tidy-%): tidy-%: lint-tools
	@echo "clang-tidy, the runtime as MUZZ_$*"
	@$(TIDY) $(if $(filter FAST,$*),$(RUNTIME),$(FLAVOURED)) -- $(TIDY_FLAGS) -DMUZZ_$*

clean:
	rm -rf build dist

$(BIN)/pip:
	@scripts/setup venv

.venv/.installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --disable-pip-version-check --editable .
	@touch $@

.venv/.installed-dev: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --disable-pip-version-check --editable '.[dev]'
	@touch $@ .venv/.installed
