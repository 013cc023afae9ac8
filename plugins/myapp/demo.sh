#!/bin/sh
# What `make demo` runs inside `windlass dev`.
set -eu
cd "$(dirname "$0")"

show() {
  printf '\n$ %s\n' "$*"
  "$@"
}

show cat example.yaml
show kubectl apply -f example.yaml
show kubectl wait --for=condition=Ready myapp/my-awesome-app --timeout=120s
show kubectl get deployments,services,pods --selector myapp=my-awesome-app
show kubectl get myapps
printf '\nThe Pods above are simulated: no container ran.\n'
