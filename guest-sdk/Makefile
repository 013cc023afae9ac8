# The TypeScript, Python and Go SDKs. The repository's Makefile calls this one.

VENV := .venv/bin
GO_MODULES := go examples/myapp-go examples/cron-go conformance/go
PYTHON_PLUGINS := examples/myapp-python conformance/python templates/python importers/metacontroller/python
HOOKS := ../tests/e2e/tests/metacontroller/hooks
export PYTHONDONTWRITEBYTECODE := 1

.NOTPARALLEL:
.PHONY: guests test lint lint-typescript lint-python lint-go

# `make guests WINDLASS=BINARY OUT=FOLDER`. Each is slow to build and slower for a host to compile,
# so one is built only when its own sources, its SDK, the contract or the code that builds it change.
guests: $(foreach language,ts python go,$(OUT)/myapp-$(language).wasm $(OUT)/conformance-$(language).wasm) $(OUT)/cron-go.wasm

sources = $(shell find $(1) ../wit -type f -not -path '*/.windlass/*' -not -path '*/node_modules/*' -not -name '*.pyc' -not -name '*_test.go')

# $(call guest,LANGUAGE,SDK,BUILDER)
define guest
$(OUT)/myapp-$(1).wasm: $(call sources,examples/myapp-$(1) $(2) ../host/src/project/$(3).rs)
	$(WINDLASS) build examples/myapp-$(1) -o $$@
$(OUT)/conformance-$(1).wasm: $(call sources,conformance/$(1) $(2) ../host/src/project/$(3).rs)
	$(WINDLASS) build conformance/$(1) -o $$@
endef
$(eval $(call guest,ts,typescript/src typescript/build.mjs typescript/package.json,typescript))
$(eval $(call guest,python,python/windlass ../host/src/project/python,python))
$(eval $(call guest,go,go ../host/src/project/go,go))
$(OUT)/myapp-ts.wasm $(OUT)/conformance-ts.wasm: | node_modules/.installed
$(OUT)/cron-go.wasm: $(call sources,examples/cron-go go ../host/src/project/go ../host/src/project/go.rs)
	$(WINDLASS) build examples/cron-go -o $@

node_modules/.installed: package.json package-lock.json typescript/package.json
	npm ci --no-audit --no-fund
	@touch $@

.venv/.installed: requirements-dev.txt ../wit/1.1.0/plugin.wit
	python3 -m venv --clear .venv
	$(VENV)/pip install --quiet --disable-pip-version-check --requirement $<
	$(VENV)/componentize-py --quiet --wit-path ../wit/1.1.0 --world webhook-plugin bindings .venv/bindings
	@touch $@

test: node_modules/.installed .venv/.installed
	npm test
	$(VENV)/pytest --quiet
	go -C go test ./...
	go -C conformance/go test -count=1 .
	go -C examples/cron-go test .

lint: lint-typescript lint-python lint-go

lint-typescript: node_modules/.installed
	npm run lint
	npx prettier --check --print-width 120 $(HOOKS)/*.js

lint-python: .venv/.installed
	$(VENV)/ruff format --check
	$(VENV)/ruff check
	$(VENV)/ruff format --check --config pyproject.toml $(HOOKS)
	$(VENV)/ruff check --config pyproject.toml $(HOOKS)
	$(VENV)/mypy $(HOOKS)
	set -e; for plugin in $(PYTHON_PLUGINS); do $(VENV)/mypy python/windlass $$plugin/plugin.py; done

lint-go:
	@unformatted=$$(gofmt -l $(GO_MODULES) templates/go) && test -z "$$unformatted" || { echo "run gofmt on: $$unformatted"; exit 1; }
	go -C go vet ./...
	set -e; for module in $(GO_MODULES); do GOOS=wasip1 GOARCH=wasm go -C $$module vet -trimpath ./...; done
