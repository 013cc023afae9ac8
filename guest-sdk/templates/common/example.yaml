apiVersion: new-plugin.example.com/v1alpha1
kind: Greeting
metadata:
  name: hello
spec:
  name: world
