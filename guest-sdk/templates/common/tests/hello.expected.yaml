parents:
  Greeting default/hello: Ready
writes:
- create ConfigMap default/hello
objects:
- apiVersion: new-plugin.example.com/v1alpha1
  kind: Greeting
  metadata:
    name: hello
    namespace: default
  status:
    message: Hello, world!
- apiVersion: v1
  data:
    message: Hello, world!
  kind: ConfigMap
  metadata:
    name: hello
    namespace: default
