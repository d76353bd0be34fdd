// Takes the place of gpu/driver.cc where there is no cuda.h, or no need of it.
#include "support/storage.h"

namespace weft::test {

void load_gpu_driver() { fail("this build has no cuda module"); }
bool is_in_gpu_memory(const void* /*address*/) { return false; }
void copy_with_gpu(void* /*to*/, const void* /*from*/, std::size_t /*length*/) { std::abort(); }
std::uint8_t* allocate_on_gpu(weft_memory_type_t /*type*/, std::size_t /*length*/) { std::abort(); }
void free_on_gpu(std::uint8_t* /*bytes*/) { std::abort(); }

}  // namespace weft::test
