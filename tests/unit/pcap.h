// Reads the captures in tests/data.
#pragma once

#include <gtest/gtest.h>
#include <net/ethernet.h>
#include <pcap/pcap.h>

#include <array>
#include <memory>
#include <span>
#include <string>
#include <vector>

namespace vrnic::daemon {

// Each Ethernet frame of the capture, from its IP header on.
inline std::vector<std::vector<std::byte>> ReadIpPackets(const std::string& name) {
  std::array<char, PCAP_ERRBUF_SIZE> error{};
  const std::unique_ptr<pcap_t, void (*)(pcap_t*)> capture(
      pcap_open_offline((VRNIC_TEST_DATA "/" + name).c_str(), error.data()), pcap_close);
  EXPECT_NE(capture, nullptr) << error.data();
  std::vector<std::vector<std::byte>> packets;
  pcap_pkthdr* header = nullptr;
  const u_char* frame = nullptr;
  while (capture != nullptr && pcap_next_ex(capture.get(), &header, &frame) == 1) {
    const auto bytes = std::as_bytes(std::span(frame, header->caplen)).subspan(ETHER_HDR_LEN);
    packets.emplace_back(bytes.begin(), bytes.end());
  }
  return packets;
}

}  // namespace vrnic::daemon
