apiVersion: v2
name: remit
description: "The runtime that AI agents act through: it decides, acts once, and keeps the receipts."
type: application
version: 0.2.0
kubeVersion: ">=1.30.0-0"
