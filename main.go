// Epbench measures the expert-parallel dispatch and combine of
// mixture-of-experts models. See README.md.
package main

import (
	"os"
	"runtime"

	"epbench/internal/cli"
)

// MPI, devices and CPU affinity all belong to a thread, and ranks die with the
// thread that started them.
func init() { runtime.LockOSThread() }

func main() { os.Exit(cli.Main(os.Args)) }
