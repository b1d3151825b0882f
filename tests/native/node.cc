#include "tests/native/node.h"

namespace vrnic::test {

Node::Node(const std::string& runtime_dir, const std::string& device)
    : client(Check(Client::Connect(runtime_dir))),
      context(Check(Context::Open(client, device))),
      domain(Check(ProtectionDomain::Create(context))),
      cq(Check(CompletionQueue::Create(context))) {}

MemoryRegion Node::Region(size_t bytes, Access access, MemoryPath path) {
  if (path == MemoryPath::kPrivate) {
    return Check(MemoryRegion::Create(domain, private_memory_.emplace_back(bytes), access));
  }
  return Check(MemoryRegion::Create(domain, Check(client.Allocate(bytes)).bytes(), access));
}

MemoryRegion Node::RegionWith(std::string_view text, Access access) {
  MemoryRegion region = Region(text.size(), access);
  std::ranges::copy(Bytes(text), region.bytes().begin());
  return region;
}

QueuePair Node::Qp(QpOptions options) const {
  if (options.send_cq == nullptr) options.send_cq = &cq;
  return Check(QueuePair::Create(domain, options));
}

QueuePair Node::DatagramQp() const {
  QueuePair qp = Qp({.type = QpType::kUd, .max_inline_data = 32});
  Check(ActivateDatagrams(qp, kQkey));
  return qp;
}

GidBytes Node::Gid(uint32_t index) const { return BytesOf(Check(context.QueryGid(1, index))); }

Completion Node::Run(const QueuePair& qp, const SendRequest& request) const {
  Check(qp.PostSend(request));
  return Next();
}

Link Connected(const Node& a, const Node& b, const QpOptions& options,
               const ConnectOptions& connection) {
  Link link{a.Qp(options), b.Qp(options)};
  Check(Connect(link.a, link.b, connection));
  return link;
}

std::string Text(const MemoryRegion& region, size_t offset, size_t length) {
  return {reinterpret_cast<const char*>(region.bytes().data()) + offset, length};
}

}  // namespace vrnic::test
