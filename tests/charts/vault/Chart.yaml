apiVersion: v2
name: vault
description: Leaves all that it can to chance
version: 1.0.0
