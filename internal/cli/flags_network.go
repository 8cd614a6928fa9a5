package cli

import (
	"epbench/internal/config"
	"epbench/nixl"
)

// networkFlags configure the transports.
var networkFlags = []flag{
	{"nvlink-backend", "", "the path inside a node: ipc, nixl, or none to go over the network", one,
		into(oneOf(config.NVLinkIPC, config.NVLinkNIXL, config.NVLinkNone), func(c *config.Case) *string { return &c.NVLinkBackend })},
	{"fabric", config.Auto, "the topology for verbs: ring, switched, or auto to detect it from the nodes' subnets", one,
		into(oneOf(config.Auto, config.FabricRing, config.FabricSwitched), func(c *config.Case) *string { return &c.Fabric })},
	{"require", "", "fail unless traffic between nodes used rdma, or gpudirect", one,
		into(oneOf(config.RequireRDMA, config.RequireGPUDirect), func(c *config.Case) *string { return &c.Require })},
	{"nixl-backend", config.Auto, "NIXL's plugin: auto, UCX or LIBFABRIC", one,
		into(oneOf(config.Auto, string(nixl.UCX), string(nixl.Libfabric)), func(c *config.Case) *string { return &c.NIXLBackend })},
	{"rows-per-write", "0", "rows per RDMA write with nixl or verbs; 0 sends all rows for a peer in one write", one,
		into(whole(0, config.MaxTokens), func(c *config.Case) *int { return &c.RowsPerWrite })},
	{"queue-pairs", "", "for verbs: queue pairs on each path, at most 64 (default: one for each member of a bond, else 1)", one,
		into(whole(1, config.MaxQueuePairs), func(c *config.Case) *int { return &c.QueuePairs })},
	{"use-etcd", "", "pass NIXL's metadata through etcd, at NIXL_ETCD_ENDPOINTS or port 2379 of the first node", none,
		into(onOrOff, func(c *config.Case) *bool { return &c.UseEtcd })},
	{"discover-nics", "", "tell NIXL and NCCL to use the NICs nearest each rank's GPU, as verbs always does", none,
		into(onOrOff, func(c *config.Case) *bool { return &c.DiscoverNICs })},
	{"nic", "", "RDMA devices to assign to each node's ranks in order, such as mlx5_0,mlx5_1", one,
		into(listOf(deviceName), func(c *config.Case) *[]string { return &c.NICs })},
}
