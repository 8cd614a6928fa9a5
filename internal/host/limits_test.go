package host

import (
	"os"
	"path/filepath"
	"testing"
)

func tree(t *testing.T, files map[string]string) string {
	t.Helper()
	root := t.TempDir()
	for name, text := range files {
		path := filepath.Join(root, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(text+"\n"), 0o666); err != nil {
			t.Fatal(err)
		}
	}
	return root
}

func TestCgroupLimits(t *testing.T) {
	const free, limited = "available", "left under its cgroup's limit"
	for _, c := range []struct {
		name   string
		files  map[string]string
		cpus   float64
		memory int64
		limit  string
	}{
		{"no cgroups", map[string]string{}, 0, 1 << 20, free},
		{"v2 with no limits", map[string]string{"self": "0::/job", "fs/job/cpu.max": "max 100000", "fs/job/memory.max": "max"}, 0, 1 << 20, free},
		{"v2 where an ancestor is tighter", map[string]string{
			"self":                "0::/job/step",
			"fs/job/step/cpu.max": "400000 100000", "fs/job/step/memory.max": "9000",
			"fs/job/cpu.max": "75000 50000", "fs/job/memory.max": "8000",
			"fs/job/memory.stat": "anon_thp 7\nanon 1000\nfile 5000\nshmem 200",
		}, 1.5, 6800, limited},
		{"v2 over its limit", map[string]string{"self": "0::/", "fs/memory.max": "100", "fs/memory.stat": "anon 200"}, 0, 0, limited},
		{"v2 with a limit above what is free", map[string]string{"self": "0::/", "fs/memory.max": "2000000"}, 0, 1 << 20, free},
		{"v1 with no limits", map[string]string{
			"self":                    "3:cpu:/\n2:memory:/",
			"fs/cpu/cpu.cfs_quota_us": "-1", "fs/cpu/cpu.cfs_period_us": "100000",
			"fs/memory/memory.limit_in_bytes": "9223372036854771712",
		}, 0, 1 << 20, free},
		{"v1 in a container, which sees its own group as the root", map[string]string{
			"self":                            "4:cpu,cpuacct:/docker/a:b\n2:memory:/docker/a:b\n0::/",
			"fs/cpu,cpuacct/cpu.cfs_quota_us": "50000", "fs/cpu,cpuacct/cpu.cfs_period_us": "100000",
			"fs/memory/memory.limit_in_bytes": "5000",
			"fs/memory/memory.stat":           "rss 1\ntotal_rss_huge 3\ntotal_rss 400\ntotal_shmem 100\ntotal_cache 4000",
		}, 0.5, 4500, limited},
	} {
		c.files["meminfo"] = "MemTotal:  4096 kB\nMemAvailable:    1024 kB"
		root := tree(t, c.files)
		groups := cgroupsOf(filepath.Join(root, "self"), filepath.Join(root, "fs"))
		memory, limit := availableMemory(filepath.Join(root, "meminfo"), groups)
		if cpus := cpuQuota(groups); cpus != c.cpus || memory != c.memory || limit != c.limit {
			t.Errorf("%s: %g CPUs and %d bytes %s, want %g and %d %s", c.name, cpus, memory, limit, c.cpus, c.memory, c.limit)
		}
	}
}
