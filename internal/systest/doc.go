// Package systest tests the built binary as users run it: alone, under real
// launchers, and on the Slurm and soft-RoCE rigs. It holds only tests.
package systest
