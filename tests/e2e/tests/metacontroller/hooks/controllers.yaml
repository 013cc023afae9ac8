apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: flocks.zoo.test}
spec:
  group: zoo.test
  scope: Namespaced
  names: {kind: Flock, plural: flocks}
  versions:
    - name: v1
      served: true
      storage: true
      subresources: {status: {}}
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec: {type: object, x-kubernetes-preserve-unknown-fields: true}
            # Finalize returns none, which the server refuses.
            status: {type: object, x-kubernetes-preserve-unknown-fields: true, required: [text]}
---
apiVersion: metacontroller.k8s.io/v1alpha1
kind: CompositeController
metadata: {name: flock}
spec:
  generateSelector: true
  parentResource:
    apiVersion: zoo.test/v1
    resource: flocks
    labelSelector: {matchExpressions: [{key: elsewhere, operator: DoesNotExist}]}
    revisionHistory: {fieldPaths: [spec.image]}
  childResources:
    - {apiVersion: v1, resource: configmaps, updateStrategy: {method: InPlace}}
    - {apiVersion: v1, resource: secrets, updateStrategy: {method: Recreate}}
    - {apiVersion: v1, resource: serviceaccounts}
    - apiVersion: v1
      resource: pods
      updateStrategy: {method: RollingRecreate, statusChecks: {conditions: [{type: Fed, status: "True"}]}}
  hooks:
    sync: {webhook: {url: "http://hooks.zoo/flock"}}
    finalize: {version: v2, webhook: {url: "http://hooks.zoo/flock"}}
    customize: {webhook: {url: "http://hooks.zoo/customize"}}
---
apiVersion: metacontroller.k8s.io/v1alpha1
kind: DecoratorController
metadata: {name: tag}
spec:
  resources:
    - {apiVersion: v1, resource: podtemplates, annotationSelector: {matchAnnotations: {tag: "yes"}}}
  attachments:
    - {apiVersion: v1, resource: configmaps, updateStrategy: {method: InPlace}}
  hooks:
    sync: {webhook: {url: "http://hooks.zoo/tag"}}
    finalize: {webhook: {url: "http://hooks.zoo/tag"}}
