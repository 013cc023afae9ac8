# The Go module behind `windlass import helm`. The flags are those of the command's own build, whose cache they share.
HELM_GO := CGO_ENABLED=0 go -C importers/helm

.PHONY: lint-helm test-helm

lint: lint-helm
test-unit: test-helm

lint-helm:
	@unformatted=$$(gofmt -l importers/helm) && test -z "$$unformatted" || { echo "run gofmt on: $$unformatted"; exit 1; }
	$(HELM_GO) vet -trimpath ./...

test-helm: host
	HELM=$(call tool,helm) $(HELM_GO) test -trimpath -count=1 ./test $(ARGS)
