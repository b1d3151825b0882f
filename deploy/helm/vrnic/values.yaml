image:
  # Build the Dockerfile, and put the image where the nodes can find it.
  repository: vrnic
  tag: "" # By default, the chart's appVersion.
  pullPolicy: IfNotPresent
imagePullSecrets: []

# What a container names under resources.limits.
resourceName: rdma/vrnic
# How many containers of a node can have it at once.
resourceCount: 110

# Reach the pods of other nodes, over RoCEv2 and iWARP.
wire: true
# Further keys of vrnicd's configuration file.
config: {}

# The dashboard, /metrics and the probes, on the daemon's pod IP.
httpPort: 9477

# The runtime folder on each node. Pods load a library from it, so it must not be mounted noexec,
# as /run often is. Each release needs its own, and its own resourceName.
hostDir: /var/lib/vrnic-runtime
kubeletPluginDir: /var/lib/kubelet/device-plugins

# OnDelete leaves it to you when a node's programs lose their devices.
updateStrategy:
  type: RollingUpdate
# The daemon's. It moves all the data, so a CPU limit is a limit on bandwidth.
resources:
  requests: {cpu: 100m, memory: 64Mi}
priorityClassName: ""
podAnnotations: {}
nodeSelector:
  kubernetes.io/os: linux
tolerations: []
affinity: {}
