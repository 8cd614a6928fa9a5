package config

// Values of --fabric and --require.
const (
	FabricRing     = "ring"
	FabricSwitched = "switched"

	RequireRDMA      = "rdma"
	RequireGPUDirect = "gpudirect"
)
