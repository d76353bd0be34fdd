// The main thread's part. It never calls a worker but to signal it: it keeps in step with the peer, and sleeps on the
// control connection while the crew measures. So the peer's death ends any test at once, at no cost to the loops.
#include "session.h"

#include "crew.h"
#include "race.h"
#include "values.h"

namespace perftest {
namespace {

constexpr Duration kProgressInterval = std::chrono::milliseconds(100);

std::string to_field(const weft::Bytes& bytes) { return {reinterpret_cast<const char*>(bytes.data()), bytes.size()}; }

weft::Bytes to_bytes(const std::string& field) {
  const auto bytes = std::as_bytes(std::span(field));
  return {bytes.begin(), bytes.end()};
}

std::uint64_t to_number(const std::string& field) {
  try {
    return parse_count(field, 0, UINT64_MAX);
  } catch (const UsageError&) {
    throw Failure(format("the peer sent \"%s\" for a number", printable(field).c_str()));
  }
}

class Session {
 public:
  Session(const TestSpec& spec, Role role, Control& control, Report* report)
      : spec_(spec), role_(role), control_(control), report_(report) {
    for (unsigned thread = 0; thread < spec.threads; ++thread)
      lanes_.emplace_back(spec, thread, local_, exposed_, alarm_);
  }
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;

  ~Session() {
    alarm_.raise("the session is over");
    end_race();
    crew_.wait();
    crew_.start([this](unsigned thread) {
      if (thread < links_.size()) links_[thread].reset();
    });
  }

  void run() {
    connect();
    const Path path = settle();
    std::vector<Round> rounds;
    rounds.reserve(spec_.sizes.size());
    for (const std::size_t size : spec_.sizes) rounds.push_back(plan_round(spec_, path, size));

    if (report_ != nullptr) report_->begin({path, wait_mode_for(spec_), role_ == Role::kBoth});
    for (const Round& round : rounds) run_round(round);
  }

 private:
  void connect() {
    Fields addresses(links_.size());
    on_each_link([&](unsigned index) {
      links_[index] = std::make_unique<Link>(context_, spec_, alarm_);
      addresses[index] = to_field(links_[index]->worker().address());
      for (Lane& lane : lanes_) {
        if (lane.thread % links_.size() != index) continue;
        lane.link = links_[index].get();
        lane.inbox.listen_on(lane.link->worker());
      }
    });

    for (std::string& address : addresses) address = control_.exchange("address", {address}).front();
    const weft::Bytes key = to_bytes(control_.exchange("key", {to_field(exposed_.memory().pack_key())}).front());
    const Fields inboxes = control_.exchange("inboxes", for_each_lane([this](const Lane& lane) {
                                               return reinterpret_cast<std::uintptr_t>(exposed_.part(lane.thread));
                                             }));
    for (Lane& lane : lanes_) lane.remote = to_number(inboxes[lane.thread]);

    on_each_link(
        [&](unsigned index) { links_[index]->connect(to_bytes(addresses[index]), key, role_ == Role::kBoth); });
  }

  // Both sides wait until every link of each has its answer. So no operation is emulated for want of it, and neither
  // side refuses the test while the other still needs a peer.
  Path settle() {
    for (Path path;;) {
      std::atomic<bool> is_settled = true;
      on_each_link([&](unsigned index) {
        if (!links_[index]->settles_within(kProgressInterval)) is_settled = false;
        if (index == 0) path = links_[index]->path();
      });
      const Fields own{is_settled ? "yes" : "not yet"};
      if (control_.exchange("connected", own) == own && is_settled) return path;
    }
  }

  void run_round(const Round& round) {
    race_.emplace(lanes_, round, report_ != nullptr && report_->is_live());
    if (spec_.kind.operation == Operation::kTag) post_receives();
    control_.exchange("ready");
    const Fields sent_by_peer = role_ == Role::kServer ? serve() : measure(round);
    if (spec_.kind.operation == Operation::kTag && is_on_gpu(spec_.exposed_type)) await_landings(sent_by_peer);
    for (Lane& lane : lanes_) lane.inbox.confirm(to_number(sent_by_peer[lane.thread]));
    check_alarm();
    control_.exchange("confirmed");
    if (report_ != nullptr) report_->finish_round(round, boards());
  }

  void post_receives() {
    on_each_link([this](unsigned index) {
      Link& link = *links_[index];
      for (Lane& lane : lanes_) {
        if (lane.link == &link) lane.inbox.post_receives(link.worker(), link.endpoint());
      }
    });
  }

  // The last messages may still be on their way into the GPU.
  void await_landings(const Fields& sent) {
    on_each_link([&](unsigned index) {
      for (const Lane& lane : lanes_) {
        const auto have_landed = [&, count = to_number(sent[lane.thread])] { return lane.inbox.arrived() >= count; };
        if (lane.link == links_[index].get())
          static_cast<void>(lane.link->worker().wait_for(std::chrono::seconds(5), have_landed));
      }
    });
  }

  // These two give the counts of what the peer's threads sent.
  Fields measure(const Round& round) {
    crew_.start([this](unsigned thread) { race_->measure(thread); });
    while (!crew_.idle()) {
      expect_silence();
      if (report_->is_live()) report_->show_progress(round, boards());
    }
    check_alarm();
    send_tally();
    if (role_ == Role::kClient) {
      crew_.start([this](unsigned thread) { race_->linger(thread); });
      while (!peer_speaks()) continue;
      end_race();
      crew_.wait();
    }
    return control_.receive("tally", lanes_.size());
  }

  Fields serve() {
    crew_.start([this](unsigned thread) { race_->serve(thread); });
    while (!peer_speaks()) continue;
    Fields tally = control_.receive("tally", lanes_.size());
    end_race();
    while (!crew_.idle()) expect_silence();
    check_alarm();
    send_tally();
    return tally;
  }

  void send_tally() {
    control_.send("tally", for_each_lane([](const Lane& lane) { return lane.sent; }));
  }

  // Sleeps until something happens, or for a moment. True if the control connection is readable.
  bool peer_speaks() {
    std::array<pollfd, 2> watched = {{{control_.fd(), POLLIN, 0}, {alarm_.fd(), POLLIN, 0}}};
    const bool live = report_ != nullptr && report_->is_live();
    poll_until(watched, Clock::now() + (live ? kProgressInterval : Control::kPatience));
    alarm_.hush();
    check_alarm();
    return watched.front().revents != 0;
  }

  // It is this side's turn, so all that the peer can say is why it gives up.
  void expect_silence() {
    if (peer_speaks()) control_.receive("failure", 1);
  }

  void check_alarm() {
    if (!alarm_.raised()) return;
    control_.blame_peer();
    throw Failure(alarm_.reason());
  }

  void end_race() {
    if (race_) race_->finish();
    for (const auto& link : links_) {
      if (link) link->worker().signal();
    }
  }

  // Runs `job(index)` on the thread that owns each link. The job must not wait for the peer.
  template <class Job>
  void on_each_link(Job job) {
    crew_.start([&](unsigned thread) {
      if (thread < links_.size()) job(thread);
    });
    crew_.wait();
    check_alarm();
  }

  template <class Number>
  [[nodiscard]] Fields for_each_lane(Number number) const {
    Fields fields;
    for (const Lane& lane : lanes_) fields.push_back(std::to_string(number(lane)));
    return fields;
  }

  [[nodiscard]] std::vector<Measurement> boards() const {
    std::vector<Measurement> all;
    all.reserve(lanes_.size());
    for (const Lane& lane : lanes_) all.push_back(lane.board.read());
    return all;
  }

  const TestSpec& spec_;
  const Role role_;
  Control& control_;
  Report* const report_;
  Alarm alarm_;
  weft::Context context_{settings_for(spec_)};
  Buffer local_{context_, spec_, spec_.local_type, alarm_};
  Buffer exposed_{context_, spec_, spec_.exposed_type, alarm_};
  std::deque<Lane> lanes_;
  std::vector<std::unique_ptr<Link>> links_{spec_.shares_worker() ? 1 : spec_.threads};
  std::optional<Race> race_;
  Crew crew_{spec_.threads, alarm_};
};

}  // namespace

void run_session(const TestSpec& spec, Role role, Control& control, Report* report) {
  // It outlives the handler, so that the peer hears the reason before it sees the workers close.
  std::unique_ptr<Session> session;
  try {
    session = std::make_unique<Session>(spec, role, control, report);
    session->run();
  } catch (const std::exception& failure) {
    control.confess(failure.what());
    throw;
  }
}

}  // namespace perftest
