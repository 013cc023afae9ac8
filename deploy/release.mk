# The steps of .github/workflows/release.yaml, which docs/releasing.md describes.

# Every file in it is published.
RELEASE := dist/release
# One image for each architecture.
IMAGES := dist/images
STAGE := $(TARGET)/release-stage
STEM := $(RELEASE)/windlass-$(VERSION)
OS_NAME := $(shell uname -s | tr A-Z a-z)
ARCHITECTURE := $(shell uname -m | sed 's/x86_64/amd64/; s/aarch64/arm64/')

# $(call need,VARIABLE,WHAT-IT-IS)
need = $(or $($(1)),$(error set $(1) to $(2)))
REPOSITORY = $(shell echo $(call need,REGISTRY,where to publish: HOST/PATH) | tr A-Z a-z)
KEY = --key $(call need,SIGNING_KEY,a cosign private key: a file or env://VARIABLE)
# Nothing goes to Sigstore's public log unless TRANSPARENCY_LOG is set.
SIGN = --yes $(KEY) $(if $(TRANSPARENCY_LOG),,--use-signing-config=false --tlog-upload=false)
SYFT = SYFT_CHECK_FOR_APP_UPDATE=false $(call tool,syft) scan --quiet --source-name windlass --source-version $(VERSION)

.PHONY: advisories release-toolchain release-check release-binary release-arch-image release-unpack release-image
.PHONY: release-chart release-plugins release-sbom release-checksums release-sign release-login release-push
.PHONY: release-publish

advisories: host
	$(CARGO_DENY) advisories

release-toolchain:
	rustup toolchain install --profile minimal $(call need,RUSTUP_TOOLCHAIN,the version of Rust)

release-check:
	@test "$(call need,TAG,the Git tag)" = v$(VERSION) || { echo "the tag must be v$(VERSION), as in Cargo.toml"; exit 1; }
	@grep -qx 'version: $(VERSION)' deploy/chart/Chart.yaml && grep -qx 'appVersion: "$(VERSION)"' deploy/chart/Chart.yaml \
	  || { echo "Chart.yaml must have $(VERSION) as version and appVersion"; exit 1; }

release-binary: packed-host
	mkdir -p $(RELEASE) $(STAGE)/binary
	cp $(PACKED) $(STAGE)/binary/windlass
	cp LICENSE $(STAGE)/binary/
	tar -czf $(STEM)-$(OS_NAME)-$(ARCHITECTURE).tar.gz -C $(STAGE)/binary windlass LICENSE

release-arch-image:
	$(MAKE) image IMAGE=$(IMAGES)/$(ARCHITECTURE).tar

# Gives the later steps, as WINDLASS_BIN, the binary that is being released.
release-unpack:
	mkdir -p $(dir $(call need,WINDLASS_BIN,a path that ends in /windlass))
	tar -xzf $(STEM)-$(OS_NAME)-$(ARCHITECTURE).tar.gz -C $(dir $(WINDLASS_BIN)) windlass

release-image:
	python3 -B deploy/image/merge.py $(IMAGES)/*.tar --version $(VERSION) --output $(STEM)-image.tar

# The published chart knows where the published image is.
release-chart: host
	rm -rf $(STAGE)/chart
	mkdir -p $(STAGE)
	cp -R deploy/chart $(STAGE)/chart
	sed 's|^  repository: ""|  repository: $(REPOSITORY)/windlass|' deploy/chart/values.yaml >$(STAGE)/chart/values.yaml
	$(call tool,helm) package $(STAGE)/chart --destination $(RELEASE)

CLUSTER_PLUGINS := $(filter-out $(CONTROL_PLANE_PLUGINS),$(PLUGINS))
release-plugins: guests
	rm -rf $(STAGE)/plugins
	$(call install-plugins,$(CLUSTER_PLUGINS),$(STAGE)/plugins)
	$(call install-plugins,$(CONTROL_PLANE_PLUGINS),$(STAGE)/plugins/control-plane)
	mkdir -p $(RELEASE)
	tar -czf $(STEM)-plugins.tar.gz -C $(STAGE) plugins

release-sbom: host
	mkdir -p $(RELEASE)
	$(SYFT) file:Cargo.lock --output spdx-json=$(STEM)-crates.spdx.json
	set -e; for image in $(IMAGES)/*.tar; do \
	  $(SYFT) oci-archive:$$image --output spdx-json=$(STEM)-image-$$(basename $$image .tar).spdx.json; \
	done

release-checksums:
	cd $(RELEASE) && sha256sum windlass-* >SHA256SUMS

release-sign: host
	$(call tool,cosign) sign-blob $(SIGN) --bundle $(RELEASE)/SHA256SUMS.sigstore.json $(RELEASE)/SHA256SUMS
	$(call tool,cosign) public-key $(KEY) --outfile $(RELEASE)/cosign.pub

release-login: host
	printenv REGISTRY_PASSWORD | $(call tool,oras) login --password-stdin \
	  --username '$(call need,REGISTRY_USER,who logs in)' $(firstword $(subst /, ,$(REPOSITORY)))

# $(call sign-pushed,NAME) signs by digest, since a tag can move.
sign-pushed = pinned=$$($(call tool,oras) resolve --full-reference $(REPOSITORY)/$(1):$(VERSION)) && \
  $(call tool,cosign) sign $(SIGN) "$$pinned"

release-push: host
	$(call tool,oras) copy --from-oci-layout $(STEM)-image.tar:$(VERSION) $(REPOSITORY)/windlass:$(VERSION)
	$(call sign-pushed,windlass)
	$(call tool,helm) push $(STEM).tgz oci://$(REPOSITORY)/charts $(if $(filter localhost:%,$(REPOSITORY)),--plain-http)
	$(call sign-pushed,charts/windlass)
	for name in $(CLUSTER_PLUGINS); do \
	  $(WINDLASS) push $(STAGE)/plugins/$$name.wasm $(REPOSITORY)/plugins/$$name:$(VERSION) && \
	  $(call sign-pushed,plugins/$$name) || exit; \
	done

release-publish:
	gh release create v$(VERSION) --verify-tag --generate-notes $(RELEASE)/*
