package mpi

import "testing"

func TestTidyVersion(t *testing.T) {
	for text, want := range map[string]string{
		"Open MPI v4.1.4, package: Debian OpenMPI, ident: 4.1.4":   "Open MPI v4.1.4",
		"MPICH Version:\t4.0.2\nMPICH Release date:\tThu Apr  7\n": "MPICH 4.0.2",
		"Intel(R) MPI Library 2021.11 for Linux* OS\n":             "Intel(R) MPI Library 2021.11 for Linux* OS",
	} {
		if got := tidyVersion(text); got != want {
			t.Errorf("tidyVersion(%q) = %q, want %q", text, got, want)
		}
	}
}
