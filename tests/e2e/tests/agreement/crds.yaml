- apiVersion: apiextensions.k8s.io/v1
  kind: CustomResourceDefinition
  metadata: {name: things.example.com}
  spec:
    group: example.com
    names: {kind: Thing, plural: things}
    scope: Namespaced
    versions:
      - name: v1
        served: true
        storage: true
        subresources: {status: {}}
        schema:
          openAPIV3Schema:
            type: object
            properties:
              spec:
                type: object
                properties:
                  size: {type: integer}
                  colour: {type: string}
                  lid: {type: object, properties: {shape: {type: string, default: round}, size: {type: integer}}}
                  free: {type: object, x-kubernetes-preserve-unknown-fields: true}
                  whole: {type: object, additionalProperties: {type: string}, x-kubernetes-map-type: atomic}
                  tags: {type: array, items: {type: string}, x-kubernetes-list-type: set}
                  env: {type: array, items: {type: object, properties: {name: {type: string}}}}
                  slots:
                    type: array
                    x-kubernetes-list-type: map
                    x-kubernetes-list-map-keys: [row, seat]
                    items:
                      type: object
                      required: [row, seat]
                      properties: {row: {type: integer}, seat: {type: integer}, holder: {type: string}}
              status: {type: object, x-kubernetes-preserve-unknown-fields: true}
# It has no status subresource.
- apiVersion: apiextensions.k8s.io/v1
  kind: CustomResourceDefinition
  metadata: {name: notes.example.com}
  spec:
    group: example.com
    names: {kind: Note, plural: notes}
    scope: Namespaced
    versions:
      - name: v1
        served: true
        storage: true
        schema:
          openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}
