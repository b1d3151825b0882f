// Gathers series into Prometheus's families, in whatever order they come.
#pragma once

#include <prometheus/metric_family.h>

#include <string>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "daemon/verbs/histogram.h"

namespace vrnic::daemon {

class Exposition {
 public:
  // The series of one thing: their names start alike, and they have its labels.
  class SeriesGroup {
   public:
    // The same thing with one more label.
    SeriesGroup With(std::string_view label, std::string_view value) const;
    SeriesGroup With(std::string_view label, uint64_t value) const;
    // A part of it, whose names go on with `word`.
    SeriesGroup Part(std::string_view word) const;

    void AddGauge(std::string_view name, std::string_view help, double value) const;
    // These two add the suffix, "_total" or "_seconds".
    void AddCounter(std::string_view name, std::string_view help, uint64_t value) const;
    void AddHistogram(std::string_view name, std::string_view help, const Histogram& times) const;

   private:
    friend class Exposition;

    explicit SeriesGroup(Exposition& exposition) : exposition_(&exposition) {}
    prometheus::ClientMetric& Add(std::string_view name, std::string_view suffix,
                                  std::string_view help, prometheus::MetricType type) const;

    Exposition* exposition_;
    std::string prefix_ = "vrnic_";
    std::vector<prometheus::ClientMetric::Label> labels_;
  };

  SeriesGroup Root() { return SeriesGroup(*this); }
  std::string Text() const;

 private:
  std::vector<prometheus::MetricFamily> families_;
  absl::flat_hash_map<std::string, size_t> places_;
};

}  // namespace vrnic::daemon
