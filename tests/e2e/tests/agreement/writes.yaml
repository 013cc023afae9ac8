# Each case is a sequence of requests about one object, named `a`, in a namespace of its own.
# writes.rs describes the fields of a step.

ConfigMap:
  an apply creates a missing object:
    - apply: {data: {a: "1"}}
      stored: {/data: {a: "1"}, /metadata/uid: $any, /metadata/creationTimestamp: $any, /metadata/generation: null}
  an apply of version 1 creates a missing object:
    - {apply: {metadata: {resourceVersion: "1"}, data: {a: "1"}}, stored: {/data: {a: "1"}}}
  an apply of any other version creates it too:
    - {apply: {metadata: {resourceVersion: "77"}, data: {a: "1"}}, stored: {/data: {a: "1"}}}
  an apply of version 1 leaves an existing object:
    - {create: {data: {a: "1"}}}
    - {apply: {metadata: {resourceVersion: "1"}, data: {a: "2"}}, refused: 409 Conflict Stale, taken: true}
  an apply of version 1 is refused even if it would change nothing:
    - {apply: {data: {a: "1"}}}
    - {apply: {metadata: {resourceVersion: "1"}, data: {a: "1"}}, refused: 409 Conflict Stale, taken: true}
  an apply of version 1 leaves a terminating object:
    - {create: {metadata: &held {finalizers: [example.com/a]}}}
    - {delete: {}}
    - {apply: {metadata: {resourceVersion: "1"}}, refused: 409 Conflict Stale, taken: true}
  a create meets an existing object:
    - {create: {}}
    - {create: {}, refused: 409 AlreadyExists Stale, taken: true}
  a create meets a terminating object:
    - {create: {metadata: *held}}
    - {delete: {}}
    - {create: {}, refused: 409 AlreadyExists Stale, taken: true}
  a create may not have a version:
    - {create: {metadata: {resourceVersion: "5"}}, refused: 500 InternalServerError ServerError}
  a create ignores what only the server sets:
    - create: {metadata: {uid: mine, creationTimestamp: &long-ago "2001-01-01T00:00:00Z", deletionTimestamp: *long-ago}}
      stored: {/metadata/deletionTimestamp: null}
    - {delete: {preconditions: {uid: mine}}, refused: 409 Conflict Stale}
  a create needs a name or a prefix:
    - {create: {metadata: {name: null}}, refused: 422 Invalid Invalid}
  generateName makes a new object each time:
    - {create: &generated {metadata: {name: null, generateName: a-}}, stored: {/metadata/generateName: a-}}
    - {create: *generated, stored: {/metadata/name: $any}, listed: 2}
  a name wins over generateName:
    - {create: {metadata: {generateName: b-}}, stored: {/metadata/name: a}}
  a missing object cannot be patched or deleted:
    - {merge: {data: {a: "1"}}, refused: 404 NotFound Stale}
    - {patch: [{op: add, path: /data, value: {}}], refused: 404 NotFound Stale}
    - {delete: {}, refused: 404 NotFound Stale}

  an apply with a UID does not create:
    - {apply: {metadata: {uid: gone}}, refused: 409 Conflict Stale}
  an apply with the right UID and version passes:
    - {create: {}}
    - {apply: {metadata: &pinned {uid: $uid, resourceVersion: $version}, data: {a: "1"}}, stored: {/data/a: "1"}}
  a merge patch with the right UID and version passes:
    - {create: {}}
    - {merge: {metadata: *pinned, data: {a: "1"}}, stored: {/data/a: "1"}}
  a delete with the right UID and version passes:
    - {create: {}}
    - {delete: {preconditions: *pinned}, gone: true, reply: {/kind: Status}}
  an old version is refused:
    - {create: {}}
    - {merge: {data: {a: "1"}}}
    - {apply: {metadata: &outdated {resourceVersion: $firstVersion}}, refused: 409 Conflict Stale}
    - {merge: {metadata: *outdated, data: {a: "2"}}, refused: 409 Conflict Stale}
    - {patch: [{op: replace, path: /metadata/resourceVersion, value: $firstVersion}], refused: 409 Conflict Stale}
    - {delete: {preconditions: *outdated}, refused: 409 Conflict Stale}
  the UID of an earlier object of that name is refused:
    - {create: {}}
    - {delete: {}, gone: true}
    - {create: {}}
    - {apply: {metadata: &earlier {uid: $firstUid}}, refused: 422 Invalid Stale}
    - {merge: {metadata: *earlier}, refused: 422 Invalid Stale}
    - {patch: [{op: replace, path: /metadata/uid, value: $firstUid}], refused: 422 Invalid Stale}
    - {delete: {preconditions: *earlier}, refused: 409 Conflict Stale}
    - {merge: {metadata: {uid: $firstUid, resourceVersion: $firstVersion}}, refused: 409 Conflict Stale}
  a JSON patch applies whole or not at all:
    - {create: {data: {a: "1"}}}
    - {patch: [{op: add, path: /data/b, value: "2"}, {op: test, path: /data/a, value: "2"}], refused: 422 Invalid Invalid}
    - {patch: [{op: remove, path: /data/b}], refused: 422 Invalid Invalid}
    - {patch: [{op: test, path: /metadata/uid, value: $uid}, {op: remove, path: /data/a}], stored: {/data/a: null}}
  a patch cannot rename:
    - {create: {}}
    - {merge: {metadata: {name: b}}, refused: 400 BadRequest Invalid}

  a later apply drops what it leaves out:
    - {apply: {metadata: {labels: {a: "1"}}, data: {a: "1", b: "2"}}}
    - {apply: {data: {b: "2"}}, stored: {/data: {b: "2"}, /metadata/labels: null, /owners/us: {"f:data": {"f:b": {}}}}}
    - {apply: {}, stored: {/data: null, /owners: {}}}
  an apply leaves the fields of others:
    - {create: {data: {a: "1"}}, by: them}
    - {apply: {data: {b: "2"}}, stored: {/data: {a: "1", b: "2"}}}
    - {apply: {}, stored: {/data: {a: "1"}}}
  a shared field stays until its last owner drops it:
    - {apply: &one {data: {a: "1"}}}
    - {apply: *one, by: them, changed: true, stored: {/owners: {us: &owns-a {"f:data": {"f:a": {}}}, them: *owns-a}}}
    - {apply: {}, stored: {/data/a: "1"}}
    - {apply: {}, by: them, stored: {/data: null}}
  an apply of another value takes a field over:
    - {apply: *one}
    - {apply: {data: {a: "2"}}, by: them, stored: {/owners: {them: *owns-a}}}
    - {apply: {}, stored: {/data/a: "2"}}
  a patch of another value takes a field over:
    - {apply: *one}
    - {merge: {data: {a: "2"}}, by: them, stored: {/owners: {them Update: *owns-a}}}
    - {apply: {}, stored: {/data/a: "2"}}
  a patch of the same value takes nothing:
    - {apply: *one}
    - {merge: *one, by: them, changed: false}
    - {apply: {}, stored: {/data: null}}
  a removed field has no owner:
    - {apply: {data: {a: "1", b: "2"}}}
    - {merge: {data: {b: null}}, by: them, stored: {/owners: {us: *owns-a}}}
  an apply does not drop what its manager patched in:
    - {create: *one}
    - {apply: {data: {b: "2"}}, stored: {/data: {a: "1", b: "2"}}}
  a patch can rewrite the owners:
    - {apply: *one, by: them}
    - {patch: [{op: replace, path: /metadata/managedFields/0/manager, value: us}], stored: {/owners: {us: *owns-a}}}
    - {apply: {}, stored: {/data: null}}
  a write that changes nothing keeps the version:
    - {apply: *one}
    - {apply: *one, changed: false}
    - {merge: *one, changed: false}
    - {merge: {}, changed: false}
    - {merge: {data: {b: null}}, changed: false}
    - {patch: [], changed: false}
    - {merge: {metadata: {labels: {}, creationTimestamp: *long-ago}}, changed: false}
  finalizers and owner references are merged by item:
    - {apply: {metadata: {finalizers: [example.com/a], ownerReferences: [&x {apiVersion: v1, kind: Pod, name: x, uid: x}]}}}
    - apply: {metadata: {finalizers: [example.com/b], ownerReferences: [&z {apiVersion: v1, kind: Pod, name: z, uid: z}]}}
      by: them
      stored: {/metadata/finalizers: [example.com/a, example.com/b], /metadata/ownerReferences: [*x, *z]}
    - {apply: {}, stored: {/metadata/finalizers: [example.com/b], /metadata/ownerReferences: [*z]}}
  an object has one controller:
    - {apply: {metadata: {ownerReferences: [{apiVersion: v1, kind: Pod, name: x, uid: x, controller: true}]}}}
    - apply: {metadata: {ownerReferences: [{apiVersion: v1, kind: Pod, name: z, uid: z, controller: true}]}}
      by: them
      refused: 422 Invalid Invalid

  a finalizer holds an object until it is removed:
    - {create: {metadata: {finalizers: [example.com/a, example.com/b]}}}
    - {delete: {}, stored: {/metadata/deletionTimestamp: $any, /metadata/deletionGracePeriodSeconds: 0}}
    - {delete: {}, changed: false}
    - {merge: {metadata: {finalizers: [example.com/b]}}, stored: {/metadata/finalizers: [example.com/b]}}
    - {merge: {metadata: {finalizers: null}}, gone: true, reply: {/metadata/finalizers: null, /metadata/deletionGracePeriodSeconds: 0}}
  an apply that drops the last finalizer ends the object:
    - {apply: {metadata: *held}}
    - {delete: {}}
    - {apply: {}, gone: true}
  a terminating object takes no new finalizer:
    - {create: {metadata: *held}}
    - {delete: {}}
    - {apply: {metadata: {finalizers: [example.com/b]}}, refused: 422 Invalid Invalid}
    - {patch: [{op: add, path: /metadata/finalizers/-, value: example.com/b}], refused: 422 Invalid Invalid}
  a terminating object takes other changes, and stays terminating:
    - {create: {metadata: *held}}
    - {delete: {}}
    - {apply: *one, stored: {/data/a: "1"}}
    - {merge: {metadata: {deletionTimestamp: null}}, changed: false}
  only a delete sets the deletion timestamp:
    - {create: {}}
    - {merge: {metadata: {deletionTimestamp: *long-ago}}, refused: 422 Invalid Invalid}
  a delete in the background adds no finalizer:
    - {create: {}}
    - {delete: {propagationPolicy: Background}, gone: true}

  a dry run creates nothing:
    - {create: *one, dryRun: true, reply: {/data/a: "1", /metadata/uid: $any, /metadata/resourceVersion: null}}
    - {apply: *one, dryRun: true, reply: {/data/a: "1"}}
  a dry run shows a change without making it:
    - {apply: *one}
    - {apply: {data: {b: "2"}}, dryRun: true, reply: {/data: {b: "2"}, /metadata/resourceVersion: $version}}
    - {merge: {data: {b: "2"}}, dryRun: true, reply: {/data: {a: "1", b: "2"}}}
    - {delete: &dry {dryRun: [All]}, dryRun: true}
  a dry run removes no finalizer:
    - {create: {metadata: *held}}
    - {delete: *dry, dryRun: true, reply: {/metadata/deletionTimestamp: $any}}
    - {delete: {}}
    - {merge: {metadata: {finalizers: null}}, dryRun: true}
  a delete is a dry run only if its body says so:
    - {create: {}}
    - {delete: {}, dryRun: true, changed: true, gone: true}
  a dry run is refused as the request would be:
    - {create: {}}
    - {create: {}, dryRun: true, refused: 409 AlreadyExists Stale, taken: true}
    - {delete: {dryRun: [All], preconditions: {uid: other}}, dryRun: true, refused: 409 Conflict Stale}

Secret:
  stringData goes into data, and wins:
    - {create: {data: {a: MQ==, b: MQ==}, stringData: {b: "2"}}, stored: {/data: {a: MQ==, b: Mg==}, /stringData: null}}
    - {merge: {stringData: {a: "2"}}, stored: {/data: {a: Mg==, b: Mg==}, /stringData: null}}
  the same stringData changes nothing:
    - {create: {stringData: {a: "1"}}}
    - {merge: {stringData: {a: "1"}}, changed: false}
  an apply owns its stringData and not the data, which therefore stays:
    - {apply: {stringData: {a: "1"}}, stored: {/owners/us: {"f:stringData": {"f:a": {}}}}}
    - {apply: {stringData: {b: "2"}}, stored: {/data: {a: MQ==, b: Mg==}}}

Thing:
  the generation counts changes outside the metadata and status:
    - {apply: {spec: {size: 1}}, stored: {/metadata/generation: 1}}
    - {merge: {metadata: {labels: {a: b}, annotations: {a: b}}}, changed: true, stored: {/metadata/generation: 1}}
    - {merge: {status: {a: 1}}, to: status, changed: true, stored: {/metadata/generation: 1}}
    - {apply: {spec: {size: 2}}, stored: {/metadata/generation: 2}}
    - {merge: {metadata: {generation: 9}}, changed: false}
  a custom resource ends with its last finalizer:
    - {create: {metadata: *held}}
    - {delete: {}, reply: {/kind: Thing, /metadata/deletionTimestamp: $any}}
    - {merge: {metadata: {finalizers: []}}, gone: true, reply: {/metadata/finalizers: null}}
  a delete counts as a generation:
    - {create: {metadata: *held}}
    - {delete: {}, stored: {/metadata/generation: 2}}
  the status cannot be written with the object:
    - {create: {status: {a: 1}}, stored: {/status: null}}
    - {merge: {status: {a: 1}}, changed: false}
    - {patch: [{op: add, path: /status, value: {a: 1}}], changed: false}
    - {apply: {spec: {size: 1}, status: {a: 1}}, stored: {/status: null, /owners/us: {"f:spec": {"f:size": {}}}}}
  only the status can be written through its subresource:
    - {apply: {spec: {size: 1}}}
    - merge: {metadata: {labels: {a: b}}, spec: {size: 2}, status: {a: 1}}
      to: status
      stored: {/spec/size: 1, /metadata/labels: null, /status: {a: 1}}
    - patch: [{op: replace, path: /spec/size, value: 3}, {op: add, path: /status/b, value: 2}]
      to: status
      stored: {/spec/size: 1, /status: {a: 1, b: 2}}
  an apply to the status has an owner of its own:
    - {apply: {spec: {size: 1}}}
    - {apply: {status: {a: 1, b: 2}}, to: status, stored: {/owners/us status: {"f:status": {"f:a": {}, "f:b": {}}}}}
    - {apply: {status: {b: 2}}, to: status, stored: {/spec/size: 1, /status: {b: 2}}}
    - {apply: {status: {b: 2}}, to: status, changed: false}
    - {apply: {spec: {size: 2}}, stored: {/status: {b: 2}}}
  a write to the status does not create:
    - {apply: {status: {a: 1}}, to: status, refused: 404 NotFound Stale}
    - {merge: {status: {a: 1}}, to: status, refused: 404 NotFound Stale}
  a write to the status has preconditions:
    - {create: {}}
    - {delete: {}, gone: true}
    - {create: {}}
    - {merge: {metadata: *outdated, status: {a: 1}}, to: status, refused: 409 Conflict Stale}
    - {apply: {metadata: *outdated, status: {a: 1}}, to: status, refused: 409 Conflict Stale}
    - {merge: {metadata: *pinned, status: {a: 1}}, to: status, stored: {/status/a: 1}}
  a write to the status of a custom resource ignores the UID:
    - {create: {}}
    - {merge: {metadata: {uid: other}, status: {a: 1}}, to: status, stored: {/status/a: 1}}
    - {apply: {metadata: {uid: other}, status: {a: 2}}, to: status, stored: {/status/a: 2}}
  a custom resource has the same preconditions:
    - {apply: {metadata: {uid: gone}}, refused: 409 Conflict Stale}
    - {apply: {metadata: {resourceVersion: "1"}}}
    - {apply: {metadata: {resourceVersion: "1"}}, refused: 409 Conflict Stale, taken: true}
    - {apply: {metadata: {uid: other}}, refused: 422 Invalid Stale}
    - {merge: {metadata: {uid: other}}, refused: 422 Invalid Stale}
  the schema gives defaults, which nobody applied:
    - {apply: &lid {spec: {lid: {size: 1}}}, stored: {/spec/lid/shape: round, /owners/us: {"f:spec": {"f:lid": {"f:size": {}}}}}}
    - {apply: *lid, changed: false}
    - {apply: {spec: {size: 1}}, stored: {/spec: {size: 1}}}
  a create is validated before its name is looked for:
    - {create: {}}
    - {create: {spec: {nonsense: 1}}, dryRun: true, strict: true, refused: Invalid}
  an unknown field is dropped, unless the request is strict:
    - {create: {spec: {nonsense: 1}}, strict: true, refused: Invalid}
    - {create: {spec: {size: 1, nonsense: 1}}, stored: {/spec: {size: 1}}}
    - {merge: {spec: {nonsense: 1}}, changed: false}
    - {merge: {spec: {nonsense: 1}}, strict: true, refused: 422 Invalid Invalid}
    - {apply: {spec: {nonsense: 1}}, refused: Invalid}
  a custom resource keeps empty values:
    - {apply: {spec: &empty {size: 0, colour: "", env: [], free: {}}}, stored: {/spec: *empty}}
    - {apply: {spec: *empty}, changed: false}
  a list is atomic unless the schema says otherwise, whatever its name:
    - {apply: {spec: {env: [{name: A}]}}, stored: {/owners/us: {"f:spec": {"f:env": {}}}}}
    - {apply: {spec: {env: [{name: B}]}}, by: them, stored: {/spec/env: [{name: B}], /owners/us: null}}
  a set is merged by value:
    - {apply: {spec: {tags: [a, b]}}}
    - {apply: {spec: {tags: [b, c]}}, by: them, stored: {/spec/tags: [a, b, c]}}
    - {apply: {spec: {size: 1}}, stored: {/spec/tags: [b, c]}}
  a list is merged by the keys that the schema gives:
    - {apply: {spec: {slots: [&first {row: 1, seat: 1, holder: us}]}}}
    - {apply: {spec: {slots: [&second {row: 1, seat: 2}]}}, by: them, stored: {/spec/slots: [*first, *second]}}
    - {apply: {spec: {slots: [{row: 1, seat: 1}]}}, stored: {/spec/slots: [{row: 1, seat: 1}, *second]}}
    - {apply: {}, stored: {/spec/slots: [*second]}}
  an apply keeps the place of the items of others:
    - {apply: {spec: {tags: [a]}}, by: them}
    - {apply: &ours {spec: {tags: [b, c]}}, stored: {/spec/tags: [a, b, c]}}
    - {apply: *ours, changed: false}
    - {apply: {spec: {tags: [a]}}, by: them, changed: false}
    - {apply: {spec: {tags: [c, b]}}, stored: {/spec/tags: [a, c, b]}}
  a new item goes after those of others, unless it comes before an old one:
    - {apply: {spec: {tags: [a]}}}
    - {apply: {spec: {tags: [x]}}, by: them}
    - {apply: {spec: {tags: [a, b]}}, stored: {/spec/tags: [a, x, b]}}
    - {apply: {spec: {tags: [c, a, d, b]}}, stored: {/spec/tags: [c, a, x, d, b]}}
  an atomic map is replaced whole:
    - {apply: {spec: {whole: {a: "1"}}}}
    - {apply: {spec: {whole: {b: "2"}}}, by: them, stored: {/spec/whole: {b: "2"}, /owners/us: null}}

Note:
  with no subresource the status is a field like any other:
    - {create: {status: {a: 1}}, stored: {/status: {a: 1}}}
    - {merge: {status: {a: 2}}, stored: {/status: {a: 2}, /metadata/generation: 2}}
    - {merge: {status: {a: 3}}, to: status, refused: 404 NotFound Stale}

Deployment:
  containers and their variables are merged by name, and arguments are not:
    - &deployment
      apply:
        spec:
          replicas: 1
          selector: &selector {matchLabels: {a: b}}
          template:
            metadata: {labels: {a: b}}
            spec: {containers: [{name: c, image: i, args: [a], env: [{name: A, value: "1"}]}]}
    - apply: {spec: {template: {spec: {containers: [{name: c, args: [b], env: [{name: B}]}, {name: d, image: i}]}}}}
      by: them
      stored:
        /spec/template/spec/containers/0/args: [b]
        /spec/template/spec/containers/0/env: [{name: A, value: "1"}, {name: B}]
        /spec/template/spec/containers/1/name: d
    - apply: {}
      by: them
      stored:
        /spec/template/spec/containers/0/args: null
        /spec/template/spec/containers/0/env: [{name: A, value: "1"}]
        /spec/template/spec/containers/1: null
  a merge patch replaces a keyed list:
    - *deployment
    - merge: {spec: {template: {spec: {containers: [{name: d, image: i}]}}}}
      stored: {/spec/template/spec/containers/0/name: d, /spec/template/spec/containers/1: null}
  the scale subresource takes the replicas over:
    - *deployment
    - merge: {spec: {replicas: 3}}
      to: scale
      by: them
      stored: {/spec/replicas: 3, /metadata/generation: 2, "/owners/us/f:spec/f:replicas": null}
  a write to the status of a built-in kind checks the UID:
    - *deployment
    - {merge: {metadata: {uid: other}, status: {replicas: 1}}, to: status, refused: 422 Invalid Stale}
    - {merge: {metadata: {uid: $uid}, status: {replicas: 1}}, to: status, stored: {/status/replicas: 1}}

Service:
  ports are merged by number, and there is no generation:
    - {apply: {spec: {ports: [{name: a, port: 80}]}}, stored: {/metadata/generation: null}}
    - {apply: {spec: {ports: [{name: b, port: 81}]}}, by: them, stored: {/spec/ports/0/port: 80, /spec/ports/1/port: 81}}
  ports of one number differ by protocol:
    - {apply: {spec: {ports: [{name: a, port: 53}]}}}
    - apply: {spec: {ports: [{name: b, port: 53, protocol: UDP}]}}
      by: them
      stored: {/spec/ports/0/name: a, /spec/ports/1/name: b}
  a selector is replaced whole:
    - {apply: {spec: {ports: [{port: 80}], selector: {a: b}}}}
    - {apply: {spec: {selector: {c: d}}}, by: them, stored: {/spec/selector: {c: d}}}

Pod:
  a Pod is bound once:
    - &pod {create: {spec: {containers: [{name: c, image: i}]}}}
    - {create: &binding {kind: Binding, target: {name: node}}, to: binding, stored: {/spec/nodeName: node}}
    - {create: *binding, to: binding, refused: 409 Conflict Stale}
  an eviction deletes:
    - *pod
    - create: {apiVersion: policy/v1, kind: Eviction, deleteOptions: {preconditions: {uid: other}}}
      to: eviction
      refused: 409 Conflict Stale
    - {create: {apiVersion: policy/v1, kind: Eviction}, to: eviction, gone: true}
