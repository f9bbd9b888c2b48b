image:
  repository: hone  # build it from deploy/Dockerfile and push it where the cluster can pull
  tag: ""           # the chart's appVersion if empty
  pullSecrets: []

# Names of existing secrets. Where one is empty, the chart makes it once and keeps it over upgrades.
secrets:
  tokens: ""  # with the keys "client" and "worker"
  tls: ""     # with "tls.crt", "tls.key" and "ca.crt"; valid for RELEASE-server
  tlsHosts: []  # further names for the certificate that the chart makes

server:
  serviceType: ClusterIP
  storage: 120Gi
  storageClass: ""
  maxStored: 100G       # leave room on the volume for the cache and for builds
  maxImportMemory: 6G   # two models may be compiled at once
  extraArgs: []
  nodeSelector: {}
  # The server's compiling disturbs timings, so it gets a node without a worker. Set this to try the
  # chart on a single node.
  shareNodes: false
  resources:
    requests: {cpu: "2", memory: 4Gi}
    limits: {memory: 16Gi}

# Workers in different pods cannot take turns on cores, so each gets a node without another. Set this
# where whole CPUs are exclusive, which needs a kubelet with cpuManagerPolicy: static.
workersShareNodes: false

# One pool for each kind of node and thread count.
pools:
  default:
    replicas: 1
    threads: 2
    cpus: 4  # logical CPUs to reserve: twice the threads where a core has two
    memory: 4Gi
    target: host
    nodeSelector: {}
    tolerations: []
  # With the target cuda or opencl, each worker gets one GPU, and its CPUs compile.
  # h100:
  #   target: cuda
  #   gpuResource: nvidia.com/gpu
  #   cpus: 8
  #   memory: 16Gi
