# The end-to-end suites at both ends of what is supported. ARGS selects tests, as for test-e2e.

VERSIONS := $(abspath $(TARGET))/versions
OLDEST := 1.29

.PHONY: test-versions test-oldest test-current-etcd current-etcd

test-versions: test-oldest test-current-etcd

test-oldest: tools
	mkdir -p $(VERSIONS)/oldest
	programs=$$($(WINDLASS) tool etcd $(addsuffix @$(OLDEST),kube-apiserver kube-controller-manager kube-scheduler)) && \
	  ln -sft $(VERSIONS)/oldest $$programs
	KUBEBUILDER_ASSETS=$(VERSIONS)/oldest $(MAKE) test-e2e

test-current-etcd: current-etcd
	KUBEBUILDER_ASSETS=$(VERSIONS)/current $(MAKE) test-e2e

# With it the API server streams lists, and serves consistent reads from its watch cache.
current-etcd: tools
	go build -C tests/versions/etcd -o $(VERSIONS)/current/etcd go.etcd.io/etcd/server/v3
	ln -sft $(VERSIONS)/current "$$($(WINDLASS) tool kube-apiserver)"
