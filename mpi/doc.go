// Package mpi says what launched this process, and joins its MPI job.
//
// The library is opened at run time, so one binary serves Open MPI, MPICH and
// its relatives, and anything with the standard ABI. A library that does not
// fit the launcher would run N jobs of one rank, each reporting success, so
// [Open] refuses it. The variable EPBENCH_MPI_LIB names the library to use.
//
// Sending and receiving never block: the caller polls, and owns the deadlines.
// Every call on a [World] or a [Batch], except [World.Abort], must come from
// the locked thread that called Open.
package mpi
