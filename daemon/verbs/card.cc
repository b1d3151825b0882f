#include "daemon/verbs/card.h"

namespace vrnic::daemon {

std::span<const LimitField> LimitFields() {
  static constexpr LimitField kFields[] = {
      {"max_contexts", &Limits::max_contexts},
      {"max_pd", &Limits::max_pd},
      {"max_mr", &Limits::max_mr},
      {"max_mw", &Limits::max_mw},
      {"max_cq", &Limits::max_cq},
      {"max_cqe", &Limits::max_cqe},
      {"max_qp", &Limits::max_qp},
      {"max_qp_wr", &Limits::max_qp_wr},
      {"max_sge", &Limits::max_sge},
      {"max_recv_sge", &Limits::max_recv_sge},
      {"max_sge_rd", &Limits::max_sge_rd},
      {"max_inline_data", &Limits::max_inline_data},
      {"max_qp_rd_atom", &Limits::max_qp_rd_atom, 1},
      {"max_qp_init_rd_atom", &Limits::max_qp_init_rd_atom, 1},
      {"max_srq", &Limits::max_srq},
      {"max_srq_wr", &Limits::max_srq_wr},
      {"max_srq_sge", &Limits::max_srq_sge},
      {"max_ah", &Limits::max_ah},
      {"max_mcast_grp", &Limits::max_mcast_grp},
      {"max_mcast_qp_attach", &Limits::max_mcast_qp_attach},
      {"max_message_bytes", &Limits::max_message_bytes},
      {"completion_vectors", &Limits::completion_vectors, 1},
      {"max_cq_moderation_count", &Limits::max_cq_moderation_count},
      {"max_cq_moderation_period", &Limits::max_cq_moderation_period},
      {"gid_table_length", &Limits::gid_table_length, 4},
      {"min_ack_timeout", &Limits::min_ack_timeout},
      {"max_fast_reg_pages", &Limits::max_fast_reg_pages},
      {"max_mr_pages", &Limits::max_mr_pages, 1},
      {"pkey_table_length", &Limits::pkey_table_length, 1},
      {"max_flows", &Limits::max_flows},
      {"max_indirection_tables", &Limits::max_indirection_tables},
      {"max_indirection_table_size", &Limits::max_indirection_table_size, 1},
      {"max_tso_bytes", &Limits::max_tso_bytes, 1},
  };
  static_assert(std::size(kFields) * sizeof(uint32_t) == sizeof(Limits));
  return kFields;
}

}  // namespace vrnic::daemon
