//go:build !static

package mpi

import "epbench/internal/dl"

func locate(n need, env environment) (libraryFile, error) {
	return choose(n, env, launcherProcesses())
}

func load(file libraryFile) (symbolTable, error) {
	// Open MPI's plugins take their symbols from the global scope.
	return dl.Open(file.path, dl.Global)
}
