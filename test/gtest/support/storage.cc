// Memory of any type.
#include "support/storage.h"

namespace weft::test {

Storage::Storage(weft_memory_type_t type, View contents) {
  if (type == kHost || contents.empty()) {
    host_.assign(contents.begin(), contents.end());
    bytes_ = host_;
  } else {
    bytes_ = {allocate_on_gpu(type, contents.size()), contents.size()};
    overwrite(bytes_, contents);
  }
}

Storage::~Storage() {
  if (host_.empty() && !bytes_.empty()) free_on_gpu(bytes_.data());
}

}  // namespace weft::test
