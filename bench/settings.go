package bench

import (
	"os"
	"slices"
	"strings"
)

// tuningSettings returns the environment variables that tune libraries. Launchers also keep keys and addresses under
// OMPI_MCA_, so only some of those are included.
func tuningSettings() map[string]string {
	prefixes := []string{
		"UCX_", "NIXL_", "NCCL_", "GLOO_", "TORCH_", "NVSHMEM_", "CUDA_", "MLX5_", "FI_", "MPIR_CVAR_",
		"OMPI_MCA_pml", "OMPI_MCA_btl", "OMPI_MCA_mtl", "EPBENCH_SIMD", "B12X_ROCE_", "DSV41_ROCE_RING",
	}
	secrets := []string{"PASSWORD", "SECRET", "TOKEN", "_KEY"}
	settings := map[string]string{}
	for _, variable := range os.Environ() {
		name, value, _ := strings.Cut(variable, "=")
		if slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(name, prefix) }) &&
			!slices.ContainsFunc(secrets, func(word string) bool { return strings.Contains(name, word) }) {
			settings[name] = value
		}
	}
	return settings
}
