DEBIAN := $(TARGET)/debian

# In a recipe, $(call tool,NAME) is the path of a pinned program.
tool = "$$($(WINDLASS) tool $(1))"

.PHONY: deploy-tools lint-deploy lint-licences test-install

deploy-tools: host
	@$(WINDLASS) tool helm oras cosign >/dev/null
	@tests/debian-tools.sh $(DEBIAN)

lint-deploy: deploy-tools lint-licences
	$(call tool,helm) lint --strict deploy/chart --set image.repository=registry.example/windlass
	PATH="$$PATH:$(abspath $(DEBIAN))/usr/bin" promtool check rules deploy/chart/files/alerts.yaml
	$(call tool,actionlint) .github/workflows/*.yaml
	$(MAKE) -C guest-sdk .venv/.installed
	$(PYTHON_TOOLS)/ruff format --check $(RUFF_CONFIG) deploy/image
	$(PYTHON_TOOLS)/ruff check $(RUFF_CONFIG) deploy/image
	$(PYTHON_TOOLS)/mypy --strict deploy/image

CARGO_DENY = $(call tool,cargo-deny) --locked --workspace check --config deploy/deny.toml

lint-licences: host
	$(CARGO_DENY) licenses sources

test-install: guests tools
	tests/install.sh $(WINDLASS) $(WASM)

include deploy/image.mk
include deploy/release.mk
