// The wrappers that build.mk names to the linker.
#include "base/shortage.h"

#include <gtest/gtest.h>

#include <cerrno>
#include <new>

namespace weft::test {
namespace {

thread_local Shortage* current = nullptr;

}  // namespace

Shortage::Scope::Scope(Shortage& shortage) { current = shortage.has_struck_ ? nullptr : &shortage; }

Shortage::Scope::~Scope() { current = nullptr; }

bool Shortage::refuses() {
  if (current == nullptr) return false;
  if (current->has_struck_) return current->extent_ == kRestOfTheCall;
  return current->has_struck_ = current->spared_-- == 0;
}

void at_each_allocation(Call<void(Shortage&)> trial) {
  for (const auto extent : {Shortage::kOneAllocation, Shortage::kRestOfTheCall}) {
    for (std::size_t spared = 0; !testing::Test::HasFailure(); ++spared) {
      SCOPED_TRACE(testing::Message() << "a shortage of extent " << extent << " after " << spared << " allocations");
      Shortage shortage(spared, extent);
      trial(shortage);
      if (shortage.has_struck()) continue;
      EXPECT_NE(spared, 0) << "no allocation was seen";
      break;
    }
  }
}

}  // namespace weft::test

// NOLINTBEGIN(bugprone-macro-parentheses): a refusal is a statement
#define WEFT_WRAP(Result, symbol, parameters, arguments, refusal) \
  extern "C" Result __real_##symbol parameters;                   \
  extern "C" Result __wrap_##symbol parameters {                  \
    if (weft::test::Shortage::refuses()) refusal;                 \
    return __real_##symbol arguments;                             \
  }
// NOLINTEND(bugprone-macro-parentheses)

// operator new: plain, aligned, and the three that do not throw.
WEFT_WRAP(void*, _Znwm, (std::size_t size), (size), throw std::bad_alloc())
WEFT_WRAP(void*, _ZnwmSt11align_val_t, (std::size_t size, std::align_val_t to), (size, to), throw std::bad_alloc())
WEFT_WRAP(void*, _ZnwmRKSt9nothrow_t, (std::size_t size, const std::nothrow_t& tag), (size, tag), return nullptr)
WEFT_WRAP(void*, _ZnamRKSt9nothrow_t, (std::size_t size, const std::nothrow_t& tag), (size, tag), return nullptr)
WEFT_WRAP(void*, _ZnwmSt11align_val_tRKSt9nothrow_t, (std::size_t size, std::align_val_t to, const std::nothrow_t& tag),
          (size, to, tag), return nullptr)
WEFT_WRAP(int, posix_memalign, (void** place, std::size_t to, std::size_t size), (place, to, size), return ENOMEM)
