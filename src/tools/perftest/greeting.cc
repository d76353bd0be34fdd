// A greeting is "hello", the protocol's version, then the name and the value of each test flag.
#include "greeting.h"

#include "test_flags.h"

namespace perftest {
namespace {

constexpr const char* kProtocolVersion = "1";

TestSpec read_greeting(const Fields& frame) {
  if (frame.size() < 2 || frame[0] != "hello") throw Failure("the first frame is no greeting");
  if (frame[1] != kProtocolVersion) {
    throw Failure(text("the client speaks version %s of weft_perftest's protocol, and the server version %s",
                       printable(frame[1]).c_str(), kProtocolVersion));
  }
  if (frame.size() % 2 != 0) throw Failure("the greeting has a flag with no value");
  std::vector<TypedFlag> flags;
  for (std::size_t index = 2; index < frame.size(); index += 2) flags.push_back({frame[index], frame[index + 1]});
  return make_test(flags);
}

}  // namespace

void greet_server(Control& control, std::span<const TypedFlag> test, Duration patience) {
  Fields fields = {kProtocolVersion};
  for (const TypedFlag& flag : test) fields.insert(fields.end(), {flag.name, flag.value});
  control.send("hello", fields);
  control.receive("welcome", 0, patience);
}

TestSpec answer_greeting(Control& control, const Fields& frame) {
  try {
    TestSpec spec = read_greeting(frame);
    control.send("welcome");
    return spec;
  } catch (const Failure& failure) {
    control.confess(failure.what());
    throw;
  }
}

}  // namespace perftest
