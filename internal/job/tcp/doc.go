// Package tcp joins a job's tasks where there is no usable MPI.
//
// The tasks connect to task 0, which listens only until all have joined. The
// others, called workers here, then talk to task 0 alone. A [Link] carries
// control messages as an mpi.World does: sending and receiving never block,
// and the caller polls.
//
// The variable EPBENCH_TOKEN holds a shared secret that each end proves it
// knows, without sending it. That keeps out whoever can merely reach the port.
// Messages are neither encrypted nor signed, so it is no defence against
// someone who can read or alter the network's traffic.
package tcp
