package systest

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"epbench/internal/testenv"
)

func TestAPortThatIsDownIsNamed(t *testing.T) {
	t.Parallel()
	testenv.Slow(t)
	tree := newPCITree(t)
	tree.addNICs(0, "mlx5_0")
	tree.write("class/infiniband/mlx5_0/ports/1", "state", "1: DOWN")
	r := only(t, onTwoNodes(t).measure(t, small, brief, "--transport=nixl --sysfs="+tree.root))
	matches(t, warningsOf(r), "mlx5_0 of a is DOWN; mlx5_0 of b is DOWN")
}

// MPI carries the rows here, since UCX would refuse NICs that do not exist.
func TestRanksThatShareANICAreNamed(t *testing.T) {
	t.Parallel()
	testenv.Slow(t)
	tree := newPCITree(t)
	tree.addNICs(0, "mlx5_0", "mlx5_1")
	r := only(t, mpirun(t, mpich, 4).onHosts(t, "a", "a", "b", "b").measure(t, small, brief, "--transport=mpi --nic=mlx5_0 --sysfs="+tree.root))
	matches(t, warningsOf(r), "on a, ranks 0-1 share mlx5_0, and none has mlx5_1")
}

func TestTheSitesClassReachesUCXAndTheRecord(t *testing.T) {
	t.Parallel()
	testenv.Slow(t)
	file := filepath.Join(t.TempDir(), "nccl.conf")
	check(t, os.WriteFile(file, []byte("NCCL_IB_TC=96\nNCCL_IB_SL=1\n"), 0o644))
	table, r := onTwoNodes(t, "NCCL_CONF_FILE="+file, "NCCL_IB_SL=3").tableAndRecord(t, small, brief, "--transport=nixl")
	equal(t, "UCX's settings", r.System.Settings["UCX_IB_TRAFFIC_CLASS"]+" "+r.System.Settings["UCX_IB_SL"], "96 3")
	equal(t, "the record's", fmt.Sprint(*r.System.TrafficClass, *r.System.ServiceLevel), "96 3")
	matches(t, table, "traffic class 96, service level 3")
}

func TestPairsWithAWindow(t *testing.T) {
	t.Parallel()
	testenv.Slow(t)
	r := only(t, onTwoNodes(t).measure(t, pairs, "--sizes=1000 --window=5 --transport=nixl"))
	equal(t, "the window and a path's size", fmt.Sprint(r.Config.Window, r.Paths[0].Size), "5 1000")
	equal(t, "bytes checked", r.Verified.Checked, 2*3*5*1000)

	r = only(t, alone.run(t, pairs, "--sizes=8,1000 --window=5 --queue-pairs=2 --inject=corrupt:1").wantExit(1).records())
	matches(t, r.Paths[0].Status+r.Paths[2].Status, "wrong data")
	matches(t, warningsOf(r), "shm carries a window as one message")
	matches(t, warningsOf(r), "--queue-pairs has no effect")
	equal(t, "config.queue_pairs", r.Config.QueuePairs, 0)
}

// onRails makes n0 and n1 two servers with two rails, which no route joins.
func onRails(t *testing.T) testenv.Rig {
	rig := testenv.RoCERig(t)
	for port, node := range []string{"n0", "n1"} {
		const rename = "rdma dev set %s name %s && rdma dev set %s name %s"
		first, second := fmt.Sprint("rocep1s0f", port), fmt.Sprint("roceP2p1s0f", port)
		rig.Do("on", node, "sh", "-c", fmt.Sprintf(rename, first, "rail0", second, "rail1"))
		t.Cleanup(func() { rig.Do("on", node, "sh", "-c", fmt.Sprintf(rename, "rail0", first, "rail1", second)) })
	}
	return rig
}

func TestRigRunsOnRails(t *testing.T) {
	rig := onRails(t)
	const verbs = "--transport=verbs --fabric=switched"
	t.Run("a window over queue pairs, by link-local GIDs", func(t *testing.T) {
		site := []string{"env", "NCCL_IB_HCA=rail", "NCCL_IB_GID_INDEX=0", "UCX_IB_TRAFFIC_CLASS=96"}
		r := only(t, inGuests(rig.Each("n0,n1")).behind(site...).measure(t, forGuests, verbs, "--mode=pairs --sizes=2K --window=12 --queue-pairs=3"))
		equal(t, "the NICs", nicsByRank(r), "[[rail0 rail1] [rail0 rail1]]")
		equal(t, "the queue pairs and the class", fmt.Sprint(r.Config.QueuePairs, r.System.QueuePairs, *r.System.TrafficClass), "3 3 96")
		equal(t, "bytes checked", r.Verified.Checked, 2*3*12*2048)
	})
	t.Run("ranks on different rails", func(t *testing.T) {
		j := inGuests(rig.Each("n0,n1")).run(t, forGuests, verbs, "--num-processes=2 --nvlink-backend=ipc --nic=rail0,rail1").wantExit(1)
		matches(t, only(t, j.records()).Error, `no route .* seems to be rail-only: rail\d reaches the device of the same name`)
	})
}
