global: {region: north}
tags: {speed: false}
sessions: {enabled: true, size: 64}
title: Shop
motto: "{{ .Values.title }} in {{ .Release.Namespace }}"
replicas: 1
maxBytes: 10000000
tier: free
workload: Deployment
labels: {team: sales, floor: ground}
ports: [{name: http, port: 80}]
autoscaling: false
monitored: false
coupons: []
extraObjects: []
