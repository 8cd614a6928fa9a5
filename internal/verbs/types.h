// The part of infiniband/verbs.h that we use, so that building needs no
// libibverbs. A test compares every member and constant with the real header.
// A struct that only the library allocates ends after the last member we read.
#ifndef EPBENCH_VERBS_TYPES_H
#define EPBENCH_VERBS_TYPES_H

#include <stddef.h>
#include <stdint.h>

enum {
	IBV_MTU_256 = 1,
	IBV_MTU_4096 = 5,
	IBV_ACCESS_LOCAL_WRITE = 1,
	IBV_ACCESS_REMOTE_WRITE = 2,
	IBV_ACCESS_RELAXED_ORDERING = 1 << 20,
	IBV_QPT_RC = 2,
	IBV_QPS_INIT = 1,
	IBV_QPS_RTR = 2,
	IBV_QPS_RTS = 3,
	IBV_QP_STATE = 1,
	IBV_QP_ACCESS_FLAGS = 1 << 3,
	IBV_QP_PKEY_INDEX = 1 << 4,
	IBV_QP_PORT = 1 << 5,
	IBV_QP_AV = 1 << 7,
	IBV_QP_PATH_MTU = 1 << 8,
	IBV_QP_TIMEOUT = 1 << 9,
	IBV_QP_RETRY_CNT = 1 << 10,
	IBV_QP_RNR_RETRY = 1 << 11,
	IBV_QP_RQ_PSN = 1 << 12,
	IBV_QP_MAX_QP_RD_ATOMIC = 1 << 13,
	IBV_QP_MIN_RNR_TIMER = 1 << 15,
	IBV_QP_SQ_PSN = 1 << 16,
	IBV_QP_MAX_DEST_RD_ATOMIC = 1 << 17,
	IBV_QP_DEST_QPN = 1 << 20,
	IBV_QPF_GRH_REQUIRED = 1,
	IBV_WR_RDMA_WRITE = 0,
	IBV_WR_RDMA_WRITE_WITH_IMM = 1,
	IBV_SEND_SIGNALED = 2,
	IBV_SEND_INLINE = 8,
	IBV_WC_LOC_PROT_ERR = 4,
	IBV_WC_REM_ACCESS_ERR = 10,
	IBV_WC_RETRY_EXC_ERR = 12,
	IBV_WC_GENERAL_ERR = 21,
};

struct ibv_device;
struct ibv_pd;
struct ibv_comp_channel;

struct ibv_sge {
	uint64_t addr;
	uint32_t length;
	uint32_t lkey;
};

struct ibv_send_wr {
	uint64_t wr_id;
	struct ibv_send_wr *next;
	struct ibv_sge *sg_list;
	int num_sge;
	unsigned opcode;
	unsigned send_flags;
	uint32_t imm_data;
	struct { struct { uint64_t remote_addr; uint32_t rkey; } rdma; uint64_t unused[2]; } wr;
	uint64_t unused[7];
};

struct ibv_recv_wr {
	uint64_t wr_id;
	struct ibv_recv_wr *next;
	struct ibv_sge *sg_list;
	int num_sge;
};

struct ibv_wc {
	uint64_t wr_id;
	unsigned status;
	uint32_t unused_before[3];
	uint32_t imm_data;
	uint32_t unused_after[5];
};

struct ibv_cq {
	struct ibv_context *context;
};

struct ibv_qp {
	struct ibv_context *context;
	void *unused[5];
	uint32_t handle;
	uint32_t qp_num;
};

struct ibv_context_ops {
	void *unused_before[11];
	int (*poll_cq)(struct ibv_cq *, int, struct ibv_wc *);
	void *unused_between[13];
	int (*post_send)(struct ibv_qp *, struct ibv_send_wr *, struct ibv_send_wr **);
	int (*post_recv)(struct ibv_qp *, struct ibv_recv_wr *, struct ibv_recv_wr **);
	void *unused_after[5];
};

struct ibv_context {
	struct ibv_device *device;
	struct ibv_context_ops ops;
};

struct ibv_mr {
	void *unused[4];
	uint32_t handle;
	uint32_t lkey;
	uint32_t rkey;
};

// The exported ibv_query_port fills in this much, whatever the library's age.
struct ibv_port_attr {
	unsigned state;
	unsigned max_mtu;
	unsigned active_mtu;
	uint32_t unused_before[2];
	uint32_t max_msg_sz;
	uint16_t unused_between[5];
	uint16_t lid;
	uint8_t unused_after[11];
	uint8_t flags;
	uint32_t unused_last;
};

struct ibv_qp_cap {
	uint32_t max_send_wr;
	uint32_t max_recv_wr;
	uint32_t max_send_sge;
	uint32_t max_recv_sge;
	uint32_t max_inline_data;
};

struct ibv_qp_init_attr {
	void *qp_context;
	struct ibv_cq *send_cq;
	struct ibv_cq *recv_cq;
	void *srq;
	struct ibv_qp_cap cap;
	unsigned qp_type;
	int sq_sig_all;
};

struct ibv_global_route {
	_Alignas(8) uint8_t dgid[16];
	uint32_t flow_label;
	uint8_t sgid_index;
	uint8_t hop_limit;
	uint8_t traffic_class;
	uint8_t unused;
};

struct ibv_ah_attr {
	struct ibv_global_route grh;
	uint16_t dlid;
	uint8_t sl;
	uint8_t unused[2];
	uint8_t is_global;
	uint8_t port_num;
};

struct ibv_qp_attr {
	unsigned qp_state;
	unsigned cur_qp_state;
	unsigned path_mtu;
	uint32_t unused_before[2];
	uint32_t rq_psn;
	uint32_t sq_psn;
	uint32_t dest_qp_num;
	unsigned qp_access_flags;
	struct ibv_qp_cap cap;
	struct ibv_ah_attr ah_attr;
	struct ibv_ah_attr alt_ah_attr;
	uint16_t pkey_index;
	uint8_t unused_between[4];
	uint8_t max_rd_atomic;
	uint8_t max_dest_rd_atomic;
	uint8_t min_rnr_timer;
	uint8_t port_num;
	uint8_t timeout;
	uint8_t retry_cnt;
	uint8_t rnr_retry;
	uint8_t unused_after[11];
};

#endif
