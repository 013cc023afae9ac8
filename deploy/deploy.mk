DEBIAN := $(TARGET)/debian

.PHONY: deploy-tools lint-deploy test-install

deploy-tools: host
	@$(WINDLASS) tool helm oras cosign >/dev/null
	@tests/debian-tools.sh $(DEBIAN)

lint-deploy: deploy-tools
	"$$($(WINDLASS) tool helm)" lint --strict deploy/chart --set image.repository=registry.example/windlass
	PATH="$$PATH:$(abspath $(DEBIAN))/usr/bin" promtool check rules deploy/chart/files/alerts.yaml

test-install: guests tools
	tests/install.sh $(WINDLASS) $(WASM)
