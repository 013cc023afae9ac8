apiVersion: myapp.example.com/v1alpha1
kind: MyApp
metadata:
  name: my-awesome-app
spec:
  image: nginx:latest
  replicas: 3
  port: 80
