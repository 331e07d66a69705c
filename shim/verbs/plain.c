/* Calls whose event holds only their errno. They are wrapped so that rules can make them fail. */
#include <rdma/rdma_cma.h>
#include <rdma/rdma_verbs.h>

#include "shim/verbs/wrappers.h"

#define FAILED_ERRNO(result) error_of(result)
#define FAILED_MINUS_ONE(result) error_of(result)
#define FAILED_NO_OBJECT(result) error_unless(result)

#define PLAIN(type, name, convention, parameters, arguments)      \
    EXPORTED type name(SPREAD parameters)                         \
    {                                                             \
        ENTER_OR_FAIL(name, convention);                          \
        type result = REAL(name)(SPREAD arguments);               \
                                                                  \
        RECORD(name, NULL, .error = FAILED_##convention(result)); \
        return result;                                            \
    }

/* clang-format off */
PLAIN(int, ibv_fork_init, ERRNO, (void), ())
PLAIN(int, ibv_query_pkey, MINUS_ONE,
      (struct ibv_context *context, uint8_t port_num, int index, __be16 *pkey),
      (context, port_num, index, pkey))
PLAIN(int, ibv_query_srq, ERRNO, (struct ibv_srq *srq, struct ibv_srq_attr *srq_attr), (srq, srq_attr))
PLAIN(struct ibv_ah *, ibv_create_ah_from_wc, NO_OBJECT,
      (struct ibv_pd *pd, struct ibv_wc *wc, struct ibv_grh *grh, uint8_t port_num),
      (pd, wc, grh, port_num))
PLAIN(struct ibv_context **, rdma_get_devices, NO_OBJECT, (int *num_devices), (num_devices))
PLAIN(int, rdma_getaddrinfo, MINUS_ONE,
      (const char *node, const char *service, const struct rdma_addrinfo *hints,
       struct rdma_addrinfo **res), (node, service, hints, res))
PLAIN(int, rdma_get_request, MINUS_ONE, (struct rdma_cm_id *listen, struct rdma_cm_id **id), (listen, id))
PLAIN(int, rdma_create_qp_ex, MINUS_ONE,
      (struct rdma_cm_id *id, struct ibv_qp_init_attr_ex *qp_init_attr), (id, qp_init_attr))
PLAIN(int, rdma_create_srq, MINUS_ONE,
      (struct rdma_cm_id *id, struct ibv_pd *pd, struct ibv_srq_init_attr *attr), (id, pd, attr))
PLAIN(int, rdma_set_option, MINUS_ONE,
      (struct rdma_cm_id *id, int level, int optname, void *optval, size_t optlen),
      (id, level, optname, optval, optlen))
PLAIN(int, rdma_init_qp_attr, MINUS_ONE,
      (struct rdma_cm_id *id, struct ibv_qp_attr *qp_attr, int *qp_attr_mask),
      (id, qp_attr, qp_attr_mask))
PLAIN(int, rdma_establish, MINUS_ONE, (struct rdma_cm_id *id), (id))
PLAIN(int, rdma_notify, MINUS_ONE, (struct rdma_cm_id *id, enum ibv_event_type event), (id, event))
/* clang-format on */

/* ibv_query_gid_ex() is an inline call of this. */
EXPORTED int _ibv_query_gid_ex(struct ibv_context *context, uint32_t port_num,
                               uint32_t gid_index, // NOLINT
                               struct ibv_gid_entry *entry, uint32_t flags, size_t entry_size)
{
    ENTER_OR_FAIL(ibv_query_gid_ex, ERRNO);
    int result = REAL(_ibv_query_gid_ex)(context, port_num, gid_index, entry, flags, entry_size);

    RECORD(ibv_query_gid_ex, NULL, .error = error_of(result));
    return result;
}
