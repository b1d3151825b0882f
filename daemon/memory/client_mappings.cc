#include "daemon/memory/client_mappings.h"

#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <string>

#include "proto/abi/mapping_query.h"

namespace vrnic::daemon {

bool ClientMappings::Allow(uint64_t address, uint64_t length, bool writing, Area& last) const {
  for (uint64_t at = address; at - address < length; at = last.end) {
    if (at < last.begin || at >= last.end) last = Find(at).value_or(Area());
    if (!(writing ? last.writable : last.readable)) return false;
  }
  return true;
}

std::optional<ClientMappings::Area> ClientMappings::Find(uint64_t address) const {
  abi::VmaQuery query{.query_flags = 0, .address = address};
  if (ioctl(maps_.get(), abi::kQueryVma, &query) != 0) {
    return errno == ENOTTY ? FindInText(address) : std::nullopt;
  }
  return Area{query.begin, query.end, (query.flags & abi::VmaQuery::kReadable) != 0,
              (query.flags & abi::VmaQuery::kWritable) != 0};
}

// Each line starts "begin-end rw", and they rise by address.
std::optional<ClientMappings::Area> ClientMappings::FindInText(uint64_t address) const {
  const std::lock_guard lock(text_mutex_);
  std::string text;
  char chunk[4096];
  ssize_t length = 0;
  for (off_t offset = 0; (length = pread(maps_.get(), chunk, sizeof chunk, offset)) > 0;
       offset += length) {
    text.append(chunk, length);
    size_t line = 0;
    for (size_t end = 0; (end = text.find('\n', line)) != std::string::npos; line = end + 1) {
      char* rest = &text[line];
      Area area{.begin = strtoull(rest, &rest, 16)};
      if (*rest != '-' || area.begin > address) return std::nullopt;
      area.end = strtoull(rest + 1, &rest, 16);
      if (address >= area.end) continue;
      area.readable = rest[0] == ' ' && rest[1] == 'r';
      area.writable = rest + 2 < &text[end] && rest[2] == 'w';
      return area;
    }
    text.erase(0, line);
  }
  return std::nullopt;
}

}  // namespace vrnic::daemon
