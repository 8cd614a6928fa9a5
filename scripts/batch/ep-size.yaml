# Which EP size? Run it on 1, 2, 4 ... nodes into one file of results, and
# compare forward_us with the time that an output token may take.
settings:
  model: deepseek-r1
  repeat: 3

matrix:
  # Ranks a task: with one task on each node, the GPUs used there.
  num-processes: [2, 4, 8]
  # In decode, the requests that each rank serves at once.
  tokens: [16, 64, 256]
