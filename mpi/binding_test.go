package mpi

import (
	"fmt"
	"strings"
	"testing"

	"epbench/internal/testenv"
)

func TestBoundByDefault(t *testing.T) {
	const bound4 = "OMPI_MCA_orte_bound_at_launch=1 "
	for _, c := range []struct {
		env, command string
		cores        int // of the launcher's 8
		want         bool
	}{
		{bound4, "orted", 1, true},
		{bound4 + "OMPI_MCA_hwloc_base_binding_policy=core", "orted", 1, false},
		{bound4 + "OMPI_MCA_rmaps_base_mapping_policy=ppr:1:node", "orted", 1, true},
		{bound4 + "OMPI_MCA_rmaps_base_mapping_policy=slot:PE=4", "orted", 4, false},
		{"", "prterun -n 2 epbench", 1, true},
		{"", "prterun -n 2 epbench", 8, false},
		{"", "prterun --map-by ppr:1:node epbench", 1, true},
		{"", "prterun --map-by ppr:1:numa epbench", 4, false},
		{"", "prterun --map-by=node:pe=4 epbench", 4, false},
		{"", "prterun -bind-to core epbench", 1, false},
		{"", "prterun --prtemca hwloc_default_binding_policy core epbench", 1, false},
		{"", "prterun /usr/bin/taskset -c 3 epbench", 1, false},
		{"PRTE_MCA_hwloc_default_binding_policy=core", "prted", 1, false},
	} {
		launchers := []process{{args: strings.Fields(c.command), cores: 8}}
		if got := boundByDefault(variables(c.env), c.cores, launchers); got != c.want {
			t.Errorf("%+v: got %t", c, got)
		}
	}
}

func TestDefaultBindingUnderMpirun(t *testing.T) {
	testenv.Slow(t)
	if ownCores() < 2 {
		t.Skip("binding changes nothing on one core")
	}
	for _, c := range []struct {
		mpi, flags string
		want       bool
	}{
		{"openmpi", "", true},
		{"openmpi", "--bind-to core", false},
		{"openmpi", "--bind-to none", false},
		{"openmpi5", "", true},
		{"openmpi5", "--bind-to core", false},
		{"openmpi5", "--bind-to none", false},
		{"mpich", "-bind-to core", false},
	} {
		t.Run(c.mpi+c.flags, func(t *testing.T) {
			output := pass(t, mpiNamed(c.mpi), 1, "describe", strings.Fields(c.flags)...)
			wantText(t, output, fmt.Sprint("default-binding=", c.want))
		})
	}
}
