// Pins buffers as they are needed, and hands them out in turn.
#include "uct/base/gpu/staging_pool.h"

#include "ucs/sys/text.h"
#include "uct/base/gpu/settings.h"
#include "uct/base/worker.h"

namespace weft::uct {

// The pages are Weft's own and not the driver's, so they outlive a GPU that the program resets.
Result<std::byte*> PinnedChunks::allocate(size_t size, size_t /*alignment*/) {
  const Status status = ucs::without_exceptions([&] {
    auto chunk = std::make_unique<Chunk>();
    chunk->pages = WEFT_TRY(ucs::Mapping::for_device(round_up(size), false));
    chunk->pin = WEFT_TRY(gpu->pin({chunk->pages.data(), chunk->pages.size()}));
    chunks_.push_back(std::move(chunk));
    return Status::kOk;
  });
  WEFT_TRY(status);
  return chunks_.back()->pages.data();
}

void PinnedChunks::release(MutableBytes chunk) {
  std::erase_if(chunks_, [&](const std::unique_ptr<Chunk>& own) { return own->pages.data() == chunk.data(); });
}

void StagingBuffer::on_end() { keeper != nullptr ? keeper->on_filled() : pool.put(*this); }

StagingPool::StagingPool(Worker& worker)
    : worker_(worker),
      count_(worker.context().settings().get(kStagingBuffers)),
      size_(ucs::align_up(worker.context().settings().get(kStagingSize), ucs::page_size())),
      memory_({.name = "GPU staging", .element_size = size_, .chunk_elements = 1, .max_elements = count_}, worker.log(),
              chunks_),
      buffers_("GPU staging headers", worker.log()) {}

Result<StagingBuffer*> StagingPool::take(StagingUser& user, Gpu& gpu) {
  if (turn_ == &user) {
    turn_ = nullptr;
  } else if (!has_free()) {
    if (!user.linked()) {
      starved_.push_back(user);
      ++waits_;
      worker_.schedule(server_);
    }
    return Status::kNoResource;
  }
  chunks_.gpu = &gpu;
  auto* memory = static_cast<std::byte*>(WEFT_TRY(memory_.get()));
  Result<StagingBuffer*> buffer = buffers_.make(*this, MutableBytes(memory, size_));
  if (!buffer.ok()) memory_.put(memory);
  return buffer;
}

void StagingPool::put(StagingBuffer& buffer) {
  memory_.put(buffer.room.data());
  buffers_.destroy(buffer);
  if (!starved_.empty()) worker_.schedule(server_);
}

void StagingPool::note_full_link(StagingUser& user) {
  with_full_links_.push_back(user);
  if (!starved_.empty()) worker_.schedule(server_);
}

void StagingPool::serve() {
  while (!starved_.empty()) {
    if (memory_.in_use() < count_) {
      turn_ = starved_.pop_front();
      turn_->on_turn();
      turn_ = nullptr;
    } else if (StagingUser* user = with_full_links_.pop_front()) {
      user->give_up_buffers();
    } else {
      return;
    }
  }
}

std::string StagingPool::describe() const {
  return ucs::format("%zu of %zu staging buffers are in use, and %zu transfers wait for one", memory_.in_use(), count_,
                     starved_.count());
}

}  // namespace weft::uct
