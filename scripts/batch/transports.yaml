# Which way between nodes is fastest here? A transport that this cluster lacks
# is recorded as failed, and the rest go on.
settings:
  hidden: 7168
  topk: 8
  experts: 256
  nvlink-backend: ipc
  repeat: 3

matrix:
  transport: [nixl, verbs, nccl]
  mode: [dispatch, combine]
  tokens: 1..4096x4
