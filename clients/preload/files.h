// The program's open RDMA files, and what its system calls do to them.
// Each function that returns a number returns it as the kernel does: a result, or a negative errno.
#pragma once

#include <sys/types.h>
#include <sys/uio.h>

#include <span>

#include "clients/preload/client.h"
#include "clients/preload/datapath.h"
#include "clients/preload/file_rings.h"
#include "proto/abi/agent.h"

namespace vrnic::preload {

// An open file description: descriptors made by dup share one.
struct File {
  bool live() const { return attachment == current_attachment.load(std::memory_order_relaxed); }

  uint64_t attachment = 0;
  Datapath datapath;
  FileRings rings;
  abi::FileState state;
  int descriptors = 0;
  bool told_fatal = false;  // The program has had the device-fatal event.
  int feed = -1;            // The other end of a socket, where its replies are put.

  // The inode behind the descriptors, by which one that was closed unseen is told from a new one.
  dev_t filesystem = 0;
  ino_t inode = 0;

  // A file made by a command on another is of no use once that one has been closed.
  uint64_t serial = 0;
  const File* parent = nullptr;
  uint64_t parent_serial = 0;
};

// Whether a hook must look closer at `fd`. Needs no lock, and is safe in a signal handler.
bool MayBeFile(int fd);

// The file that `fd` really is, or null.
File* FindFile(int fd);

int OpenDevice(const char* name, int flags);
int OpenNetlink(int type);

// Whether write() on the file is a command.
bool TakesCommands(const File& file);

ssize_t WriteCommand(File& file, std::span<const iovec> parts);
int IoctlCommand(File& file, uint64_t address);

// Finds the MAC of an address's destination on the fabric.
int ResolveAddress(const File& file, const ibv_ah_attr& address, std::span<uint8_t> mac);

// `fd` has become a descriptor of `file`.
bool AddDescriptor(int fd, File& file);

// `fd` is being closed. With a file's last descriptor go all its objects.
void RemoveDescriptor(int fd);

}  // namespace vrnic::preload
