package mpi

import (
	"fmt"
	"testing"
)

const (
	batchScript = "SLURM_JOB_ID=7 SLURM_NTASKS=16 SLURM_PROCID=0 "
	slurmStep   = batchScript + "SLURM_STEP_ID=0 SLURM_STEP_NUM_TASKS=2 SLURM_PROCID=1 "
)

func TestDetect(t *testing.T) {
	alone := Launch{Name: "none", Tasks: 1}
	withMPI := func(name string, task, tasks int) Launch {
		return Launch{Name: name, Task: task, Tasks: tasks, OffersMPI: true}
	}
	const openMPI = "OMPI_COMM_WORLD_RANK=3 OMPI_COMM_WORLD_SIZE=4 PMIX_RANK=3"
	const torchrun = "TORCHELASTIC_RUN_ID=none RANK=5 WORLD_SIZE=6"
	const hydra = "MPI_LOCALNRANKS=2 PMI_FD=6 PMI_RANK=3 PMI_SIZE=4"
	for _, c := range []struct {
		name, env string
		want      Launch
	}{
		{"nothing", "", alone},
		{"settings only", "OMPI_MCA_btl=self PMIX_MCA_gds=hash PMI_RANK=", alone},
		{"batch script", batchScript, alone},
		{"salloc", batchScript + "SLURM_STEP_ID=4294967290 SLURM_STEP_NUM_TASKS=1", alone},
		{"salloc, signed", batchScript + "SLURM_STEP_ID=-6 SLURM_STEP_NUM_TASKS=1", alone},
		{"Open MPI", openMPI, withMPI("openmpi", 3, 4)},
		{"Open MPI in a step", slurmStep + openMPI, withMPI("openmpi", 3, 4)},
		{"hydra", hydra, withMPI("hydra", 3, 4)},
		{"hydra in a pmix step", slurmStep + "PMIX_RANK=1 " + hydra, withMPI("hydra", 3, 4)},
		{"hydra with a port", "HYDI_CONTROL_FD=7 PMI_PORT=n1:4000 PMI_ID=2", withMPI("hydra", 2, 0)},
		{"srun --mpi=none", slurmStep, Launch{Name: "slurm", Task: 1, Tasks: 2}},
		{"srun --mpi=pmi2", slurmStep + "PMI_FD=9 PMI_RANK=1 PMI_SIZE=2", withMPI("slurm", 1, 2)},
		{"srun --mpi=pmix", slurmStep + "PMIX_RANK=1", withMPI("slurm", 1, 2)},
		{"torchrun", torchrun, Launch{Name: "torchrun", Task: 5, Tasks: 6}},
		{"torchrun in a pmix step", slurmStep + "PMIX_RANK=1 " + torchrun, Launch{Name: "torchrun", Task: 5, Tasks: 6}},
		{"torchrun under mpirun", openMPI + " " + torchrun, Launch{Name: "torchrun", Task: 5, Tasks: 6}},
		{"PyTorch's variables without torchrun", "RANK=5 WORLD_SIZE=6", alone},
		{"unknown PMI", "PMI_RANK=1 PMI_SIZE=8", withMPI("pmi", 1, 8)},
		{"unknown PMI in a step", slurmStep + "PMI_RANK=5 PMI_SIZE=8", withMPI("pmi", 5, 8)},
		{"unknown PMI with no count", "PMI_RANK=1", withMPI("pmi", 1, 0)},
		{"unknown PMIx", batchScript + "PMIX_RANK=5", withMPI("pmix", 5, 0)},
	} {
		if got, err := variables(c.env).launch(); got != c.want || err != nil {
			t.Errorf("%s: got %+v, %v; want %+v", c.name, got, err, c.want)
		}
	}
}

func TestDetectRefusesMalformedVariables(t *testing.T) {
	for env, want := range map[string]string{
		"OMPI_COMM_WORLD_SIZE=2":                        `OMPI_COMM_WORLD_RANK is ""`,
		"OMPI_COMM_WORLD_RANK=0 OMPI_COMM_WORLD_SIZE=x": `OMPI_COMM_WORLD_SIZE is "x"`,
		"PMI_RANK=0 PMI_SIZE=0":                         `PMI_SIZE is "0"`,
		"PMI_RANK=2 PMI_SIZE=2":                         "above PMI_RANK=2",
		"PMIX_RANK=-1":                                  `PMIX_RANK is "-1"`,
		slurmStep + "SLURM_PROCID=1.5":                  `SLURM_PROCID is "1.5"`,
		slurmStep + "SLURM_STEP_ID=x":                   `SLURM_STEP_ID is "x"`,
	} {
		_, err := variables(env).launch()
		wantText(t, fmt.Sprint(err), want)
	}
}
