VERSION := $(shell sed -n 's/^version = "\(.*\)"/\1/p' Cargo.toml)
# `shipped` optimises everything, at link time too.
PROFILE ?= dist
PACKED := $(or $(WINDLASS_BIN),$(TARGET)/$(PROFILE)/windlass)
IMAGE := dist/windlass-image.tar
CA_ROOTS := $(TARGET)/ca-roots/certifi/cacert.pem

.PHONY: image packed-host

image: packed-host $(CA_ROOTS)
	python3 -B deploy/image/pack.py $(PACKED) --ca-roots $(CA_ROOTS) --version $(VERSION) --output $(IMAGE)

packed-host:
ifndef WINDLASS_BIN
	cargo build --locked --profile $(PROFILE) $(HOST)
endif

deploy-tools: $(CA_ROOTS)

$(CA_ROOTS): deploy/image/requirements.txt
	rm -rf $(TARGET)/ca-roots
	python3 -m venv $(TARGET)/ca-roots/venv
	$(TARGET)/ca-roots/venv/bin/pip install --quiet --disable-pip-version-check --require-hashes --requirement $< \
	  --target $(TARGET)/ca-roots
	rm -rf $(TARGET)/ca-roots/venv
