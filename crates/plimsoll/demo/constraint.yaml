apiVersion: plimsoll.dev/v1alpha1
kind: ScalingConstraint
metadata: {name: shop, namespace: default}
spec:
  limits: {maxNodes: 60}
  nodePools:
    - name: general
      region: eu-west-1
      availabilityZones: [eu-west-1a, eu-west-1b, eu-west-1c]
      nodeTemplates:   # each takes its size from the price list
        - {instanceType: c6i.xlarge, kubeReservedCapacity: &reserved {cpu: 80m, memory: 1Gi}}
        - {instanceType: c6i.2xlarge, kubeReservedCapacity: *reserved}
        - {instanceType: m6i.large, kubeReservedCapacity: *reserved}
        - {instanceType: m6i.xlarge, kubeReservedCapacity: *reserved}
        - {instanceType: m6i.2xlarge, kubeReservedCapacity: *reserved}
        - {instanceType: r6i.xlarge, kubeReservedCapacity: *reserved}
        - {instanceType: r6i.2xlarge, kubeReservedCapacity: *reserved}
    - name: gpu
      region: eu-west-1
      availabilityZones: [eu-west-1a]
      maxNodes: 4
      taints: [{key: nvidia.com/gpu, effect: NoSchedule}]
      nodeTemplates:
        - {instanceType: g4dn.xlarge, kubeReservedCapacity: *reserved}
    - name: batch
      region: eu-west-1
      availabilityZones: [eu-west-1c]
      taints: [{key: batch, effect: NoSchedule}]
      nodeTemplates:
        - {instanceType: c6i.2xlarge, kubeReservedCapacity: *reserved}
