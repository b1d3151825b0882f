#include "daemon/lab/names.h"

#include <algorithm>
#include <cstring>

#include "daemon/lab/fault_words.h"

namespace vrnic::daemon {
namespace {

// The verbs that no fault can fail.
constexpr FaultWord<std::string_view> kOtherVerbWords[] = {
    {"get_device_list", "Verbs.ListDevices"},
    {"close_device", "Verbs.CloseContext"},
    {"destroy_comp_channel", "Verbs.DestroyCompletionChannel"},
    {"pipeline_signatures", "Verbs.PipelineSignatures"},
    {"pause_qp", "Verbs.SetQpPaused"},
    {"pause_cq", "Verbs.SetCqPaused"},
    {"rdma_destroy_event_channel", "Cm.CloseChannel"},
    {"rdma_query", "Cm.QueryId"},
};

template <typename Row, size_t kCount>
std::string_view WordMeaning(const Row (&words)[kCount], decltype(Row::meaning) meaning,
                             std::string_view otherwise) {
  const auto* found = std::ranges::find(words, meaning, &Row::meaning);
  return found != std::end(words) ? found->word : otherwise;
}

}  // namespace

std::string_view NameOf(Opcode opcode) {
  // clang-format off
  switch (opcode) {
    case Opcode::kWrite: return "WRITE";
    case Opcode::kWriteWithImmediate: return "WRITE_WITH_IMM";
    case Opcode::kSend: return "SEND";
    case Opcode::kSendWithImmediate: return "SEND_WITH_IMM";
    case Opcode::kRead: return "READ";
    case Opcode::kCompareSwap: return "CMP_AND_SWP";
    case Opcode::kFetchAdd: return "FETCH_AND_ADD";
    case Opcode::kLocalInvalidate: return "LOCAL_INV";
    case Opcode::kBindWindow: return "BIND_MW";
    case Opcode::kSendWithInvalidate: return "SEND_WITH_INV";
    case Opcode::kRegister: return "REG_MR";
    case Opcode::kSendSegmented: return "TSO";
    case Opcode::kSendFrames: return "SEND_FRAMES";
    case Opcode::kNop: return "NOP";
    case Opcode::kConfigureKey: return "MKEY_CONFIGURE";
    case Opcode::kResetSignature: return "SET_PSV";
    case Opcode::kMaskedCompareSwap: return "MASKED_CMP_AND_SWP";
    case Opcode::kMaskedFetchAdd: return "MASKED_FETCH_AND_ADD";
    case Opcode::kWait: return "WAIT";
    case Opcode::kEnableSends: return "SEND_ENABLE";
    case Opcode::kEnableReceives: return "RECV_ENABLE";
  }
  // clang-format on
  return "UNKNOWN";
}

std::string_view NameOf(Status status) { return WordMeaning(kStatusWords, status, "UNKNOWN"); }

std::string_view NameOf(EventType type) {
  return type == EventType::kWorkQueueFatal ? "WQ_FATAL"
                                            : WordMeaning(kEventWords, type, "UNKNOWN");
}

std::string_view NameOfVerb(std::string_view method) {
  const std::string_view word = WordMeaning(kVerbWords, method, "");
  return !word.empty() ? word : WordMeaning(kOtherVerbWords, method, method);
}

std::string NameOfErrno(int error) {
  const char* name = strerrorname_np(error);
  return name != nullptr ? name : std::to_string(error);
}

}  // namespace vrnic::daemon
