apiVersion: v2
name: ledger
description: Has a hook for every event
version: 1.0.0
