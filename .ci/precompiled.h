// The headers that .ci/with-pch parses once for all the files that share their flags.
#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <deque>
#include <functional>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <thread>
#include <unordered_map>
#include <vector>

#ifdef GTEST_HAS_PTHREAD
#include <gmock/gmock.h>
#endif
