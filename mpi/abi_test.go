package mpi

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// claims lists, as C expressions, everything that the binding assumes.
func claims(a *abi) []string {
	is := func(name string, h handle) string {
		if h.symbol != "" {
			return fmt.Sprintf("(void *)%s == (void *)&%s", name, h.symbol)
		}
		return fmt.Sprintf("(uintptr_t)%s == %#x", name, h.value)
	}
	all := []string{
		is("MPI_COMM_WORLD", a.world),
		is("MPI_COMM_SELF", a.self),
		is("MPI_BYTE", a.byteType),
		is("MPI_ERRORS_RETURN", a.errorsReturn),
		"MPI_SUCCESS == 0",
		"MPI_UNDEFINED < 0",
		fmt.Sprint("MPI_ANY_SOURCE == ", a.anySource),
		fmt.Sprint("MPI_THREAD_FUNNELED == ", a.threadFunneled),
		fmt.Sprint("sizeof(MPI_Status) == ", a.statusSize),
		fmt.Sprint("sizeof(MPI_Status) <= ", statusRoom),
		"_Alignof(MPI_Status) <= 8",
		fmt.Sprint("offsetof(MPI_Status, MPI_SOURCE) == ", a.sourceOffset),
		fmt.Sprint("offsetof(MPI_Status, MPI_ERROR) == ", a.errorOffset),
		fmt.Sprint("MPI_MAX_ERROR_STRING <= ", textRoom),
		fmt.Sprint("MPI_MAX_LIBRARY_VERSION_STRING <= ", textRoom),
	}
	for _, name := range []string{"Request", "Message", "Comm", "Datatype", "Errhandler"} {
		all = append(all, fmt.Sprintf("sizeof(MPI_%s) == %d", name, a.handleSize))
	}
	return all
}

func checkClaims(t *testing.T, a *abi, compiler string) {
	t.Helper()
	var source strings.Builder
	source.WriteString("#include <mpi.h>\n#include <stddef.h>\n#include <stdint.h>\n#include <stdio.h>\nint main(void) {\n")
	for _, claim := range claims(a) {
		fmt.Fprintf(&source, "if (!(%s)) puts(%q);\n", claim, claim)
	}
	source.WriteString("}\n")

	program := filepath.Join(t.TempDir(), "claims")
	if err := os.WriteFile(program+".c", []byte(source.String()), 0o600); err != nil {
		t.Fatal(err)
	}
	compile := exec.CommandContext(t.Context(), compiler, "-o", program, program+".c")
	compile.Env = append(os.Environ(), "OMPI_CC=cc", "MPICH_CC=cc") // conda's wrappers name its own compiler
	if output, err := compile.CombinedOutput(); err != nil {
		t.Fatalf("%s: %v\n%s", compiler, err, output)
	}
	if output, err := exec.CommandContext(t.Context(), program).Output(); err != nil || len(output) > 0 {
		t.Errorf("the header disagrees (%v):\n%s", err, output)
	}
}

func TestABIMatchesTheHeader(t *testing.T) {
	for _, c := range []struct {
		mpi, compiler string
		abi           *abi
	}{
		{"openmpi", "mpicc", openMPIABI},
		{"openmpi5", "mpicc", openMPIABI},
		{"mpich", "mpicc", mpichABI},
		{"mpich5-abi", "mpicc", mpichABI},
		{"mpich5-abi", "mpicc_abi", standardABI},
	} {
		t.Run(c.mpi+"/"+c.abi.name, func(t *testing.T) {
			checkClaims(t, c.abi, mpiNamed(c.mpi).Tool(t, c.compiler))
		})
	}
}
