package mpi

import (
	"fmt"
	"os"
	"strconv"
)

// Launch says what started this process.
type Launch struct {
	// Name is "none", "openmpi", "hydra", "slurm" or "torchrun". An unknown
	// launcher is named for its protocol, "pmi" or "pmix".
	Name string
	// Task is this process's index among Tasks. They are 0 and 1 with no
	// launcher. Tasks is 0 if the launcher does not say.
	Task, Tasks int
	// OffersMPI is false with no launcher, under torchrun, and under srun --mpi=none.
	OffersMPI bool
	// DefaultBinding says that the launcher bound this task to cores without
	// being asked to, as Open MPI does. Open MPI 5 shows what it was asked
	// only on mpirun's own node; elsewhere any binding counts as the default.
	DefaultBinding bool
}

const (
	noLauncher      = "none"
	openMPILauncher = "openmpi"
	hydraLauncher   = "hydra"
	slurmLauncher   = "slurm"
	torchLauncher   = "torchrun"
	pmiLauncher     = "pmi"
	pmixLauncher    = "pmix"
)

// Slurm numbers its batch, extern and interactive steps from here up.
const firstSpecialSlurmStep = 0xfffffff0

// Detect reads the launcher from the environment, without loading MPI.
// A Slurm batch script and salloc's shell are no launcher.
func Detect() (Launch, error) {
	launch, err := environment(os.Getenv).launch()
	if launch.Name == openMPILauncher {
		launch.DefaultBinding = boundByDefault(os.Getenv, ownCores(), launcherProcesses())
	}
	return launch, err
}

// An environment looks up a variable. An empty one counts as unset.
type environment func(name string) string

func (env environment) has(name string) bool { return env(name) != "" }

// launch tries the innermost launcher first, since tasks inherit the variables of
// those around it: srun or mpirun starts torchrun, and srun starts mpirun's daemons.
func (env environment) launch() (Launch, error) {
	hydra := env.has("HYDI_CONTROL_FD") || env.has("MPI_LOCALNRANKS")
	switch {
	case env.has("TORCHELASTIC_RUN_ID") && env.has("RANK") && env.has("WORLD_SIZE"):
		launch, err := env.read(torchLauncher, "RANK", "WORLD_SIZE")
		launch.OffersMPI = false
		return launch, err
	case env.has("OMPI_COMM_WORLD_RANK") || env.has("OMPI_COMM_WORLD_SIZE"):
		return env.read(openMPILauncher, "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE")
	case hydra && env.has("PMI_PORT") && env.has("PMI_ID"): // mpirun -pmi-port
		return env.read(hydraLauncher, "PMI_ID", "")
	case hydra && env.has("PMI_RANK"):
		return env.read(hydraLauncher, "PMI_RANK", "PMI_SIZE")
	case env.has("SLURM_STEP_NUM_TASKS"):
		return env.slurmStep()
	}
	return env.unknownLauncher()
}

func (env environment) slurmStep() (Launch, error) {
	if text := env("SLURM_STEP_ID"); text != "" {
		// Some versions print the special steps as negative numbers.
		step, err := strconv.ParseInt(text, 10, 64)
		if err != nil {
			return Launch{}, malformed("SLURM_STEP_ID", text, "a whole number")
		}
		if step < 0 || step >= firstSpecialSlurmStep {
			return Launch{Name: noLauncher, Tasks: 1}, nil
		}
	}
	if env.has("PMI_SIZE") && env("PMI_SIZE") != env("SLURM_STEP_NUM_TASKS") {
		return env.unknownLauncher() // it runs inside the step
	}
	launch, err := env.read(slurmLauncher, "SLURM_PROCID", "SLURM_STEP_NUM_TASKS")
	launch.OffersMPI = err == nil && (env.has("PMIX_RANK") || env.has("PMI_RANK"))
	return launch, err
}

func (env environment) unknownLauncher() (Launch, error) {
	switch {
	case env.has("PMI_RANK") || env.has("PMI_SIZE"):
		return env.read(pmiLauncher, "PMI_RANK", "PMI_SIZE")
	case env.has("PMIX_RANK"):
		return env.read(pmixLauncher, "PMIX_RANK", "")
	}
	return Launch{Name: noLauncher, Tasks: 1}, nil
}

func (env environment) read(name, taskVariable, tasksVariable string) (Launch, error) {
	task, err := strconv.Atoi(env(taskVariable))
	if err != nil || task < 0 {
		return Launch{}, malformed(taskVariable, env(taskVariable), "a task number")
	}
	launch := Launch{Name: name, Task: task, OffersMPI: true}
	if !env.has(tasksVariable) {
		return launch, nil
	}
	launch.Tasks, err = strconv.Atoi(env(tasksVariable))
	if err != nil || launch.Tasks <= task {
		want := fmt.Sprintf("a task count above %s=%d", taskVariable, task)
		return Launch{}, malformed(tasksVariable, env(tasksVariable), want)
	}
	return launch, nil
}

func malformed(variable, value, want string) error {
	return fmt.Errorf("the launcher's %s is %q, not %s; unset what is left over from another job", variable, value, want)
}
