# `windlass test` runs the plugin on these objects, and compares the result with hello.expected.yaml.
apiVersion: new-plugin.example.com/v1alpha1
kind: Greeting
metadata:
  name: hello
spec:
  name: world
