package doctor

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"epbench/internal/lists"
)

func TestHealthyNode(t *testing.T) {
	s := server(t).examine("NCCL_IB_GID_INDEX=3", "NCCL_IB_HCA=mlx5")
	wantFindings(t, cluster{s})
	for _, want := range []string{
		"GPU: H100 at 0000:13:00.0, GPU-a0, firmware 96.00, PCIe x16, paired with mlx5_0 (same switch)",
		"RDMA device: mlx5_0, 0000:14:00.0, made0, Ethernet, ACTIVE, 400 Gb/s, MTU 9000, GID 3 (10.0.0.1), firmware 28.43.1014, PCIe 32 GT/s x16",
	} {
		if lines := s.describe(true); !slices.Contains(lines, want) {
			t.Errorf("%q is not among %q", want, lines)
		}
	}
}

func TestFaultsOfOneNode(t *testing.T) {
	const slow, half = "current_link_speed=2.5 GT/s PCIe", "current_link_width=8"
	for name, c := range map[string]struct{ files, settings, want []string }{
		"idle GPU":   {files: []string{gpuCard + slow}},
		"narrow GPU": {[]string{gpuCard + half}, nil, []string{`a warning \(pcie\): the link of the GPU at 0000:13:00.0 runs at 32 GT/s x8 but is capable of 32 GT/s x16`}},
		"slow NIC":   {[]string{nicCard + slow}, nil, []string{`a warning \(pcie\): the link of mlx5_0 runs at 2.5 GT/s x16`}},
		"switch":     {[]string{upstream + slow}, nil, []string{`a warning \(pcie\): the link of the switch at 0000:11:00.0`}},
		"half a slot": {
			[]string{nicCard + half, nicSlot + "max_link_width=8"}, nil, []string{`a warning \(pcie\): mlx5_0 is capable of 32 GT/s x16, but its slot supports only 32 GT/s x8`},
		},
		"older server":     {files: []string{upstream + "current_link_speed=16.0 GT/s PCIe", rootPort + "max_link_speed=16 GT/s"}},
		"hypervisor":       {files: []string{nicSlot + "max_link_width=1"}},
		"virtual function": {files: []string{nicCard + "current_link_speed=Unknown", nicCard + "current_link_width=0"}},
		"other socket":     {[]string{gpuCard + "numa_node=1"}, nil, []string{`a warning \(pairing\): the GPU at 0000:13:00.0 has no active NIC on its socket`}},
		"far CPUs":         {[]string{gpuCard + "local_cpulist=56-111"}, nil, []string{`a warning \(cpus\): the job has none of CPUs 56-111`}},
		"down":             {[]string{port + "state=1: DOWN"}, nil, []string{`a warning \(link\): mlx5_0 is DOWN`}},
		"no manager":       {[]string{port + "state=2: INIT"}, nil, []string{`a warning \(link\): .*no subnet manager`}},
		"small MTU":        {[]string{"class/net/made0/mtu=1500"}, nil, []string{`a info \(mtu\): the MTU of made0 \(1500\)`}},
		"no address":       {[]string{port + "gids/3=::"}, nil, []string{`a warning \(gid\): mlx5_0 has only a link-local GID.*give made0 an IP`}},
		"no GID":           {[]string{port + "gids/3=::", port + "gids/1=::"}, nil, []string{`a warning \(gid\): a port is up but cannot be used: .*give made0 one`}},
		"flapping":         {[]string{"class/net/made0/carrier_changes=31"}, nil, []string{`a warning \(counters\): mlx5_0 has counted 31 carrier_changes`}},
		"damage":           {[]string{port + "counters/symbol_error=65535"}, nil, []string{`a warning \(counters\): mlx5_0 has counted 65535 symbol_error`}},
		"congestion":       {[]string{port + "hw_counters/np_cnp_sent=9"}, nil, []string{`a info \(counters\): .*\(np_cnp_sent\)`}},
		"pin on nothing":   {nil, []string{"NCCL_IB_GID_INDEX=5"}, []string{`a error \(gid\): GID index 5 is pinned, but at that index mlx5_0 has nothing; its RoCE v2 address is at 3`}},
		"pin on v1":        {nil, []string{"B12X_ROCE_GID_INDEX=2"}, []string{`a error \(gid\): .*RoCE v1`}},
		"pin on IPv6":      {nil, []string{"B12X_ROCE_GID_INDEX=1"}, []string{`a error \(gid\): .*link-local`}},
		"pin on a word":    {nil, []string{"B12X_ROCE_GID_INDEX=three"}, []string{`a error \(gid\): .*"three"`}},
		"pin on a VLAN":    {[]string{port + "gids/4=::ffff:10.9.0.1", port + "gid_attrs/types/4=RoCE v2"}, []string{"NCCL_IB_GID_INDEX=4"}, nil},
		"pin, left out":    {settings: []string{"NCCL_IB_GID_INDEX=5", "NCCL_IB_HCA=^mlx5_0"}},
		"pin, InfiniBand":  {[]string{port + "link_layer=InfiniBand"}, []string{"NCCL_IB_GID_INDEX=5"}, nil},
		"unknown HCA":      {nil, []string{"NCCL_IB_HCA=mlx5_0:1,mlx5_9"}, []string{`a warning \(rdma\): .*"mlx5_9"`}},
	} {
		t.Run(name, func(t *testing.T) {
			s := server(t)
			s.set("", c.files...)
			wantFindings(t, cluster{s.examine(c.settings...)}, c.want...)
		})
	}
}

func TestOddFilesAreFindings(t *testing.T) {
	if testing.Short() {
		t.Skip("makes many trees")
	}
	for why, spoil := range map[string]func(path string) error{
		"it is a pipe":        func(path string) error { return unix.Mkfifo(path, 0o644) },
		"it is a folder":      func(path string) error { return os.Mkdir(path, 0o755) },
		"too many levels":     func(path string) error { return os.Symlink(path, path) },
		`it holds "\\x1b`:     func(path string) error { return os.WriteFile(path, []byte("\x1b[2J\xff"), 0o644) },
		"it is longer than 4": func(path string) error { _ = os.WriteFile(path, nil, 0o644); return os.Truncate(path, 1<<36) },
	} {
		for _, file := range []string{
			port + "state", port + "rate", port + "link_layer", port + "gids/3", port + "gid_attrs/types/3", port + "counters/symbol_error",
			device + "fw_ver", "class/net/made0/mtu", gpuCard + "current_link_width", gpuCard + "local_cpulist", rootPort + "max_link_speed",
		} {
			s := server(t)
			s.must(spoil(s.clear(file)))
			node := s.examine()
			node.Findings = lists.Filter(node.Findings, func(f Finding) bool { return f.Check == "sysfs" })
			wantFindings(t, cluster{node}, `a warning \(sysfs\): .*/`+filepath.Base(file)+": "+why)
		}
	}
	for _, folder := range []string{device, device + "ports", port, port + "gids", port + "counters", device + "device"} {
		s := server(t)
		s.must(unix.Mkfifo(s.clear(folder), 0o644))
		node := s.examine()
		node.Findings = lists.Filter(node.Findings, func(f Finding) bool { return f.Check == "sysfs" })
		wantFindings(t, cluster{node}, `a warning \(sysfs\): .*/`+filepath.Base(folder)+": not a directory")
	}
}

func TestLockLimit(t *testing.T) {
	small, middling, privileged := healthy("small"), healthy("middling"), healthy("root")
	small.checkLockLimit(8<<20, false)
	middling.checkLockLimit(1<<30, false)
	privileged.checkLockLimit(8<<20, true)
	wantFindings(t, cluster{small, middling, privileged}, `small error \(memlock\): .* is 8.0 MiB`, `middling warning .* is 1.0 GiB`, `root warning .*privileged`)
}

func TestHangKeepsWhatWasFound(t *testing.T) {
	release := make(chan struct{})
	defer close(release)
	text, err := runProbes(newSurvey("a"), probeOptions{Timeout: 200 * time.Millisecond}, []probe{
		{"first", func(s *survey, _ probeOptions) { s.addf(Info, "first", "seen") }},
		{"asking", func(s *survey, _ probeOptions) { s.addf(Info, "half", "done"); <-release }},
		{"last", func(s *survey, _ probeOptions) { s.addf(Info, "last", "seen") }},
	}, func() error { return nil })
	var hung survey
	if err != nil || json.Unmarshal(text, &hung) != nil {
		t.Fatal(err, string(text))
	}
	c := append(switched(2), &hung)
	c.check() // what it lacks is not held against it
	wantFindings(t, c, `a info \(first\)`, `a error \(hang\): asking took more than 200ms`)
	var out strings.Builder
	if err := c.report().Write(&out); err != nil || !strings.Contains(out.String(), "1 error on a;") {
		t.Error(err, out.String())
	}
}
