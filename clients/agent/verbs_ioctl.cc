// RDMA_VERBS_IOCTL. Most methods have an older command too, to which libibverbs falls back on
// EPROTONOSUPPORT, and which it then sends through INVOKE_WRITE.
#include <rdma/ib_user_ioctl_cmds.h>
#include <rdma/ib_user_ioctl_verbs.h>
#include <rdma/rdma_user_ioctl_cmds.h>

#include "clients/agent/commands.h"
#include "clients/agent/files.h"
#include "clients/agent/ioctl_method.h"
#include "clients/agent/provider.h"

namespace vrnic::agent {
namespace {

constexpr size_t kLongestIoctl = 4096;

absl::Status InvokeWrite(Command& command, const Attributes& attributes) {
  VRNIC_ASSIGN_OR_RETURN(const uint32_t number, attributes.Constant(UVERBS_ATTR_WRITE_CMD));
  VRNIC_ASSIGN_OR_RETURN(const CommandEntry* entry, FindCommand(number));
  CommandBuffers buffers{.response = attributes.Output(UVERBS_ATTR_CORE_OUT),
                         .provider_response = attributes.Output(UVERBS_ATTR_UHW_OUT)};
  VRNIC_ASSIGN_OR_RETURN(buffers.request, attributes.Input(UVERBS_ATTR_CORE_IN));
  VRNIC_ASSIGN_OR_RETURN(buffers.provider_request, attributes.Input(UVERBS_ATTR_UHW_IN));
  return RunCommand(command.exchange(), *entry, buffers);
}

// Appends an entry of `size` bytes.
void AppendGid(const v1::Gid& gid, uint32_t port, size_t size, std::vector<std::byte>& entries) {
  ib_uverbs_gid_entry entry{
      .gid_index = gid.index(),
      .port_num = port,
      .gid_type = gid.type() == v1::GID_TYPE_ROCE_V2   ? IB_UVERBS_GID_TYPE_ROCE_V2
                  : gid.type() == v1::GID_TYPE_ROCE_V1 ? IB_UVERBS_GID_TYPE_ROCE_V1
                                                       : IB_UVERBS_GID_TYPE_IB,
      .netdev_ifindex = gid.interface_index()};
  gid.gid().copy(reinterpret_cast<char*>(entry.gid), sizeof entry.gid);
  entries.resize(entries.size() + size);
  memcpy(&entries[entries.size() - size], &entry, std::min(size, sizeof entry));
}

absl::Status CheckGidQuery(Exchange& exchange, const Attributes& attributes, uint16_t flags_id,
                           size_t entry_size) {
  VRNIC_ASSIGN_OR_RETURN(const Bytes flags, attributes.Input(flags_id));
  if (Decode<uint64_t>(flags) != 0) return Error(EINVAL, "a GID query has no flags");
  if (entry_size < sizeof(ib_uverbs_gid_entry)) return Error(EINVAL, "no room for a GID entry");
  return RequireContext(exchange);
}

absl::Status QueryGidEntry(Command& command, const Attributes& attributes) {
  Exchange& exchange = command.exchange();
  const Range to = attributes.Output(UVERBS_ATTR_QUERY_GID_ENTRY_RESP_ENTRY);
  VRNIC_RETURN_IF_ERROR(
      CheckGidQuery(exchange, attributes, UVERBS_ATTR_QUERY_GID_ENTRY_FLAGS, to.length));
  VRNIC_ASSIGN_OR_RETURN(const auto port, attributes.Constant(UVERBS_ATTR_QUERY_GID_ENTRY_PORT));
  VRNIC_ASSIGN_OR_RETURN(const auto index,
                         attributes.Constant(UVERBS_ATTR_QUERY_GID_ENTRY_GID_INDEX));
  v1::QueryTableRequest request;
  request.set_context(exchange.call().file.context);
  request.set_port(port);
  request.set_index(index);
  const absl::StatusOr<v1::Gid> gid = exchange.Ask(Verbs::kQueryGid, request);
  // Programs read the whole table, so an empty entry needs no explanation.
  if (!gid.ok()) return ErrnoOf(gid.status()) == ENODATA ? ErrnoError(ENODATA, "") : gid.status();
  std::vector<std::byte> entry;
  AppendGid(*gid, port, to.length, entry);
  return exchange.Write(to.address, entry);
}

absl::Status QueryGidTable(Command& command, const Attributes& attributes) {
  Exchange& exchange = command.exchange();
  VRNIC_ASSIGN_OR_RETURN(const auto size,
                         attributes.Constant(UVERBS_ATTR_QUERY_GID_TABLE_ENTRY_SIZE));
  VRNIC_RETURN_IF_ERROR(
      CheckGidQuery(exchange, attributes, UVERBS_ATTR_QUERY_GID_TABLE_FLAGS, size));
  v1::ContextRef context;
  context.set_context(exchange.call().file.context);
  VRNIC_ASSIGN_OR_RETURN(const v1::Device device, exchange.Ask(Verbs::kQueryDevice, context));

  const Range to = attributes.Output(UVERBS_ATTR_QUERY_GID_TABLE_RESP_ENTRIES);
  std::vector<std::byte> entries;
  for (const v1::Port& port : device.ports()) {
    for (const v1::Gid& gid : port.gids()) {
      if (entries.size() + size > to.length) return Error(EINVAL, "no room for all the GIDs");
      AppendGid(gid, port.number(), size, entries);
    }
  }
  VRNIC_RETURN_IF_ERROR(exchange.Write(to.address, entries));
  const uint64_t count = entries.size() / size;
  const Range count_to = attributes.Output(UVERBS_ATTR_QUERY_GID_TABLE_RESP_NUM_ENTRIES);
  if (count_to.length != sizeof count) return Error(EINVAL, "no room for the count of GIDs");
  return exchange.Write(count_to.address, BytesOf(count));
}

constexpr uint16_t kInvokeWriteAttributes[] = {UVERBS_ATTR_CORE_IN, UVERBS_ATTR_CORE_OUT,
                                               UVERBS_ATTR_WRITE_CMD, UVERBS_ATTR_UHW_IN,
                                               UVERBS_ATTR_UHW_OUT};
constexpr uint16_t kGidEntryAttributes[] = {
    UVERBS_ATTR_QUERY_GID_ENTRY_PORT, UVERBS_ATTR_QUERY_GID_ENTRY_GID_INDEX,
    UVERBS_ATTR_QUERY_GID_ENTRY_FLAGS, UVERBS_ATTR_QUERY_GID_ENTRY_RESP_ENTRY};
constexpr uint16_t kGidTableAttributes[] = {
    UVERBS_ATTR_QUERY_GID_TABLE_ENTRY_SIZE, UVERBS_ATTR_QUERY_GID_TABLE_FLAGS,
    UVERBS_ATTR_QUERY_GID_TABLE_RESP_ENTRIES, UVERBS_ATTR_QUERY_GID_TABLE_RESP_NUM_ENTRIES};

constexpr IoctlMethod kIoctlMethods[] = {
    {UVERBS_OBJECT_DEVICE, UVERBS_METHOD_INVOKE_WRITE, kInvokeWriteAttributes, InvokeWrite},
    {UVERBS_OBJECT_DEVICE, UVERBS_METHOD_QUERY_GID_ENTRY, kGidEntryAttributes, QueryGidEntry},
    {UVERBS_OBJECT_DEVICE, UVERBS_METHOD_QUERY_GID_TABLE, kGidTableAttributes, QueryGidTable},
};

constexpr MissingFeature kMissingCoreFeatures[] = {
    {"importing a device", UVERBS_OBJECT_DEVICE, UVERBS_METHOD_QUERY_CONTEXT},
    {"importing an MR", UVERBS_OBJECT_MR, UVERBS_METHOD_QUERY_MR},
    {"device memory", UVERBS_OBJECT_MR, UVERBS_METHOD_DM_MR_REG},
    {"device memory", UVERBS_OBJECT_DM},
    {"counters", UVERBS_OBJECT_COUNTERS},
    {"flow actions", UVERBS_OBJECT_FLOW_ACTION},
};

const IoctlMethod* FindMethod(const ib_uverbs_ioctl_hdr& header, const Provider& provider) {
  for (const auto methods :
       {std::span<const IoctlMethod>(kIoctlMethods), MemoryMethods(), provider.Methods()}) {
    for (const IoctlMethod& method : methods) {
      if (method.object == header.object_id && method.method == header.method_id) return &method;
    }
  }
  return nullptr;
}

absl::Status RefuseMethod(const ib_uverbs_ioctl_hdr& header, const Provider& provider) {
  for (const auto features :
       {std::span<const MissingFeature>(kMissingCoreFeatures), provider.MissingFeatures()}) {
    for (const MissingFeature& feature : features) {
      if (feature.object == header.object_id &&
          feature.method.value_or(header.method_id) == header.method_id) {
        if (feature.name == nullptr) return ErrnoError(EOPNOTSUPP, "");
        return Error(EOPNOTSUPP, "vrnic does not support %s", feature.name);
      }
    }
  }
  return ErrnoError(EPROTONOSUPPORT, "");
}

}  // namespace

absl::Status IoctlVerbsFile(Exchange& exchange) {
  const uint64_t address = exchange.call().address;
  VRNIC_ASSIGN_OR_RETURN(Bytes bytes, exchange.Read(address, sizeof(ib_uverbs_ioctl_hdr)));
  const auto header = Decode<ib_uverbs_ioctl_hdr>(bytes);
  const size_t attribute_bytes = header.num_attrs * sizeof(ib_uverbs_attr);
  if (header.length > kLongestIoctl || header.length != sizeof header + attribute_bytes) {
    return Error(EINVAL, "the ioctl's header does not give its length");
  }
  if (header.reserved1 != 0 || header.reserved2 != 0) {
    return Error(EPROTONOSUPPORT, "the ioctl's header has reserved fields set");
  }
  VRNIC_ASSIGN_OR_RETURN(const Provider* provider, FindProvider(exchange.call().file.driver));
  if (header.driver_id != provider->driver()) return Error(EINVAL, "that is another driver's id");

  const IoctlMethod* method = FindMethod(header, *provider);
  if (method == nullptr) return RefuseMethod(header, *provider);
  VRNIC_ASSIGN_OR_RETURN(bytes, exchange.Read(address + sizeof header, attribute_bytes));
  Attributes attributes(exchange);
  for (size_t at = 0; at < bytes.size(); at += sizeof(ib_uverbs_attr)) {
    VRNIC_RETURN_IF_ERROR(attributes.Add(address + sizeof header + at,
                                         bytes.subspan(at, sizeof(ib_uverbs_attr)),
                                         method->attributes));
  }
  Command command(exchange, *provider, {});
  return method->handler(command, attributes);
}

}  // namespace vrnic::agent
