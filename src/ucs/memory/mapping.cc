// Owned memory mappings.
#include "ucs/memory/mapping.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysinfo.h>
#include <unistd.h>

#include <array>
#include <cerrno>

#include "ucs/sys/kernel_file.h"
#include "ucs/sys/sanitizer.h"
#include "ucs/sys/text.h"

// Linux has had these since 5.14, and glibc since 2.35.
#ifndef MADV_POPULATE_READ
#define MADV_POPULATE_READ 22
#define MADV_POPULATE_WRITE 23
#endif

namespace weft::ucs {
namespace {

struct Pages {
  Pages(const void* address, size_t bytes) {
    const auto first = reinterpret_cast<uintptr_t>(address);
    start = first & ~(page_size() - 1);
    length = first - start + bytes;
  }

  [[nodiscard]] bool advise(int advice) const { return syscall(SYS_madvise, start, length, advice) == 0; }

  uintptr_t start;
  size_t length;
};

// The kernel checks neither of these gracefully: the first sends SIGXFSZ, and the second wakes the OOM killer.
Status check_segment_size(size_t size, size_t reserved) {
  if (rlimit limit{}; getrlimit(RLIMIT_FSIZE, &limit) == 0 && size > limit.rlim_cur) {
    return fail(Status::kNoMemory, "cannot create %s of shared memory: the file size limit is %s: raise it (ulimit -f)",
                format_size(size).c_str(), format_size(limit.rlim_cur).c_str());
  }
  if (struct sysinfo machine{}; sysinfo(&machine) == 0 && reserved / machine.mem_unit > machine.totalram) {
    return fail(Status::kNoMemory, "cannot create %s of shared memory: the machine has less than that",
                format_size(reserved).c_str());
  }
  return Status::kOk;
}

}  // namespace

size_t page_size() { return getpagesize(); }

bool has_free_huge_pages() {
  std::array<char, 1> space{};
  const auto first_digit = read_kernel_file("/sys/kernel/mm/hugepages/hugepages-2048kB/free_hugepages", space);
  return !first_digit.empty() && first_digit != "0";
}

Mapping::~Mapping() {
  if (!bytes_.empty()) munmap(data(), size());
}

Result<Mapping> Mapping::map(size_t size, int flags, int fd) {
  void* address = mmap(nullptr, size, PROT_READ | PROT_WRITE, flags, fd, 0);
  if (address == MAP_FAILED) return fail_errno("cannot map %zu bytes", size);
  ASAN_UNPOISON_MEMORY_REGION(address, size);  // a forked child has the marks of pools whose pages it did not get
  Mapping mapping;
  mapping.bytes_ = {static_cast<std::byte*>(address), size};
  return mapping;
}

Result<Mapping> Mapping::anonymous(size_t size) { return map(size, MAP_PRIVATE | MAP_ANONYMOUS, -1); }

Result<Mapping> Mapping::for_device(size_t size, bool huge) {
  constexpr int kHugeFlags = MAP_HUGETLB | std::countr_zero(kHugePageSize) << MAP_HUGE_SHIFT;
  Result<Mapping> mapping = map(size, MAP_PRIVATE | MAP_ANONYMOUS | (huge ? kHugeFlags : 0), -1);
  if (huge && !mapping.ok()) mapping = anonymous(size);
  if (mapping.ok()) madvise(mapping->data(), size, MADV_DONTFORK);
  return mapping;
}

Result<Mapping> Mapping::of_segment(const Descriptor& segment, size_t at_least) {
  struct stat file {};
  const int seals = fcntl(segment.get(), F_GET_SEALS);
  if (seals < 0 || (seals & F_SEAL_SHRINK) == 0 || fstat(segment.get(), &file) != 0 ||
      size_t(file.st_size) < at_least) {
    return fail(Status::kProtocol, "a shared segment is not sealed, or is smaller than %zu bytes", at_least);
  }
  return map(file.st_size, MAP_SHARED, segment.get());
}

void Mapping::prefault(size_t offset, size_t length) const {
  static_cast<void>(Pages(data() + offset, length).advise(MADV_POPULATE_WRITE));  // only a saving
}

Result<SharedSegment> SharedSegment::create(const char* name, size_t size, size_t reserved) {
  WEFT_TRY(check_segment_size(size, reserved));
  SharedSegment segment;
  segment.fd = WEFT_TRY(Descriptor::adopt(memfd_create(name, MFD_CLOEXEC | MFD_ALLOW_SEALING), "a shared segment"));
  if (ftruncate(segment.fd.get(), off_t(size)) != 0 ||
      fcntl(segment.fd.get(), F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) != 0) {
    return fail_errno("cannot size shared segment \"%s\" to %zu bytes", name, size);
  }
  WEFT_TRY(segment.reserve(0, reserved));
  segment.mapping = WEFT_TRY(Mapping::of_segment(segment.fd, size));
  return segment;
}

Status SharedSegment::reserve(size_t offset, size_t length) const {
  // Older kernels undo the whole call when a signal arrives, so go in steps that fit between a profiler's ticks.
  constexpr size_t kStep = 1 << 20;
  for (size_t done = 0; done < length;) {
    const size_t step = std::min(kStep, length - done);
    if (fallocate(fd.get(), 0, off_t(offset + done), off_t(step)) == 0) {
      done += step;
    } else if (errno != EINTR) {
      return fail_errno("cannot reserve %zu bytes of shared memory", length);
    }
  }
  return Status::kOk;
}

bool is_mapped(const void* address, size_t length) {
  const Pages pages(address, length);
  return length == 0 || syscall(SYS_msync, pages.start, pages.length, MS_ASYNC) == 0;  // only walks the mappings
}

bool is_accessible(const void* address, size_t length, bool for_writing) {
  static const bool can_populate = Pages(nullptr, 0).advise(MADV_POPULATE_READ);
  if (length == 0 || !can_populate) return is_mapped(address, length);
  return Pages(address, length).advise(for_writing ? MADV_POPULATE_WRITE : MADV_POPULATE_READ);
}

}  // namespace weft::ucs
