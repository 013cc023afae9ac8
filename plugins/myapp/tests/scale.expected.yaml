parents:
  MyApp default/web: Ready
writes:
- create Deployment default/web-deployment
- create Service default/web-service
objects:
- apiVersion: apps/v1
  kind: Deployment
  metadata:
    labels:
      myapp: web
    name: web-deployment
    namespace: default
  spec:
    replicas: 3
    selector:
      matchLabels:
        myapp: web
    template:
      metadata:
        labels:
          myapp: web
      spec:
        containers:
        - image: nginx:1
          name: app-container
          ports:
          - containerPort: 80
- apiVersion: myapp.example.com/v1alpha1
  kind: MyApp
  metadata:
    name: web
    namespace: default
  status:
    readyReplicas: 3
- apiVersion: v1
  kind: Service
  metadata:
    labels:
      myapp: web
    name: web-service
    namespace: default
  spec:
    ports:
    - name: http
      port: 80
      targetPort: 80
    selector:
      myapp: web
    type: ClusterIP
---
step: merge MyApp default/web
parents:
  MyApp default/web: Ready
writes:
- update Deployment default/web-deployment
objects:
- apiVersion: apps/v1
  kind: Deployment
  metadata:
    labels:
      myapp: web
    name: web-deployment
    namespace: default
  spec:
    replicas: 0
    selector:
      matchLabels:
        myapp: web
    template:
      metadata:
        labels:
          myapp: web
      spec:
        containers:
        - image: nginx:1
          name: app-container
          ports:
          - containerPort: 80
- apiVersion: myapp.example.com/v1alpha1
  kind: MyApp
  metadata:
    name: web
    namespace: default
  status:
    readyReplicas: 0
---
step: merge Service default/web-service
parents:
  MyApp default/web: Ready
writes:
- update Service default/web-service
objects:
- apiVersion: v1
  kind: Service
  metadata:
    labels:
      myapp: web
    name: web-service
    namespace: default
  spec:
    ports:
    - name: http
      port: 80
      targetPort: 80
    selector:
      myapp: web
    type: ClusterIP
---
step: delete MyApp default/web
parents: {}
writes:
- garbage-collect Deployment default/web-deployment
- garbage-collect Service default/web-service
