# Cargo is called for one of these four groups. Another selection can unify features differently
# and compile the dependencies again.
CORE := -p windlass-core
HOST := -p windlass
E2E := -p windlass-e2e
GUESTS := --workspace --exclude windlass --exclude windlass-core --exclude windlass-e2e
AS_GUEST := --profile guest --target wasm32-wasip2

TARGET := $(or $(CARGO_TARGET_DIR),target)
WASM := $(TARGET)/wasm32-wasip2/guest
WINDLASS := $(or $(WINDLASS_BIN),$(TARGET)/debug/windlass)

PLUGINS := $(patsubst plugins/%/Cargo.toml,%,$(shell grep -l cdylib plugins/*/Cargo.toml))
# These stand in for parts of Kubernetes, so they are kept out of the folder that a real cluster loads.
CONTROL_PLANE_PLUGINS := $(filter deployment replicaset scheduler node-sim,$(PLUGINS))

# $(call install-plugins,NAMES,FOLDER)
define install-plugins
	@mkdir -p $(2)
	@set -e; for name in $(1); do \
	  cp $(WASM)/$$(echo $$name | tr - _).wasm $(2)/$$name.wasm; \
	  if [ -f plugins/$$name/plugin.yaml ]; then cp plugins/$$name/plugin.yaml $(2)/$$name.yaml; fi; \
	done
endef

.NOTPARALLEL:
.DEFAULT_GOAL := build
.PHONY: build host guests sdk-guests wasm-target tools demo dist
.PHONY: test test-unit test-e2e test-drift test-histories simulate simulate-bugs
.PHONY: lint lint-rust lint-console lint-sdks

build: host guests

host:
ifndef WINDLASS_BIN
	cargo build --locked $(HOST) $(HOST_FLAGS)
endif

guests: wasm-target
	cargo build --locked $(GUESTS) $(AS_GUEST)

# MyApp and the conformance guest in TypeScript, Python and Go.
sdk-guests: host
	$(MAKE) -C guest-sdk guests WINDLASS=$(abspath $(WINDLASS)) OUT=$(abspath $(TARGET))/guests

wasm-target:
	@test -d "$$(rustc --print target-libdir --target wasm32-wasip2)" || rustup target add wasm32-wasip2

tools: host
	@$(WINDLASS) tool etcd kube-apiserver kube-controller-manager kube-scheduler kubectl >/dev/null

# Optimising Wasmtime's compiler takes minutes longer than the demo's two small guests take to compile without.
demo: HOST_FLAGS := $(foreach crate,cranelift-codegen wasmparser wasmtime-environ wasmtime-internal-cranelift, \
  --config profile.dev.package.$(crate).opt-level=0)
demo: wasm-target tools
	cargo build --locked -p myapp -p node-sim $(AS_GUEST)
	$(call install-plugins,myapp,$(TARGET)/demo/plugins)
	$(call install-plugins,node-sim,$(TARGET)/demo)
	RUST_LOG=$${RUST_LOG:-warn} $(WINDLASS) dev --plugins $(TARGET)/demo/plugins --node-sim $(TARGET)/demo/node-sim.wasm \
	  --admin-addr 127.0.0.1:0 -- plugins/myapp/demo.sh

dist: wasm-target packed-host
	cargo build --locked $(addprefix -p ,$(PLUGINS)) $(AS_GUEST)
	rm -rf dist
	$(call install-plugins,$(filter-out $(CONTROL_PLANE_PLUGINS),$(PLUGINS)),dist/plugins)
	$(call install-plugins,$(CONTROL_PLANE_PLUGINS),dist/plugins/control-plane)
	cp $(PACKED) dist/windlass
	ln -s windlass dist/kubectl-windlass

test: test-unit test-histories test-e2e

test-unit: guests
	cargo test --locked $(CORE)
	cargo test --locked $(HOST)
	cargo test --locked $(GUESTS)
	$(MAKE) -C guest-sdk test

# Seeded histories of faults, on the cluster in memory. One seed: make simulate SEEDS=7..8
HISTORIES := cargo test --locked $(CORE) --profile simulation --features fast-histories --test histories
simulate:
	SEEDS=$(or $(SEEDS),0..1000000) $(HISTORIES) -- --nocapture

test-histories:
	$(MAKE) simulate SEEDS=0..10000

# Shows that the histories can fail: each deliberate bug must be caught.
simulate-bugs:
	host/core/tests/histories/bugs.sh $(HISTORIES)

# One suite or test: make test-e2e ARGS='--test host drift'
test-e2e: guests sdk-guests tools deploy-tools old-operator current-etcd
	cargo test --locked --no-fail-fast $(E2E) $(ARGS)

# The seeded random test, of which test-e2e runs three seeds. One seed: make test-drift DRIFT_SEEDS=7..8
test-drift: guests tools
	DRIFT_SEEDS=$(or $(DRIFT_SEEDS),0..200) cargo test --locked $(E2E) --test drift -- --nocapture

lint: lint-rust lint-console lint-sdks lint-deploy

lint-console:
	$(MAKE) -C guest-sdk node_modules/.installed
	guest-sdk/node_modules/.bin/prettier --check --print-width 120 'host/console/*.{js,css,html}'
	guest-sdk/node_modules/.bin/eslint --config guest-sdk/eslint.console.mjs host/console

lint-sdks:
	$(MAKE) -C guest-sdk lint

lint-rust:
	@{ cargo fmt --version && cargo-clippy --version; } >/dev/null 2>&1 || rustup component add rustfmt clippy
	cargo fmt --all --check
	cargo clippy --locked --all-targets $(CORE) -- -D warnings
	cargo clippy --locked --all-targets $(HOST) -- -D warnings
	cargo clippy --locked --all-targets $(E2E) -- -D warnings
	cargo clippy --locked --all-targets $(GUESTS) -- -D warnings

include deploy/deploy.mk
include importers/helm.mk
include tests/bench/bench.mk
include tests/structure/structure.mk
include tests/versions/versions.mk
