// The part of nccl.h that we use, so that building needs no NCCL. A test
// compares every name here with the real header.
#ifndef EPBENCH_NCCL_TYPES_H
#define EPBENCH_NCCL_TYPES_H

#include <stddef.h>

typedef struct CUstream_st *cudaStream_t;
typedef struct ncclComm *ncclComm_t;
typedef struct { char internal[128]; } ncclUniqueId;
typedef enum { ncclSuccess = 0 } ncclResult_t;
typedef enum { ncclUint8 = 1 } ncclDataType_t;

#endif
