# Which protocol and payload at each batch size? ll tends to win in decode, and
# ht in prefill. Look for the number of tokens at which forward_us crosses.
settings:
  model: deepseek-r1
  repeat: 3

matrix:
  tokens: 1..4096x4
  protocol: [ll, ht]
  dtype: [fp8, nvfp4]
