apiVersion: v2
name: shop
description: Has one of each thing that Helm's engine does
version: 1.0.0
appVersion: "2.4"
kubeVersion: ">=1.25.0"
dependencies:
  - {name: toolbox, version: 1.0.0}
  - {name: cache, version: 1.0.0, alias: sessions, condition: sessions.enabled, import-values: [address]}
  - {name: cache, version: 1.0.0, alias: pages, tags: [speed]}
