# How many redundant experts? Look for where the imbalance and forward_us stop
# falling. Give your own load as --routing=trace:FILE, since zipf:1 is harsher than most.
settings:
  model: deepseek-r1
  routing: zipf:1
  tokens: 128
  repeat: 3

matrix:
  - expert-map: contiguous
  - expert-map: [balanced, "balanced:global"]
    redundant-experts: [0, 32, 64, 128]
