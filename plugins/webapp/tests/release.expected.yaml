parents:
  WebApp default/shop: Ready
writes:
- create Secret default/shop-password
- create PersistentVolumeClaim default/shop-data
- create Service default/shop
- create Job default/shop-migrate-a985247991
- create Deployment default/shop
objects:
- apiVersion: apps/v1
  kind: Deployment
  metadata:
    labels:
      webapp.windlass.dev/name: shop
    name: shop
    namespace: default
  spec:
    replicas: 1
    selector:
      matchLabels:
        webapp.windlass.dev/component: web
        webapp.windlass.dev/name: shop
    template:
      metadata:
        labels:
          webapp.windlass.dev/component: web
          webapp.windlass.dev/name: shop
      spec:
        affinity:
          podAffinity:
            requiredDuringSchedulingIgnoredDuringExecution:
            - labelSelector:
                matchLabels:
                  webapp.windlass.dev/name: shop
              topologyKey: kubernetes.io/hostname
        automountServiceAccountToken: false
        containers:
        - env:
          - name: APP_PASSWORD
            valueFrom:
              secretKeyRef:
                key: password
                name: shop-password
          image: shop:1
          name: web
          ports:
          - containerPort: 8080
            name: http
          readinessProbe:
            tcpSocket:
              port: http
          volumeMounts:
          - mountPath: /data
            name: data
        volumes:
        - name: data
          persistentVolumeClaim:
            claimName: shop-data
- apiVersion: batch/v1
  kind: Job
  metadata:
    labels:
      webapp.windlass.dev/name: shop
    name: shop-migrate-a985247991
    namespace: default
  spec:
    activeDeadlineSeconds: 600
    backoffLimit: 2
    template:
      metadata:
        labels:
          webapp.windlass.dev/component: migrate
          webapp.windlass.dev/name: shop
      spec:
        affinity:
          podAffinity:
            requiredDuringSchedulingIgnoredDuringExecution:
            - labelSelector:
                matchLabels:
                  webapp.windlass.dev/name: shop
              topologyKey: kubernetes.io/hostname
        automountServiceAccountToken: false
        containers:
        - command:
          - ./migrate
          env:
          - name: APP_PASSWORD
            valueFrom:
              secretKeyRef:
                key: password
                name: shop-password
          image: shop:1
          name: migrate
          volumeMounts:
          - mountPath: /data
            name: data
        restartPolicy: Never
        volumes:
        - name: data
          persistentVolumeClaim:
            claimName: shop-data
- apiVersion: v1
  kind: PersistentVolumeClaim
  metadata:
    labels:
      webapp.windlass.dev/name: shop
    name: shop-data
    namespace: default
  spec:
    accessModes:
    - ReadWriteOnce
    resources:
      requests:
        storage: 1Gi
- apiVersion: v1
  data:
    password: NmE0M2I4ZjQxNTE4YTExY2MzODdiNjY5YjJlZTY1ODY5ZjA3ZTdiZTU1NTEzODdh
  kind: Secret
  metadata:
    labels:
      webapp.windlass.dev/name: shop
    name: shop-password
    namespace: default
- apiVersion: v1
  kind: Service
  metadata:
    labels:
      webapp.windlass.dev/name: shop
    name: shop
    namespace: default
  spec:
    ports:
    - name: http
      port: 80
      targetPort: http
    selector:
      webapp.windlass.dev/component: web
      webapp.windlass.dev/name: shop
- apiVersion: webapp.windlass.dev/v1alpha1
  kind: WebApp
  metadata:
    name: shop
    namespace: default
  status:
    image: shop:1
    readyReplicas: 1
---
step: merge Deployment default/shop
parents:
  WebApp default/shop: Ready
objects:
- apiVersion: webapp.windlass.dev/v1alpha1
  kind: WebApp
  metadata:
    name: shop
    namespace: default
  status:
    image: shop:1
    readyReplicas: 4
---
step: merge WebApp default/shop
parents:
  WebApp default/shop: Ready
writes:
- create Job default/shop-migrate-3a459679fd
- update Deployment default/shop
- delete Job default/shop-migrate-a985247991
objects:
- apiVersion: apps/v1
  kind: Deployment
  metadata:
    labels:
      webapp.windlass.dev/name: shop
    name: shop
    namespace: default
  spec:
    replicas: 4
    selector:
      matchLabels:
        webapp.windlass.dev/component: web
        webapp.windlass.dev/name: shop
    template:
      metadata:
        labels:
          webapp.windlass.dev/component: web
          webapp.windlass.dev/name: shop
      spec:
        affinity:
          podAffinity:
            requiredDuringSchedulingIgnoredDuringExecution:
            - labelSelector:
                matchLabels:
                  webapp.windlass.dev/name: shop
              topologyKey: kubernetes.io/hostname
        automountServiceAccountToken: false
        containers:
        - env:
          - name: APP_PASSWORD
            valueFrom:
              secretKeyRef:
                key: password
                name: shop-password
          image: shop:2
          name: web
          ports:
          - containerPort: 8080
            name: http
          readinessProbe:
            tcpSocket:
              port: http
          volumeMounts:
          - mountPath: /data
            name: data
        volumes:
        - name: data
          persistentVolumeClaim:
            claimName: shop-data
- apiVersion: batch/v1
  kind: Job
  metadata:
    labels:
      webapp.windlass.dev/name: shop
    name: shop-migrate-3a459679fd
    namespace: default
  spec:
    activeDeadlineSeconds: 600
    backoffLimit: 2
    template:
      metadata:
        labels:
          webapp.windlass.dev/component: migrate
          webapp.windlass.dev/name: shop
      spec:
        affinity:
          podAffinity:
            requiredDuringSchedulingIgnoredDuringExecution:
            - labelSelector:
                matchLabels:
                  webapp.windlass.dev/name: shop
              topologyKey: kubernetes.io/hostname
        automountServiceAccountToken: false
        containers:
        - command:
          - ./migrate
          env:
          - name: APP_PASSWORD
            valueFrom:
              secretKeyRef:
                key: password
                name: shop-password
          image: shop:2
          name: migrate
          volumeMounts:
          - mountPath: /data
            name: data
        restartPolicy: Never
        volumes:
        - name: data
          persistentVolumeClaim:
            claimName: shop-data
- apiVersion: webapp.windlass.dev/v1alpha1
  kind: WebApp
  metadata:
    name: shop
    namespace: default
  status:
    image: shop:2
    readyReplicas: 4
---
step: delete WebApp default/shop
parents: {}
writes:
- garbage-collect Deployment default/shop
- garbage-collect Job default/shop-migrate-3a459679fd
- garbage-collect Service default/shop
