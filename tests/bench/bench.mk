# The benchmarks. Besides Rust they need Linux, Go, Node.js and Python 3.11 or later.
# make bench ARGS='cost converge --rounds 5'; ARGS=--help lists the measures.

BENCH := $(abspath $(TARGET))/bench
# Not --locked: the lock file still pins every version, but follows the SDK and the test library.
BENCH_CARGO := --manifest-path tests/bench/Cargo.toml --workspace --target-dir $(BENCH)
BENCH_HOST := $(or $(WINDLASS_BIN),$(TARGET)/shipped/windlass)
BENCH_GUESTS := $(foreach language,ts python go,--guest $(language)=$(TARGET)/guests/myapp-$(language).wasm)
GO_PEER := tests/bench/peers/controller-runtime
KOPF_PEER := tests/bench/peers/kopf

.PHONY: bench bench-build old-operator lint-bench

bench: bench-build
	WINDLASS_BIN=$(BENCH_HOST) $(BENCH)/release/windlass-bench $(BENCH_GUESTS) $(ARGS)

bench-build: guests old-operator $(BENCH)/venv/installed
ifndef WINDLASS_BIN
	cargo build --locked --profile shipped $(HOST)
endif
	$(MAKE) sdk-guests current-etcd WINDLASS_BIN=$(BENCH_HOST)
	GOFLAGS=-tags=withoutwebhooks $(BENCH_HOST) build guest-sdk/examples/cron-go -o $(BENCH)/cron-go.wasm
	go build -C $(GO_PEER) -o $(BENCH)/helm-operator ./helm
	cargo build --release $(BENCH_CARGO)

# An end-to-end test takes over from it too.
old-operator:
	go build -C $(GO_PEER) -o $(BENCH)/controller-runtime .

$(BENCH)/venv/installed: $(KOPF_PEER)/requirements.txt
	python3 -m venv $(@D)
	$(@D)/bin/pip install --quiet --disable-pip-version-check --requirement $<
	touch $@

lint: lint-bench

lint-bench: $(BENCH)/venv/installed
	cargo fmt --manifest-path tests/bench/Cargo.toml --all --check
	cargo clippy --all-targets $(BENCH_CARGO) -- -D warnings
	test -z "$$(gofmt -l $(GO_PEER) | tee -a /dev/stderr)"
	go vet -C $(GO_PEER) ./...
	$(BENCH)/venv/bin/ruff format --check $(KOPF_PEER)
	$(BENCH)/venv/bin/ruff check $(KOPF_PEER)
	$(BENCH)/venv/bin/mypy --strict $(KOPF_PEER)
