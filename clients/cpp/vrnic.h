// All of libvrnic. docs/libvrnic.md is its manual.
#pragma once

#include "clients/cpp/address_handle.h"
#include "clients/cpp/admin.h"
#include "clients/cpp/client.h"
#include "clients/cpp/completion_queue.h"
#include "clients/cpp/connect.h"
#include "clients/cpp/context.h"
#include "clients/cpp/ethernet.h"
#include "clients/cpp/iwarp.h"
#include "clients/cpp/kernel_memory.h"
#include "clients/cpp/memory.h"
#include "clients/cpp/observe.h"
#include "clients/cpp/queue_pair.h"
#include "clients/cpp/scenario.h"
#include "clients/cpp/shared_receive_queue.h"
#include "clients/cpp/work.h"
#include "proto/ipc/status.h"
