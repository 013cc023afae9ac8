apiVersion: v2
name: toolbox
type: library
version: 1.0.0
