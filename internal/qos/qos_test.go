package qos

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestSettingsReachBothLibraries(t *testing.T) {
	for _, c := range []struct{ environment, own, system, want string }{
		{"", "", "", "map[] map[] []"},
		{"", "", "# NCCL_IB_TC=1\nNCCL_IB_TC=106 # lossless\r\nNCCL_DEBUG=INFO\nNCCL_IB_HCA==mlx5_0",
			"map[NCCL_IB_HCA:=mlx5_0 NCCL_IB_TC:106] map[UCX_IB_TRAFFIC_CLASS:106] []"},
		{"", "\ufeffNCCL_IB_TC=0x60", "NCCL_IB_TC=106\rNCCL_IB_SL=3", "map[NCCL_IB_SL:3 NCCL_IB_TC:96] map[UCX_IB_SL:3 UCX_IB_TRAFFIC_CLASS:96] []"},
		{"NCCL_IB_TC=0", "NCCL_IB_TC=96", "", "map[NCCL_IB_TC:0] map[UCX_IB_TRAFFIC_CLASS:0] []"},
		{"NCCL_IB_TC=-1 UCX_IB_SL=auto", "NCCL_IB_TC=96", "", "map[] map[] []"},
		{"UCX_IB_SL=5", "", "", "map[NCCL_IB_SL:5] map[UCX_IB_SL:5] []"},
		{"UCX_IB_SL=5", "NCCL_IB_SL=3", "", "map[NCCL_IB_SL:3] map[UCX_IB_SL:5] [NCCL_IB_SL is 3 and UCX_IB_SL is 5"},
		{"", "export NCCL_IB_TC=96", "", `own has the line "export NCCL_IB_TC=96", which NCCL and epbench ignore`},
		{"", "NCCL_IB_TC = 96", "", `own has the line "NCCL_IB_TC = 96"`},
		{"", "", "NCCL_IB_TC=256", `system is "256", and must be a whole number from 0 to 255`},
	} {
		folder := t.TempDir()
		own, system := filepath.Join(folder, "own"), filepath.Join(folder, "system")
		if os.WriteFile(own, []byte(c.own), 0o644) != nil || os.WriteFile(system, []byte(c.system), 0o644) != nil {
			t.Fatal("cannot write the files")
		}
		site := read(strings.Fields(c.environment), own, system)
		_, err := site.Value(TrafficClass, false)
		if got := fmt.Sprint(site.ForNCCL(), site.ForUCX(), append(site.Warnings, site.Conflicts()...), err); !strings.Contains(got, c.want) {
			t.Errorf("%q: got %s", c, got)
		}
	}
}

func TestExportLeavesTheUsersValuesAndCanBeUndone(t *testing.T) {
	t.Setenv("UCX_IB_SL", "5")
	t.Setenv("UCX_IB_TRAFFIC_CLASS", "")
	both := func() string { return os.Getenv("UCX_IB_SL") + "/" + os.Getenv("UCX_IB_TRAFFIC_CLASS") }
	undo, err := Export(map[string]string{"UCX_IB_SL": "3", "UCX_IB_TRAFFIC_CLASS": "96"})
	during := both()
	undo()
	if err != nil || during != "5/96" || both() != "5/" {
		t.Errorf("got %s and then %s, %v", during, both(), err)
	}
}
