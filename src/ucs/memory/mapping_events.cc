// All that speaks to userfaultfd.
#include "ucs/memory/mapping_events.h"

#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>

#include "ucs/memory/mapping.h"

namespace weft::ucs {
namespace {

constexpr uint64_t kEvents = UFFD_FEATURE_EVENT_UNMAP | UFFD_FEATURE_EVENT_REMOVE | UFFD_FEATURE_EVENT_REMAP;

// Older headers lack these. The second is not used, but marks Linux 5.19: before that, a write after mprotect could
// copy a pinned page, and leave the device with the old one.
constexpr int kUserModeOnly = 1;
constexpr uint64_t kWriteProtectsSharedMemory = 1 << 12;

}  // namespace

MappingEvents::~MappingEvents() {
  if (!reader_) return;
  is_stopping_ = true;
  stop_.ring();
  reader_.join();
}

Status MappingEvents::start() {
  WEFT_TRY(open());
  stop_ = WEFT_TRY(Wakeup::create());
  WEFT_TRY(reader_.start("weft-mappings", [this] { run(); }));
  return test();
}

Status MappingEvents::open() {
  fd_ = Descriptor(int(syscall(SYS_userfaultfd, O_CLOEXEC | O_NONBLOCK | kUserModeOnly)));
  if (!fd_)
    return fail_errno(
        "cannot create a userfaultfd (it takes Linux 5.19, or 6.10 on aarch64, and no seccomp filter against it)");
  // A child's copy would keep the ranges registered after the reader has gone, and munmap would wait for ever.
  fd_.keep_from_children();
  uffdio_api api{.api = UFFD_API, .features = kEvents | kWriteProtectsSharedMemory, .ioctls = 0};
  if (ioctl(fd_.get(), UFFDIO_API, &api) == 0) return Status::kOk;
  return fail_errno("this kernel's userfaultfd lacks the write-protect mode of Linux 5.19, or 6.10 on aarch64");
}

Status MappingEvents::test() {
  Mapping page = WEFT_TRY(Mapping::anonymous(page_size()));
  const AddressRange range = AddressRange::of(page.data(), page.size());
  if (!enable(range)) return fail_errno("userfaultfd cannot watch anonymous memory");

  ChangeQueue queue;
  subscribe(queue);
  page = Mapping();
  unsubscribe(queue);
  bool reported = false;
  queue.drain([&](AddressRange changed) { reported = reported || changed.contains(range); });
  if (!reported) return fail(Status::kUnsupported, "userfaultfd did not report a page that was unmapped");
  if (!has_seen_unsettled_ || !is_settled()) {
    return fail(Status::kUnsupported, "userfaultfd does not tell when an unmapping is under way");
  }
  return Status::kOk;
}

void MappingEvents::subscribe(ChangeQueue& queue) {
  const std::lock_guard lock(mutex_);
  subscribers_.push_back(queue);
}

void MappingEvents::unsubscribe(ChangeQueue& queue) {
  const std::lock_guard lock(mutex_);
  List<ChangeQueue>::remove(queue);
}

void MappingEvents::ring_subscribers() {
  const std::lock_guard lock(mutex_);
  for (ChangeQueue& queue : subscribers_) queue.ring();
}

bool MappingEvents::enable(AddressRange pages) const {
  uffdio_register request{.range = {pages.begin, pages.length()}, .mode = UFFDIO_REGISTER_MODE_WP, .ioctls = 0};
  return ioctl(fd_.get(), UFFDIO_REGISTER, &request) == 0;
}

// Many kernels let one userfaultfd unregister another's range, but none lets it register that.
void MappingEvents::disable(AddressRange pages) const {
  uffdio_range range{pages.begin, pages.length()};
  if (enable(pages)) ioctl(fd_.get(), UFFDIO_UNREGISTER, &range);
}

// The kernel answers EAGAIN from before a change frees its addresses until its event has been read. Only otherwise does
// it look at the range, and finds it empty.
bool MappingEvents::is_settled() const {
  uffdio_writeprotect nothing{};
  return ioctl(fd_.get(), UFFDIO_WRITEPROTECT, &nothing) != 0 && errno == EINVAL;
}

void MappingEvents::run() {
  std::array<pollfd, 2> sources{{{fd_.get(), POLLIN, 0}, {stop_.fd(), POLLIN, 0}}};
  while (!is_stopping_) {
    if (poll(sources.data(), sources.size(), -1) <= 0 || sources[0].revents == 0) continue;
    if (!has_seen_unsettled_) has_seen_unsettled_ = !is_settled();
    pass_on_events();
  }
  fd_ = Descriptor();  // a thread that ends discards its stack, and this one could not read that event
}

void MappingEvents::pass_on_events() {
  const std::lock_guard lock(mutex_);
  const auto report = [this](uint64_t begin, uint64_t end) {
    for (ChangeQueue& queue : subscribers_) queue.push({begin, end});
  };

  // Reading an event lets its thread go on, so the queues are opened first.
  for (ChangeQueue& queue : subscribers_) queue.open();
  std::array<uffd_msg, 16> events;
  const ssize_t bytes = std::max<ssize_t>(read(fd_.get(), events.data(), sizeof events), 0);
  for (const uffd_msg& event : std::span(events).first(bytes / sizeof(uffd_msg))) {
    if (event.event == UFFD_EVENT_REMAP) {
      report(event.arg.remap.from, event.arg.remap.from + event.arg.remap.len);
      report(event.arg.remap.to, event.arg.remap.to + event.arg.remap.len);
    } else {
      report(event.arg.remove.start, event.arg.remove.end);
    }
  }
  for (ChangeQueue& queue : subscribers_) queue.close();
}

}  // namespace weft::ucs
