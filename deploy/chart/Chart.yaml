apiVersion: v2
name: windlass
description: A Kubernetes controller host that runs reconcilers as sandboxed WebAssembly components
type: application
version: 0.1.0
appVersion: "0.1.0"
kubeVersion: ">=1.29.0-0"
