apiVersion: v2
name: plimsoll
description: A Kubernetes scaling advisor and autoscaler. It only advises until it is given a provider.
type: application
version: 0.1.0
appVersion: 0.1.0
