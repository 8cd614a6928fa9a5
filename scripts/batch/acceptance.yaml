# An acceptance test, which exits 3 if a limit is missed. The limits are
# examples: take yours from nodes that you know to be good.
settings:
  hidden: 7168
  topk: 8
  experts: 256
  iters: 1000

matrix:
  - {tokens: 128, max-p99: 1ms}
  - {tokens: 4096, protocol: ht, iters: 100, min-bandwidth: "off_node:20GB/s"}
