// The NCCL calls that we use, as X(result, symbol, parameters, arguments). A
// test compares each signature with the real nccl.h.
#ifndef EPBENCH_NCCL_CALLS_H
#define EPBENCH_NCCL_CALLS_H

#define NCCL_CALLS(X) \
	X(ncclResult_t, ncclGetVersion, (int *version), (version)) \
	X(const char *, ncclGetErrorString, (ncclResult_t code), (code)) \
	X(const char *, ncclGetLastError, (ncclComm_t comm), (comm)) \
	X(ncclResult_t, ncclGetUniqueId, (ncclUniqueId *id), (id)) \
	X(ncclResult_t, ncclCommInitRank, (ncclComm_t *comm, int ranks, ncclUniqueId id, int rank), (comm, ranks, id, rank)) \
	X(ncclResult_t, ncclCommGetAsyncError, (ncclComm_t comm, ncclResult_t *failure), (comm, failure)) \
	X(ncclResult_t, ncclCommDestroy, (ncclComm_t comm), (comm)) \
	X(ncclResult_t, ncclCommAbort, (ncclComm_t comm), (comm)) \
	X(ncclResult_t, ncclGroupStart, (void), ()) \
	X(ncclResult_t, ncclGroupEnd, (void), ()) \
	X(ncclResult_t, ncclSend, (const void *from, size_t count, ncclDataType_t type, int peer, ncclComm_t comm, cudaStream_t stream), \
	  (from, count, type, peer, comm, stream)) \
	X(ncclResult_t, ncclRecv, (void *into, size_t count, ncclDataType_t type, int peer, ncclComm_t comm, cudaStream_t stream), \
	  (into, count, type, peer, comm, stream))

#endif
