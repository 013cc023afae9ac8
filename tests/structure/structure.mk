# Each layer may use only those before it. docs/architecture.md describes them.
CORE_LAYERS := runtime,k8s spec access api cache,webhook pass lifecycle simulation tests
HOST_LAYERS := paths,yaml,schema,show,progress,logging,loopback,traces,runtime,stalls,metrics tls api,sandbox,oci discovery_feed feed,replicas controller,webhook services \
  plugin inspect adopt,offline,project,dev admin host,dev_session,steer cli
# These would bring I/O, a clock or randomness into the core.
NOT_IN_CORE := tokio|kube|wasmtime|getrandom

PYTHON_TOOLS := guest-sdk/.venv/bin
RUFF_CONFIG := --config guest-sdk/pyproject.toml

.PHONY: lint-structure test-structure

lint: lint-structure
test-unit: test-structure

lint-structure:
	python3 tests/structure/check.py host/core/src $(CORE_LAYERS)
	python3 tests/structure/check.py host/src $(HOST_LAYERS)
	@tree=$$(cargo tree --locked $(CORE) --edges normal --prefix none) && \
	  if echo "$$tree" | grep -E '^($(NOT_IN_CORE))[ -]'; then echo "windlass-core may not depend on these"; exit 1; fi
	$(MAKE) -C guest-sdk .venv/.installed
	$(PYTHON_TOOLS)/ruff format --check $(RUFF_CONFIG) tests/structure
	$(PYTHON_TOOLS)/ruff check $(RUFF_CONFIG) tests/structure
	$(PYTHON_TOOLS)/mypy --strict tests/structure

test-structure:
	python3 -B -m unittest discover --start-directory tests/structure
