package doctor

import (
	"encoding/binary"
	"fmt"
	"os"
	"testing"
)

// addPort adds an active port that is far from the GPU.
func (s tree) addPort(number int, linkLayer string, rate int) {
	card := fmt.Sprintf("devices/pci0000:80/0000:8%d:00.0/", number)
	s.set(card, "numa_node=0")
	s.set(fmt.Sprintf("class/infiniband/mlx5_%d/", number), "device>"+card, "board_id=MT_0000000838", "ports/1/state=4: ACTIVE",
		"ports/1/link_layer="+linkLayer, fmt.Sprintf("ports/1/rate=%d Gb/sec", rate),
		fmt.Sprint("ports/1/gids/0=::ffff:10.0.1.", number), "ports/1/gid_attrs/types/0=RoCE v2")
}

func TestABondIsNotASlowPort(t *testing.T) {
	s := server(t)
	s.addPort(2, "Ethernet", 400)
	s.addPort(3, "Ethernet", 400)
	s.set(port, "rate=200 Gb/sec (4X HDR)")
	s.set("class/net/", "made0/bonding/mode=802.3ad 4", "made0/bonding/slaves=eth0 eth0b", "eth0/speed=200000", "eth0b/speed=200000")
	node := s.examine()
	wantFindings(t, cluster{node})
	if rate := node.NICs[0].Rate; rate != 400 {
		t.Errorf("the bond runs at %g", rate)
	}
	s.set("class/net/", "eth0b/operstate=down")
	wantFindings(t, cluster{s.examine()}, `a warning \(rate\): mlx5_0 runs at 200`)
}

func TestRoCEIsCheckedBesideLesserInfiniBand(t *testing.T) {
	s := server(t)
	s.set("", "class/net/made0/mtu=1500")
	s.addPort(2, "InfiniBand", 100)
	wantFindings(t, cluster{s.examine("NCCL_IB_GID_INDEX=5")}, `a info \(mtu\)`, `a error \(gid\)`)
	s.addPort(2, "InfiniBand", 800)
	wantFindings(t, cluster{s.examine("NCCL_IB_GID_INDEX=5")})
}

// setACS writes a port's configuration space, in which ACS is the second extended capability.
func (s tree) setACS(folder string, control uint16, readable int) {
	space := make([]byte, 4096)
	binary.LittleEndian.PutUint32(space[0x100:], 0x148<<20|0x0001)
	binary.LittleEndian.PutUint32(space[0x148:], 0x000d)
	binary.LittleEndian.PutUint16(space[0x148+6:], control)
	s.must(os.WriteFile(s.clear(folder+"config"), space[:readable], 0o644))
}

func TestACS(t *testing.T) {
	const on, validationOnly, asRoot, asUser = 0x1d, 0x01, 4096, 64
	const harm = `a warning \(acs\): .* the GPU at 0000:13:00.0`
	apart := []string{gpuCard + "iommu_group>kernel/iommu_groups/1", nicCard + "iommu_group>kernel/iommu_groups/2"}
	together := []string{gpuCard + "iommu_group>kernel/iommu_groups/1", nicCard + "iommu_group>kernel/iommu_groups/1"}
	for name, c := range map[string]struct {
		port         string
		control      uint16
		readable     int
		groups, want []string
	}{
		"above the GPU":         {gpuSlot, on, asRoot, nil, []string{harm}},
		"above the NIC":         {nicSlot, on, asRoot, nil, []string{harm}},
		"on the root port":      {rootPort, on, asRoot, nil, nil},
		"turned off after boot": {gpuSlot, validationOnly, asRoot, apart, nil},
		"told by the groups":    {gpuSlot, on, asUser, apart, []string{harm}},
		"one group":             {gpuSlot, 0, asUser, together, nil},
	} {
		t.Run(name, func(t *testing.T) {
			s := server(t)
			s.setACS(gpuSlot, 0, c.readable)
			s.setACS(nicSlot, 0, c.readable)
			s.setACS(c.port, c.control, c.readable)
			s.set("", c.groups...)
			wantFindings(t, cluster{s.examine()}, c.want...)
		})
	}
}

func TestIOMMU(t *testing.T) {
	s := server(t)
	s.set(nicCard, "iommu_group/type=identity")
	wantFindings(t, cluster{s.examine()})
	s.set(nicCard, "iommu_group/type=DMA-FQ")
	wantFindings(t, cluster{s.examine()}, `a \w+ \(iommu\): the IOMMU translates the DMA of 0000:14:00.0`)
}
