// The libibverbs calls that we use, as X(result, symbol, parameters, arguments).
// A test compares each signature with the real verbs.h.
#ifndef EPBENCH_VERBS_CALLS_H
#define EPBENCH_VERBS_CALLS_H

struct _compat_ibv_port_attr;

#define VERBS_CALLS(X) \
	X(struct ibv_device **, ibv_get_device_list, (int *count), (count)) \
	X(void, ibv_free_device_list, (struct ibv_device **list), (list)) \
	X(const char *, ibv_get_device_name, (struct ibv_device *device), (device)) \
	X(struct ibv_context *, ibv_open_device, (struct ibv_device *device), (device)) \
	X(int, ibv_close_device, (struct ibv_context *context), (context)) \
	X(int, ibv_query_port, (struct ibv_context *context, uint8_t port, struct _compat_ibv_port_attr *attr), (context, port, attr)) \
	X(struct ibv_pd *, ibv_alloc_pd, (struct ibv_context *context), (context)) \
	X(int, ibv_dealloc_pd, (struct ibv_pd *pd), (pd)) \
	X(struct ibv_mr *, ibv_reg_mr_iova2, (struct ibv_pd *pd, void *address, size_t size, uint64_t iova, unsigned access), \
	  (pd, address, size, iova, access)) \
	X(struct ibv_mr *, ibv_reg_dmabuf_mr, (struct ibv_pd *pd, uint64_t offset, size_t size, uint64_t iova, int fd, int access), \
	  (pd, offset, size, iova, fd, access)) \
	X(int, ibv_dereg_mr, (struct ibv_mr *mr), (mr)) \
	X(struct ibv_cq *, ibv_create_cq, (struct ibv_context *context, int entries, void *owner, struct ibv_comp_channel *channel, int vector), \
	  (context, entries, owner, channel, vector)) \
	X(int, ibv_destroy_cq, (struct ibv_cq *cq), (cq)) \
	X(struct ibv_qp *, ibv_create_qp, (struct ibv_pd *pd, struct ibv_qp_init_attr *attr), (pd, attr)) \
	X(int, ibv_modify_qp, (struct ibv_qp *qp, struct ibv_qp_attr *attr, int mask), (qp, attr, mask)) \
	X(int, ibv_destroy_qp, (struct ibv_qp *qp), (qp)) \
	X(const char *, ibv_wc_status_str, (unsigned status), (status))

#endif
