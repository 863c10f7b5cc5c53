apiVersion: v2
name: matchwatch
description: A Kafka sidecar that predicts which of a biometric matcher's answers are wrong
type: application
version: 0.1.0
appVersion: "0.1.0"
