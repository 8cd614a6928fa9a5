# A night's sweep at DeepSeek-V3's shape: decode, prefill and the control plane.
# `epbench sweep nightly.yaml --dry-run` lists the cases.
settings:
  hidden: 7168
  topk: 8
  experts: 256
  # Enough for a comparison to tell a 5% change from noise.
  repeat: 6

matrix:
  - protocol: ll
    tokens: 1..256x2
    dtype: [fp8, bf16]
    iters: 1000
  - protocol: ht
    tokens: 512..4096x2
    dtype: [fp8, bf16]
  - mode: control
    tokens: 128
    warmup: 1

exclude:
  - {dtype: bf16, tokens: [2, 4, 8]}
