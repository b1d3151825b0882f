#include "daemon/control/observe_records.h"

namespace vrnic::daemon {
namespace {

void FillSubject(const Subject& subject, v1::Subject& out) {
  out.set_device_id(subject.device_id);
  out.set_device(subject.device);
  out.set_client(subject.client.id);
  out.set_program(subject.client.name);
  out.set_pid(subject.client.pid);
  out.set_qp(subject.qp);
}

// The API's kinds stand in the same order, after its unspecified one.
static_assert(v1::Explanation::Kind_MAX == static_cast<int>(Explanation::Kind::kCount));
static_assert(v1::TraceRecord::Kind_MAX == static_cast<int>(TraceRecord::Kind::kCount));

}  // namespace

v1::ListExplanationsResponse ListExplanations(const Journal& journal, const Scope& scope,
                                              size_t most) {
  v1::ListExplanationsResponse response;
  for (const Explanation& explanation : journal.Recent(scope, most)) {
    v1::Explanation& out = *response.add_explanations();
    out.set_kind(static_cast<v1::Explanation::Kind>(static_cast<int>(explanation.kind) + 1));
    out.set_time_ns(explanation.time);
    FillSubject(explanation.subject, *out.mutable_subject());
    out.set_cause(explanation.cause);
    out.set_status(explanation.status);
    out.set_text(explanation.text);
    out.set_summary(explanation.summary);
    out.set_count(explanation.count);
  }
  return response;
}

v1::TraceRecord ToMessage(const TraceRecord& record) {
  v1::TraceRecord out;
  out.set_kind(static_cast<v1::TraceRecord::Kind>(static_cast<int>(record.kind) + 1));
  out.set_time_ns(record.time);
  FillSubject(record.subject, *out.mutable_subject());
  out.set_name(record.name);
  out.set_status(record.status);
  out.set_text(record.text);
  out.set_duration_ns(record.duration);
  if (record.wr_id) out.set_wr_id(*record.wr_id);
  if (record.index) out.set_index(*record.index);
  out.set_bytes(record.bytes);
  if (record.remote) {
    out.set_remote_address(record.remote->address);
    out.set_remote_key(static_cast<uint32_t>(record.remote->key));
  }
  out.set_signalled(record.signalled);
  out.set_cq(record.cq);
  return out;
}

v1::Finding ToMessage(const Finding& finding) {
  const CheckRule& rule = RuleFor(finding.check);
  v1::Finding out;
  out.set_check(std::string(rule.name));
  out.set_error(rule.is_error);
  FillSubject(finding.subject, *out.mutable_subject());
  out.set_object(finding.object);
  if (finding.wr_id) out.set_wr_id(*finding.wr_id);
  out.set_text(finding.text);
  out.set_count(finding.count);
  return out;
}

}  // namespace vrnic::daemon
