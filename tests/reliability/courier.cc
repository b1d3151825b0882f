// Carries random SENDs, WRITEs and READs between two addresses through the stock libraries, and
// checks every byte. It is both ends, and connects them afresh every few transfers.
//
//   courier FROM TO SEED        makes a few transfers for each line of its input, and then prints
//                               how many bytes it has checked
//   courier FROM TO SEED busy   makes them between the lines too
//   courier FROM TO SEED FILE   begins with a WRITE into a page of FILE that is not in memory
//
// It exits with 0 at the end of its input, 1 if a verb or a request fails, and 2 for a wrong byte.
#include <arpa/inet.h>
#include <fcntl.h>
#include <poll.h>
#include <rdma/rdma_verbs.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <optional>
#include <random>
#include <span>
#include <string_view>
#include <vector>

namespace vrnic::courier {
namespace {

constexpr size_t kParcelBytes = 1 << 20;
constexpr size_t kMargin = 4096;
constexpr int kResolveMs = 10'000;

void Demand(bool done, const char* what) {
  if (done) return;
  fprintf(stderr, "%s failed: %s\n", what, strerror(errno));
  _exit(1);
}

void DemandSame(std::span<const char> found, std::span<const char> expected) {
  if (memcmp(found.data(), expected.data(), expected.size()) == 0) return;
  fprintf(stderr, "wrong byte at %td\n",
          std::ranges::mismatch(found, expected).in1 - found.begin());
  _exit(2);
}

// Returns the id that the event is about.
rdma_cm_id* AwaitCmEvent(rdma_event_channel* channel, rdma_cm_event_type type) {
  rdma_cm_event* event = nullptr;
  Demand(rdma_get_cm_event(channel, &event) == 0, "rdma_get_cm_event");
  errno = EPROTO;
  Demand(event->event == type, rdma_event_str(event->event));
  rdma_cm_id* id = event->id;
  rdma_ack_cm_event(event);
  return id;
}

void AwaitWork(int (*next)(rdma_cm_id*, ibv_wc*), rdma_cm_id* id) {
  ibv_wc completion{};
  Demand(next(id, &completion) == 1, "waiting for a completion");
  errno = EPROTO;
  Demand(completion.status == IBV_WC_SUCCESS, ibv_wc_status_str(completion.status));
}

sockaddr_in ParseAddress(const char* text) {
  sockaddr_in address{.sin_family = AF_INET};
  errno = EINVAL;
  Demand(inet_pton(AF_INET, text, &address.sin_addr) == 1, text);
  return address;
}

// A QP and its registered bytes.
struct Depot {
  void Equip(std::span<char> memory) {
    // A quarter of a second, so that a loss costs little and a busy machine is not taken for one.
    uint8_t timeout = 16;
    rdma_set_option(id, RDMA_OPTION_ID, RDMA_OPTION_ID_ACK_TIMEOUT, &timeout, sizeof timeout);
    ibv_qp_init_attr attributes{.cap = {4, 4, 1, 1}, .qp_type = IBV_QPT_RC, .sq_sig_all = 1};
    Demand(rdma_create_qp(id, nullptr, &attributes) == 0, "rdma_create_qp");
    bytes = memory;
    mr = ibv_reg_mr(id->pd, bytes.data(), bytes.size(),
                    IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ);
    Demand(mr != nullptr, "ibv_reg_mr");
  }

  void Close() const {
    rdma_destroy_qp(id);
    Demand(ibv_dereg_mr(mr) == 0 && rdma_destroy_id(id) == 0, "closing");
    rdma_destroy_event_channel(channel);
  }

  rdma_event_channel* channel = rdma_create_event_channel();
  rdma_cm_id* id = nullptr;
  ibv_mr* mr = nullptr;
  std::span<char> bytes;
};

struct Itinerary {
  sockaddr_in from;
  sockaddr_in to;
};

class Road {
 public:
  Road(Itinerary itinerary, std::span<char> near_bytes, std::span<char> far_bytes) {
    auto* from = reinterpret_cast<sockaddr*>(&itinerary.from);
    auto* to = reinterpret_cast<sockaddr*>(&itinerary.to);
    rdma_cm_id* listener = nullptr;
    Demand(near_.channel != nullptr && far_.channel != nullptr &&
               rdma_create_id(far_.channel, &listener, nullptr, RDMA_PS_TCP) == 0 &&
               rdma_bind_addr(listener, to) == 0 && rdma_listen(listener, 1) == 0,
           "listening");
    itinerary.to.sin_port = rdma_get_src_port(listener);
    Demand(rdma_create_id(near_.channel, &near_.id, nullptr, RDMA_PS_TCP) == 0 &&
               rdma_resolve_addr(near_.id, from, to, kResolveMs) == 0,
           "rdma_resolve_addr");
    AwaitCmEvent(near_.channel, RDMA_CM_EVENT_ADDR_RESOLVED);
    Demand(rdma_resolve_route(near_.id, kResolveMs) == 0, "rdma_resolve_route");
    AwaitCmEvent(near_.channel, RDMA_CM_EVENT_ROUTE_RESOLVED);

    rdma_conn_param terms{
        .responder_resources = 1, .initiator_depth = 1, .retry_count = 7, .rnr_retry_count = 7};
    near_.Equip(near_bytes);
    Demand(rdma_connect(near_.id, &terms) == 0, "rdma_connect");
    far_.id = AwaitCmEvent(far_.channel, RDMA_CM_EVENT_CONNECT_REQUEST);
    far_.Equip(far_bytes);
    Demand(rdma_accept(far_.id, &terms) == 0, "rdma_accept");
    AwaitCmEvent(near_.channel, RDMA_CM_EVENT_ESTABLISHED);
    AwaitCmEvent(far_.channel, RDMA_CM_EVENT_ESTABLISHED);
    Demand(rdma_destroy_id(listener) == 0, "rdma_destroy_id");
  }
  Road(const Road&) = delete;
  ~Road() {
    near_.Close();
    far_.Close();
  }

  void Start(ibv_wr_opcode opcode, size_t near_offset, size_t far_offset, size_t length) const {
    char* far = &far_.bytes[far_offset];
    if (opcode == IBV_WR_SEND) {
      Demand(rdma_post_recv(far_.id, nullptr, far, length, far_.mr) == 0, "ibv_post_recv");
    }
    ibv_sge near{reinterpret_cast<uintptr_t>(&near_.bytes[near_offset]),
                 static_cast<uint32_t>(length), near_.mr->lkey};
    ibv_send_wr request{.sg_list = &near,
                        .num_sge = 1,
                        .opcode = opcode,
                        .wr = {.rdma = {reinterpret_cast<uintptr_t>(far), far_.mr->rkey}}};
    ibv_send_wr* refused = nullptr;
    errno = ibv_post_send(near_.id->qp, &request, &refused);
    Demand(errno == 0, "ibv_post_send");
  }

  // Returns once the bytes are in place.
  void Finish(ibv_wr_opcode opcode, size_t near_offset, size_t far_offset) const {
    AwaitWork(rdma_get_send_comp, near_.id);
    if (opcode == IBV_WR_SEND) AwaitWork(rdma_get_recv_comp, far_.id);
    if (opcode != IBV_WR_RDMA_WRITE) return;
    // On iWARP a WRITE completes when it has left. A SEND cannot overtake it.
    Start(IBV_WR_SEND, near_offset, far_offset, 1);
    Finish(IBV_WR_SEND, near_offset, far_offset);
  }

 private:
  Depot near_;
  Depot far_;
};

class Courier {
 public:
  Courier(Itinerary itinerary, uint64_t seed) : itinerary_(itinerary), random_(seed) {
    for (size_t at = 0; at < noise_.size(); at += sizeof(uint64_t)) {
      const uint64_t word = random_();
      memcpy(&noise_[at], &word, sizeof word);
    }
  }

  void Deliver() {
    if (!road_ || random_() % 32 == 0) {
      road_.reset();
      road_.emplace(itinerary_, near_, far_);
    }
    constexpr ibv_wr_opcode kOpcodes[] = {IBV_WR_SEND, IBV_WR_RDMA_WRITE, IBV_WR_RDMA_READ};
    const ibv_wr_opcode opcode = kOpcodes[random_() % std::size(kOpcodes)];
    const size_t scale = kParcelBytes >> random_() % 16;
    const size_t length = 1 + random_() % scale;
    const size_t near_offset = random_() % kMargin;
    const size_t far_offset = random_() % kMargin;
    const bool reads = opcode == IBV_WR_RDMA_READ;
    const std::span<char> target = std::span(reads ? near_ : far_).first(length + 2 * kMargin);
    const char* parcel = &noise_[random_() % (noise_.size() - length)];
    std::copy_n(parcel, length, reads ? &far_[far_offset] : &near_[near_offset]);
    std::vector<char> expected(target.begin(), target.end());
    std::copy_n(parcel, length, &expected[reads ? near_offset : far_offset]);

    road_->Start(opcode, near_offset, far_offset, length);
    road_->Finish(opcode, near_offset, far_offset);
    DemandSame(target, expected);
    checked_ += length;
  }

  // Waits for a line before it posts, and says how far it has come.
  void DeliverToFile(const char* path) {
    const int file = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    Demand(file >= 0 && ftruncate(file, kMargin) == 0, path);
    void* mapping = mmap(nullptr, kMargin, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    Demand(mapping != MAP_FAILED, "mmap");
    const std::span<char> page(static_cast<char*>(mapping), kMargin);
    const Road road(itinerary_, noise_, page);
    Demand(fsync(file) == 0 && madvise(mapping, kMargin, MADV_DONTNEED) == 0 &&
               posix_fadvise(file, 0, 0, POSIX_FADV_DONTNEED) == 0,
           "dropping the page");
    Say("ready");
    AwaitLine();
    road.Start(IBV_WR_RDMA_WRITE, 0, 0, kMargin);
    Say("posted");
    road.Finish(IBV_WR_RDMA_WRITE, 0, 0);
    DemandSame(page, std::span(noise_).first(kMargin));
    Say("delivered");
  }

  // False at the end of the input.
  static bool AwaitLine() {
    char letter = 0;
    while (read(STDIN_FILENO, &letter, 1) == 1 && letter != '\n') {
    }
    return letter == '\n';
  }

  size_t checked() const { return checked_; }

 private:
  static void Say(const char* word) { dprintf(STDOUT_FILENO, "%s\n", word); }

  Itinerary itinerary_;
  std::mt19937_64 random_;
  std::vector<char> noise_ = std::vector<char>(kParcelBytes + 16 * kMargin);
  std::vector<char> near_ = std::vector<char>(kParcelBytes + 2 * kMargin);
  std::vector<char> far_ = near_;
  std::optional<Road> road_;
  size_t checked_ = 0;
};

}  // namespace
}  // namespace vrnic::courier

int main(int argc, char** argv) {
  using vrnic::courier::Courier;
  using vrnic::courier::ParseAddress;
  if (argc != 4 && argc != 5) {
    fputs("usage: courier FROM TO SEED [busy|FILE]\n", stderr);
    return 1;
  }
  Courier courier({ParseAddress(argv[1]), ParseAddress(argv[2])}, strtoull(argv[3], nullptr, 10));
  const bool busy = argc == 5 && argv[4] == std::string_view("busy");
  if (argc == 5 && !busy) courier.DeliverToFile(argv[4]);
  while (true) {
    for (pollfd input{STDIN_FILENO, POLLIN, 0}; busy && poll(&input, 1, 0) == 0;) courier.Deliver();
    if (!Courier::AwaitLine()) return 0;
    for (int i = 0; i < 8; ++i) courier.Deliver();
    dprintf(STDOUT_FILENO, "%zu\n", courier.checked());
  }
}
