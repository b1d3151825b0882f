// All that observes the daemon's devices: explanations, traces, captures and checks.
#pragma once

#include "daemon/lab/capturer.h"
#include "daemon/lab/checks.h"
#include "daemon/lab/explainer.h"
#include "daemon/verbs/observer.h"

namespace vrnic::daemon {

class Observatory final : public Observer {
 public:
  Observatory(uint32_t shards, const Directory& directory)
      : roster_(directory), explainer_(shards, roster_, journal_, tracer_) {}

  const Journal& journal() const { return journal_; }
  Explainer& explainer() { return explainer_; }
  Tracer& tracer() { return tracer_; }
  Capturer& capturer() { return capturer_; }
  Checks& checks() { return checks_; }

  // Nothing more will happen. It gives the readers a moment to take what is left.
  void Close();
  bool closed() const { return closed_; }

 private:
  void OnModified(const QueuePair& qp) override;
  void OnDestroyed(const QueuePair& qp) override { roster_.Remove(qp); }
  void OnFault(const QueuePair& qp, Fault fault, const Evidence& evidence) override;
  void OnSignatureError(const QueuePair& qp, const SignatureError& error) override {
    explainer_.OnSignatureError(qp, error);
  }
  void OnFlushed(const QueuePair& qp) override { explainer_.OnFlushed(qp); }
  void OnStalled(const QueuePair& qp, const QueueMark* wait) override {
    explainer_.OnStalled(qp, wait);
  }
  void OnScatterAstray(const QueuePair& qp, const Sge& buffer) override {
    if (checking_) checks_.ReportScatter(qp, buffer);
  }
  void OnDrop(Device& device, const QueuePair* qp, Drop drop, uint32_t packets,
              const Evidence& evidence) override;

  void OnRequest(const QueuePair& qp, uint32_t position, const WorkRequest& request) override {
    tracer_.OnRequest(qp, position, request);
  }
  void OnCompletion(const QueuePair& qp, const Completion& completion) override {
    tracer_.OnCompletion(qp, completion);
  }
  void OnEvent(const Context& context, EventType type, const Object* source) override {
    tracer_.OnEvent(context, type, source);
  }
  void OnArrival(Device& device, const Path& path, const Burst& burst) override {
    capturer_.OnBurst(device, /*arrived=*/true, path, burst);
  }
  void OnDeparture(Device& device, const Path& path, const Burst& burst) override {
    capturer_.OnBurst(device, /*arrived=*/false, path, burst);
  }

  std::atomic<bool> checking_ = false;
  std::atomic<bool> closed_ = false;
  Roster roster_;
  Journal journal_;
  Tracer tracer_{tracing_};
  Capturer capturer_{capturing_, roster_};
  Checks checks_{checking_};
  Explainer explainer_;
};

}  // namespace vrnic::daemon
