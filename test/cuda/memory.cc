// The stand-in's memory. An allocation is part of a file, mapped twice: where the program sees it, with no access.
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstring>
#include <span>

#include "driver.h"

// NOLINTBEGIN(performance-no-int-to-ptr)

namespace stand_in {
namespace {

constexpr size_t kPage = 64 << 10;  // of any machine
constexpr size_t kLargest = size_t{16} << 30;

// A real driver packs small allocations together, so they do not start on a page.
size_t lead_of(size_t size) { return size < (1 << 20) ? 512 : 0; }
size_t extent_of(size_t size) { return (lead_of(size) + size + kPage - 1) / kPage * kPage; }

struct Handle {
  pid_t process;
  int file;
  off_t offset;
  size_t size;
};

CUresult map(CUdeviceptr* address, Allocation::Kind kind, int file, off_t offset, size_t size) {
  const auto view = [&](int access) {
    return static_cast<std::byte*>(mmap(nullptr, extent_of(size), access, MAP_SHARED, file, offset));
  };
  std::byte* seen = view(kind == Allocation::kManaged ? PROT_READ | PROT_WRITE : PROT_NONE);
  std::byte* hidden = view(PROT_READ | PROT_WRITE);
  if (seen == MAP_FAILED || hidden == MAP_FAILED) return CUDA_ERROR_OUT_OF_MEMORY;
  *address = reinterpret_cast<CUdeviceptr>(seen + lead_of(size));
  const bool has_context = kind != Allocation::kPooled && kind != Allocation::kMapped;
  driver().allocations[*address] = {
      kind,   ++driver().last_id,    size, has_context ? current() : nullptr, current()->device,
      offset, hidden + lead_of(size)};
  return CUDA_SUCCESS;
}

CUresult allocate(CUdeviceptr* address, Allocation::Kind kind, size_t size) {
  if (size == 0) return CUDA_ERROR_INVALID_VALUE;
  if (size > kLargest) return CUDA_ERROR_OUT_OF_MEMORY;
  Driver& state = driver();
  if (state.file < 0) state.file = memfd_create("stand-in", MFD_CLOEXEC);
  const off_t offset = state.file_used;
  state.file_used += off_t(extent_of(size));
  if (ftruncate(state.file, state.file_used) != 0) return CUDA_ERROR_OUT_OF_MEMORY;
  const CUresult result = map(address, kind, state.file, offset, size);
  if (result == CUDA_SUCCESS) *state.reach(*address, 1) = std::byte{0xdd};  // it is not zeroed
  return result;
}

// As a real driver does, it first waits for all work.
CUresult release(CUdeviceptr address, bool is_imported) {
  const auto found = driver().allocations.find(address);
  if (found == driver().allocations.end() || (found->second.kind == Allocation::kImported) != is_imported) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  driver().finish_all_work();
  const Allocation gone = driver().allocations.extract(found).mapped();
  const size_t extent = extent_of(gone.size);
  munmap(gone.bytes - lead_of(gone.size), extent);
  munmap(reinterpret_cast<void*>(address - lead_of(gone.size)), extent);
  if (!is_imported) fallocate(driver().file, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, gone.offset, off_t(extent));
  return CUDA_SUCCESS;
}

template <class Value>
void store(void* place, Value value) {
  std::memcpy(place, &value, sizeof value);
}

CUresult store_attribute(CUpointer_attribute name, void* place, CUdeviceptr address) {
  const auto* found = driver().find(address);
  const Allocation all = found != nullptr ? found->second : Allocation{};
  const unsigned host = driver().is_pinned(address, 1) ? CU_MEMORYTYPE_HOST : 0;
  switch (name) {
    case CU_POINTER_ATTRIBUTE_MEMORY_TYPE:
      return store(place, found != nullptr ? unsigned{CU_MEMORYTYPE_DEVICE} : host), CUDA_SUCCESS;
    case CU_POINTER_ATTRIBUTE_IS_MANAGED:
      return store(place, all.kind == Allocation::kManaged), CUDA_SUCCESS;
    case CU_POINTER_ATTRIBUTE_SYNC_MEMOPS:
      return store(place, all.syncs_copies), CUDA_SUCCESS;
    case CU_POINTER_ATTRIBUTE_CONTEXT:
      return store<void*>(place, all.context), CUDA_SUCCESS;
    case CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL:
      return store(place, all.device), CUDA_SUCCESS;
    case CU_POINTER_ATTRIBUTE_BUFFER_ID:
      return store(place, all.id), CUDA_SUCCESS;
    case CU_POINTER_ATTRIBUTE_RANGE_START_ADDR:
      return store(place, found != nullptr ? found->first : 0), CUDA_SUCCESS;
    case CU_POINTER_ATTRIBUTE_RANGE_SIZE:
      return store(place, all.size), CUDA_SUCCESS;
    default:
      return CUDA_ERROR_INVALID_VALUE;
  }
}

}  // namespace

std::pair<const CUdeviceptr, Allocation>* Driver::find(CUdeviceptr address, size_t length) {
  auto after = allocations.upper_bound(address);
  if (after == allocations.begin()) return nullptr;
  auto& found = *--after;
  return address + length <= found.first + found.second.size ? &found : nullptr;
}

std::byte* Driver::reach(CUdeviceptr address, size_t length) {
  if (const auto* found = find(address, length)) return found->second.bytes + (address - found->first);
  return find(address) != nullptr ? nullptr : reinterpret_cast<std::byte*>(address);
}

bool Driver::is_pinned(CUdeviceptr address, size_t length) const {
  const auto after = pinned.upper_bound(address);
  if (after == pinned.begin()) return false;
  const auto& [start, size] = *std::prev(after);
  return address + length <= start + size;
}

void Driver::free_memory_of(CUcontext context) {
  for (auto next = allocations.begin(); next != allocations.end();) {
    const auto [address, allocation] = *next++;
    if (allocation.context == context) release(address, allocation.kind == Allocation::kImported);
  }
}

}  // namespace stand_in

using namespace stand_in;  // NOLINT(google-build-using-namespace)

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)

// ---- Allocations

CUresult cuMemAlloc(CUdeviceptr* address, size_t size) {
  ENTER(kContext);
  return allocate(address, Allocation::kPlain, size);
}

CUresult cuMemAllocManaged(CUdeviceptr* address, size_t size, unsigned /*flags*/) {
  ENTER(kContext);
  return allocate(address, Allocation::kManaged, size);
}

CUresult cuMemAllocAsync(CUdeviceptr* address, size_t size, CUstream /*stream*/) {
  ENTER(kContext);
  return allocate(address, Allocation::kPooled, size);
}

CUresult cuMemFree(CUdeviceptr address) {
  ENTER(kContext);
  return release(address, false);
}

// A reservation has its memory from the start, so the other steps of mapping have nothing to do.
CUresult cuMemAddressReserve(CUdeviceptr* address, size_t size, size_t /*alignment*/, CUdeviceptr /*wanted*/,
                             unsigned long long /*flags*/) {
  ENTER(kContext);
  return allocate(address, Allocation::kMapped, size);
}
CUresult cuMemAddressFree(CUdeviceptr address, size_t /*size*/) { return cuMemFree(address); }
// NOLINTBEGIN(readability-named-parameter)
CUresult cuMemCreate(CUmemGenericAllocationHandle*, size_t, const CUmemAllocationProp*, unsigned long long) {
  return CUDA_SUCCESS;
}
CUresult cuMemMap(CUdeviceptr, size_t, size_t, CUmemGenericAllocationHandle, unsigned long long) {
  return CUDA_SUCCESS;
}
CUresult cuMemSetAccess(CUdeviceptr, size_t, const CUmemAccessDesc*, size_t) { return CUDA_SUCCESS; }
CUresult cuMemUnmap(CUdeviceptr, size_t) { return CUDA_SUCCESS; }
CUresult cuMemRelease(CUmemGenericAllocationHandle) { return CUDA_SUCCESS; }
// NOLINTEND(readability-named-parameter)

CUresult cuPointerGetAttributes(unsigned count, CUpointer_attribute* names, void** places, CUdeviceptr address) {
  if (!driver().is_started) return CUDA_ERROR_NOT_INITIALIZED;
  ENTER(kStarted);
  for (unsigned i = 0; i < count; ++i) {
    if (const CUresult result = store_attribute(names[i], places[i], address); result != CUDA_SUCCESS) return result;
  }
  return CUDA_SUCCESS;
}

CUresult cuPointerSetAttribute(const void* /*value*/, CUpointer_attribute /*name*/, CUdeviceptr address) {
  ENTER(kContext);
  auto* found = driver().find(address);
  if (found == nullptr) return CUDA_ERROR_INVALID_VALUE;
  found->second.syncs_copies = true;
  return CUDA_SUCCESS;
}

// ---- Pinned host memory

CUresult cuMemHostRegister(void* pages, size_t size, unsigned /*flags*/) {
  ENTER(kContext);
  const bool is_new = driver().pinned.emplace(reinterpret_cast<CUdeviceptr>(pages), size).second;
  return is_new ? CUDA_SUCCESS : CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED;
}

CUresult cuMemHostUnregister(void* pages) {
  ENTER(kContext);
  const bool was_there = driver().pinned.erase(reinterpret_cast<CUdeviceptr>(pages)) != 0;
  return was_there ? CUDA_SUCCESS : CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED;
}

CUresult cuMemHostGetDevicePointer(CUdeviceptr* address, void* host, unsigned /*flags*/) {
  ENTER(kContext);
  *address = reinterpret_cast<CUdeviceptr>(host);
  return driver().is_pinned(*address, 1) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

// ---- Sharing

CUresult cuIpcGetMemHandle(CUipcMemHandle* handle, CUdeviceptr address) {
  ENTER(kContext);
  const auto* found = driver().find(address);
  if (found == nullptr || found->first != address || found->second.kind != Allocation::kPlain)
    return CUDA_ERROR_INVALID_VALUE;
  *handle = {};
  store(handle, Handle{getpid(), driver().file, found->second.offset, found->second.size});
  return CUDA_SUCCESS;
}

CUresult cuIpcOpenMemHandle(CUdeviceptr* address, CUipcMemHandle packed, unsigned /*flags*/) {
  ENTER(kContext);
  Handle handle{};
  std::memcpy(&handle, &packed, sizeof handle);
  if (handle.process == getpid()) return CUDA_ERROR_INVALID_CONTEXT;
  const std::string path = "/proc/" + std::to_string(handle.process) + "/fd/" + std::to_string(handle.file);
  const int file = open(path.c_str(), O_RDWR | O_CLOEXEC);
  if (file < 0) return CUDA_ERROR_INVALID_HANDLE;
  const CUresult result = map(address, Allocation::kImported, file, handle.offset, handle.size);
  close(file);
  return result;
}

CUresult cuIpcCloseMemHandle(CUdeviceptr address) {
  ENTER(kContext);
  return release(address, true);
}

CUresult cuMemGetHandleForAddressRange(void* handle, CUdeviceptr address, size_t size, CUmemRangeHandleType /*type*/,
                                       unsigned long long /*flags*/) {
  ENTER(kContext);
  const size_t page = getpagesize();
  const auto* found = driver().find(address + lead_of(0));
  if (found == nullptr) found = driver().find(address);
  if (found == nullptr || address % page != 0 || size % page != 0) return CUDA_ERROR_INVALID_VALUE;
  const std::byte* bytes = found->second.bytes + ptrdiff_t(address - found->first);
  const int file = memfd_create("dma-buf", MFD_CLOEXEC);
  store(handle, file);
  return write(file, static_cast<const void*>(&bytes), sizeof bytes) > 0 ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name)
// NOLINTEND(performance-no-int-to-ptr)
