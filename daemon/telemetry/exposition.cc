#include "daemon/telemetry/exposition.h"

#include <prometheus/text_serializer.h>

#include <limits>

namespace vrnic::daemon {

Exposition::SeriesGroup Exposition::SeriesGroup::With(std::string_view label,
                                                      std::string_view value) const {
  SeriesGroup narrower = *this;
  narrower.labels_.push_back({std::string(label), std::string(value)});
  return narrower;
}

Exposition::SeriesGroup Exposition::SeriesGroup::With(std::string_view label,
                                                      uint64_t value) const {
  return With(label, std::to_string(value));
}

Exposition::SeriesGroup Exposition::SeriesGroup::Part(std::string_view word) const {
  SeriesGroup part = *this;
  part.prefix_.append(word).append("_");
  return part;
}

void Exposition::SeriesGroup::AddGauge(std::string_view name, std::string_view help,
                                       double value) const {
  Add(name, "", help, prometheus::MetricType::Gauge).gauge.value = value;
}

void Exposition::SeriesGroup::AddCounter(std::string_view name, std::string_view help,
                                         uint64_t value) const {
  Add(name, "_total", help, prometheus::MetricType::Counter).counter.value =
      static_cast<double>(value);
}

void Exposition::SeriesGroup::AddHistogram(std::string_view name, std::string_view help,
                                           const Histogram& times) const {
  auto& out = Add(name, "_seconds", help, prometheus::MetricType::Histogram).histogram;
  out.sample_sum = times.sum_seconds();
  for (size_t i = 0; i < times.buckets().size(); ++i) {
    out.sample_count += times.buckets()[i].value();
    out.bucket.push_back({out.sample_count, i < Histogram::kBounds
                                                ? Histogram::BoundSeconds(i)
                                                : std::numeric_limits<double>::infinity()});
  }
}

prometheus::ClientMetric& Exposition::SeriesGroup::Add(std::string_view name,
                                                       std::string_view suffix,
                                                       std::string_view help,
                                                       prometheus::MetricType type) const {
  std::vector<prometheus::MetricFamily>& families = exposition_->families_;
  const std::string whole_name = std::string(prefix_).append(name).append(suffix);
  const auto [place, is_new] = exposition_->places_.try_emplace(whole_name, families.size());
  if (is_new) families.push_back({whole_name, std::string(help), type});
  prometheus::ClientMetric& series = families[place->second].metric.emplace_back();
  series.label = labels_;
  return series;
}

std::string Exposition::Text() const { return prometheus::TextSerializer().Serialize(families_); }

}  // namespace vrnic::daemon
